//! What a list says of a session beside its definition and its status: what it was asked, and why it stands still.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Block, Event, StopReason};

/// How much of the first message is kept, in characters.
const FIRST_MESSAGE_LENGTH: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headline {
    /// The start of the first message or outcome in the log, on one line.
    pub first_message: Option<String>,
    /// Why it last went idle. It says nothing of a session that runs.
    pub idle_reason: Option<IdleReason>,
}

/// Why a session is idle, other than that its turn is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SessionIdleReason")]
pub enum IdleReason {
    RequiresAction,
    Paused,
    BudgetReached,
    RetriesExhausted,
}

impl Headline {
    pub fn read(&mut self, event: &Event) {
        if let Some(change) = HeadlineChange::of(event) {
            self.apply(change);
        }
    }

    pub fn apply(&mut self, change: HeadlineChange) {
        match change {
            HeadlineChange::Asked(text) => _ = self.first_message.get_or_insert(text),
            HeadlineChange::Stopped(reason) => self.idle_reason = reason,
        }
    }
}

/// What one event means for a [`Headline`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeadlineChange {
    /// Only the first counts.
    Asked(String),
    /// Only the last counts.
    Stopped(Option<IdleReason>),
}

impl HeadlineChange {
    /// The kinds of event that give each change.
    pub const ASKING: [&str; 2] = ["user.message", "user.define_outcome"];
    pub const STOPPING: [&str; 2] = ["session.status_idle", "session.rewound"];

    pub fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::UserMessage { content, .. } => {
                Self::Asked(start_of(content.iter().filter_map(Block::as_text)))
            }
            Event::UserDefineOutcome(outcome) => Self::Asked(start_of([outcome.description.as_str()])),
            Event::SessionIdle(stop) => Self::Stopped(match stop.stop_reason {
                StopReason::RequiresAction { .. } => Some(IdleReason::RequiresAction),
                StopReason::Paused { .. } => Some(IdleReason::Paused),
                StopReason::BudgetReached { .. } => Some(IdleReason::BudgetReached),
                StopReason::RetriesExhausted => Some(IdleReason::RetriesExhausted),
                StopReason::EndTurn | StopReason::Refusal => None,
            }),
            Event::Rewound(_) => Self::Stopped(None),
            _ => return None,
        })
    }
}

fn start_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let is_gap = |it: char| it.is_whitespace() || it.is_control();
    let words = texts.into_iter().flat_map(|text| text.split(is_gap)).filter(|word| !word.is_empty());
    let characters = words.flat_map(|word| [' '].into_iter().chain(word.chars()));
    characters.skip(1).take(FIRST_MESSAGE_LENGTH).collect()
}
