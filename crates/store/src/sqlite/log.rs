//! A session's entries and its queue of inputs.

use reinsman_protocol::{Entry, Event, EventId, Input, SessionId, ToolOutput};
use rusqlite::{Connection, params};

use super::codec::{all, bytes, decode, encode, first, run};
use crate::{Error, EventQuery, Order, Result};

/// A session's row number, which stands for it in the other tables.
#[derive(Clone, Copy)]
pub(super) struct Key(pub(super) i64);

impl Key {
    /// A position too great for a slot stands for the end.
    fn slot(self, position: u64) -> i64 {
        self.0 << 32 | i64::from(u32::try_from(position).unwrap_or(u32::MAX))
    }

    /// From the first slot up to, but not including, the last.
    fn slots(self) -> [i64; 2] {
        [self.slot(0), self.slot(u64::MAX)]
    }
}

pub(super) struct EntryRow {
    pub(super) position: u64,
    pub(super) processed_at: i64,
    id: [u8; 16],
    thread: [u8; 16],
    kind: &'static str,
    public: bool,
    listed: bool,
    body: String,
}

impl EntryRow {
    pub(super) fn encode(session: SessionId, entry: &Entry) -> Result<Self> {
        if entry.position >= u64::from(u32::MAX) {
            return Err(Error::Unstorable(format!("a log holds at most {} entries", u32::MAX)));
        }
        Ok(Self {
            position: entry.position,
            processed_at: entry.processed_at.micros(),
            id: bytes(entry.id.bits()),
            thread: bytes(entry.thread_id.bits()),
            kind: entry.event.kind(),
            public: entry.event.is_public(),
            listed: entry.is_listed(session),
            body: encode(entry)?,
        })
    }
}

pub(super) struct InputRow {
    pub(super) outline: Input,
    body: String,
}

impl InputRow {
    pub(super) fn encode(input: Input) -> Result<Self> {
        let body = encode(&input)?;
        let event = match input.event {
            Event::UserMessage { .. } => Event::UserMessage { content: Vec::new() },
            Event::SystemMessage { .. } => Event::SystemMessage { content: Vec::new() },
            Event::UserCustomToolResult { custom_tool_use_id, output } => Event::UserCustomToolResult {
                custom_tool_use_id,
                output: ToolOutput { content: Vec::new(), ..output },
            },
            other => other,
        };
        Ok(Self { outline: Input { id: input.id, event }, body })
    }
}

/// Adds `entries`, and takes the inputs among them out of the queue. Returns the outlines of those left.
pub(super) fn append(db: &Connection, key: Key, entries: &[EntryRow]) -> Result<Vec<Input>> {
    let sql = "SELECT slot, id, outline FROM inputs WHERE slot >= ?1 AND slot < ?2";
    let queue = all(db, sql, key.slots(), |row| Ok((row.get::<_, i64>(0)?, row.get(1)?, decode(row, 2)?)))?;
    for EntryRow { position, id, thread, processed_at, kind, public, listed, body } in entries {
        let row = params![key.slot(*position), id, thread, processed_at, kind, public, listed, body];
        run(db, "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)", row)?;
    }
    let mut left = Vec::new();
    for (slot, id, outline) in queue {
        let id: [u8; 16] = id;
        if entries.iter().any(|entry| entry.id == id) {
            run(db, "DELETE FROM inputs WHERE slot = ?1", [slot])?;
        } else {
            left.push(outline);
        }
    }
    Ok(left)
}

pub(super) fn enqueue(db: &Connection, key: Key, inputs: &[InputRow]) -> Result<()> {
    let sql = "SELECT slot + 1 FROM inputs WHERE slot >= ?1 AND slot < ?2 ORDER BY slot DESC LIMIT 1";
    let next = first(db, sql, key.slots(), |row| Ok(row.get(0)?))?.unwrap_or(key.slot(0));
    for (slot, InputRow { outline, body }) in (next..).zip(inputs) {
        let row = params![slot, bytes(outline.id.bits()), encode(outline)?, body];
        run(db, "INSERT INTO inputs VALUES (?1, ?2, ?3, ?4)", row)?;
    }
    Ok(())
}

pub(super) fn erase(db: &Connection, key: Key) -> Result<()> {
    run(db, "DELETE FROM entries WHERE slot >= ?1 AND slot < ?2", key.slots())?;
    run(db, "DELETE FROM inputs WHERE slot >= ?1 AND slot < ?2", key.slots()).map(drop)
}

pub(super) fn slice(db: &Connection, key: Key, from: u64, to: u64) -> Result<Vec<Entry>> {
    let sql = "SELECT body FROM entries WHERE slot >= ?1 AND slot < ?2 ORDER BY slot";
    all(db, sql, [key.slot(from), key.slot(to)], |row| decode(row, 0))
}

pub(super) fn queued(db: &Connection, key: Key) -> Result<Vec<Input>> {
    let sql = "SELECT body FROM inputs WHERE slot >= ?1 AND slot < ?2 ORDER BY slot";
    all(db, sql, key.slots(), |row| decode(row, 0))
}

pub(super) fn outlines(db: &Connection, key: Key) -> Result<Vec<Input>> {
    let sql = "SELECT outline FROM inputs WHERE slot >= ?1 AND slot < ?2 ORDER BY slot";
    all(db, sql, key.slots(), |row| decode(row, 0))
}

pub(super) fn events(db: &Connection, key: Key, query: &EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
    let EventQuery { session, thread, types, page } = query;
    let (from, to) = match (page.after, page.order) {
        (None, _) => (0, u64::MAX),
        (Some(after), Order::OldestFirst) => (after.saturating_add(1), u64::MAX),
        (Some(after), Order::NewestFirst) => (0, after),
    };
    let sql = format!(
        "SELECT body FROM entries
         WHERE slot >= ?1 AND slot < ?2 AND processed_at BETWEEN ?3 AND ?4
           AND iif(?5 IS NULL, listed, public AND thread = ?5)
           AND (?6 = '[]' OR type IN (SELECT value FROM json_each(?6)))
         ORDER BY slot {} LIMIT ?7",
        page.order.sql()
    );
    let (since, until) = page.times();
    let of_thread = thread.map(|thread| bytes(thread.bits()));
    let filter =
        params![key.slot(from), key.slot(to), since, until, of_thread, encode(types)?, page.sql_limit()];
    let entries = all(db, &sql, filter, |row| decode(row, 0))?;

    // An input has no thread until it is logged, so it waits in the primary's list.
    let is_primary = thread.is_none_or(|thread| thread == session.primary_thread());
    let mut inputs = if is_primary { queued(db, key)? } else { Vec::new() };
    inputs.retain(|Input { event, .. }| {
        event.is_public() && (types.is_empty() || types.iter().any(|kind| kind == event.kind()))
    });
    Ok((entries, inputs))
}

/// Searches from the end, where a client that resumes has stopped. An index would cost every commit a page.
pub(super) fn position_of(db: &Connection, key: Key, event: EventId) -> Result<Option<u64>> {
    let [start, end] = key.slots();
    let sql = "SELECT slot - ?1 FROM entries WHERE slot >= ?1 AND slot < ?2 AND id = ?3 ORDER BY slot DESC";
    first(db, sql, params![start, end, bytes(event.bits())], |row| Ok(row.get(0)?))
}
