//! The list of events: the log, and after it the inputs that are still queued.
//!
//! Between two pages an input may move from the queue into the log. So a cursor has two parts, a position
//! and the last input shown while it was queued, and the queue is listed in the order of its ids.

use reinsman_protocol::{Entry, EventId, Input, PublicEvent, SessionId, ThreadId};
use reinsman_request::requests;
use reinsman_store::{EventQuery, Order, Page};
use serde::{Deserialize, Serialize};

use super::page::{BATCH, SizedPage};
use crate::{
    App,
    http::{Encoded, Id, Listing, PageQuery, Query, Result, cursor},
    sessions, threads,
};

requests! {
    pub(super) struct EventsQuery { types: Vec<String>, rest: PageQuery<1000> }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor {
    position: Option<u64>,
    input: Option<EventId>,
}

struct Batch {
    /// Each event, and the cursor of the page that would follow it.
    items: Vec<(PublicEvent, Cursor)>,
    is_last: bool,
}

pub(super) async fn list(
    app: App,
    Id(session): Id<SessionId>,
    thread: Option<Id<ThreadId>>,
    Query(EventsQuery { types, rest }): Query<EventsQuery>,
) -> Result<Listing<Encoded<PublicEvent>>> {
    let Page { order, after, limit, since, until } = rest.oldest_first()?;
    sessions::find(&app, session).await?;
    let thread = threads::check(&app, session, thread.map(|Id(id)| id)).await?;

    let page = Page { order, after: None, limit: (limit + 1).min(BATCH), since, until };
    let list = EventReader { app: &app, query: EventQuery { session, thread, types, page } };
    let mut at = after.unwrap_or_default();
    let mut shown = SizedPage::new();
    loop {
        let Batch { items, is_last } = match order {
            Order::OldestFirst => list.oldest_first(at).await?,
            Order::NewestFirst => list.newest_first(at).await?,
        };
        for (event, next) in items {
            if shown.items.len() == limit || shown.is_full() {
                return Ok(Listing { data: shown.items, next_page: Some(cursor(order, at)) });
            }
            shown.push(&event);
            at = next;
        }
        if is_last {
            return Ok(Listing { data: shown.items, next_page: None });
        }
    }
}

struct EventReader<'a> {
    app: &'a App,
    query: EventQuery,
}

impl EventReader<'_> {
    async fn oldest_first(&self, mut at: Cursor) -> Result<Batch> {
        let limit = self.query.page.limit;
        let shown = at.input;
        let mut items = Vec::new();
        while items.is_empty() {
            let (entries, queue) = self.read(Order::OldestFirst, at.position, limit).await?;
            for entry in &entries {
                at.position = Some(entry.position);
                if !(was_queued(entry) && Some(entry.id) <= shown) {
                    items.push((entry.to_public(self.query.session), at));
                }
            }
            if entries.len() < limit {
                let waiting = queue.iter().filter(|input| Some(input.id) > shown);
                items
                    .extend(waiting.map(|input| (input.to_public(), Cursor { input: Some(input.id), ..at })));
                return Ok(Batch { items, is_last: true });
            }
        }
        Ok(Batch { items, is_last: false })
    }

    async fn newest_first(&self, at: Cursor) -> Result<Batch> {
        let session = self.query.session;
        let (entries, queue) = self.read(Order::NewestFirst, at.position, self.query.page.limit).await?;
        // Where the log ended when the first page was read.
        let end = at.position.unwrap_or_else(|| entries.first().map_or(0, |last| last.position + 1));
        let show = |input: &Input| (input.id, input.to_public());
        let mut inputs = match at {
            Cursor { position: None, .. } => queue.iter().map(show).collect(),
            Cursor { input: None, .. } => Vec::new(),
            Cursor { input: Some(shown), .. } => {
                let (since, queue) = self.read(Order::OldestFirst, end.checked_sub(1), usize::MAX).await?;
                let moved = since.iter().filter(|it| was_queued(it)).map(|it| (it.id, it.to_public(session)));
                moved.chain(queue.iter().map(show)).filter(|(id, _)| *id < shown).collect()
            }
        };
        inputs.sort_by_key(|(id, _)| std::cmp::Reverse(*id));
        let inputs = inputs.into_iter().map(|(id, it)| (it, Cursor { position: Some(end), input: Some(id) }));
        let logged = entries
            .iter()
            .map(|it| (it.to_public(session), Cursor { position: Some(it.position), input: None }));
        Ok(Batch { items: inputs.chain(logged).collect(), is_last: entries.len() < self.query.page.limit })
    }

    async fn read(&self, order: Order, after: Option<u64>, limit: usize) -> Result<(Vec<Entry>, Vec<Input>)> {
        let mut query = self.query.clone();
        query.page = Page { order, after, limit, ..query.page };
        // A queued input has no time yet, so no filter by time takes it.
        let is_timed = query.page.since.or(query.page.until).is_some();
        let (entries, mut queue) = self.app.store().events(query).await?;
        queue.retain(|input| !is_timed && is_from_client(input.event.kind()));
        queue.sort_by_key(|input| input.id);
        Ok((entries, queue))
    }
}

fn was_queued(entry: &Entry) -> bool {
    is_from_client(entry.event.kind())
}

fn is_from_client(kind: &str) -> bool {
    kind.starts_with("user.") || kind == "system.message"
}
