//! Holds each call against the agent's guardrails and those of its role.

use reinsman_policy::{Finding, inspect_call, redact_secrets};
use reinsman_protocol::{Block, Builtin, GuardrailAction, Guardrails as Rails, Preset, ToolOutput};
use serde::{Deserialize, Serialize};

use crate::{
    Ruling, Task,
    part::{At, Part, Proposal},
    state::OpenCall,
    toolbox::Offer,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Guardrails;

fn of_preset(preset: Preset) -> Rails {
    let mut rails = Rails::default();
    let blocked = Builtin::ALL.into_iter().filter(|tool| !preset.allows(*tool));
    rails.blocked_tools = blocked.map(|tool| tool.name().to_owned()).collect();
    if preset == Preset::Generator {
        rails.dangerous_bash = true;
        rails.paths = Some(vec![".".into(), "/mnt".into()]);
    }
    rails
}

fn all(at: At<'_>) -> impl Iterator<Item = Rails> {
    // A member of a team has guardrails of its own, and is held to its coordinator's too.
    let sessions =
        Some(&at.state.session.agent.harness.guardrails).filter(|rails| **rails != at.config().guardrails);
    let configured = sessions.into_iter().chain([&at.config().guardrails]).cloned();
    at.config().preset.map(of_preset).into_iter().chain(configured).filter(|rails| *rails != Rails::default())
}

/// For text that reaches the model or the log by another way than a call's result.
pub(super) fn hide_secrets(at: At<'_>, text: &mut String) {
    if all(at).any(|rails| rails.secrets && rails.action != GuardrailAction::Warn)
        && let Some(redacted) = redact_secrets(text)
    {
        *text = redacted.text;
    }
}

impl Part for Guardrails {
    fn hides(&self, at: At<'_>, name: &str, _: &Offer) -> bool {
        at.config()
            .preset
            .is_some_and(|preset| of_preset(preset).blocked_tools.iter().any(|tool| tool == name))
    }

    fn before_tool(&self, at: At<'_>, call: &Proposal<'_>) -> Result<Vec<Ruling>, Task> {
        let rulings = all(at).filter_map(|rails| {
            // An MCP tool may be blocked by its own name as well as by the one that the model knows.
            let is_blocked_as_own = rails.blocked_tools.contains(&call.offer.name);
            let name = if is_blocked_as_own { &call.offer.name } else { call.name };
            let findings = inspect_call(&rails, name, call.input, &at.host.workdir(&at.state.session));
            let found = Vec::from_iter(findings.iter().map(Finding::to_string)).join(" ");
            Some(match rails.action {
                _ if findings.is_empty() => return None,
                GuardrailAction::Warn => Ruling::Guide(format!("Guardrail warning: {found}")),
                _ if findings.iter().all(Finding::is_doubt) => Ruling::Ask(found),
                _ => Ruling::Deny(format!("A guardrail blocked this call. {found}")),
            })
        });
        Ok(rulings.collect())
    }

    fn after_tool(&self, at: At<'_>, call: &OpenCall, output: &mut ToolOutput) {
        let Some(rails) = all(at).find(|rails| rails.secrets) else { return };
        let mut kinds = Vec::new();
        for block in &mut output.content {
            let Some(redacted) = block.as_text().and_then(redact_secrets) else { continue };
            kinds.extend(redacted.kinds);
            if rails.action != GuardrailAction::Warn {
                *block = Block::text(redacted.text);
            }
        }
        // A script would take the warning for data. What it prints is checked in its turn.
        if !kinds.is_empty() && !call.is_by_script() {
            let warning = format!(
                "\n[Guardrail warning: this output held a secret ({}). Do not pass it on.]",
                kinds.join(", ")
            );
            output.content.push(Block::text(warning));
        }
    }
}
