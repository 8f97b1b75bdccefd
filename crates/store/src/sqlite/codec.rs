//! Values as columns, and the few ways in which statements are run.

use reinsman_protocol::Timestamp;
use rusqlite::{Connection, Params, Row};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Order, Page, Result};

/// `value` as JSON. What could not be read back is refused: once stored, it would wedge its session.
pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<String> {
    let checked =
        serde_json::to_string(value).and_then(|text| serde_json::from_str::<T>(&text).and(Ok(text)));
    checked.map_err(|error| Error::Unstorable(error.to_string()))
}

pub(super) fn decode<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    let damaged = |error: &dyn std::error::Error| Error::Unavailable(format!("a row is damaged: {error}"));
    let text = row.get_ref(column)?.as_str().map_err(|error| damaged(&error))?;
    serde_json::from_str(text).map_err(|error| damaged(&error))
}

/// An id's bits, in the order in which ids sort.
pub(super) fn bytes(bits: u128) -> [u8; 16] {
    bits.to_be_bytes()
}

pub(super) fn time(row: &Row<'_>, column: usize) -> Result<Timestamp> {
    Ok(Timestamp::from_micros(row.get(column)?))
}

pub(super) fn optional_time(row: &Row<'_>, column: usize) -> Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Timestamp::from_micros))
}

/// Returns the number of rows changed.
pub(super) fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.collect()
}

pub(super) fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> Result<T>,
) -> Result<Option<T>> {
    db.prepare_cached(sql)?.query_and_then(params, read)?.next().transpose()
}

impl Order {
    pub(super) fn sql(self) -> &'static str {
        match self {
            Self::OldestFirst => "ASC",
            Self::NewestFirst => "DESC",
        }
    }
}

impl<K> Page<K> {
    pub(super) fn sql_limit(&self) -> i64 {
        i64::try_from(self.limit).unwrap_or(i64::MAX)
    }

    /// The earliest and the latest time, both included.
    pub(super) fn times(&self) -> (i64, i64) {
        (self.since.map_or(i64::MIN, Timestamp::micros), self.until.map_or(i64::MAX, Timestamp::micros))
    }
}

impl<Id> Page<(Timestamp, Id)> {
    /// The end of a query on `(created_at, id)`. It takes [`Self::range`] as `?1` and `?2`, the time and
    /// id of `after` as `?3` and `?4`, and the limit as `?5`.
    pub(super) fn sql(&self) -> String {
        let beyond = if self.order == Order::OldestFirst { '>' } else { '<' };
        let order = self.order.sql();
        format!(
            "created_at BETWEEN ?1 AND ?2 AND (created_at IS NOT ?3 OR id {beyond} ?4)
             ORDER BY created_at {order}, id {order} LIMIT ?5"
        )
    }

    /// The times left to look at, so that a late page starts where the one before it ended.
    pub(super) fn range(&self) -> (i64, i64) {
        let (since, until) = self.times();
        match (&self.after, self.order) {
            (None, _) => (since, until),
            (Some((at, _)), Order::OldestFirst) => (since.max(at.micros()), until),
            (Some((at, _)), Order::NewestFirst) => (since, until.min(at.micros())),
        }
    }
}
