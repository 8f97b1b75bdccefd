//! What a thread's model said last, which at the end of a turn is its answer.

use serde::{Deserialize, Serialize};

use crate::{Event, Finish, text_of};

/// A fold of one thread's events. A reply that was cut off is one with the reply that continues it.
#[derive(Default, Serialize, Deserialize)]
pub struct Said {
    text: String,
    /// What comes next goes on in mid-sentence.
    is_cut_off: bool,
    /// Another reply has been asked for since.
    is_outdated: bool,
}

impl Said {
    pub fn read(&mut self, event: &Event) {
        match event {
            Event::ModelRequestStart { .. } => self.is_outdated = !self.is_cut_off,
            Event::AgentMessage { content } => {
                self.forget_outdated();
                if !self.text.is_empty() && !std::mem::take(&mut self.is_cut_off) {
                    self.text.push('\n');
                }
                self.text += &text_of(content);
            }
            Event::ModelRequestEnd { raw, .. } if raw.finish.is_some() => {
                self.forget_outdated();
                self.is_cut_off = raw.finish.is_some_and(Finish::is_cut_off) && !self.text.is_empty();
            }
            Event::ThreadMessageReceived { .. } => self.is_cut_off = false,
            event if event.starts_turn() || event.as_result().is_some() => self.is_cut_off = false,
            _ => {}
        }
    }

    /// Empty while a later reply is due.
    pub fn answer(&self) -> &str {
        if self.is_outdated { "" } else { &self.text }
    }

    /// The text of the last reply that came, if it had any.
    pub fn last_words(&self) -> Option<String> {
        (!self.text.is_empty()).then(|| self.text.clone())
    }

    fn forget_outdated(&mut self) {
        if std::mem::take(&mut self.is_outdated) {
            self.text.clear();
        }
    }
}
