//! A session's entries and its queue of inputs.

use std::hash::{DefaultHasher, Hash, Hasher};

use reinsman_protocol::{Entry, EventId, HeadlineChange, Input, SessionId, ThreadId, Timestamp};

use super::{
    Db, Row, Value,
    codec::{encode_entry, encode_input},
    db::Statement,
    values,
};
use crate::{Damage, Error, EventQuery, Order, Remains, Result};

/// The columns that [`Log::entry`] reads.
const ENTRIES: &str = "SELECT slot, body, type, processed_at FROM entries WHERE slot >= ? AND slot < ?";

/// A session's row number, which stands for it in the other tables.
#[derive(Clone, Copy)]
pub(super) struct Key(pub(super) i64);

/// A session's entries, as its row counts them.
#[derive(Clone, Copy)]
pub(super) struct Log {
    pub(super) session: SessionId,
    pub(super) key: Key,
    pub(super) length: u64,
    pub(super) bytes: u64,
}

impl Key {
    /// A position too great for a slot stands for the end.
    fn slot(self, position: u64) -> i64 {
        self.0 << 32 | i64::from(u32::try_from(position).unwrap_or(u32::MAX))
    }

    /// From the first slot up to, but not including, the last.
    pub(super) fn slots(self) -> [Value<'static>; 2] {
        [self.slot(0).into(), self.slot(u64::MAX).into()]
    }
}

pub(super) struct EntryRow {
    pub(super) position: u64,
    pub(super) processed_at: Timestamp,
    pub(super) headline: Option<HeadlineChange>,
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
            headline: HeadlineChange::of(&entry.event),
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
        let body = encode_input(&input)?;
        Ok(Self { outline: input.outline(), body })
    }
}

/// An input in the queue.
pub(super) struct Waiting {
    pub(super) slot: i64,
    pub(super) outline: Input,
}

/// Whether `entries` go on from the end of a log of this `length`.
pub(super) fn check_positions(length: u64, entries: &[EntryRow]) -> Result<()> {
    let follow = (length..).zip(entries).all(|(position, entry)| entry.position == position);
    if follow { Ok(()) } else { Err(Error::Stale) }
}

/// Adds `entries`, and takes the inputs among them out of the `queue`. Returns the outlines of those left.
pub(super) fn append(db: &dyn Db, key: Key, entries: &[EntryRow], queue: Vec<Waiting>) -> Result<Vec<Input>> {
    for &EntryRow { position, id, thread, processed_at, kind, public, listed, ref body, .. } in entries {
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
        db.run("INSERT INTO inputs VALUES (?, ?, ?)", values![slot, &encode_input(outline)?, body])?;
    }
    Ok(())
}

impl Log {
    /// The entries from `from` up to `to`. It stops once it has `bytes` of them, and says whether it did.
    pub(super) fn slice(self, db: &dyn Db, from: u64, to: u64, bytes: u64) -> Result<(Vec<Entry>, bool)> {
        let to = to.min(self.length);
        let end = if self.bytes <= bytes { to } else { self.end_of(db, from, to, bytes)? };
        let mut positions = from..end;
        let sql = format!("{ENTRIES} ORDER BY slot");
        let entries =
            db.all(&sql, values![self.key.slot(from), self.key.slot(end)], |row| match positions.next() {
                Some(expected) if row.get::<i64>(0)? != self.key.slot(expected) => {
                    Err(self.missing(expected))
                }
                _ => self.entry(row),
            })?;
        positions.next().map_or(Ok((entries, end < to)), |expected| Err(self.missing(expected)))
    }

    pub(super) fn of_kinds(self, db: &dyn Db, kinds: &[&str], from: u64, limit: usize) -> Result<Vec<Entry>> {
        Statement::new(ENTRIES, values![self.key.slot(from), self.key.slot(self.length)])
            .among("type", &Vec::from_iter(kinds.iter().copied().map(Value::from)))
            .then("ORDER BY slot LIMIT ?", values![limit])
            .all(db, |row| self.entry(row))
    }

    /// The position, up to `to`, by which the entries from `from` on have `bytes`.
    fn end_of(self, db: &dyn Db, from: u64, to: u64, bytes: u64) -> Result<u64> {
        // Neither engine reads a text to tell its length.
        let sql = "SELECT CAST(octet_length(body) AS BIGINT) FROM entries WHERE slot >= ? AND slot < ? ORDER BY slot";
        let sizes = db.all(sql, values![self.key.slot(from), self.key.slot(to)], |row| row.get::<u64>(0))?;
        Ok(count_reaching(bytes, sizes).map_or(to, |count| from + count as u64))
    }

