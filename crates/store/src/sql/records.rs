//! The table of records.

use std::{collections::HashMap, ops::Range};

use reinsman_protocol::{SessionId, Timestamp};

use super::{
    Db, Row, Value,
    db::{Scope, Statement},
    family, values,
};
use crate::{
    Error, Kind, Record, RecordQuery, Result, TenantName,
    blobs::{LOOSE, UNCLAIMED},
};

const COLUMNS: &str = "id, workspace, parent, key, revision, created_at, updated_at, archived_at, body";

/// More than any transaction adds, and few enough not to slow one.
const EXPIRED_AT_ONCE: usize = 16;

pub(super) fn get(db: &dyn Db, scope: Scope<'_>, kind: Kind, id: &str) -> Result<Option<Record>> {
    let sql = format!("SELECT {COLUMNS} FROM records INDEXED BY records_by_id WHERE id = ? AND kind = ?");
    Statement::new(sql, values![id, kind]).within(scope).first(db, |row| read(kind, row))
}

pub(super) fn by_id(db: &dyn Db, scope: Scope<'_>, kind: Kind, ids: &[String]) -> Result<Vec<Record>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!("SELECT {COLUMNS} FROM records INDEXED BY records_by_id WHERE kind = ?");
    let ids = Vec::from_iter(ids.iter().map(Value::from));
    Statement::new(sql, values![kind]).among("id", &ids).within(scope).all(db, |row| read(kind, row))
}

pub(super) fn list(db: &dyn Db, scope: Scope<'_>, query: &RecordQuery) -> Result<Vec<Record>> {
    let RecordQuery { kind, parent, key, include_archived, page } = query;
    let index = match (key, parent, scope) {
        (Some(_), _, _) => "records_by_key",
        (None, Some(_), _) => "records_by_parent",
        (None, None, None) => "records_by_time",
        (None, None, Some(_)) if *include_archived => "records_by_workspace",
        (None, None, Some(_)) => "records_live",
    };
    let sql = format!("SELECT {COLUMNS} FROM records INDEXED BY {index} WHERE kind = ?");
    Statement::new(sql, values![*kind])
        .within(scope)
        .and("parent = ?", parent.as_ref())
        .and("key = ?", key.as_ref())
        .then(if *include_archived { "" } else { "AND archived_at IS NULL" }, &[])
        .page(page, Value::from)
        .all(db, |row| read(kind, row))
}

pub(super) fn by_key(
    db: &dyn Db,
    scope: Scope<'_>,
    kind: Kind,
    keys: &Range<String>,
    limit: usize,
) -> Result<Vec<Record>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM records INDEXED BY records_by_key WHERE kind = ? AND key >= ? AND key < ?"
    );
    let statement = Statement::new(sql, values![kind, &keys.start, &keys.end]).within(scope);
    statement.then("ORDER BY key LIMIT ?", values![limit]).all(db, |row| read(kind, row))
}

pub(super) fn bytes_used(db: &dyn Db, scope: Scope<'_>) -> Result<u64> {
    let sql = "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM records WHERE TRUE";
    Statement::new(sql, &[]).within(scope).found(db, |row| row.get(0))
}

fn read(kind: Kind, row: &dyn Row) -> Result<Record> {
    Ok(Record {
        kind,
        id: row.get(0)?,
        tenant: row.get(1)?,
        parent: row.get(2)?,
        key: row.get(3)?,
        revision: row.get(4)?,
        created_at: row.get(5)?,
        updated_at: row.get(6)?,
        archived_at: row.get(7)?,
        body: row.decode(8)?.unwrap_or_default(),
    })
}

/// The tenant of the session or record with this id, which then cannot be erased until the transaction ends.
pub(super) fn tenant_of(db: &dyn Db, scope: Scope<'_>, id: &str) -> Result<Option<TenantName>> {
    let statement = match id.parse::<SessionId>() {
        Ok(session) => Statement::new("SELECT workspace FROM sessions WHERE id = ?", values![session.bits()]),
        Err(_) => {
            Statement::new("SELECT workspace FROM records INDEXED BY records_by_id WHERE id = ?", values![id])
        }
    };
    statement.within(scope).then("FOR KEY SHARE", &[]).first(db, |row| row.get(0))
}

/// Adds the records of one transaction, each in its parent's tenant.
pub(super) struct Inserter<'a> {
    db: &'a dyn Db,
    scope: Scope<'a>,
    parents: HashMap<String, TenantName>,
}

impl<'a> Inserter<'a> {
    pub(super) fn new(db: &'a dyn Db, scope: Scope<'a>) -> Self {
        Self { db, scope, parents: HashMap::new() }
    }

    pub(super) fn insert(&mut self, record: &Record, body: &str) -> Result<()> {
        let own = self.scope.unwrap_or(&record.tenant);
        let tenant = match record.parent.as_deref() {
            None => own,
            Some(parent) if self.parents.contains_key(parent) => &self.parents[parent],
            Some(parent) => {
                let inherited = if self.scope.is_none() { tenant_of(self.db, None, parent)? } else { None };
                self.parents.entry(parent.into()).or_insert(inherited.unwrap_or_else(|| own.clone()))
            }
        };
        let sql = "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)";
        write(self.db, sql, tenant, record, body)
    }

