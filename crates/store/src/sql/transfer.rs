//! Copying a whole store into another, of either engine.

use tokio::runtime::Handle;

use super::{Db, Engine, SqlStore, Value};
use crate::{BlobId, Blobs, Error, Result};

/// Each table, its number of columns, and those of them that hold ids as bytes. Both schemas have the same
/// columns in the same order.
const TABLES: [(&str, usize, &[usize]); 6] = [
    ("sessions", 19, &[1, 6]),
    ("definitions", 2, &[]),
    ("attachments", 2, &[]),
    ("entries", 8, &[1, 2]),
    ("inputs", 3, &[]),
    ("records", 12, &[]),
];

impl<E: Engine> SqlStore<E> {
    /// Copies this store as of one instant, while others go on writing to it, into an `empty` one, and its blobs
    /// `from` one place `to` another. If it fails, `empty` stays empty. Returns the blobs that were not found,
    /// as when their files were deleted meanwhile.
    pub async fn copy_into(
        &self,
        empty: &SqlStore<impl Engine>,
        from: Blobs,
        to: Blobs,
    ) -> Result<Vec<BlobId>> {
        let (source, target, tokio) = (self.engine.clone(), empty.engine.clone(), Handle::current());
        let copy = tokio::task::spawn_blocking(move || {
            let (source, target) = (source.connect()?, target.connect()?);
            source.begin_reading()?;
            target.run("BEGIN", &[])?;
            copy_tables(&*source, &*target)?;
            drop(source);
            let sql = "SELECT DISTINCT blob FROM records WHERE blob IS NOT NULL";
            let blobs = target.all(sql, &[], |row| row.get::<String>(0))?;
            let missing = tokio.block_on(from.copy_all(blobs.into_iter().flat_map(BlobId::try_from), &to))?;
            target.commit().and(Ok(missing))
        });
        copy.await.map_err(|error| Error::Unavailable(format!("the copy did not finish: {error}")))?
    }
}

fn copy_tables(source: &dyn Db, target: &dyn Db) -> Result<()> {
    let any = "SELECT 1 FROM sessions UNION ALL SELECT 1 FROM records LIMIT 1";
    if target.first(any, &[], |_| Ok(()))?.is_some() {
        return Err(Error::Unavailable("the database to copy into is not empty".into()));
    }
    for (table, width, ids) in TABLES {
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; width].join(", "));
        source.query(&format!("SELECT * FROM {table}"), &[], &mut |row| {
            let columns = (0..width).map(|column| match row.value(column)? {
                Value::Bytes(_) if !ids.contains(&column) => row.get(column).map(Value::Text),
                value => Ok(value),
            });
            target.run(&insert, &columns.collect::<Result<Vec<_>>>()?)
        })?;
    }
    target.run("UPDATE sessions SET lease_owner = NULL WHERE lease_owner IS NOT NULL", &[])?;
    target.skip_copied_keys()
}
