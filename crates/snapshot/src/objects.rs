//! Where objects are kept: one SQLite file, so that a snapshot of many small files costs one fsync.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Mutex, atomic::AtomicU64},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rusqlite::{Connection, OptionalExtension, params};
use zstd::bulk::{Compressor, Decompressor};

use crate::{
    Error, MAX_OBJECT_BYTES, ObjectId, Result, SnapshotId, Stored, about, blob::Blob, lock, take::Watches,
};

pub(crate) const FILE: &str = "objects.db";

/// Each is one transaction, and leads to the version of its number.
const MIGRATIONS: [&str; 2] = [
    "PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE objects (id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
    CREATE TABLE roots (id BLOB PRIMARY KEY, used_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    PRAGMA user_version = 1;
    COMMIT;",
    "BEGIN IMMEDIATE;
    ALTER TABLE objects ADD COLUMN is_packed INTEGER;
    -- The snapshots that are whole. `tree` is the one made of a snapshot in the flat format.
    CREATE TABLE snapshots (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id BLOB NOT NULL UNIQUE, used_at INTEGER NOT NULL,
        owner TEXT NOT NULL DEFAULT '', added_bytes INTEGER NOT NULL DEFAULT 0, tree BLOB
    ) STRICT;
    CREATE INDEX snapshots_by_owner ON snapshots (owner);
    INSERT INTO snapshots (id, used_at) SELECT id, used_at FROM roots ORDER BY used_at;
    DROP TABLE roots;
    -- It goes up whenever something is erased.
    CREATE TABLE erasures (count INTEGER NOT NULL) STRICT;
    INSERT INTO erasures VALUES (0);
    PRAGMA user_version = 2;
    COMMIT;",
];

/// How stale a snapshot's `used_at` may be, so that one which finds no change writes nothing.
const STALE_SECONDS: i64 = 60;

/// The most that one transaction writes or erases, so that nobody waits long for it.
pub(crate) const BATCH_BYTES: usize = 1 << 20;

const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Database {
    pub data_dir: PathBuf,
    pub budget: u64,
    pub watches: Watches,
    /// The size below which it is no use to try thinning again.
    pub thinned_at: AtomicU64,
    idle: Mutex<Vec<Link>>,
}

struct Link {
    sql: Connection,
    /// Writers of all processes take turns by its lock, since SQLite's own wait is a series of sleeps.
    turn: File,
    packer: Compressor<'static>,
    unpacker: Decompressor<'static>,
}

/// A connection, and the work in progress on it.
pub(crate) struct Objects<'a> {
    pub database: &'a Database,
    link: Option<Link>,
    unsaved: HashMap<ObjectId, Stored>,
    unsaved_bytes: usize,
    added_bytes: usize,
    /// The objects and the snapshots that the work takes to be here, and the count of erasures when it began.
    pub relied_on: HashSet<ObjectId>,
    held: HashSet<SnapshotId>,
    erasures: i64,
    /// The files of flat snapshots that have been cut anew, by their old chunks.
    pub converted: HashMap<Vec<ObjectId>, Blob>,
}

#[derive(Clone, Copy)]
pub(crate) enum Durability {
    Now,
    /// With the next transaction that is durable.
    Later,
}

