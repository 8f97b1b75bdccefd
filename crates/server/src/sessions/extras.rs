//! The extra environments that a new session names.

use reinsman_protocol::{ExtraEnvironment, MAIN_ENVIRONMENT, MAX_EXTRA_ENVIRONMENTS, Session};

use crate::{
    App,
    documents::Stored,
    environments::Environment,
    http::{Error, Field, Result},
};

/// The SDK's worker runs every built-in call that it sees, wherever the model wanted it.
const NO_WORKERS: &str = "a self-hosted environment must be a session's only one";

pub(super) async fn add(app: &App, session: &mut Session, field: Field) -> Result<()> {
    for mut fields in field.list(0..=MAX_EXTRA_ENVIRONMENTS, Field::fields)? {
        let name = fields
            .take("name")
            .checked(|it: &String| is_name(it), "must be 1 to 64 letters, digits, `_` or `-`")?;
        if name == MAIN_ENVIRONMENT || session.extra_environments.iter().any(|other| other.name == name) {
            return Err(fields.invalid("name", format_args!("`{name}` is taken")));
        }
        let id: String = fields.take("environment_id").parse()?;
        let environment = Stored::<Environment>::find_live(app, &id).await?.document;
        if environment.self_hosted.is_some() || session.self_hosted.is_some() {
            return Err(fields.invalid("environment_id", NO_WORKERS));
        }
        let environment_id = id.parse().map_err(|error| fields.invalid("environment_id", error))?;
        let description =
            fields.take("description").optional(|it| it.text(1..=2048))?.or(environment.description);
        fields.finish()?;
        session.extra_environments.push(ExtraEnvironment { name, environment_id, description });
    }
    let has_guest = session.agent.with_team().any(|agent| agent.harness.kind.is_guest());
    if has_guest && !session.extra_environments.is_empty() {
        return Err(Error::invalid(
            "extra_environments",
            "needs `harness.kind` to be `native`, since others bring their own tools",
        ));
    }
    Ok(())
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
