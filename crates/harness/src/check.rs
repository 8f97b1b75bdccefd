//! Finds what is wrong with an agent before a session is made of it.

use reinsman_policy::Cedar;
use reinsman_protocol::{
    Agent, ContextConfig, HarnessConfig, HarnessKind, Hook, HookEvent, Intervention, ModelConfig, PartName,
};

use crate::{Host, parts::hooks::Matcher};

const MAX_DEPTH: u8 = 5;

#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct InvalidAgent {
    /// Its path, such as `harness.limits.cost`.
    pub field: String,
    pub problem: String,
}

fn invalid(field: &str, problem: impl Into<String>) -> InvalidAgent {
    InvalidAgent { field: field.into(), problem: problem.into() }
}

/// Gives the first mistake.
pub fn check(agent: &Agent, host: &dyn Host) -> Result<(), InvalidAgent> {
    let config = &agent.harness;
    check_kind(agent, host)?;
    for (field, model) in [("model", &agent.model.id)].into_iter().chain(config.other_models()) {
        host.check_model(model).map_err(|error| invalid(field, error.message))?;
    }
    if let Some(model) = config.limits.cost.and_then(|_| unpriced_model(agent, host)) {
        return Err(invalid(
            "harness.limits.cost",
            format!("no price is known for {model}; give one with --price"),
        ));
    }
    check_serving(agent, host)?;
    let in_javascript = [
        ("harness.scripts", config.scripts),
        ("harness.workflows", config.workflows),
        ("multiagent.workflows", agent.team.as_ref().is_some_and(|team| team.workflows.is_some())),
    ];
    if let Some((field, _)) = in_javascript.iter().find(|(_, is_set)| *is_set && !host.has_script_engine()) {
        return Err(invalid(field, "this build of reinsman lacks the feature `scripts`"));
    }
    if config.workflows && agent.team.as_ref().is_some_and(|team| team.workflows.is_some()) {
        return Err(invalid(
            "harness.workflows",
            "`multiagent.workflows` is enabled already; use one of them",
        ));
    }
    for (index, intervention) in config.interventions.iter().enumerate() {
        let fault = match intervention {
            Intervention::Cedar(policies) => Cedar::parse(policies).err().map(|error| error.to_string()),
            Intervention::Rule(rule) if rule.trim().is_empty() => Some("the rule is empty".into()),
            _ => None,
        };
        fault.map_or(Ok(()), |fault| Err(invalid(&format!("harness.interventions[{index}]"), fault)))?;
    }
    for (index, hook) in config.hooks.iter().enumerate() {
        check_hook(hook)
            .map_err(|(key, problem)| invalid(&format!("harness.hooks[{index}].{key}"), problem))?;
    }
    if config.limits.cost.is_some_and(|dollars| !(dollars > 0.0 && dollars.is_finite())) {
        return Err(invalid("harness.limits.cost", "must be above 0"));
    }
    if !(0.1..=1.0).contains(&config.context.compact_at) {
        return Err(invalid("harness.context.compact_at", "must be from 0.1 to 1"));
    }
    if config.subagents.as_ref().is_some_and(|subagents| subagents.depth > MAX_DEPTH) {
        return Err(invalid("harness.subagents.depth", format!("must be at most {MAX_DEPTH}")));
    }
    Ok(())
}

/// Gives the key that is wrong, and why.
fn check_hook(hook: &Hook) -> Result<(), (&'static str, String)> {
    if hook.command.trim().is_empty() {
        return Err(("command", "it is empty".into()));
    }
    if hook.command.contains('\0') {
        return Err(("command", "it holds a null character".into()));
    }
    match Matcher::parse(hook.matcher.as_deref().unwrap_or_default()) {
        Err(error) => Err(("matcher", error.to_string())),
        Ok(Matcher::Any) => Ok(()),
        Ok(_) if hook.event.is_about_calls() || hook.event == HookEvent::SessionStart => Ok(()),
        Ok(_) => Err(("matcher", format!("a `{}` hook always runs, so it takes none", hook.event))),
    }
}

