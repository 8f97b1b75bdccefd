//! An agent's `skills`. An agent may say `latest`; a session keeps the versions that it began with.

use std::collections::HashMap;

use reinsman_protocol::{Agent, Builtin, SkillRef, Tool};

use super::{LATEST, find_version};
use crate::{
    App,
    http::{Error, Field, Result},
};

const MAX_SKILLS: usize = 20;

pub(crate) fn read(field: Field) -> Result<Vec<SkillRef>> {
    field.list(0..=MAX_SKILLS, |it| {
        it.object(|fields| {
            if fields.kind(&["custom", "anthropic"])? == "anthropic" {
                let problem =
                    "`anthropic` skills are kept by the hosted service; upload the skill and use `custom`";
                return Err(fields.invalid("type", problem));
            }
            let version = fields.take("version").optional(Field::parse)?.unwrap_or_else(|| LATEST.into());
            Ok(SkillRef { skill_id: fields.take("skill_id").parse()?, version })
        })
    })
}

/// Pins the skills of an agent and its team, who share a sandbox and so one directory for each name.
pub(crate) async fn pin(app: &App, agent: &mut Agent) -> Result<()> {
    let mut mounted = HashMap::new();
    let members =
        agent.team.iter_mut().flat_map(|team| &mut team.agents).flat_map(|member| &mut member.skills);
    for skill in Vec::from_iter(agent.skills.iter_mut().chain(members)) {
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

/// A model opens a skill by reading its file.
pub(crate) fn check_readable(agent: &Agent) -> Result<()> {
    let reads = |tool: &Tool| matches!(tool, Tool::Builtin(toolset) if toolset.access(Builtin::Read).enabled);
    match agent.with_team().find(|agent| !agent.skills.is_empty() && !agent.tools.iter().any(reads)) {
        Some(agent) => Err(Error::invalid(
            "agent.skills",
            format_args!("`{}` needs the `read` tool to use skills", agent.name),
        )),
        None => Ok(()),
    }
}
