//! Logging what befalls a session from outside: it moves to another machine, or a step cannot be stored.

use std::sync::Arc;

use reinsman_protocol::{Entry, Event, Fault, Move, Status, Timestamp};

use crate::{FileLocation, Harness, decide::Draft};

impl Harness {
    pub fn file_location(&self) -> &FileLocation {
        &self.state.file_location
    }

    /// Records that the files are here now. The client and the model are told of any loss.
    pub fn moved(&mut self, moved: Move, now: Timestamp) {
        let told = moved.loss.as_ref().map(|loss| Fault::sandbox(loss).into_final());
        let thread = self.state.primary().id;
        let events = told.into_iter().chain([Event::FilesMoved(moved)]);
        self.log(events.map(|event| Draft { id: None, thread, event }).collect(), now);
    }

    /// Gives up what led to a step that cannot be stored: the turn, or else the first input in the queue.
    pub fn abandon(&mut self, fault: Fault, now: Timestamp) -> Vec<Arc<Entry>> {
        let thread = self.state.primary().id;
        self.recall_charges();
        let queue = std::mem::take(&mut self.inbox.queue);
        let drafts = match self.state.status {
            Status::Idle => vec![(queue.first().map(|input| input.id), fault.into_final())],
            _ => vec![(None, fault.into_final()), (None, Event::TurnAbandoned)],
        };
        self.log(drafts.into_iter().map(|(id, event)| Draft { id, thread, event }).collect(), now);
        self.advance(now).0
    }
}
