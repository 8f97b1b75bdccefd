//! The user's own commands, which run in the sandbox at set points of a turn.

use std::{fmt, num::NonZeroU32};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command that gets Claude Code's input for hooks, and is read by its exit statuses and output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hook {
    pub event: HookEvent,
    /// The tools that it is for, as in `Edit|Write`, or a regular expression. For `SessionStart`, the sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    /// Run by bash, in the working directory.
    pub command: String,
    /// In seconds. By default 600 for `SessionStart` and `Stop`, and 60 for the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<NonZeroU32>,
}

impl Hook {
    pub fn new(event: HookEvent, command: impl Into<String>) -> Self {
        Self { event, matcher: None, command: command.into(), timeout: None }
    }

    #[must_use]
    pub fn matching(self, matcher: impl Into<String>) -> Self {
        Self { matcher: Some(matcher.into()), ..self }
    }

    #[doc(hidden)]
    pub fn timeout_seconds(&self) -> u32 {
        let usual = if matches!(self.event, HookEvent::SessionStart | HookEvent::Stop) { 600 } else { 60 };
        self.timeout.map_or(usual, NonZeroU32::get)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HookEvent {
    /// Before the first request, at a message in a new sandbox, and after a compaction.
    SessionStart,
    /// Before the model sees a message.
    UserPromptSubmit,
    /// Just before a call runs.
    PreToolUse,
    /// After a call that did not fail.
    PostToolUse,
    /// When the model has given its answer.
    Stop,
}

impl HookEvent {
    #[doc(hidden)]
    pub fn is_about_calls(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse)
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
