//! What lists ask for. Each pages by key, so that its cost does not grow with the store.

use reinsman_protocol::{AgentId, SessionId, Status, ThreadId, Timestamp};

use crate::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    OldestFirst,
    NewestFirst,
}

/// One page of a list sorted by the key `K`.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<K> {
    pub order: Order,
    /// The last key of the page before.
    pub after: Option<K>,
    pub limit: usize,
    /// The earliest and the latest time of creation, both included.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl<K> Default for Page<K> {
    fn default() -> Self {
        Self { order: Order::default(), after: None, limit: usize::MAX, since: None, until: None }
    }
}

#[derive(Clone, Debug)]
pub struct EventQuery {
    pub session: SessionId,
    /// One thread's public events; `None` for those that the session lists.
    pub thread: Option<ThreadId>,
    /// Empty for all.
    pub types: Vec<String>,
    pub page: Page<u64>,
}

impl EventQuery {
    /// The last event of these types that the session lists among its first `length` entries.
    pub fn last(session: SessionId, types: &[&str], length: u64) -> Self {
        let page = Page { order: Order::NewestFirst, after: Some(length), limit: 1, ..Page::default() };
        Self { session, thread: None, types: types.iter().map(|&it| it.into()).collect(), page }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SessionQuery {
    pub agent: Option<(AgentId, Option<u32>)>,
    /// The id of a memory store that they were made with.
    pub memory_store: Option<String>,
    /// Empty for all.
    pub statuses: Vec<Status>,
    pub include_archived: bool,
    /// Whether to list the sessions that work on a directory too.
    pub include_directories: bool,
    pub page: Page<(Timestamp, SessionId)>,
}

#[derive(Clone, Debug, Default)]
pub struct RecordQuery {
    pub kind: Kind,
    pub parent: Option<String>,
    pub key: Option<String>,
    pub include_archived: bool,
    pub page: Page<(Timestamp, String)>,
}

impl RecordQuery {
    /// All the records of a kind that are not archived.
    pub fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn under(self, parent: impl ToString) -> Self {
        Self { parent: Some(parent.to_string()), ..self }
    }

    pub fn page(self, page: Page<(Timestamp, String)>) -> Self {
        Self { page, ..self }
    }
}