impl Database {
    pub(crate) fn new(data_dir: &Path, budget: u64) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            budget,
            watches: Watches::default(),
            thinned_at: AtomicU64::new(0),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.data_dir.join("snapshots")
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder().join(FILE).exists()
    }

    pub(crate) fn objects(&self) -> Result<Objects<'_>> {
        let idle = lock(&self.idle).pop();
        let link = idle.map_or_else(|| self.connect(), Ok)?;
        Ok(Objects {
            database: self,
            erasures: erasures(&link.sql)?,
            link: Some(link),
            unsaved: HashMap::new(),
            unsaved_bytes: 0,
            added_bytes: 0,
            relied_on: HashSet::new(),
            held: HashSet::new(),
            converted: HashMap::new(),
        })
    }

    fn connect(&self) -> Result<Link> {
        let folder = self.folder();
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(about(&folder))?;
        // SQLite does not wait for its turn to change the journal mode.
        let _turn =
            File::open(&folder).and_then(|turn| turn.lock().map(|()| turn)).map_err(about(&folder))?;
        let sql = Connection::open(folder.join(FILE))?;
        sql.busy_timeout(PATIENCE)?;
        sql.set_prepared_statement_cache_capacity(32);
        sql.execute_batch("PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304")?;
        let version: u32 = sql.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let newer = || Error::Damaged("a newer version of reinsman stored it".into());
        for migration in MIGRATIONS.get(version as usize..).ok_or_else(newer)? {
            sql.execute_batch(migration)?;
            // It was a cache of version 1.
            fs::remove_dir_all(folder.join("stamps")).ok();
        }
        let codecs = Compressor::new(1).and_then(|packer| Ok((packer, Decompressor::new()?)));
        let (packer, unpacker) = codecs.map_err(about(&folder))?;
        let turn = File::create(folder.join("writing")).map_err(about(&folder))?;
        Ok(Link { sql, turn, packer, unpacker })
    }
}

