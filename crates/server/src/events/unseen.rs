//! Many clients send first and open their stream second, and a quick model can answer in between.
//!
//! So for a moment the server remembers where the log ended before a send, and a stream that opens then
//! starts there. It forgets as soon as anyone has seen what followed, so that nothing comes twice.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use reinsman_protocol::SessionId;

const REMEMBERED_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Unseen(Mutex<HashMap<SessionId, Mark>>);

struct Mark {
    position: u64,
    at: Instant,
}

impl Unseen {
    /// Something is sent while the log has this `length`. Returns whether all before it had been seen.
    pub(crate) fn sent(&self, session: SessionId, length: u64) -> bool {
        let mut marks = self.marks();
        if marks.len() == marks.capacity() {
            marks.retain(|_, mark| mark.is_fresh());
        }
        let earlier = marks.get(&session).filter(|mark| mark.is_fresh()).map(|mark| mark.position);
        marks.insert(session, Mark { position: earlier.unwrap_or(length), at: Instant::now() });
        earlier.is_none()
    }

    /// A client has learned of the log up to this `length`.
    pub(crate) fn seen(&self, session: SessionId, length: u64) {
        let mut marks = self.marks();
        if marks.get(&session).is_some_and(|mark| mark.position < length) {
            marks.remove(&session);
        }
    }

    /// Where a new stream starts, if not at the end.
    pub(crate) fn start(&self, session: SessionId) -> Option<u64> {
        self.marks().get(&session).filter(|mark| mark.is_fresh()).map(|mark| mark.position)
    }

    fn marks(&self) -> MutexGuard<'_, HashMap<SessionId, Mark>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mark {
    fn is_fresh(&self) -> bool {
        self.at.elapsed() < REMEMBERED_FOR
    }
}
