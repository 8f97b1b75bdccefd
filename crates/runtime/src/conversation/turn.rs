//! What a log says of its latest turn.

use reinsman_protocol::{Charge, Entry, Event, RetryStatus, Said, SessionId, StopReason};

use super::{Bound, Submissions, TurnBounds};

#[derive(Default)]
pub struct Turn {
    said: Said,
    bounds: TurnBounds,
    /// A result has just been accepted, so the interrupt that follows cuts nothing short.
    has_result: bool,
    /// An interrupt has ended a wait for answers, and the session is about to say that it is idle.
    pub(super) is_ending: bool,
    /// Whether the session has had a message at all.
    pub has_begun: bool,
    /// Why the session is idle, if it is.
    pub stop: Option<StopReason>,
    /// Whether an interrupt cut it short.
    pub is_interrupted: bool,
    /// The last error that was not tried again.
    pub error: String,
    /// Since the user's message, subagents and side work included.
    pub used: Charge,
}

impl Turn {
    pub(super) fn read(&mut self, entry: &Entry, session: SessionId) {
        if entry.thread_id == session.primary_thread() {
            self.said.read(&entry.event);
        }
        let bound = Bound::of(entry);
        let begins = self.bounds.begins_turn(bound);
        if begins || bound == Bound::Reminder {
            let used = if begins { Charge::default() } else { self.used };
            *self = Self { has_begun: true, bounds: self.bounds, used, ..Self::default() };
        }
        match &entry.event {
            Event::UserInterrupt { .. } => {
                self.is_ending = matches!(self.stop, Some(StopReason::RequiresAction { .. }));
                self.is_interrupted |=
                    !self.has_result && self.stop.as_ref().is_none_or(StopReason::is_pause);
            }
            Event::UserCustomToolResult { output, .. } => {
                self.has_result = *output == Submissions::acceptance()
            }
            Event::Rewound(_) => self.is_ending = false,
            Event::SessionRunning => self.stop = None,
            Event::SessionIdle(idle) => {
                self.is_ending = false;
                self.stop = Some(idle.stop_reason.clone());
            }
            Event::SessionError { error } if error.retry_status == RetryStatus::Exhausted => {
                self.error.clone_from(&error.fault.message);
            }
            event => {
                self.has_result &= !matches!(event, Event::ModelRequestStart { .. });
                self.used += event.charge().unwrap_or_default();
            }
        }
    }

    /// What the model said last.
    pub fn answer(&self) -> &str {
        self.said.answer()
    }
}
