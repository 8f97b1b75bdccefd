//! How Claude is asked to think, on Anthropic's API and on Bedrock alike.

use reinsman_protocol::{Body, Effort, Finish, Lenient, Object, Prompt, ReplyPart};
use serde_json::{Value, json};

use super::Target;
use crate::{draft::Draft, error::sanitize, name::Provider};

/// Every Claude since 4 can write this much.
pub(super) const USUAL_MAX_TOKENS: u64 = 32_000;
const MIN_BUDGET: u64 = 1024;
const MAX_DROPPED_BLOCKS: usize = 64;
const INTERLEAVED_BETA: &str = "interleaved-thinking-2025-05-14";
pub(super) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

pub(super) struct Reasoning {
    pub(super) max_tokens: u64,
    /// Fields of the request.
    pub(super) fields: Object,
    pub(super) betas: Vec<&'static str>,
}

pub(super) fn reasoning(prompt: &Prompt, target: &Target) -> Reasoning {
    let mut asked =
        Reasoning { max_tokens: max_tokens(prompt, target), fields: Object::new(), betas: Vec::new() };
    match target.name.version("claude-").unwrap_or_default() {
        version if version < (4, 6) => asked.set_budget(prompt, target, version),
        version => asked.set_adaptive(prompt, target, version),
    }
    asked
}

fn max_tokens(prompt: &Prompt, target: &Target) -> u64 {
    let limit = target.entry.max_output.unwrap_or(USUAL_MAX_TOKENS);
    // AWS takes all that is asked for out of the account's quota when a request starts.
    let usual = match (target.name.provider, prompt.effort > Some(Effort::High)) {
        (Provider::Bedrock, false) => limit.min(USUAL_MAX_TOKENS),
        (Provider::Bedrock, true) => limit.min(2 * USUAL_MAX_TOKENS),
        _ => limit,
    };
    target.max_output(prompt).unwrap_or(usual)
}

impl Reasoning {
    fn set_budget(&mut self, prompt: &Prompt, target: &Target, version: (u8, u8)) {
        let budget: u64 = match target.effort(prompt).and(prompt.effort) {
            None => return,
            Some(Effort::Low) => 2048,
            Some(Effort::Medium) => 8192,
            Some(Effort::High) => 16_384,
            Some(Effort::Xhigh) => 32_768,
            Some(_) => 49_152,
        };
        // Thinking counts against the limit, so a quarter is kept for the answer.
        let budget = budget.min(self.max_tokens / 4 * 3);
        if budget < MIN_BUDGET {
            return;
        }
        self.fields.insert("thinking".into(), json!({"type": "enabled", "budget_tokens": budget}));
        // Without this they think only once in a turn. Haiku lacks it.
        if version >= (4, 0) && !target.is_named(&["haiku"]) && !prompt.tools.is_empty() {
            self.betas.push(INTERLEAVED_BETA);
        }
    }

    fn set_adaptive(&mut self, prompt: &Prompt, target: &Target, version: (u8, u8)) {
        let mut thinking = json!({"type": "adaptive"});
        let effort = target.effort(prompt);
        // Compaction changes what came before the thinking that it keeps, and these models may refuse that.
        let is_bound = version >= (5, 0) && has_thought(prompt, target);
        if is_bound {
            thinking["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
            self.betas.push(BINDING_BETA);
        }
        // Bedrock has no pings, so only a summary keeps a long thought from looking like a stall.
        let is_silent = target.name.provider == Provider::Bedrock
            && (version >= (5, 0) || version >= (4, 7) && effort.is_some());
        if is_silent {
            thinking["display"] = "summarized".into();
        }
        if effort.is_some() || is_bound || is_silent {
            self.fields.insert("thinking".into(), thinking);
        }
        if let Some(effort) = effort {
            let effort = if effort == Effort::Xhigh && version == (4, 6) { Effort::High } else { effort };
            self.fields.insert("output_config".into(), json!({"effort": effort}));
        }
    }
}

fn has_thought(prompt: &Prompt, target: &Target) -> bool {
    let own = |part: &ReplyPart| matches!(part, ReplyPart::Thinking(thinking) if target.own(&thinking.seal).is_some());
    prompt
        .messages
        .iter()
        .any(|message| matches!(&message.body, Body::Assistant(parts) if parts.iter().any(own)))
}

/// Notes the thinking that was sent and not shown to the model, if `holder` lists it.
pub(super) fn note_dropped(holder: &Value, draft: &mut Draft) {
    let Some(changes) = holder["input_transformations"].as_array() else { return };
    let dropped = changes.iter().filter(|change| change["type"] == "thinking_dropped");
    let told = dropped
        .map(|change| sanitize(&format!("{}: {}", change["path"].text(), change["reason"].text()), []));
    draft.dropped_reasoning = told.take(MAX_DROPPED_BLOCKS).collect();
}

pub(super) fn finish(stop_reason: &str) -> Finish {
    match stop_reason {
        "max_tokens" => Finish::MaxTokens,
        "model_context_window_exceeded" => Finish::WindowFull,
        "pause_turn" | "server_timeout" | "compaction" | "schema_enforcement_failed" => Finish::Unfinished,
        "refusal" | "guardrail_intervened" | "content_filtered" => Finish::Refusal,
        // Servers have many words for their limits.
        other if ["max", "length", "limit"].iter().any(|word| other.to_lowercase().contains(word)) => {
            Finish::MaxTokens
        }
        _ => Finish::Complete,
    }
}
