//! The switches of the harness that an ablation can turn off.

use std::{fmt, str::FromStr};

use reinsman_protocol::{Agent, Guardrails, HarnessConfig, Strategy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Contract,
    Todos,
    Environment,
    Repetition,
    Skills,
    Memory,
    Subagents,
    Context,
    LazyTools,
    Guardrails,
    Interventions,
}

impl Part {
    /// Those that are on, less the safeguards: a pass rate does not measure what they are for.
    pub fn usual(agent: &Agent) -> Vec<Self> {
        use Part::*;
        let mut parts = vec![Contract, Todos, Environment, Repetition, Skills, Memory, Subagents, Context];
        parts.extend((!agent.mcp_servers.is_empty()).then_some(LazyTools));
        parts.retain(|part| part.is_on(&agent.harness));
        parts
    }

    pub(crate) fn is_on(self, harness: &HarnessConfig) -> bool {
        without(harness, &[self]) != *harness
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Part {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.trim().into())
    }
}

pub(crate) fn without(harness: &HarnessConfig, parts: &[Part]) -> HarnessConfig {
    let mut harness = harness.clone();
    for part in parts {
        match part {
            Part::Contract => harness.contract = false,
            Part::Todos => harness.todos = false,
            Part::Environment => harness.environment = false,
            Part::Repetition => harness.repetition = false,
            Part::Skills => harness.skills = false,
            Part::Memory => harness.memory = false,
            Part::Subagents => harness.subagents.iter_mut().for_each(|subagents| subagents.depth = 0),
            Part::Context => harness.context.strategy = Strategy::Off,
            Part::LazyTools => harness.context.lazy_tools = false,
            Part::Guardrails => harness.guardrails = Guardrails::default(),
            Part::Interventions => harness.interventions.clear(),
        }
    }
    harness
}

/// A configuration file for the agent with these parts off. It has only the keys that are not the default.
pub fn configuration(agent: &Agent, off: &[Part]) -> String {
    let mut harness = without(&agent.harness, off);
    // TOML has no null.
    if harness.subagents.is_none() {
        harness.subagents.get_or_insert_default().depth = 0;
    }
    let effort = agent.model.effort.map(|effort| effort.level);
    let mut document =
        json!({ "model": agent.model.id, "effort": effort, "system": agent.system, "harness": harness });
    keep_changes(&mut document, &json!({ "harness": HarnessConfig::whole() }), 0);
    toml::to_string(&document)
        .unwrap_or_else(|why| format!("# These settings cannot be written as TOML: {why}\n"))
}

/// Documents are merged down to the tables of `harness`, so anything deeper stays whole.
fn keep_changes(document: &mut Value, usual: &Value, depth: u8) {
    if let (Value::Object(keys), ..=2) = (document, depth) {
        keys.retain(|key, value| {
            let is_changed = *value != usual[key];
            keep_changes(value, &usual[key], depth + 1);
            is_changed
        });
    }
}
