//! Logs that belong to no session: one that is being copied in, and one that is being erased. Both take many
//! small transactions, so that other sessions never wait for long.
//!
//! Such a log keeps a row in `sessions`, which reserves its key. The row is in no tenant and has no session's
//! id, so nothing else finds it. Its lease is held by the process that copies; without one it is a leftover.

use std::time::Duration;

use reinsman_protocol::{SessionId, Timestamp};

use super::{
    Db, Owners,
    log::{self, EntryRow, Key},
    values,
};
use crate::Result;

/// Selects their keys.
pub(super) const KEYS: &str = "SELECT key FROM sessions WHERE workspace = ''";

const ROWS_A_STEP: usize = 1024;
const BYTES_A_STEP: u64 = 256 << 10;

/// A process that lives on may have failed to discard its copy, as on a full disk.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// The entries that wait for their session to be made.
pub(super) struct Staged {
    key: Key,
    length: u64,
    bytes: u64,
    updated_at: Timestamp,
}

/// The id of the row that holds what is staged for a session.
fn staging_id(session: SessionId) -> u128 {
    !session.bits()
}

pub(super) fn staged(db: &dyn Db, session: SessionId) -> Result<Option<Staged>> {
    let sql =
        "SELECT key, length, bytes, updated_at FROM sessions WHERE id = ? AND workspace = '' FOR UPDATE";
    db.first(sql, values![staging_id(session)], |row| {
        Ok(Staged { key: Key(row.get(0)?), length: row.get(1)?, bytes: row.get(2)?, updated_at: row.get(3)? })
    })
}

/// While it is staged, `created_at` is the time of the last step.
pub(super) fn stage(db: &dyn Db, owner: &str, session: SessionId, entries: &[EntryRow]) -> Result<()> {
    let sql = "INSERT INTO sessions (id, workspace, created_at, updated_at, agent, agent_version, in_environment, shelf,
                                     budget, summary, bytes, unfinished, has_queue, revision, length, lease_token,
                                     lease_owner)
               VALUES (?1, '', 0, 0, ?1, 0, FALSE, '', '', '', 0, FALSE, FALSE, 0, 1, 0, ?2)
               ON CONFLICT (id) DO NOTHING";
    db.run(sql, values![staging_id(session), owner])?;
    let Staged { key, length, updated_at, .. } =
        staged(db, session)?.ok_or(crate::Error::Duplicate("session"))?;
    log::check_positions(length, entries)?;
    log::append(db, key, entries, Vec::new())?;
    let bytes: usize = entries.iter().map(EntryRow::size).sum();
    let updated_at = entries.last().map_or(updated_at, |entry| entry.processed_at);
    let sql = "UPDATE sessions SET length = length + ?, bytes = bytes + ?, updated_at = ?, created_at = ? WHERE key = ?";
    db.run(sql, values![entries.len(), bytes, updated_at, Timestamp::now(), key.0])
}

impl Staged {
    /// Moves the row of a session that was just inserted, and has no entries yet, to this log. Returns its new key.
    pub(super) fn give_to(self, db: &dyn Db, new: Key) -> Result<Key> {
        db.run("DELETE FROM sessions WHERE key = ?", values![self.key.0])?;
        let sql = "UPDATE sessions SET key = ?1, length = ?2, bytes = bytes + ?3,
                                       updated_at = CASE WHEN updated_at < ?4 THEN ?4 ELSE updated_at END
                   WHERE key = ?5";
        db.run(sql, values![self.key.0, self.length, self.bytes, self.updated_at, new.0])?;
        Ok(self.key)
    }
}

pub(super) fn discard(db: &dyn Db, session: SessionId) -> Result<()> {
    staged(db, session)?.map_or(Ok(()), |staged| hide_and_erase(db, staged.key))
}

/// Makes a log a leftover, and erases it if that takes one step.
pub(super) fn hide_and_erase(db: &dyn Db, key: Key) -> Result<()> {
    let sql = "UPDATE sessions SET id = ?, workspace = '', shelf = '', budget = '', summary = '', unfinished = FALSE,
                                   lease_owner = NULL
               WHERE key = ?";
    db.run(sql, values![SessionId::random().bits(), key.0])?;
    erase_some(db, key)
}

/// The row ids of the logs that nobody is copying.
pub(super) fn leftovers(db: &dyn Db, owners: &dyn Owners) -> Result<Vec<SessionId>> {
    let sql =
        "SELECT id, lease_owner, created_at FROM sessions INDEXED BY sessions_by_shelf WHERE workspace = ''";
    let rows =
        db.all(sql, &[], |row| Ok((row.get::<SessionId>(0)?, row.get::<Option<String>>(1)?, row.get(2)?)))?;
    let mut found = Vec::new();
    for (id, owner, last_step) in rows {
        let is_in_use = match owner {
            Some(owner) if Timestamp::now().since(last_step) < ABANDONED_AFTER => {
                owner == owners.us() || owners.is_alive(db, &owner)?
            }
            _ => false,
        };
        found.extend((!is_in_use).then_some(id));
    }
    Ok(found)
}

/// One step of erasing a leftover. Whoever was copying into it finds it gone.
pub(super) fn erase_step(db: &dyn Db, id: SessionId) -> Result<()> {
    let sql = "SELECT key, lease_owner IS NOT NULL FROM sessions WHERE id = ? AND workspace = '' FOR UPDATE";
    match db.first(sql, values![id.bits()], |row| Ok((Key(row.get(0)?), row.get(1)?)))? {
        Some((key, true)) => hide_and_erase(db, key),
        Some((key, false)) => erase_some(db, key),
        None => Ok(()),
    }
}

/// The row goes with the last of the log.
fn erase_some(db: &dyn Db, key: Key) -> Result<()> {
    let [first, end] = key.slots();
    for table in ["entries", "inputs"] {
        let sql = format!(
            "SELECT slot, CAST(octet_length(body) AS BIGINT) FROM {table} WHERE slot >= ? AND slot < ? ORDER BY slot LIMIT ?"
        );
        let rows =
            db.all(&sql, values![first, end, ROWS_A_STEP], |row| Ok((row.get::<i64>(0)?, row.get(1)?)))?;
        let count =
            log::count_reaching(BYTES_A_STEP, rows.iter().map(|(_, size)| *size)).unwrap_or(rows.len());
        if let Some((last, _)) = rows[..count].last() {
            db.run(&format!("DELETE FROM {table} WHERE slot >= ? AND slot <= ?"), values![first, *last])?;
        }
        if count < rows.len() || count == ROWS_A_STEP {
            return Ok(());
        }
    }
    db.run("DELETE FROM sessions WHERE key = ?", values![key.0])
}
