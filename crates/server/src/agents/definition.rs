//! The fields of an agent that a session may override.

use reinsman_protocol::{Agent, EffortConfig, ModelConfig, Serving};

use super::tools;
use crate::{
    App,
    http::{Error, Field, Fields, Result},
    skills,
};

/// Replaces each field that is given, and checks that the result can run here.
pub(crate) fn amend(app: &App, agent: &mut Agent, fields: &mut Fields) -> Result<()> {
    fields.take("system").update(&mut agent.system, |it| prose(it, 100_000))?;
    fields.take("skills").update(&mut agent.skills, skills::references::read)?;
    fields
        .take("harness")
        .update(&mut agent.harness, |it| Ok(it.optional(Field::parse)?.unwrap_or_default()))?;
    amend_in_session(app, agent, fields)
}

/// The same for `model`, `tools` and `mcp_servers`, which alone can change in the middle of a session.
pub(crate) fn amend_in_session(app: &App, agent: &mut Agent, fields: &mut Fields) -> Result<()> {
    let before = agent.model.clone();
    fields.take("model").update(&mut agent.model, |it| model(it, &before))?;
    fields.take("tools").update(&mut agent.tools, tools::tools)?;
    fields.take("mcp_servers").update(&mut agent.mcp_servers, tools::servers)?;
    tools::check(agent, fields)?;
    // The runtime's complaints begin with the name of the field.
    app.sessions.check(agent).map_err(|problem| Error::bad_request(fields.path_of(&problem)))
}

/// A model string or a model object. The effort survives from `before` if the model stays the same.
pub(super) fn model(field: Field, before: &ModelConfig) -> Result<ModelConfig> {
    let id = |field: Field| field.text(1..=1024);
    let (id, effort, serving) = if field.is_text() {
        (id(field)?, None, Serving::default())
    } else {
        field.object(|fields| {
            let serving = Serving {
                speed: fields.take("speed").parse()?,
                inference_geo: fields.take("inference_geo").parse()?,
            };
            Ok((id(fields.take("id"))?, fields.take("effort").optional(effort)?, serving))
        })?
    };
    Ok(ModelConfig { effort: effort.or(before.effort.filter(|_| id == before.id)), id, serving })
}

fn effort(field: Field) -> Result<EffortConfig> {
    if field.is_text() { Ok(EffortConfig { level: field.parse()? }) } else { field.parse() }
}

/// Text that null or an empty string clears.
pub(super) fn prose(field: Field, longest: usize) -> Result<Option<String>> {
    Ok(field.optional(|it| it.text(0..=longest))?.filter(|text| !text.is_empty()))
}
