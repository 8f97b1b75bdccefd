//! The agent that a workflow's `agent(prompt, options)` starts. It can do no more than a subagent could.

use reinsman_protocol::{Agent, Object, SharedContext, ThreadDetail, WorkflowAgents};
use serde_json::{Value, json};

use super::MAX_NAME;
use crate::{
    part::At,
    parts::{subagents::axes, team},
};

const DEFAULT_NAME: &str = "workflow_agent";

/// `None` if only `harness.workflows` is on, which allows inline agents and has no others.
fn settings<'a>(at: At<'a>) -> Option<&'a WorkflowAgents> {
    at.thread.agent.team.as_ref()?.workflows.as_ref()
}

fn predefined<'a>(at: At<'a>) -> &'a [Agent] {
    settings(at).map_or(&[], |settings| &settings.agents)
}

fn allows_inline(at: At<'_>) -> bool {
    settings(at).is_none_or(|settings| settings.inline_agents)
}

/// The options that describe an inline agent: those of `subagent`.
fn inline_options(at: At<'_>) -> Vec<String> {
    let schema = axes::schema(&at.config().subagents.clone().unwrap_or_default());
    let keys = schema.as_object().into_iter().flat_map(|properties| properties.keys());
    keys.filter(|key| allows_inline(at) && *key != "task").cloned().collect()
}

pub(super) fn describe_options(at: At<'_>) -> String {
    let mut options = [vec!["label".to_owned()], inline_options(at)].concat();
    let listed =
        predefined(at).iter().map(|agent| json!({ "name": agent.name, "description": agent.description }));
    if !predefined(at).is_empty() {
        let need = if allows_inline(at) { "" } else { "required: " };
        options.push(format!("agent ({need}the name of one of {})", Value::from_iter(listed)));
    }
    format!("Options: {}.", options.join(", "))
}

pub(super) fn choose(at: At<'_>, options: &Object) -> Result<ThreadDetail, String> {
    let mut options = options.clone();
    let mut take_text = |key| match options.shift_remove(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(format!("{key}: it must be text")),
    };
    let (label, named) = (take_text("label")?, take_text("agent")?);
    let known = if named.is_some() { Vec::new() } else { inline_options(at) };
    if let Some(key) = options.keys().find(|key| !known.contains(key)) {
        return Err(format!("`{key}` is no option of this agent. {}", describe_options(at)));
    }
    let (mut agent, context) = match (named, predefined(at)) {
        (Some(name), agents) => {
            let found = agents.iter().find(|agent| agent.name == name || agent.id.to_string() == name);
            let found =
                found.ok_or_else(|| format!("agent: there is no `{name}`. {}", describe_options(at)))?;
            (team::under(&at.thread.agent, found.clone()), SharedContext::None)
        }
        (None, _) if allows_inline(at) => inline(at, options)?,
        (None, [only]) => (team::under(&at.thread.agent, only.clone()), SharedContext::None),
        (None, _) => return Err(format!("agent: say which. {}", describe_options(at))),
    };
    if let Some(label) = label.filter(|label| !label.trim().is_empty()) {
        agent.name = label.chars().take(MAX_NAME).collect();
    }
    // So that a run has only the threads that it counts.
    agent.harness.subagents = None;
    agent.harness.workflows = false;
    Ok(ThreadDetail { agent, call: None, context })
}

fn inline(at: At<'_>, mut options: Object) -> Result<(Agent, SharedContext), String> {
    options.insert("task".into(), "".into());
    let input = serde_path_to_error::deserialize(&options).map_err(|error| error.to_string())?;
    let (agent, context) = axes::child(at, &at.config().subagents.clone().unwrap_or_default(), &input)?;
    Ok((Agent { name: DEFAULT_NAME.into(), version: 0, ..agent }, context))
}
