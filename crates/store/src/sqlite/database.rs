//! The database file: making it, upgrading it and connecting to it.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::{
    Error, Result,
    disk::{self, failed_at},
    sql::fill_missing_headlines,
};

/// A database at version N has had the first N. A released migration is never edited.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/0001_start.sql"), include_str!("migrations/0002_headlines.sql")];

/// How long a write waits for one in another process: about half a minute in all.
const BUSY_PAUSE: Duration = Duration::from_micros(500);
const BUSY_ATTEMPTS: i32 = 60_000;

#[derive(Clone)]
pub(super) struct Database {
    dir: PathBuf,
    file: PathBuf,
}

impl Database {
    pub(super) fn at(data_dir: &Path) -> Self {
        // SQLite would read a relative path that starts with `file:` as a URI.
        let dir = std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.to_owned());
        Self { file: dir.join("reinsman.db"), dir }
    }

    /// It lies beside the real file, if that has been linked here.
    pub(super) fn open_write_ahead_log(&self) -> Result<File> {
        let mut log = self.file.canonicalize().map_err(failed_at(&self.file))?.into_os_string();
        log.push("-wal");
        File::options().append(true).open(&log).map_err(failed_at(log.as_ref()))
    }

    pub(super) fn exists(&self) -> bool {
        self.file.exists()
    }

    /// Keeps other processes from opening the store until the file is dropped.
    pub(super) fn lock_for_opening(&self) -> Result<File> {
        let lock = || {
            disk::make_dir(&self.dir)?;
            let file = disk::make_file(&self.dir.join("open.lock"))?;
            file.lock()?;
            Ok(file)
        };
        lock().map_err(failed_at(&self.dir))
    }

    /// Brings the schema up to date, and returns the connection that did.
    pub(super) fn migrate(&self) -> Result<Connection> {
        if !self.exists() {
            self.create().map_err(failed_at(&self.dir))?;
        }
        self.upgrade().map_err(|error| match error {
            Error::Unavailable(cause) => Error::Unavailable(format!("{}: {cause}", self.file.display())),
            other => other,
        })
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(&self.file, flags)?;
        // SQLite's own handler backs off to 100 ms, and would starve beside a busy server.
        db.busy_handler(Some(|attempts| {
            std::thread::sleep(BUSY_PAUSE);
            attempts < BUSY_ATTEMPTS
        }))?;
        db.set_prepared_statement_cache_capacity(128);
        db.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
             PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 33554432;",
        )?;
        Ok(db)
    }

    fn create(&self) -> io::Result<()> {
        // A directory that many share, such as /tmp, is not ours to close.
        let is_shared = fs::metadata(&self.dir)?.permissions().mode() & 0o1000 != 0;
        if !is_shared && let Err(error) = fs::set_permissions(&self.dir, Permissions::from_mode(0o700)) {
            tracing::warn!("store: cannot make {} private: {error}", self.dir.display());
        }
        // SQLite gives its other files the mode of this one.
        disk::make_file(&self.file)?;
        disk::sync_name(&self.dir)
    }

    fn upgrade(&self) -> Result<Connection> {
        let mut db = self.connect()?;
        let version: usize = db.query_one("PRAGMA user_version", [], |row| row.get(0))?;
        let missing =
            MIGRATIONS.get(version..).ok_or_else(|| Error::newer_schema(version, MIGRATIONS.len()))?;
        let mode: String = db.query_one("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
        if mode != "wal" {
            return Err(Error::Unavailable("this file system cannot hold a write-ahead log".into()));
        }
        if !missing.is_empty() {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            missing.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            fill_missing_headlines(&*transaction)?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
            transaction.commit()?;
        }
        Ok(db)
    }
}
