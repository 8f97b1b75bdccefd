//! Keeps a large set of MCP tools out of the prompt until the model asks for some.

use std::collections::HashSet;

use reinsman_protocol::{Agent, Entry, Event, ToolOutput, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::{BYTES_PER_TOKEN, window};
use crate::{
    builtin::tool_spec,
    decide::Next,
    part::{At, Part},
    state::{Listing, OpenCall, Target},
    text::abridged,
    toolbox::Offer,
};

pub(super) const TOOL: &str = "load_tools";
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
        agent.harness.context.lazy_tools && !agent.mcp_servers.is_empty() && !agent.harness.kind.is_guest()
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
        vec![tool_spec(TOOL, &description, json!({ "query": { "type": "string" } }), &["query"])]
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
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

fn best_matches(at: At<'_>, query: &str) -> Vec<String> {
    let words = Vec::from_iter(query.split([' ', ',', '\n']).filter(|word| !word.is_empty()).take(32));
    let toolbox = at.toolbox();
    let score = |spec: &ToolSpec| {
        let own_name = toolbox.find(&spec.name).map(|offer| offer.name.to_lowercase()).unwrap_or_default();
        let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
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
