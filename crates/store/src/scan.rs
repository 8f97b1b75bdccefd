//! Reading a log or a list of any length, so that only a few pages of it are ever held.

use std::{mem, ops::Range};

use futures::{
    StreamExt, TryStreamExt,
    future::{BoxFuture, try_join_all},
    join,
    stream::{self, BoxStream},
};
use reinsman_protocol::{Entry, SessionId};

use crate::{
    Damage, DamagedEntry, Error, Page, Record, RecordQuery, Result, SessionQuery, Store, StoredSession,
};

const PAGE: u64 = 512;
const PAGE_BYTES: u64 = 1 << 20;

/// Decoding takes longer than most visits do.
const PAGES_AT_ONCE: usize = 2;

const ROWS_AT_ONCE: usize = 256;

impl dyn Store + '_ {
    /// Every session that `query` covers from the start of its page on, whatever its limit.
    pub fn walk_sessions(&self, query: SessionQuery) -> BoxStream<'_, Result<StoredSession>> {
        let key = |stored: &StoredSession| (stored.session.created_at, stored.session.id);
        walk(query.page.clone(), key, move |page| self.sessions(SessionQuery { page, ..query.clone() }))
    }

    /// The same for records.
    pub fn walk_records(&self, query: RecordQuery) -> BoxStream<'_, Result<Record>> {
        let key = |record: &Record| (record.created_at, record.id.clone());
        walk(query.page.clone(), key, move |page| self.records(query.clone().page(page)))
    }

    /// Visits the entries at these positions, in order.
    pub async fn scan(
        &self,
        session: SessionId,
        range: Range<u64>,
        mut visit: impl FnMut(Entry),
    ) -> Result<()> {
        let read =
            |from: u64| self.slice_up_to(session, from, range.end.min(from.saturating_add(PAGE)), PAGE_BYTES);
        let mut unvisited = Vec::new();
        let mut next = range.start;
        // Most logs are one page.
        let mut at_once = 1;
        loop {
            let starts = (next..range.end).step_by(PAGE as usize).take(at_once);
            let reading = try_join_all(Vec::from_iter(starts.map(read)));
            let (pages, ()) =
                join!(reading, async { mem::take(&mut unvisited).into_iter().for_each(&mut visit) });
            let pages = pages?;
            if pages.is_empty() {
                return Ok(());
            }
            for (page, is_cut) in pages {
                let is_short = (page.len() as u64) < PAGE;
                next += page.len() as u64;
                unvisited.extend(page);
                // What was read beyond a short page would leave a gap.
                at_once = match (is_short, is_cut) {
                    (false, _) => PAGES_AT_ONCE,
                    (true, true) => 1,
                    (true, false) => 0,
                };
                if is_short {
                    break;
                }
            }
        }
    }

    /// The same, but it goes on past the entries that cannot be read, and returns them.
    pub async fn scan_past_damage(
        &self,
        session: SessionId,
        range: Range<u64>,
        mut visit: impl FnMut(Entry),
    ) -> Result<Vec<DamagedEntry>> {
        let mut damaged = Vec::<DamagedEntry>::new();
        let mut next = range.start;
        // Where the nearest damage is known to be.
        let mut obstacle = None::<DamagedEntry>;
        loop {
            let end = obstacle.as_ref().map_or(range.end, |entry| entry.position);
            let scanned = self.scan(session, next..end, |entry| {
                next = entry.position + 1;
                visit(entry);
            });
            match scanned.await {
                Err(Error::Damaged(Damage::Entry(entry))) => obstacle = Some(*entry),
                Err(error) => return Err(error),
                Ok(()) => {
                    let Some(entry) = obstacle.take() else { return Ok(damaged) };
                    next = entry.position + 1;
                    damaged.push(entry);
                }
            }
        }
    }
}

fn walk<'a, T: Send + 'a, K: Clone + Send + 'a>(
    first: Page<K>,
    key: fn(&T) -> K,
    read: impl Fn(Page<K>) -> BoxFuture<'a, Result<Vec<T>>> + Send + 'a,
) -> BoxStream<'a, Result<T>> {
    let pages = stream::try_unfold(Page { limit: ROWS_AT_ONCE, ..first }, move |page| {
        let reading = read(page.clone());
        async move {
            let rows = reading.await?;
            let next = rows.last().map(|last| Page { after: Some(key(last)), ..page });
            Ok::<_, Error>(next.map(|next| (stream::iter(rows).map(Ok), next)))
        }
    });
    pages.try_flatten().boxed()
}
