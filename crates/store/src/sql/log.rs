//! A session's entries and its queue of inputs.

use reinsman_protocol::{Entry, Event, EventId, Input, SessionId, ThreadId, Timestamp, ToolOutput};

use super::{
    Db, Value,
    codec::{encode, encode_entry},
    db::Statement,
    values,
};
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
    fn slots(self) -> [Value<'static>; 2] {
        [self.slot(0).into(), self.slot(u64::MAX).into()]
    }
}

pub(super) struct EntryRow {
    pub(super) position: u64,
    pub(super) processed_at: Timestamp,
    id: EventId,
    thread: ThreadId,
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
            processed_at: entry.processed_at,
            id: entry.id,
            thread: entry.thread_id,
            kind: entry.event.kind(),
            public: entry.event.is_public(),
            listed: entry.is_listed(session),
            body: encode_entry(entry)?,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.body.len()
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
                output: ToolOutput::new(Vec::new(), output.is_error),
            },
            Event::UserToolResult { tool_use_id, output } => {
                Event::UserToolResult { tool_use_id, output: ToolOutput::new(Vec::new(), output.is_error) }
            }
            other => other,
        };
        Ok(Self { outline: Input { id: input.id, event }, body })
    }
}

/// An input in the queue.
pub(super) struct Waiting {
    pub(super) slot: i64,
    pub(super) outline: Input,
}

/// Adds `entries`, and takes the inputs among them out of the `queue`. Returns the outlines of those left.
pub(super) fn append(db: &dyn Db, key: Key, entries: &[EntryRow], queue: Vec<Waiting>) -> Result<Vec<Input>> {
    for &EntryRow { position, id, thread, processed_at, kind, public, listed, ref body } in entries {
        let row =
            values![key.slot(position), id.bits(), thread.bits(), processed_at, kind, public, listed, body];
        db.run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)?;
    }
    let mut left = Vec::new();
    for Waiting { slot, outline } in queue {
        if entries.iter().any(|entry| entry.id == outline.id) {
            db.run("DELETE FROM inputs WHERE slot = ?", values![slot])?;
        } else {
            left.push(outline);
        }
    }
    Ok(left)
}

/// `last` is the slot of the last input that waits already.
pub(super) fn enqueue(db: &dyn Db, key: Key, last: Option<i64>, inputs: &[InputRow]) -> Result<()> {
    for (slot, InputRow { outline, body }) in (last.map_or(key.slot(0), |last| last + 1)..).zip(inputs) {
        db.run("INSERT INTO inputs VALUES (?, ?, ?)", values![slot, &encode(outline)?, body])?;
    }
    Ok(())
}

pub(super) fn erase(db: &dyn Db, key: Key) -> Result<()> {
    db.run("DELETE FROM entries WHERE slot >= ? AND slot < ?", &key.slots())?;
    db.run("DELETE FROM inputs WHERE slot >= ? AND slot < ?", &key.slots())
}

pub(super) fn slice(db: &dyn Db, key: Key, from: u64, to: u64) -> Result<Vec<Entry>> {
    let sql = "SELECT body FROM entries WHERE slot >= ? AND slot < ? ORDER BY slot";
    db.all(sql, values![key.slot(from), key.slot(to)], |row| row.entry(0))
}

pub(super) fn slice_from(db: &dyn Db, key: Key, from: u64) -> Result<(Vec<Entry>, bool)> {
    const ENTRIES: u64 = 128;
    const BYTES: u64 = 256 << 10;
    // Neither engine reads a text to tell its length.
    let sql =
        "SELECT CAST(octet_length(body) AS BIGINT) FROM entries WHERE slot >= ? AND slot < ? ORDER BY slot";
    let sizes = db
        .all(sql, values![key.slot(from), key.slot(from.saturating_add(ENTRIES))], |row| row.get::<u64>(0))?;
    let (mut count, mut bytes) = (0, 0);
    for size in sizes {
        if bytes < BYTES {
            (count, bytes) = (count + 1, bytes + size);
        }
    }
    let entries = if count == 0 { Vec::new() } else { slice(db, key, from, from + count)? };
    Ok((entries, count == ENTRIES || bytes >= BYTES))
}

pub(super) fn queued(db: &dyn Db, key: Key) -> Result<Vec<Input>> {
    let sql = "SELECT body FROM inputs WHERE slot >= ? AND slot < ? ORDER BY slot";
    db.all(sql, &key.slots(), |row| row.decode(0))
}

pub(super) fn queued_bytes(db: &dyn Db, key: Key) -> Result<u64> {
    let sql = "SELECT coalesce(sum(octet_length(body)), 0) FROM inputs WHERE slot >= ? AND slot < ?";
    Ok(db.first(sql, &key.slots(), |row| row.get(0))?.unwrap_or_default())
}

pub(super) fn waiting(db: &dyn Db, key: Key) -> Result<Vec<Waiting>> {
    let sql = "SELECT slot, outline FROM inputs WHERE slot >= ? AND slot < ? ORDER BY slot";
    db.all(sql, &key.slots(), |row| Ok(Waiting { slot: row.get(0)?, outline: row.decode(1)? }))
}

pub(super) fn events(db: &dyn Db, key: Key, query: &EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
    let EventQuery { session, thread, types, page } = query;
    let (from, to) = match (page.after, page.order) {
        (None, _) => (0, u64::MAX),
        (Some(after), Order::OldestFirst) => (after.saturating_add(1), u64::MAX),
        (Some(after), Order::NewestFirst) => (0, after),
    };
    let (since, until) = page.times();
    let sql = "SELECT body FROM entries WHERE slot >= ? AND slot < ? AND processed_at BETWEEN ? AND ?";
    let statement = Statement::new(sql, values![key.slot(from), key.slot(to), since, until]);
    let statement = match thread {
        None => statement.then("AND listed", &[]),
        Some(thread) => statement.then("AND public AND thread = ?", values![thread.bits()]),
    };
    // PostgreSQL refuses text with a NUL, which names no type anyway.
    let named = Vec::from_iter(types.iter().map(|kind| (!kind.contains('\0')).then_some(kind).into()));
    let order = format!("ORDER BY slot {} LIMIT ?", page.order.sql());
    let entries =
        statement.among("type", &named).then(&order, values![page.limit]).all(db, |row| row.entry(0))?;

    // An input has no thread until it is logged, so it waits in the primary's list.
    let is_primary = thread.is_none_or(|thread| thread == session.primary_thread());
    let mut inputs = if is_primary { queued(db, key)? } else { Vec::new() };
    inputs.retain(|Input { event, .. }| {
        event.is_public() && (types.is_empty() || types.iter().any(|kind| kind == event.kind()))
    });
    Ok((entries, inputs))
}

/// Searches from the end, where a client that resumes has stopped. An index would cost every commit a page.
pub(super) fn position_of(db: &dyn Db, key: Key, event: EventId) -> Result<Option<u64>> {
    let sql =
        "SELECT slot - ?1 FROM entries WHERE slot >= ?1 AND slot < ?2 AND id = ?3 ORDER BY slot DESC LIMIT 1";
    let [start, end] = key.slots();
    db.first(sql, values![start, end, event.bits()], |row| row.get(0))
}
