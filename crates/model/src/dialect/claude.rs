//! How Claude is asked to think, on Anthropic's API and on Bedrock alike.

use reinsman_protocol::{Body, Effort, Finish, Object, Part, Prompt};
use serde_json::json;

use super::Target;

/// For a model that the catalog lacks. Every Claude since 4 can write this much.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
const MIN_BUDGET: u64 = 1024;

pub(super) struct Reasoning {
    pub(super) max_tokens: u64,
    /// Fields of the request.
    pub(super) fields: Object,
    pub(super) beta: Option<&'static str>,
}

pub(super) fn reasoning(prompt: &Prompt, target: &Target) -> Reasoning {
    let max_tokens = target.max_output(prompt).or(target.entry.max_output).unwrap_or(DEFAULT_MAX_TOKENS);
    let (mut fields, mut beta) = (Object::new(), None);
    let version = target.name.version("claude-").unwrap_or_default();
    if version < (4, 6) {
        let budget = prompt.effort.filter(|_| target.entry.top_effort.is_some()).map(|effort| match effort {
            Effort::Low => 2048,
            Effort::Medium => 8192,
            Effort::High => 16_384,
            Effort::Xhigh => 32_768,
            _ => 49_152,
        });
        // Thinking counts against the limit, so a quarter is kept for the answer.
        let budget = budget.map(|budget: u64| budget.min(max_tokens / 4 * 3));
        if let Some(budget) = budget.filter(|budget| *budget >= MIN_BUDGET) {
            fields.insert("thinking".into(), json!({"type": "enabled", "budget_tokens": budget}));
        }
        return Reasoning { max_tokens, fields, beta };
    }
    if let Some(effort) = target.effort(prompt) {
        let effort = if effort == Effort::Xhigh && version == (4, 6) { Effort::High } else { effort };
        fields.insert("thinking".into(), json!({"type": "adaptive"}));
        fields.insert("output_config".into(), json!({"effort": effort}));
    }
    // These models bind thinking to all that came before it, and by default refuse it once compaction or a
    // new reminder has changed that.
    if version >= (5, 0) && has_thought(prompt, target) {
        let binding = json!({"prefix_mismatch_behavior": "drop_block"});
        fields.insert("thinking".into(), json!({"type": "adaptive", "block_binding": binding}));
        beta = Some("thinking-binding-controls-2026-08-01");
    }
    Reasoning { max_tokens, fields, beta }
}

fn has_thought(prompt: &Prompt, target: &Target) -> bool {
    let own = |part: &Part| matches!(part, Part::Thinking(thinking) if target.own(&thinking.seal).is_some());
    prompt
        .messages
        .iter()
        .any(|message| matches!(&message.body, Body::Assistant(parts) if parts.iter().any(own)))
}

pub(super) fn finish(stop_reason: &str) -> Finish {
    match stop_reason {
        "max_tokens" | "model_context_window_exceeded" => Finish::MaxTokens,
        "refusal" | "guardrail_intervened" | "content_filtered" => Finish::Refusal,
        _ => Finish::Complete,
    }
}
