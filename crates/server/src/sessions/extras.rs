//! The extra environments that a new session names.

use reinsman_protocol::{ExtraEnvironment, MAIN_ENVIRONMENT, Session};
use reinsman_request::{Text, checked_texts, requests};
use reinsman_resources::environments::Environment;

use crate::{
    App,
    documents::Stored,
    http::{Error, Result},
    values::{is_identifier, optional_text},
};

/// The SDK's worker runs every built-in call that it sees, wherever the model wanted it.
const NO_WORKERS: &str = "a self-hosted environment must be a session's only one";

requests! {
    pub(super) struct ExtraEnvironmentParams {
        name: EnvironmentName,
        environment_id: String,
        description: Option<Text<1, 2048>>,
    }
}

checked_texts! {
    EnvironmentName(|name| is_identifier(name, 64), "1 to 64 letters, digits, `_` or `-`",
        "pattern": "^[A-Za-z0-9_-]{1,64}$");
}

pub(super) async fn add(app: &App, session: &mut Session, extras: Vec<ExtraEnvironmentParams>) -> Result<()> {
    for (index, extra) in extras.into_iter().enumerate() {
        let ExtraEnvironmentParams { name: EnvironmentName(name), environment_id: id, description } = extra;
        let path = |field| format!("extra_environments[{index}].{field}");
        if name == MAIN_ENVIRONMENT || session.extra_environments.iter().any(|other| other.name == name) {
            return Err(Error::invalid(&path("name"), format_args!("`{name}` is taken")));
        }
        let environment = Stored::<Environment>::find_live(app, &id).await?.document;
        if environment.self_hosted.is_some() || session.self_hosted.is_some() {
            return Err(Error::invalid(&path("environment_id"), NO_WORKERS));
        }
        let environment_id = id.parse().map_err(|error| Error::invalid(&path("environment_id"), error))?;
        let description = optional_text(description).or(environment.description);
        session.extra_environments.push(ExtraEnvironment { name, environment_id, description });
    }
    let has_outside_harness = session.agent.with_team().any(|agent| agent.harness.kind.is_outside());
    if has_outside_harness && !session.extra_environments.is_empty() {
        return Err(Error::invalid(
            "extra_environments",
            "needs `harness.kind` to be `native`, since others bring their own tools",
        ));
    }
    Ok(())
}
