//! Copying a whole store into another, of either engine.

use tokio::runtime::Handle;

use super::{Db, SqlStore, Value, hidden};
use crate::{BlobId, Blobs, Error, Result};

/// Each table, its number of columns, those of them that hold JSON, and what gives a row's session.
/// Both schemas have the same columns in the same order.
const TABLES: [(&str, usize, &[usize], Option<&str>); 7] = [
    ("sessions", 19, &[17, 18], Some("key")),
    ("definitions", 2, &[1], None),
    ("headlines", 6, &[], None),
    ("attachments", 2, &[], None),
    ("entries", 8, &[7], Some("slot >> 32")),
    ("inputs", 3, &[1, 2], Some("slot >> 32")),
    ("records", 12, &[11], None),
];

/// The columns that hold ids as bytes.
const IDS: [(&str, usize); 4] = [("sessions", 1), ("sessions", 6), ("entries", 1), ("entries", 2)];

impl SqlStore {
    /// Copies this store as of one instant, while others go on writing to it, into an `empty` one, and its blobs
    /// `from` one place `to` another. If it fails, `empty` stays empty. Returns the blobs that were not found,
    /// as when their files were deleted meanwhile.
    pub async fn copy_into(&self, empty: &Self, from: Blobs, to: Blobs) -> Result<Vec<BlobId>> {
        self.copy(empty, from, to, usize::MAX).await
    }

    /// The same into a store that is thrown away if it fails. It commits in small pieces, since one large fsync
    /// holds up all others on its disk.
    pub async fn copy_into_draft(&self, empty: &Self, from: Blobs, to: Blobs) -> Result<Vec<BlobId>> {
        self.copy(empty, from, to, 1 << 20).await
    }

    async fn copy(&self, empty: &Self, from: Blobs, to: Blobs, piece_bytes: usize) -> Result<Vec<BlobId>> {
        let source = self.engine.clone();
        let target = empty.engine.clone();
        let tokio = Handle::current();
        let copy = reinsman_task::spawn_blocking(move || {
            let source = source.readers.connect()?;
            let target = target.readers.connect()?;
            source.begin_reading()?;
            target.run("BEGIN", &[])?;
            copy_tables(&*source, &*target, piece_bytes)?;
            drop(source);
            let sql = "SELECT DISTINCT blob FROM records WHERE blob IS NOT NULL";
            let blobs = target.all(sql, &[], |row| row.get::<String>(0))?;
            let missing = tokio.block_on(from.copy_all(blobs.into_iter().flat_map(BlobId::try_from), &to))?;
            target.commit().and(Ok(missing))
        });
        copy.await.map_err(|error| Error::Unavailable(format!("the copy did not finish: {error}")))?
    }
}

fn copy_tables(source: &dyn Db, target: &dyn Db, piece_bytes: usize) -> Result<()> {
    let any = "SELECT 1 FROM sessions UNION ALL SELECT 1 FROM records LIMIT 1";
    if target.first(any, &[], |_| Ok(()))?.is_some() {
        return Err(Error::Unavailable("the database to copy into is not empty".into()));
    }
    let mut uncommitted = 0;
    for (table, width, documents, key) in TABLES {
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; width].join(", "));
        let visible = key.map(|key| format!("WHERE {key} NOT IN ({})", hidden::KEYS)).unwrap_or_default();
        source.query(&format!("SELECT * FROM {table} {visible}"), &[], &mut |row| {
            let columns = (0..width).map(|column| match row.value(column)? {
                Value::Bytes(bytes) if !IDS.contains(&(table, column)) => {
                    Ok(Copied::text(bytes, documents.contains(&column)))
                }
                value => Ok(Copied::Value(value)),
            });
            let columns = columns.collect::<Result<Vec<_>>>()?;
            uncommitted += columns.iter().map(Copied::size).sum::<usize>();
            if uncommitted > piece_bytes {
                uncommitted = 0;
                target.commit()?;
                target.run("BEGIN", &[])?;
            }
            target.run(&insert, &Vec::from_iter(columns.iter().map(Copied::value)))
        })?;
    }
    target.run("UPDATE sessions SET lease_owner = NULL WHERE lease_owner IS NOT NULL", &[])?;
    target.skip_copied_keys()
}

enum Copied<'a> {
    Value(Value<'a>),
    /// What is left of a text that a database would refuse. It is marked, so that it cannot pass for sound.
    Damaged(String),
}

impl<'a> Copied<'a> {
    fn text(bytes: &'a [u8], is_json: bool) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if !(is_json && text.contains('\0')) => Self::Value(Value::Text(text)),
            _ => Self::Damaged(format!(
                "damaged: {}",
                String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
            )),
        }
    }

    /// Roughly.
    fn size(&self) -> usize {
        if let Value::Text(text) = self.value() { text.len() } else { 16 }
    }

    fn value(&self) -> Value<'_> {
        match self {
            Self::Value(value) => *value,
            Self::Damaged(text) => Value::Text(text),
        }
    }
}