    fn entry(self, row: &dyn Row) -> Result<Entry> {
        let position = row.get::<u64>(0)? & u64::from(u32::MAX);
        let why = match row.decode_with(1, Entry::from_stored)? {
            Ok(entry) if entry.position == position => return Ok(entry),
            Ok(entry) => format!("it holds the entry of position {}", entry.position),
            Err(why) => why,
        };
        let remains =
            Remains { text: row.lossy(1)?.into(), kind: row.lossy(2)?.into(), processed_at: row.get(3)? };
        Err(Damage::entry(self.session, position, why, Some(remains)).into())
    }

    fn missing(self, position: u64) -> Error {
        Damage::entry(self.session, position, "the entry is missing", None).into()
    }
}

/// How many of `sizes` it takes to reach `bytes`. `None` if all together do not.
pub(super) fn count_reaching(bytes: u64, sizes: impl IntoIterator<Item = u64>) -> Option<usize> {
    let mut sum = 0;
    let last = sizes.into_iter().position(|size| {
        sum += size;
        sum >= bytes
    });
    last.map(|index| index + 1)
}

pub(super) fn queued(db: &dyn Db, session: SessionId, key: Key, skipped: usize) -> Result<Vec<Input>> {
    let sql =
        "SELECT slot, outline, body FROM inputs WHERE slot >= ? AND slot < ? ORDER BY slot LIMIT ? OFFSET ?";
    let [first, end] = key.slots();
    db.all(sql, values![first, end, i64::MAX, skipped], |row| input(session, row))
}

fn input(session: SessionId, row: &dyn Row) -> Result<Input> {
    let outline = row.decode_with(1, Input::from_stored)?;
    let why = match row.decode_with(2, Input::from_stored)? {
        // An input leaves the queue by the id in its outline.
        Ok(input) => return Ok(Input { id: outline.map_or(input.id, |outline| outline.id), ..input }),
        Err(why) => format!("an event that waited in its queue is lost; send it again ({why})"),
    };
    // It needs an id that is the same at each reading.
    let mut hasher = DefaultHasher::new();
    (row.get::<i64>(0)?, row.lossy(1)?, row.lossy(2)?).hash(&mut hasher);
    let id = outline.map_or(EventId::from_bits(hasher.finish().into()), |outline| outline.id);
    Ok(Input::unreadable(id, Error::from(Damage::Session { session, why }).into()))
}

pub(super) fn queued_bytes(db: &dyn Db, key: Key) -> Result<u64> {
    let sql = "SELECT coalesce(sum(octet_length(body)), 0) FROM inputs WHERE slot >= ? AND slot < ?";
    Ok(db.first(sql, &key.slots(), |row| row.get(0))?.unwrap_or_default())
}

pub(super) fn waiting(db: &dyn Db, session: SessionId, key: Key) -> Result<Vec<Waiting>> {
    let sql = "SELECT slot, outline FROM inputs WHERE slot >= ? AND slot < ? ORDER BY slot";
    let outlines =
        db.all(sql, &key.slots(), |row| Ok((row.get::<i64>(0)?, row.decode_with(1, Input::from_stored)?)))?;
    let from_body = |slot: i64| {
        let sql = "SELECT slot, outline, body FROM inputs WHERE slot = ?";
        Statement::new(sql, values![slot]).found(db, |row| input(session, row)).map(Input::outline)
    };
    let waiting = outlines.into_iter();
    waiting
        .map(|(slot, outline)| Ok(Waiting { slot, outline: outline.or_else(|_| from_body(slot))? }))
        .collect()
}

pub(super) fn events(db: &dyn Db, log: Log, query: &EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
    let key = log.key;
    let EventQuery { session, thread, types, page } = query;
    let (from, to) = match (page.after, page.order) {
        (None, _) => (0, u64::MAX),
        (Some(after), Order::OldestFirst) => (after.saturating_add(1), u64::MAX),
        (Some(after), Order::NewestFirst) => (0, after),
    };
    let (since, until) = page.times();
    let sql = format!("{ENTRIES} AND processed_at BETWEEN ? AND ?");
    let statement = Statement::new(sql, values![key.slot(from), key.slot(to), since, until]);
    let statement = match thread {
        None => statement.then("AND listed", &[]),
        Some(thread) => statement.then("AND public AND thread = ?", values![thread.bits()]),
    };
    // PostgreSQL refuses text with a NUL, which names no type anyway.
    let named = Vec::from_iter(types.iter().map(|kind| (!kind.contains('\0')).then_some(kind).into()));
    let order = format!("ORDER BY slot {} LIMIT ?", page.order.sql());
    let entries =
        statement.among("type", &named).then(&order, values![page.limit]).all(db, |row| log.entry(row))?;

    // An input has no thread until it is logged, so it waits in the primary's list.
    let is_primary = thread.is_none_or(|thread| thread == session.primary_thread());
    let mut inputs = if is_primary { queued(db, *session, key, 0)? } else { Vec::new() };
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
