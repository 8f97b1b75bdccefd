//! The roles that judge and do not build, and the one tool by which each gives its result.

use std::num::NonZeroU64;

use reinsman_protocol::{
    Agent, Builtin, HarnessConfig, HookEvent, Intervention, Object, Preset, Tool, Toolset,
};
use reinsman_runtime::Submissions;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The replies that a judge gets where no limit is set, so that one which never decides does not run for ever.
const USUAL_TURNS: NonZeroU64 = NonZeroU64::new(100).unwrap();

pub(crate) trait Submission: Sized + 'static {
    const ROLE: &str;
    const PRESET: Preset;
    const INSTRUCTIONS: &str;
    const MAY_USE_WEB: bool;
    const TOOL: &str;

    fn schema() -> Value;

    /// The error is for the model.
    fn read(input: &Object) -> Result<Self, String>;
}

/// The agent that submits a `T`. It has the model and the rules of `worker`, but none of its instructions,
/// memory, helpers or MCP servers.
pub(crate) fn judge_like<T: Submission>(worker: &Agent) -> Agent {
    let theirs = worker.harness.clone();
    let mut harness = HarnessConfig::default();
    harness.limits = theirs.limits;
    harness.retry = theirs.retry;
    harness.context = theirs.context;
    harness.fallback_models = theirs.fallback_models;
    harness.companion_model = theirs.companion_model;
    harness.interventions = theirs.interventions;
    harness.guardrails = theirs.guardrails;
    harness.hooks = theirs.hooks.into_iter().filter(|hook| hook.event == HookEvent::PreToolUse).collect();
    harness.preset = Some(T::PRESET);
    harness.repetition = true;
    harness.snapshots = false;
    harness.environment = theirs.environment;
    harness.limits.turns.get_or_insert(USUAL_TURNS);
    for intervention in &mut harness.interventions {
        if let Intervention::Cedar(policies) = intervention {
            policies.push_str(&format!("\npermit(principal, action == Action::\"{}\", resource);", T::TOOL));
        }
    }
    let is_allowed = |tool: &Builtin| T::PRESET.allows(*tool) && (T::MAY_USE_WEB || tool.runs_in_sandbox());
    let builtins = Toolset::only(is_allowed);
    let submit = Submissions::tool(T::TOOL, T::schema().as_object().cloned().unwrap_or_default());
    Agent {
        id: worker.id,
        model: worker.model.clone(),
        system: Some(T::INSTRUCTIONS.into()),
        tools: vec![Tool::Builtin(builtins), Tool::Custom(submit)],
        harness,
        ..Agent::new(T::ROLE, "")
    }
}

pub(crate) fn parse<T: DeserializeOwned>(input: &Object) -> Result<T, String> {
    serde_path_to_error::deserialize(input).map_err(|error| error.to_string())
}
