//! What is stored and cannot be used.

use reinsman_protocol::{SessionId, Timestamp};

use crate::Kind;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("store: the log of {} is damaged at position {}: {}", .0.session, .0.position, .0.why)]
    Entry(Box<DamagedEntry>),
    #[error("store: {session} is damaged: {why}")]
    Session { session: SessionId, why: String },
    #[error("store: the {kind} {id} is damaged: {why}")]
    Record { kind: Kind, id: String, why: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DamagedEntry {
    pub session: SessionId,
    pub position: u64,
    pub why: String,
    /// `None` if its row is gone.
    pub remains: Option<Remains>,
}

/// What the row of a damaged entry still tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remains {
    /// The type of its event.
    pub kind: String,
    pub processed_at: Timestamp,
    pub text: String,
}

impl Damage {
    pub fn entry(session: SessionId, position: u64, why: impl ToString, remains: Option<Remains>) -> Self {
        Self::Entry(Box::new(DamagedEntry { session, position, why: brief(why), remains }))
    }
}

/// A parser's complaint may quote the whole of a value.
pub(crate) fn brief(why: impl ToString) -> String {
    why.to_string().chars().take(200).collect()
}
