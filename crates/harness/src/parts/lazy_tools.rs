//! Keeps a large set of MCP tools out of the prompt until the model asks for some.

use std::collections::HashSet;

use reinsman_protocol::{Agent, Call, Entry, Event, ToolOutput, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::{BYTES_PER_TOKEN, window};
use crate::{
    decide::Next,
    part::{At, Part},
    state::{Listing, OpenCall, Target},
    text::abridged,
    toolbox::Offer,
    toolbox::tool_spec,
};

pub(super) const TOOL: &str = "load_tools";
/// Calls a loaded tool where the provider cannot add one, since a longer list of tools would be another prompt.
const DISPATCH: &str = "call_tool";
const MOST_AT_ONCE: usize = 8;

/// The names of those that have been loaded.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LazyTools(HashSet<String>);

#[derive(Deserialize)]
struct Input {
    query: String,
}

fn listings<'a>(at: At<'a>) -> impl Iterator<Item = (&'a str, &'a Listing)> {
    let names = at.thread.agent.mcp_servers.iter().map(|server| server.name());
    names.filter_map(move |name| Some((name, at.world.state.mcp.get(name)?)))
}

fn are_too_many(at: At<'_>) -> bool {
    /// The most tools that every provider takes, less room for the other kinds.
    const MAX_TOOLS: usize = 100;
    let (weight, count) = listings(at)
        .fold((0, 0), |(weight, count), (_, listing)| (weight + listing.weight, count + listing.tools.len()));
    count > MAX_TOOLS || weight / BYTES_PER_TOKEN > window(at) / 10
}

impl Part for LazyTools {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.context.lazy_tools && !agent.mcp_servers.is_empty()
    }

    fn observe(&mut self, entry: &Entry) {
        if let Event::ToolsLoaded { names } = &entry.event {
            self.0.extend(names.iter().cloned());
        }
    }

    fn hides(&self, at: At<'_>, name: &str, offer: &Offer) -> bool {
        matches!(offer.target, Target::Mcp { .. }) && !self.0.contains(name) && are_too_many(at)
    }

    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        if !are_too_many(at) {
            return Vec::new();
        }
        let each = (window(at) / 10) as usize / listings(at).count().max(1);
        let index = listings(at).map(|(server, listing)| {
            let names = Vec::from_iter(listing.tools.iter().map(|tool| tool.name.as_str()));
            format!("\n{server}: {}", abridged(&names.join(", "), each))
        });
        let description = format!(
            "Finds tools by their names or by words for what they do, and makes them ready to call. By server:{}",
            index.collect::<String>()
        );
        let mut tools =
            vec![tool_spec(TOOL, &description, json!({ "query": { "type": "string" } }), &["query"])];
        if !at.facts().adds_tools {
            let input = json!({ "type": "object", "additionalProperties": true });
            let properties = json!({ "name": { "type": "string" }, "input": input });
            tools.push(tool_spec(
                DISPATCH,
                "Calls a tool that load_tools has made ready.",
                properties,
                &["name", "input"],
            ));
        }
        tools
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        if call.tool.name == DISPATCH {
            let why = "harness: give `name`, a tool that load_tools has found, and `input`, an object; and no more.";
            return Some(at.answer(call, [], ToolOutput::error(why)));
        }
        (call.tool.name == TOOL).then(|| {
            at.with_input(call, |Input { query }| {
                let names = best_matches(at, &query.to_lowercase());
                let output = ToolOutput::text(match names.is_empty() {
                    true => "No tool that is not loaded yet matches.".into(),
                    false => format!("Ready to call: {}", names.join(", ")),
                });
                Ok(at.answer(call, [Event::ToolsLoaded { names }], output))
            })
        })
    }
}

/// Whether the model can reach this tool through [`DISPATCH`].
pub(crate) fn can_dispatch(at: At<'_>, name: &str) -> bool {
    let target = |name| at.toolbox().find(name).map(|offer| &offer.target);
    matches!((target(DISPATCH), target(name)), (Some(Target::Part), Some(Target::Mcp { .. })))
}

/// What the model is told of tools that it reaches that way.
pub(crate) fn describe(tools: &[ToolSpec]) -> String {
    let lines = tools.iter().map(|tool| format!("\n{}", json!(tool)));
    format!("Call these tools through {DISPATCH}:{}", lines.collect::<String>())
}

/// The call that a well-formed call to [`DISPATCH`] stands for. It is judged and logged as if made directly.
pub(crate) fn dispatched(at: At<'_>, call: &Call) -> Option<Call> {
    if call.name != DISPATCH || call.input.keys().any(|key| key != "name" && key != "input") {
        return None;
    }
    let name = call.input.get("name")?.as_str().filter(|name| can_dispatch(at, name))?;
    let input = match call.input.get("input").unwrap_or(&Value::Null) {
        Value::Object(input) => input.clone(),
        Value::String(json) => serde_json::from_str(json).ok()?,
        Value::Null => Default::default(),
        _ => return None,
    };
    Some(Call::new(&call.id, name, input).with_seal(call.seal.clone()))
}

fn best_matches(at: At<'_>, query: &str) -> Vec<String> {
    let words = Vec::from_iter(query.split([' ', ',', '\n']).filter(|word| !word.is_empty()).take(32));
    let toolbox = at.toolbox();
    let score = |spec: &ToolSpec| {
        let own_name = toolbox.find(&spec.name).map(|offer| offer.name.to_lowercase()).unwrap_or_default();
        let name = spec.name.to_lowercase();
        let description = spec.description.to_lowercase();
        let points = |word: &&str| match *word {
            word if word == own_name || word == name => 100,
            word if name.contains(word) => 3,
            word => usize::from(description.contains(word)),
        };
        words.iter().map(points).sum::<usize>()
    };
    let is_mcp = |spec: &&ToolSpec| {
        toolbox.find(&spec.name).is_some_and(|offer| matches!(offer.target, Target::Mcp { .. }))
    };
    let mut scored =
        Vec::from_iter(toolbox.hidden.iter().filter(is_mcp).map(|spec| (score(spec), &spec.name)));
    scored.retain(|(score, _)| *score > 0);
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().take(MOST_AT_ONCE).map(|(_, name)| name.clone()).collect()
}