    /// Refuses a record whose parent is gone, since nothing would ever erase it.
    pub(super) fn check_parents(self) -> Result<()> {
        self.parents.iter().try_for_each(|(parent, tenant)| {
            tenant_of(self.db, Some(tenant), parent)?.map(drop).ok_or(Error::NotFound)
        })
    }
}

pub(super) fn replace(db: &dyn Db, scope: Scope<'_>, record: &Record, body: &str) -> Result<()> {
    let sql =
        "SELECT workspace, revision, blob FROM records INDEXED BY records_by_id WHERE id = ? AND kind = ?";
    let locking = Statement::new(sql, values![&record.id, record.kind]).within(scope);
    let found: Vec<(TenantName, u64, Option<String>)> =
        locking.then("FOR NO KEY UPDATE", &[]).all(db, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    // Several tenants may use one id, and then the record says which it was read from.
    let meant = found.iter().find(|(tenant, ..)| *tenant == record.tenant).or(found.first());
    let (tenant, revision, blob) = meant.ok_or(Error::NotFound)?;
    if *revision != record.revision {
        return Err(Error::Stale);
    }
    let sql = "UPDATE records
               SET parent = ?4, key = ?5, revision = revision + 1, created_at = ?7, updated_at = ?8,
                   archived_at = ?9, blob = ?10, bytes = ?11, body = ?12
               WHERE kind = ?1 AND id = ?2 AND workspace = ?3 AND revision = ?6";
    write(db, sql, tenant, record, body)?;
    give_up(db, tenant, blob.as_deref())
}

fn write(db: &dyn Db, sql: &str, tenant: &TenantName, record: &Record, body: &str) -> Result<()> {
    let &Record { kind, revision, created_at, updated_at, archived_at, .. } = record;
    let id = &record.id;
    let parent = record.parent.as_ref();
    let key = record.key.as_ref();
    let blob = record.blob();
    let bytes = body.len() as u64 + blob.map_or(0, |blob| blob.size);
    let blob = blob.map(|blob| blob.id.to_string());
    let blob = blob.as_ref();
    if let Some(blob) = blob {
        db.run(
            "DELETE FROM records INDEXED BY records_by_id WHERE id = ? AND kind = ?",
            values![blob, UNCLAIMED],
        )?;
    }
    let row = values![
        kind,
        id,
        tenant,
        parent,
        key,
        revision,
        created_at,
        updated_at,
        archived_at,
        blob,
        bytes,
        body
    ];
    if db.run_if_unique(sql, row)? { Ok(()) } else { Err(Error::Duplicate(kind)) }
}

/// Says whether it has left orphans.
pub(super) fn remove(db: &dyn Db, scope: Scope<'_>, kind: Kind, id: &str) -> Result<bool> {
    let sql = "DELETE FROM records INDEXED BY records_by_id WHERE id = ? AND kind = ?";
    let erasing =
        Statement::new(sql, values![id, kind]).within(scope).then("RETURNING workspace, blob, parent", &[]);
    let erased: Vec<(TenantName, Option<String>, Option<String>)> =
        erasing.all(db, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
    let mut has_left_orphans = false;
    for (tenant, blob, parent) in &erased {
        give_up(db, tenant, blob.as_deref())?;
        // One that has its parent's id has only siblings under that id.
        if parent.as_deref() != Some(id) {
            has_left_orphans |= family::remove_under(db, tenant, id)?;
        }
    }
    if erased.is_empty() { Err(Error::NotFound) } else { Ok(has_left_orphans) }
}

pub(super) fn expire(db: &dyn Db, scope: Scope<'_>, kind: Kind, before: Timestamp) -> Result<()> {
    let sql = "SELECT id, workspace FROM records WHERE kind = ? AND created_at < ?";
    let oldest = Statement::new(sql, values![kind, before]).within(scope);
    let oldest = oldest.then("ORDER BY created_at LIMIT ? FOR UPDATE SKIP LOCKED", values![EXPIRED_AT_ONCE]);
    for (id, tenant) in oldest.all(db, |row| Ok((row.get::<String>(0)?, row.get(1)?)))? {
        match remove(db, Some(&tenant), kind, &id) {
            // It was under one that expired before it.
            Ok(_) | Err(Error::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Notes a blob for [`Blobs::sweep`](crate::Blobs::sweep), unless some record still has it.
pub(super) fn give_up(db: &dyn Db, tenant: &TenantName, blob: Option<&str>) -> Result<()> {
    let Some(blob) = blob else { return Ok(()) };
    if db
        .first("SELECT 1 FROM records WHERE blob = ? LIMIT 1 FOR KEY SHARE", values![blob], |_| Ok(()))?
        .is_some()
    {
        return Ok(());
    }
    note(db, tenant, LOOSE, blob)
}

/// Leaves an empty record, which says that something outside the database is still to be erased.
pub(super) fn note(db: &dyn Db, tenant: &TenantName, kind: Kind, id: &str) -> Result<()> {
    let sql = "INSERT INTO records VALUES (?, ?, ?, NULL, NULL, 0, 0, 0, NULL, NULL, 0, 'null') ON CONFLICT DO NOTHING";
    db.run(sql, values![kind, id, tenant])
}