/// A model that the agent or its team can reach, and that has no price.
pub fn unpriced_model(agent: &Agent, host: &dyn Host) -> Option<String> {
    agent
        .with_team()
        .flat_map(|member| reachable_models(member, host))
        .find(|model| !host.facts(model).priced)
}

/// All but those that a model names for a subagent, which are checked then.
fn reachable_models(agent: &Agent, host: &dyn Host) -> Vec<String> {
    let others = agent.harness.other_models().map(|(_, model)| model);
    let mut models = Vec::from_iter([&agent.model.id].into_iter().chain(others).cloned());
    if agent.harness.companion_model.is_none() {
        models.extend(Vec::from_iter(models.iter().map(|model| host.facts(model).companion)));
    }
    models
}

/// A region binds every model that may see the conversation. A speed binds only the agent's own.
fn check_serving(agent: &Agent, host: &dyn Host) -> Result<(), InvalidAgent> {
    let ModelConfig { id, serving, .. } = &agent.model;
    if serving.is_fast() && !host.facts(id).has_fast_mode {
        return Err(invalid(
            "model.speed",
            format!(
                "{id} has no fast mode; Anthropic's API has it for Opus from 5, and Fable and Mythos from 5.2"
            ),
        ));
    }
    if serving.inference_geo.is_none() {
        return Ok(());
    }
    match reachable_models(agent, host).iter().find(|model| !host.facts(model).has_regions) {
        Some(model) => Err(invalid(
            "model.inference_geo",
            format!("{model} cannot be kept to a region; Anthropic's API can do that for Claude from 4.6"),
        )),
        None => Ok(()),
    }
}

fn check_kind(agent: &Agent, host: &dyn Host) -> Result<(), InvalidAgent> {
    let config = &agent.harness;
    let kind = agent.harness.kind;
    let words = config.command.as_ref().map(|command| command.words());
    if let Some(member) = agent.with_team().skip(1).find(|member| member.harness.kind.is_outside()) {
        return Err(invalid(
            "multiagent",
            format!("{:?} must have the native harness to be in a team", member.name),
        ));
    }
    if kind == HarnessKind::Own && !host.has_own_harness() {
        return Err(invalid("harness.kind", "`own` needs a harness given to the Rust library's builder"));
    }
    if words.as_ref().map_or(kind == HarnessKind::Acp, |words| words.first().is_none_or(String::is_empty)) {
        return Err(invalid("harness.command", "name the agent's program, such as \"opencode acp\""));
    }
    if words.iter().flatten().any(|word| word.contains('\0')) {
        return Err(invalid("harness.command", "it holds a null character"));
    }
    for (name, value) in &config.env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(invalid("harness.env", format!("{name:?} cannot be put in an environment")));
        }
        if ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"].contains(&name.as_str()) {
            return Err(invalid(
                "harness.env",
                format!("{name} is set for you, and leads to the session's model"),
            ));
        }
    }
    let for_programs = [("harness.command", words.is_some()), ("harness.env", !config.env.is_empty())];
    let for_native = [
        ("harness.memory", config.memory),
        ("harness.context", config.context != ContextConfig::default()),
        ("harness.pause_after", !config.pause_after.is_empty()),
        ("multiagent", agent.team.is_some()),
    ];
    let mut misfits = (for_programs.iter().filter(|_| !kind.is_program()))
        .chain(for_native.iter().filter(|_| kind.is_outside()));
    let misfit =
        native_part_asked_for(config).filter(|_| kind.is_outside()).map(|part| format!("harness.{part}"));
    match misfit.as_deref().or_else(|| misfits.find(|(_, is_set)| *is_set).map(|(field, _)| *field)) {
        Some(field) => Err(invalid(field, format!("it does not apply to a harness of kind `{kind}`"))),
        None => Ok(()),
    }
}

/// A part that only the native loop has. One that is on by default was not asked for.
fn native_part_asked_for(config: &HarnessConfig) -> Option<PartName> {
    PartName::with_switch().find(|part| {
        !part.serves_any_loop()
            && part.is_switched_on(config)
            && !part.is_switched_on(&HarnessConfig::default())
    })
}