impl Objects<'_> {
    /// An object, checked against its hash.
    pub(crate) fn get(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        let stored = self.stored(id)?.ok_or(Error::Missing(id))?;
        self.unpack(stored).filter(|bytes| ObjectId::of(bytes) == id).ok_or_else(|| {
            // The next snapshots then read every file again, and a sound copy replaces this one.
            self.database.forget_directories();
            Error::Damaged(format!("its part {id} does not have its hash"))
        })
    }

    pub(crate) fn stored(&self, id: ObjectId) -> Result<Option<Stored>> {
        if let Some(unsaved) = self.unsaved.get(&id) {
            return Ok(Some(unsaved.clone()));
        }
        let mut select =
            self.sql().prepare_cached("SELECT bytes, is_packed IS 1 FROM objects WHERE id = ?1")?;
        Ok(select
            .query_row([id.0], |row| Ok(Stored { bytes: row.get(0)?, is_packed: row.get(1)? }))
            .optional()?)
    }

    pub(crate) fn unpack(&mut self, Stored { bytes, is_packed }: Stored) -> Option<Vec<u8>> {
        if !is_packed {
            return Some(bytes);
        }
        let size = zstd::zstd_safe::get_frame_content_size(&bytes).ok()??;
        self.link().unpacker.decompress(&bytes, MAX_OBJECT_BYTES.min(size as usize)).ok()
    }

    pub(crate) fn contains(&self, id: ObjectId) -> Result<bool> {
        let mut select = self.sql().prepare_cached("SELECT 1 FROM objects WHERE id = ?1")?;
        Ok(self.unsaved.contains_key(&id) || select.exists([id.0])?)
    }

    /// A stored copy that is damaged is replaced.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<ObjectId> {
        const WORTH_PACKING: usize = 256;
        let id = ObjectId::of(bytes);
        if !self.relied_on.insert(id)
            || self.stored(id)?.and_then(|stored| self.unpack(stored)).is_some_and(|known| known == bytes)
        {
            return Ok(id);
        }
        let packed =
            (bytes.len() >= WORTH_PACKING).then(|| self.link().packer.compress(bytes).ok()).flatten();
        let stored = match packed.filter(|packed| packed.len() < bytes.len()) {
            Some(bytes) => Stored { bytes, is_packed: true },
            None => Stored { bytes: bytes.to_vec(), is_packed: false },
        };
        self.unsaved_bytes += stored.bytes.len() + size_of::<ObjectId>();
        self.unsaved.insert(id, stored);
        if self.unsaved_bytes >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(id)
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        self.unsaved_bytes + self.added_bytes > 0
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.write(Durability::Later, |_| Ok(()))
    }

    /// Takes over the work that another connection did for the same snapshot.
    pub(crate) fn absorb(&mut self, mut other: Objects<'_>) -> Result<()> {
        other.flush()?;
        self.relied_on.extend(other.relied_on.drain());
        self.added_bytes += other.added_bytes;
        Ok(())
    }

    /// Makes snapshots of these roots, unless a collection has meanwhile taken something that they rely on.
    pub(crate) fn commit(&mut self, roots: &[SnapshotId], owner: &str) -> Result<()> {
        const INSERT: &str = "INSERT INTO snapshots (id, used_at, owner, added_bytes) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET used_at = ?2";
        self.write(Durability::Now, |objects| {
            if erasures(objects.sql())? != objects.erasures {
                objects.check_nothing_erased()?;
            }
            for root in roots {
                let added = std::mem::take(&mut objects.added_bytes) as i64;
                objects.sql().prepare_cached(INSERT)?.execute(params![root.0, now(), owner, added])?;
            }
            Ok(())
        })
    }

    fn check_nothing_erased(&self) -> Result<()> {
        for &id in &self.held {
            self.used_at(id)?.ok_or(Error::Gone(id))?;
        }
        self.relied_on.iter().try_for_each(|&id| self.contains(id)?.then_some(()).ok_or(Error::Missing(id)))
    }

    /// Writes what was added, and runs `more` in the same transaction.
    pub(crate) fn write<T>(
        &mut self,
        durability: Durability,
        more: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        const INSERT: &str = "INSERT INTO objects VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET used_at = ?2, bytes = ?3, is_packed = ?4";
        self.link().turn.lock().ok();
        let begun = self.sql().execute_batch(match durability {
            Durability::Now => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            Durability::Later => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        });
        begun.inspect_err(|_| self.link().turn.unlock().unwrap_or(()))?;
        self.added_bytes += std::mem::take(&mut self.unsaved_bytes);
        let written = std::mem::take(&mut self.unsaved).into_iter().try_for_each(|(id, stored)| {
            let row = params![id.0, now(), stored.bytes, stored.is_packed];
            Ok(self.sql().prepare_cached(INSERT)?.execute(row).map(drop)?)
        });
        let done = written.and_then(|()| more(self));
        let done = done.and_then(|done| Ok(self.sql().execute_batch("COMMIT").map(|()| done)?));
        if done.is_err() {
            self.sql().execute_batch("ROLLBACK").ok();
            // On a full disk the log must not keep the room that it took.
            self.shrink_log();
        }
        self.link().turn.unlock().ok();
        done
    }

    /// It does not wait for other connections.
    pub(crate) fn shrink_log(&self) {
        self.sql().busy_timeout(Duration::ZERO).ok();
        self.sql().query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).ok();
        self.sql().busy_timeout(PATIENCE).ok();
    }

    /// Whether a snapshot is whole. If it is, that counts as a use of it.
    pub(crate) fn hold(&mut self, id: SnapshotId) -> Result<bool> {
        const TOUCH: &str = "UPDATE snapshots SET used_at = ?2 WHERE id = ?1";
        let Some(used_at) = self.used_at(id)? else { return Ok(false) };
        if now() - used_at >= STALE_SECONDS {
            // A full disk must not keep a snapshot from being read.
            self.sql().execute(TOUCH, params![id.0, now()]).ok();
        }
        self.held.insert(id);
        Ok(true)
    }

    fn used_at(&self, id: SnapshotId) -> Result<Option<i64>> {
        let mut select = self.sql().prepare_cached("SELECT used_at FROM snapshots WHERE id = ?1")?;
        Ok(select.query_row([id.0], |row| row.get(0)).optional()?)
    }

    pub(crate) fn sql(&self) -> &Connection {
        &self.link.as_ref().expect("it is given back only on drop").sql
    }

    fn link(&mut self) -> &mut Link {
        self.link.as_mut().expect("it is given back only on drop")
    }
}

impl Drop for Objects<'_> {
    fn drop(&mut self) {
        const MOST_IDLE: usize = 4;
        let mut idle = lock(&self.database.idle);
        if idle.len() < MOST_IDLE {
            idle.extend(self.link.take().filter(|link| link.sql.is_autocommit()));
        }
    }
}

fn erasures(sql: &Connection) -> Result<i64> {
    Ok(sql.prepare_cached("SELECT count FROM erasures")?.query_row([], |row| row.get(0))?)
}

/// In seconds.
pub(crate) fn now() -> i64 {
    nanoseconds(SystemTime::now()) / 1_000_000_000
}

pub(crate) fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().try_into().unwrap_or(i64::MAX)
}
