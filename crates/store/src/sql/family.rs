//! Erasing the records under a session or a record that is gone. Many are erased in small transactions, so that
//! other sessions never wait for long. Until the last of those, a note says that there are orphans.

use super::{Db, db::Statement, records, values};
use crate::{Kind, Result, TenantName};

const ORPHANS: Kind = "orphans";

/// It follows the parent's id in that of a note, which must not pass for the parent.
const SUFFIX: &str = "/orphans";

const CHILDREN_A_STEP: usize = 256;

const CHILDREN: &str =
    "SELECT id FROM records INDEXED BY records_by_parent WHERE parent = ?1 AND workspace = ?2";

/// Says whether it has left orphans.
pub(super) fn remove_under(db: &dyn Db, tenant: &TenantName, parent: &str) -> Result<bool> {
    let sql = format!("SELECT count(*) FROM ({CHILDREN} LIMIT {}) AS children", CHILDREN_A_STEP + 1);
    let count: u64 = Statement::new(sql, values![parent, tenant]).found(db, |row| row.get(0))?;
    let has_more = count > CHILDREN_A_STEP as u64;
    if has_more {
        // One that has its parent's id would bring all its siblings along.
        let some = format!("{CHILDREN} AND id <> ?1 ORDER BY kind, created_at, id LIMIT {CHILDREN_A_STEP}");
        erase(db, tenant, parent, &format!("SELECT id FROM ({some}) AS children"))?;
        records::note(db, tenant, ORPHANS, &format!("{parent}{SUFFIX}"))?;
    } else if count > 0 {
        erase(db, tenant, parent, CHILDREN)?;
    }
    Ok(has_more)
}

/// The tenant and the id of some note.
pub(super) fn any_orphans(db: &dyn Db) -> Result<Option<(TenantName, String)>> {
    let sql = "SELECT workspace, id FROM records INDEXED BY records_by_time WHERE kind = ? LIMIT 1";
    db.first(sql, values![ORPHANS], |row| Ok((row.get(0)?, row.get(1)?)))
}

pub(super) fn erase_step(db: &dyn Db, tenant: &TenantName, note: &str) -> Result<()> {
    let sql = "DELETE FROM records INDEXED BY records_by_id WHERE id = ? AND kind = ? AND workspace = ?";
    db.run(sql, values![note, ORPHANS, tenant])?;
    note.strip_suffix(SUFFIX).map_or(Ok(()), |parent| remove_under(db, tenant, parent).map(drop))
}

/// Erases the records that `children` selects, and all under them.
fn erase(db: &dyn Db, tenant: &TenantName, parent: &str, children: &str) -> Result<()> {
    const MEMBERS: &str =
        "FROM records INDEXED BY records_by_id WHERE id IN (SELECT id FROM family) AND workspace = ?2";
    let family = format!(
        "WITH RECURSIVE family (id) AS (
             {children}
             UNION SELECT records.id FROM family JOIN records INDEXED BY records_by_parent
                   ON records.parent = family.id AND workspace = ?2
         )"
    );
    // Locking waits for whoever is adding to the family, so that the next statement sees what they added.
    let named = values![parent, tenant];
    db.all(&format!("{family} SELECT 1 {MEMBERS} FOR UPDATE"), named, |_| Ok(()))?;
    let sql = format!("{family} DELETE {MEMBERS} AND parent IS NOT NULL RETURNING blob");
    let blobs = db.all(&sql, named, |row| row.get::<Option<String>>(0))?;
    blobs.iter().try_for_each(|blob| records::give_up(db, tenant, blob.as_deref()))
}
