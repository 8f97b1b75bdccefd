//! What a server wants that its model's name does not tell, as learnt from its refusals.

use reinsman_protocol::{Effort, ModelError, ModelErrorKind, Prompt};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quirks {
    /// A user's message may not follow a result.
    pub(crate) alternates_roles: bool,
    /// Every earlier reply must have `reasoning_content`.
    pub(crate) needs_reasoning_back: bool,
    pub(crate) refuses_reasoning_back: bool,
    /// It takes tools only with the effort `none`.
    pub(crate) needs_no_effort: bool,
    /// It has no effort above `high`.
    pub(crate) refuses_top_efforts: bool,
    pub(crate) refuses_effort: bool,
    pub(crate) refuses_cache_points: bool,
    pub(crate) refuses_eager_calls: bool,
    pub(crate) refuses_guessed_limit: bool,
}

/// Another way to ask.
pub(crate) struct Remedy {
    pub(crate) quirks: Quirks,
    /// Whether the refusal was about the server, and not only about this conversation.
    pub(crate) lasts: bool,
}

const UNSUPPORTED: &[&str] =
    &["support", "not permitted", "not allowed", "unknown", "unrecognized", "extraneous", "invalid value"];

impl Quirks {
    /// `effort` is the one that the refused request had.
    pub(crate) fn remedy(
        self,
        refusal: &ModelError,
        prompt: &Prompt,
        effort: Option<Effort>,
    ) -> Option<Remedy> {
        use ModelErrorKind::{Invalid, ReasoningRejected, Rejected, Transient};
        let said = refusal.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let mut quirks = self;
        let mut lasts = true;
        // llama.cpp reports a chat template's complaint with a 500.
        if matches!(refusal.kind, Invalid | Transient) && says(&["must alternate", "unexpected role 'user'"])
        {
            quirks.alternates_roles = true;
        } else if !matches!(refusal.kind, Invalid | Rejected | ReasoningRejected) {
            return None;
        } else if says(&["reasoning_content"]) && says(&["missing", "passed back"]) {
            quirks.needs_reasoning_back = true;
        } else if says(&["messages"]) && says(&["reasoning", "thinking_blocks"]) && says(UNSUPPORTED) {
            quirks.refuses_reasoning_back = true;
        } else if says(&["reasoning_effort to 'none'"]) {
            // An effort that was asked for is refused by name, since another wire can serve it.
            quirks.needs_no_effort = prompt.effort.is_none();
        } else if says(&["cache_control", "cachepoint", "prompt caching", "prompt_cache"]) {
            quirks.refuses_cache_points = true;
        } else if says(&["eager_input_streaming", "invalid beta flag", "fine-grained-tool-streaming"]) {
            quirks.refuses_eager_calls = true;
        } else if says(&["maximum tokens you requested"]) {
            quirks.refuses_guessed_limit = prompt.max_output_tokens.is_none();
        } else if says(&["must start with a thinking block"]) {
            // Older Claude cannot begin to think in the middle of a turn.
            quirks.refuses_effort = effort.is_some();
            lasts = false;
        } else if refusal.kind != ReasoningRejected && says(&["thinking", "reasoning", "effort"]) {
            match effort? {
                Effort::Low | Effort::Medium | Effort::High => quirks.refuses_effort = true,
                _ => quirks.refuses_top_efforts = true,
            }
            // A complaint about one level says nothing of the others.
            lasts = says(UNSUPPORTED) && !(quirks.refuses_effort && says(&["level", "value"]));
        }
        (quirks != self).then_some(Remedy { quirks, lasts })
    }
}
