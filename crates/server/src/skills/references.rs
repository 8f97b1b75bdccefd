//! An agent's `skills`. An agent may say `latest`; a session keeps the versions that it began with.

use std::collections::HashMap;

use reinsman_protocol::{Agent, Builtin, SkillOrigin, SkillRef};
use reinsman_request::requests;

use super::{LATEST, Skill, find_version};
use crate::{
    App,
    http::{Error, Result},
};

requests! {
    pub(crate) struct SkillReferenceParams { r#type: SkillOrigin, skill_id: String, version: Option<String> }
}

impl From<SkillReferenceParams> for SkillRef {
    fn from(SkillReferenceParams { r#type, skill_id, version }: SkillReferenceParams) -> Self {
        Self { origin: r#type, skill_id, version: version.unwrap_or_else(|| LATEST.into()) }
    }
}

/// Pins the skills of an agent and its team, who share a sandbox and so one directory for each name.
pub(crate) async fn pin(app: &App, agent: &mut Agent) -> Result<()> {
    let mut mounted = HashMap::new();
    let members =
        agent.team.iter_mut().flat_map(|team| team.all_agents_mut()).flat_map(|member| &mut member.skills);
    for skill in Vec::from_iter(agent.skills.iter_mut().chain(members)) {
        check_origin(app, skill).await?;
        let found = find_version(app, &skill.skill_id, &skill.version).await?;
        let name = found.document.name;
        if *mounted.entry(name.clone()).or_insert_with(|| found.record.id.clone()) != found.record.id {
            return Err(Error::invalid(
                "skills",
                format_args!("two skills or versions have the name `{name}`"),
            ));
        }
        skill.version = found.record.id;
    }
    Ok(())
}

async fn check_origin(app: &App, SkillRef { origin, skill_id: id, .. }: &SkillRef) -> Result<()> {
    let found = app.store().document::<Skill>(id).await?;
    let problem = match (origin, found.map(|skill| skill.origin)) {
        (SkillOrigin::Anthropic, None) => format!(
            "reinsman comes with no `anthropic` skills; provide `{id}` by uploading a skill of that name to \
             POST /v1/skills with the field `source=anthropic`"
        ),
        (_, Some(other)) if other != *origin => {
            format!("the `type` of `{id}` is {}", serde_json::json!(other))
        }
        _ => return Ok(()),
    };
    Err(Error::invalid("skills", problem))
}

/// A model opens a skill by reading its file.
pub(crate) fn check_readable(agent: &Agent) -> Result<()> {
    match agent.with_team().find(|agent| !agent.skills.is_empty() && !agent.may_use(Builtin::Read)) {
        Some(agent) => Err(Error::invalid(
            "agent.skills",
            format_args!("`{}` needs the `read` tool to use skills", agent.name),
        )),
        None => Ok(()),
    }
}
