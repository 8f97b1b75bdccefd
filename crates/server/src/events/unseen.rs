//! Many clients send first and open their stream second, and a quick model can answer in between.
//!
//! So for a moment the server remembers where the log ended before a send, and a stream that opens then
//! starts there. So that nothing comes twice, the sender's mark goes once the sender has seen what followed,
//! and the mark for all others once anyone has.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    extract::FromRequestParts,
    http::{HeaderValue, header::USER_AGENT, request::Parts},
};
use reinsman_protocol::SessionId;

use crate::{App, keys::Caller};

const REMEMBERED_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Unseen(Mutex<HashMap<Whose, Mark>>);

/// With no client, the mark for those that have none of their own.
type Whose = (SessionId, Option<Client>);

/// All that tells one client from another, since the SDKs send no id of their own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Client {
    key_id: Arc<str>,
    user_agent: Option<Arc<[u8]>>,
}

struct Mark {
    position: u64,
    at: Instant,
}

impl Unseen {
    /// Something is sent while the log has this `length`. Returns the marks to [`forget`](Self::forget) if it fails.
    pub(crate) fn sent(&self, session: SessionId, sender: Option<&Client>, length: u64) -> Vec<Whose> {
        let (mut marks, mut made) = (self.marks(), Vec::new());
        if marks.len() + 2 > marks.capacity() {
            marks.retain(|_, mark| mark.is_fresh());
        }
        for whose in [(session, None), (session, sender.cloned())] {
            let earlier = marks.get(&whose).filter(|mark| mark.is_fresh()).map(|mark| mark.position);
            made.extend(earlier.is_none().then(|| whose.clone()));
            marks.insert(whose, Mark { position: earlier.unwrap_or(length), at: Instant::now() });
        }
        made
    }

    pub(crate) fn forget(&self, made: &[Whose]) {
        let mut marks = self.marks();
        made.iter().for_each(|whose| _ = marks.remove(whose));
    }

    /// What was sent has been undone, and is news to nobody.
    pub(crate) fn rewound(&self, session: SessionId) {
        self.marks().retain(|(marked, _), _| *marked != session);
    }

    /// A client has learned of the log up to this `length`.
    pub(crate) fn seen(&self, session: SessionId, reader: &Client, length: u64) {
        let mut marks = self.marks();
        for whose in [(session, None), (session, Some(reader.clone()))] {
            if marks.get(&whose).is_some_and(|mark| mark.position < length) {
                marks.remove(&whose);
            }
        }
    }

    /// Where a new stream starts, if not at the end.
    pub(crate) fn start(&self, session: SessionId, reader: &Client) -> Option<u64> {
        let marks = self.marks();
        let fresh = |client| marks.get(&(session, client)).filter(|mark| mark.is_fresh());
        fresh(Some(reader.clone())).or_else(|| fresh(None)).map(|mark| mark.position)
    }

    fn marks(&self) -> MutexGuard<'_, HashMap<Whose, Mark>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mark {
    fn is_fresh(&self) -> bool {
        self.at.elapsed() < REMEMBERED_FOR
    }
}

impl FromRequestParts<App> for Client {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Infallible> {
        let caller: &Caller = parts.extensions.get().expect("the request was authenticated");
        // A copy, since the header's own bytes would keep the connection's buffer alive.
        let user_agent = parts.headers.get(USER_AGENT).map(HeaderValue::as_bytes).map(Arc::from);
        Ok(Self { key_id: caller.key_id.clone(), user_agent })
    }
}
