//! Where objects are kept: one SQLite file, so that a snapshot of many small files costs one fsync.

use std::{
    collections::HashSet,
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior::Immediate, params};

use crate::{Error, ObjectId, Result, SnapshotId, about};

const FILE: &str = "objects.db";

const SCHEMA: &str = "
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE objects (id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
    -- The snapshots that are whole.
    CREATE TABLE roots (id BLOB PRIMARY KEY, used_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    PRAGMA user_version = 1;
    COMMIT;";

/// How stale a root's `used_at` may be, so that a snapshot which finds no change writes nothing.
const STALE_SECONDS: i64 = 60;

pub(crate) struct Database {
    pub data_dir: PathBuf,
    idle: Mutex<Vec<Connection>>,
}

/// A connection, and the objects that it has yet to write.
pub(crate) struct Objects<'a> {
    database: &'a Database,
    connection: Option<Connection>,
    unsaved: Vec<(ObjectId, Vec<u8>)>,
    unsaved_bytes: usize,
}

impl Database {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned(), idle: Mutex::default() }
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.data_dir.join("snapshots")
    }

    pub(crate) fn objects(&self) -> Result<Objects<'_>> {
        let idle = self.idle().pop();
        let connection = Some(idle.map_or_else(|| self.connect(), Ok)?);
        Ok(Objects { database: self, connection, unsaved: Vec::new(), unsaved_bytes: 0 })
    }

    pub(crate) fn copy_to(&self, other: &Self) -> Result<()> {
        if !self.folder().join(FILE).exists() {
            return Ok(());
        }
        let folder = other.folder();
        let file = other.folder().join(FILE);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(about(&folder))?;
        self.objects()?
            .sql()
            .execute("VACUUM INTO CAST(?1 AS TEXT)", [file.as_os_str().as_encoded_bytes()])?;
        Connection::open(&file)?.execute_batch("PRAGMA journal_mode = WAL")?;
        [file, folder]
            .iter()
            .try_for_each(|path| File::open(path).and_then(|it| it.sync_all()).map_err(about(path)))
    }

    fn connect(&self) -> Result<Connection> {
        let folder = self.folder();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder.join("stamps"))
            .map_err(about(&folder))?;
        // SQLite does not wait for its turn to change the journal mode.
        let _turn =
            File::open(&folder).and_then(|turn| turn.lock().map(|()| turn)).map_err(about(&folder))?;
        let connection = Connection::open(folder.join(FILE))?;
        connection.busy_timeout(Duration::from_secs(120))?;
        connection.execute_batch("PRAGMA cache_size = -256; PRAGMA journal_size_limit = 4194304")?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => connection.execute_batch(SCHEMA)?,
            1 => {}
            _ => return Err(Error::Damaged("a newer version of reinsman stored it".into())),
        }
        Ok(connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Objects<'_> {
    pub(crate) fn get(&self, id: ObjectId) -> Result<Vec<u8>> {
        let mut select = self.sql().prepare_cached("SELECT bytes FROM objects WHERE id = ?1")?;
        select.query_row([id.0], |row| row.get(0)).optional()?.ok_or(Error::Missing(id))
    }

    pub(crate) fn size(&self, id: ObjectId) -> Result<Option<u32>> {
        let mut select = self.sql().prepare_cached("SELECT length(bytes) FROM objects WHERE id = ?1")?;
        Ok(select.query_row([id.0], |row| row.get(0)).optional()?)
    }

    /// Writes in batches, so that a large snapshot lets others in between.
    pub(crate) fn add(&mut self, id: ObjectId, bytes: Vec<u8>) -> Result<()> {
        const BATCH_BYTES: usize = 4 << 20;
        self.unsaved_bytes += bytes.len();
        self.unsaved.push((id, bytes));
        if self.unsaved_bytes >= BATCH_BYTES { self.save(|_| Ok(())) } else { Ok(()) }
    }

    /// Puts what was added on disk, and runs `more` in the same transaction.
    pub(crate) fn save(&mut self, more: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        const INSERT: &str = "INSERT INTO objects VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET used_at = ?2";
        let unsaved = std::mem::take(&mut self.unsaved);
        self.unsaved_bytes = 0;
        let transaction = Transaction::new_unchecked(self.sql(), Immediate)?;
        for (id, bytes) in unsaved {
            transaction.prepare_cached(INSERT)?.execute(params![id.0, now(), bytes])?;
        }
        more(self)?;
        Ok(transaction.commit()?)
    }

    pub(crate) fn mark_whole(&self, id: SnapshotId) -> Result<()> {
        self.sql()
            .prepare_cached("INSERT OR REPLACE INTO roots VALUES (?1, ?2)")?
            .execute(params![id.0, now()])?;
        Ok(())
    }

    /// Whether a snapshot is whole. If it is, it stays so for the grace of a collection.
    pub(crate) fn hold(&self, id: SnapshotId) -> Result<bool> {
        let mut select = self.sql().prepare_cached("SELECT used_at FROM roots WHERE id = ?1")?;
        Ok(match select.query_row([id.0], |row| row.get::<_, i64>(0)).optional()? {
            Some(used_at) if now() - used_at < STALE_SECONDS => true,
            Some(_) => {
                self.sql().execute("UPDATE roots SET used_at = ?2 WHERE id = ?1", params![id.0, now()])? > 0
            }
            None => false,
        })
    }

    /// The snapshots that were used within `grace`, or with `None` all that are whole.
    pub(crate) fn roots(&self, grace: Option<Duration>) -> Result<Vec<SnapshotId>> {
        self.ids("SELECT id FROM roots WHERE used_at > ?1", grace.map_or(i64::MIN, ago))
    }

    /// Erases all that is neither `kept` nor was used within `grace`, and gives the number of objects.
    pub(crate) fn sweep(&self, kept: &HashSet<ObjectId>, grace: Duration) -> Result<usize> {
        let mut erased = 0;
        for id in self.roots(None)?.iter().filter(|id| !kept.contains(id)) {
            self.sql().prepare_cached("DELETE FROM roots WHERE id = ?1")?.execute([id.0])?;
        }
        let old = self.ids("SELECT id FROM objects WHERE used_at <= ?1", ago(grace))?;
        for id in old.iter().filter(|id| !kept.contains(id)) {
            erased += self.sql().prepare_cached("DELETE FROM objects WHERE id = ?1")?.execute([id.0])?;
        }
        // Each step gives one page back.
        self.sql()
            .prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .try_for_each(|step| step)?;
        Ok(erased)
    }

    fn ids(&self, select: &str, time: i64) -> Result<Vec<ObjectId>> {
        let mut select = self.sql().prepare_cached(select)?;
        Ok(select.query_map([time], |row| row.get(0).map(ObjectId))?.collect::<Result<_, _>>()?)
    }

    fn sql(&self) -> &Connection {
        self.connection.as_ref().expect("it is given back only on drop")
    }
}

impl Drop for Objects<'_> {
    fn drop(&mut self) {
        const MOST_IDLE: usize = 4;
        let mut idle = self.database.idle();
        if idle.len() < MOST_IDLE {
            idle.extend(self.connection.take());
        }
    }
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed()
}

fn ago(duration: Duration) -> i64 {
    now().saturating_sub_unsigned(duration.as_secs())
}
