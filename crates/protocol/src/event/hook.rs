//! What the log has of each run of a hook.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EventId, HandId, Hook, HookEvent, Object};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookRun {
    pub hook: Hook,
    /// Its place in the agent's list.
    pub index: usize,
    /// The message or the call that it is about.
    pub subject: Option<EventId>,
    /// What it reads on its standard input.
    pub input: Object,
    pub hand: HandId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookEnd {
    /// The id of the event that started it.
    pub run: EventId,
    pub event: HookEvent,
    pub output: HookOutput,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<HookDecision>,
}

/// What a hook has kept from the model. It is the subject of its run.
pub enum Withheld<'a> {
    Message,
    Result { replacement: &'a str },
}

impl HookEnd {
    pub fn withheld(&self) -> Option<Withheld<'_>> {
        match (self.event, self.decision.as_ref()?) {
            (HookEvent::UserPromptSubmit, HookDecision::Block { .. }) => Some(Withheld::Message),
            (HookEvent::PostToolUse, HookDecision::Replace { text }) => {
                Some(Withheld::Result { replacement: text })
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookOutput {
    pub exit: HookExit,
    pub stdout: String,
    pub stderr: String,
}

impl HookOutput {
    /// For a run that gave no result, for this reason.
    pub fn lost(why: impl Into<String>) -> Self {
        Self { exit: HookExit::Lost, stdout: String::new(), stderr: why.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookExit {
    Status(i32),
    TimedOut,
    /// It could not be started, or its sandbox was lost. `stderr` says which.
    Lost,
    /// The turn was ended while it ran.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HookDecision {
    /// The call does not run, the model does not see the message, or the turn does not end.
    Block { reason: String },
    /// A person must approve the call.
    Ask,
    /// The model sees this in place of the call's result.
    Replace { text: String },
}
