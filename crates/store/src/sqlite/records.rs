//! The table of records.

use std::ops::Range;

use reinsman_protocol::{SessionId, Timestamp};
use rusqlite::{Connection, Row, ffi::SQLITE_CONSTRAINT_UNIQUE, params};

use super::{
    codec::{all, decode, first, optional_time, run, time},
    sessions,
};
use crate::{Error, Kind, Record, RecordQuery, Result};

const COLUMNS: &str = "id, parent, key, revision, created_at, updated_at, archived_at, body";

/// More than any transaction adds, and few enough not to slow one.
const EXPIRED_AT_ONCE: usize = 16;

pub(super) fn get(db: &Connection, kind: Kind, id: &str) -> Result<Option<Record>> {
    let sql = format!("SELECT {COLUMNS} FROM records WHERE id = ?1 AND kind = ?2");
    first(db, &sql, [id, kind], |row| read(kind, row))
}

pub(super) fn list(db: &Connection, query: &RecordQuery) -> Result<Vec<Record>> {
    let RecordQuery { kind, parent, key, include_archived, page } = query;
    let (index, filter) = match (parent, key) {
        (Some(_), Some(_)) => ("records_by_key", "parent = ?7 AND key = ?8"),
        (None, Some(_)) => ("records_by_key", "key = ?8"),
        (Some(_), None) => ("records_by_parent", "parent = ?7 AND ?8 IS NULL"),
        (None, None) if *include_archived => ("records_by_time", "?8 IS NULL"),
        (None, None) => ("records_live", "?8 IS NULL"),
    };
    let live = if *include_archived { "" } else { "AND archived_at IS NULL" };
    let sql = format!(
        "SELECT {COLUMNS} FROM records INDEXED BY {index} WHERE kind = ?6 AND {filter} {live} AND {}",
        page.sql()
    );
    let (since, until) = page.range();
    let (after, after_id) = page.after.as_ref().map(|(at, id)| (at.micros(), id)).unzip();
    let filter = params![since, until, after, after_id, page.sql_limit(), kind, parent, key];
    all(db, &sql, filter, |row| read(kind, row))
}

pub(super) fn by_key(db: &Connection, kind: Kind, keys: &Range<String>, limit: usize) -> Result<Vec<Record>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM records INDEXED BY records_by_key
         WHERE kind = ?1 AND key >= ?2 AND key < ?3 ORDER BY key LIMIT ?4"
    );
    let limit = i64::try_from(limit).unwrap_or(i64::MAX);
    all(db, &sql, params![kind, keys.start, keys.end, limit], |row| read(kind, row))
}

fn read(kind: Kind, row: &Row<'_>) -> Result<Record> {
    Ok(Record {
        kind,
        id: row.get(0)?,
        parent: row.get(1)?,
        key: row.get(2)?,
        revision: row.get(3)?,
        created_at: time(row, 4)?,
        updated_at: time(row, 5)?,
        archived_at: optional_time(row, 6)?,
        body: decode(row, 7)?,
    })
}

pub(super) fn insert(db: &Connection, record: &Record, body: &str) -> Result<()> {
    write(db, "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)", record, body).map(drop)
}

pub(super) fn replace(db: &Connection, record: &Record, body: &str) -> Result<()> {
    let sql = "UPDATE records
               SET parent = ?3, key = ?4, revision = ?5 + 1, created_at = ?6, updated_at = ?7, archived_at = ?8,
                   body = ?9
               WHERE kind = ?1 AND id = ?2 AND revision = ?5";
    match write(db, sql, record, body)? {
        0 => Err(get(db, record.kind, &record.id)?.map_or(Error::NotFound, |_| Error::Stale)),
        _ => Ok(()),
    }
}

fn write(db: &Connection, sql: &str, record: &Record, body: &str) -> Result<usize> {
    let Record { kind, id, parent, key, revision, .. } = record;
    let (created_at, updated_at) = (record.created_at.micros(), record.updated_at.micros());
    let archived_at = record.archived_at.map(Timestamp::micros);
    let row = params![kind, id, parent, key, revision, created_at, updated_at, archived_at, body];
    db.prepare_cached(sql)?.execute(row).map_err(|error| match error.sqlite_error() {
        Some(cause) if cause.extended_code.get() == SQLITE_CONSTRAINT_UNIQUE => Error::Duplicate(kind),
        _ => error.into(),
    })
}

/// Refuses a record whose parent is gone, since nothing would ever erase it.
pub(super) fn check_parent(db: &Connection, record: &Record) -> Result<()> {
    let Some(parent) = &record.parent else { return Ok(()) };
    match parent.parse::<SessionId>() {
        Ok(session) => sessions::key(db, session).map(drop),
        Err(_) => {
            first(db, "SELECT 1 FROM records WHERE id = ?1", [parent], |_| Ok(()))?.ok_or(Error::NotFound)
        }
    }
}

pub(super) fn remove(db: &Connection, kind: Kind, id: &str) -> Result<()> {
    match run(db, "DELETE FROM records WHERE id = ?1 AND kind = ?2", [id, kind])? {
        0 => Err(Error::NotFound),
        _ => remove_under(db, id),
    }
}

pub(super) fn remove_under(db: &Connection, parent: &str) -> Result<()> {
    let sql = "WITH RECURSIVE parents (id) AS (
                   VALUES (?1) UNION SELECT records.id FROM parents JOIN records ON records.parent = parents.id
               )
               DELETE FROM records WHERE parent IN parents";
    run(db, sql, [parent]).map(drop)
}

pub(super) fn expire(db: &Connection, kind: Kind, before: Timestamp) -> Result<()> {
    let sql = "SELECT id FROM records WHERE kind = ?1 AND created_at < ?2 ORDER BY created_at LIMIT ?3";
    let old =
        all(db, sql, params![kind, before.micros(), EXPIRED_AT_ONCE], |row| Ok(row.get::<_, String>(0)?))?;
    old.iter().try_for_each(|id| remove(db, kind, id))
}
