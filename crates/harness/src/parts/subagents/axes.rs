//! Makes a subagent from its parent, the configuration and what the model asked for. Authority only narrows.

use std::fmt::Debug;

use reinsman_protocol::{
    Access, Agent, Axis, Builtin, BuiltinConfig, ModelConfig, SharedContext, Subagents, Tool,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::part::At;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pub task: String,
    instructions: Option<String>,
    tools: Option<Vec<String>>,
    mcp_servers: Option<Vec<String>>,
    model: Option<String>,
    context: Option<SharedContext>,
}

/// The properties of the tool's input: the task, and the axes that the model has a say in.
pub(crate) fn schema(config: &Subagents) -> Value {
    fn item<T, Item: Serialize>(axis: &Axis<T, Item>, open: Value) -> Option<Value> {
        match axis {
            Axis::Open => Some(open),
            Axis::Choice(choices) => Some(json!({ "type": "string", "enum": choices })),
            _ => None,
        }
    }
    let string = || json!({ "type": "string" });
    let subset = |items| json!({ "type": "array", "items": items, "description": "Some of your own; all if left out." });
    let contexts = json!({ "type": "string", "enum": ["none", "all", "no_tools", "recent"] });
    let properties = [
        ("task", Some(string())),
        ("instructions", item(&config.instructions, string())),
        ("tools", item(&config.tools, string()).map(subset)),
        ("mcp_servers", item(&config.mcp_servers, string()).map(subset)),
        ("model", item(&config.model, string())),
        ("context", item(&config.context, contexts)),
    ];
    properties.into_iter().filter_map(|(name, schema)| Some((name, schema?))).collect()
}

pub(crate) fn child(at: At<'_>, config: &Subagents, input: &Input) -> Result<(Agent, SharedContext), String> {
    let mut agent = Agent { name: super::TOOL.into(), team: None, ..at.thread.agent.clone() };
    agent.harness.subagents = Some(config.clone()).map(|mut deeper| {
        deeper.depth = deeper.depth.saturating_sub(1);
        deeper
    });
    if let Some(instructions) = one("instructions", &config.instructions, &input.instructions)? {
        // What the model writes adds to the user's instructions; only the user may replace them.
        let inherited = agent.system.take().filter(|_| config.instructions == Axis::Open);
        agent.system = Some(Vec::from_iter(inherited.into_iter().chain([instructions])).join("\n\n"));
    }
    if let Some(id) = one("model", &config.model, &input.model)? {
        at.host.check_model(&id).map_err(|error| error.message)?;
        let is_capped =
            at.state.session.budget.is_some() || at.state.session.agent.harness.limits.cost.is_some();
        if is_capped && !at.host.facts(&id).priced {
            return Err(format!("model: {id} has no known price, and this session has a budget"));
        }
        if agent.model.serving.inference_geo.is_some() && !at.host.facts(&id).has_regions {
            return Err(format!("model: {id} cannot be kept to this session's region"));
        }
        agent.model = ModelConfig { id, ..agent.model };
    }
    if let Some(tools) = some("tools", &config.tools, &input.tools)? {
        if let Some(foreign) = input.tools.iter().flatten().find(|name| at.toolbox().find(name).is_none()) {
            return Err(format!("tools: you have no tool `{foreign}` to give"));
        }
        keep_tools(&mut agent, &tools);
    }
    if let Some(servers) = some("mcp_servers", &config.mcp_servers, &input.mcp_servers)? {
        let has = |name: &String| agent.mcp_servers.iter().any(|server| server.name() == name);
        if let Some(foreign) = input.mcp_servers.iter().flatten().find(|name| !has(name)) {
            return Err(format!("mcp_servers: you have no server `{foreign}` to give"));
        }
        agent.mcp_servers.retain(|server| servers.iter().any(|name| name == server.name()));
        agent.tools.retain(
            |tool| !matches!(tool, Tool::Mcp(toolset) if !servers.contains(&toolset.mcp_server_name)),
        );
    }
    let unsaid = if config.context == Axis::Inherit { SharedContext::All } else { SharedContext::None };
    Ok((agent, one("context", &config.context, &input.context)?.unwrap_or(unsaid)))
}

/// The value of an axis, or `None` for the parent's.
fn one<T: Clone + Debug + PartialEq>(
    name: &str,
    axis: &Axis<T>,
    asked: &Option<T>,
) -> Result<Option<T>, String> {
    match (axis, asked) {
        (Axis::Choice(choices), Some(asked)) if !choices.contains(asked) => {
            Err(format!("{name}: choose from {choices:?}"))
        }
        (Axis::Choice(choices), None) => Ok(choices.first().cloned()),
        (Axis::Choice(_) | Axis::Open, asked) => Ok(asked.clone()),
        (_, Some(_)) => Err(format!("{name}: this is not yours to set")),
        (Axis::Fixed(value), None) => Ok(Some(value.clone())),
        (_, None) => Ok(None),
    }
}

/// The same for an axis that is a set.
fn some(
    name: &str,
    axis: &Axis<Vec<String>, String>,
    asked: &Option<Vec<String>>,
) -> Result<Option<Vec<String>>, String> {
    let whole = match (axis, asked) {
        (Axis::Choice(choices), Some(asked)) if !asked.iter().all(|item| choices.contains(item)) => {
            return Err(format!("{name}: choose from {choices:?}"));
        }
        (Axis::Choice(choices), None) => return Ok(Some(choices.clone())),
        (Axis::Choice(_) | Axis::Open, _) => Axis::Open,
        (Axis::Fixed(value), _) => Axis::Fixed(value.clone()),
        _ => Axis::Inherit,
    };
    one(name, &whole, asked)
}

/// Switches off the built-in and custom tools that are not named. It switches nothing on.
fn keep_tools(agent: &mut Agent, names: &[String]) {
    let is_named = |tool: &str| names.iter().any(|name| name == tool);
    agent.tools.retain(|tool| !matches!(tool, Tool::Custom(custom) if !is_named(&custom.name)));
    for tool in &mut agent.tools {
        let Tool::Builtin(toolset) = tool else { continue };
        for name in Builtin::ALL.into_iter().filter(|builtin| !is_named(builtin.name())) {
            let access = Access { enabled: false, ..toolset.access(name) };
            toolset.configs.retain(|config| config.name != name);
            toolset.configs.push(BuiltinConfig { name, access, web: Default::default() });
        }
    }
    if !is_named(super::TOOL) {
        agent.harness.subagents = None;
    }
}
