//! What a log says of its latest turn.

use reinsman_protocol::{Charge, Entry, Event, RetryStatus, Said, SessionId, StopReason};

#[derive(Default)]
pub struct Turn {
    said: Said,
    is_under_way: bool,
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
        match &entry.event {
            // One that comes while the model works joins its turn.
            Event::UserMessage { .. } if self.is_under_way => {}
            Event::UserMessage { .. } => {
                *self = Self { has_begun: true, is_under_way: true, ..Self::default() }
            }
            Event::UserInterrupt { .. } => {
                self.is_under_way = false;
                self.is_interrupted |= self.stop.as_ref().is_none_or(StopReason::is_pause);
            }
            Event::SessionRunning => self.stop = None,
            Event::SessionIdle(idle) => {
                self.is_under_way &= idle.stop_reason.is_pause();
                self.stop = Some(idle.stop_reason.clone());
            }
            Event::SessionError { error } if error.retry_status == RetryStatus::Exhausted => {
                self.error.clone_from(&error.fault.message);
            }
            event => self.used += event.charge().unwrap_or_default(),
        }
    }

    /// What the model said last.
    pub fn answer(&self) -> &str {
        self.said.answer()
    }
}
