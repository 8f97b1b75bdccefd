//! The parts that an ablation turns off, and the configuration that is left.

use reinsman_protocol::{Agent, HarnessConfig, PartName};
use serde_json::{Value, json};

/// Those that are on, less the safeguards: a pass rate does not measure what they are for.
pub fn usual_parts(agent: &Agent) -> Vec<PartName> {
    let is_measured = |part: &PartName| match part {
        PartName::Guardrails | PartName::Interventions => false,
        PartName::LazyTools => !agent.mcp_servers.is_empty(),
        _ => true,
    };
    PartName::with_switch().filter(is_measured).filter(|part| part.is_switched_on(&agent.harness)).collect()
}

/// A configuration file for the agent with these parts off. It has only the keys that are not the default.
pub fn configuration(agent: &Agent, off: &[PartName]) -> String {
    let mut harness = PartName::all_off(off, &agent.harness);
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
