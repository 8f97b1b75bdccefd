//! What lists ask for. Each pages by key, so that its cost does not grow with the store.

use reinsman_protocol::{
    AgentId, EnvironmentId, IdleReason, Session, SessionId, Status, ThreadId, Timestamp,
};

use crate::{Kind, StoredSession};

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
    pub filter: SessionFilter,
    pub page: Page<(Timestamp, SessionId)>,
}

/// What no index answers. A list looks at one narrow row for each session that this passes over.
#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    /// Each of its words must be part of the id, the title, the agent's name, the directory or the first message.
    pub search: String,
    pub environment: Option<EnvironmentId>,
    /// Whether they work in an environment, and not on a directory.
    pub is_served: Option<bool>,
    /// Empty for all.
    pub idle_reasons: Vec<IdleReason>,
}

impl SessionFilter {
    /// For a session that has been read already.
    pub fn admits(&self, stored: &StoredSession) -> bool {
        let environment = stored.session.place.environment();
        let message = stored.headline.first_message.as_deref().unwrap_or_default();
        let text = format!("{} {}", name_words(&stored.session), searchable(message));
        self.words().iter().all(|word| text.contains(word.as_str()))
            && self.environment.is_none_or(|id| environment == Some(id))
            && self.is_served.is_none_or(|is_served| is_served == environment.is_some())
            && (self.idle_reasons.is_empty()
                || stored.idle_reason().is_some_and(|reason| self.idle_reasons.contains(&reason)))
    }

    pub(crate) fn words(&self) -> Vec<String> {
        searchable(&self.search).split_whitespace().map(str::to_owned).collect()
    }
}

pub(crate) fn name_words(session: &Session) -> String {
    let title = session.title.as_deref().unwrap_or_default();
    let directory = session.place.directory().map(|path| path.to_string_lossy()).unwrap_or_default();
    searchable(&format!("{} {title} {} {directory}", session.id, session.agent.name))
}

/// Case is folded here, since the engines differ in it. A letter at a time, so that part of a word folds as the
/// whole does. PostgreSQL refuses text with a NUL.
pub(crate) fn searchable(text: &str) -> String {
    let letters = text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    letters.map(|it| if it.is_control() { ' ' } else { it }).collect()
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
