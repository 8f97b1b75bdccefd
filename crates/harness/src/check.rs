//! Finds what is wrong with an agent before a session is made of it.

use reinsman_policy::Cedar;
use reinsman_protocol::{Agent, Axis, HarnessConfig, Intervention};

use crate::Host;

const MAX_DEPTH: u8 = 5;

/// The first fault, beginning with the field that has it.
pub fn check(agent: &Agent, host: &dyn Host) -> Result<(), String> {
    let config = &agent.harness;
    if config.kind.is_guest() || config.command.is_some() || !config.env.is_empty() {
        return Err("harness.kind: only `native` is supported yet, with no `command` or `env`".into());
    }
    for (field, model) in [("model", &agent.model.id)].into_iter().chain(other_models(config)) {
        host.check_model(model).map_err(|why| format!("{field}: {why}"))?;
        if config.limits.cost.is_some() && !host.facts(model).priced {
            return Err(format!("harness.limits.cost: no price is known for {model}; give one with --price"));
        }
    }
    for (index, intervention) in config.interventions.iter().enumerate() {
        let fault = match intervention {
            Intervention::Cedar(policies) => Cedar::parse(policies).err().map(|error| error.to_string()),
            Intervention::Rule(rule) if rule.trim().is_empty() => Some("the rule is empty".into()),
            _ => None,
        };
        fault.map_or(Ok(()), |fault| Err(format!("harness.interventions[{index}]: {fault}")))?;
    }
    if config.limits.cost.is_some_and(|dollars| !(dollars > 0.0 && dollars.is_finite())) {
        return Err("harness.limits.cost: must be above 0".into());
    }
    if !(0.1..=1.0).contains(&config.context.compact_at) {
        return Err("harness.context.compact_at: must be from 0.1 to 1".into());
    }
    if config.subagents.as_ref().is_some_and(|subagents| subagents.depth > MAX_DEPTH) {
        return Err(format!("harness.subagents.depth: must be at most {MAX_DEPTH}"));
    }
    Ok(())
}

fn other_models(config: &HarnessConfig) -> impl Iterator<Item = (&'static str, &String)> {
    let for_subagents = match config.subagents.as_ref().map(|subagents| &subagents.model) {
        Some(Axis::Fixed(model)) => std::slice::from_ref(model),
        Some(Axis::Choice(models)) => models,
        _ => &[],
    };
    let fallbacks = config.fallback_models.iter().map(|model| ("harness.fallback_models", model));
    let companion = config.companion_model.iter().map(|model| ("harness.companion_model", model));
    fallbacks.chain(companion).chain(for_subagents.iter().map(|model| ("harness.subagents.model", model)))
}
