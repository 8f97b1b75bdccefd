//! What is particular to a directory on one machine.

#[path = "contract.rs"]
mod contract;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command, sync::Barrier, thread};

use reinsman_store::{Blobs, Error, SqliteStore};

use crate::*;

/// An empty store, to which several processes may connect.
pub(crate) struct Site(pub(crate) TempDir);

impl Site {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn open(&self) -> SqliteStore {
        SqliteStore::open(self.0.path()).unwrap()
    }

    pub(crate) fn execute(&self, sql: &str) {
        self.database().execute_batch(sql).unwrap();
    }

    fn count(&self, table: &str) -> i64 {
        self.database().query_one(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    }

    fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.0.path().join("reinsman.db")).unwrap()
    }

    fn connect(&self) -> Box<dyn Store> {
        Box::new(self.open())
    }
}

#[test]
fn the_data_directory_is_private() {
    let site = Site::new();
    let dir = site.0.path().join("new/data");
    let _store = SqliteStore::open(&dir).unwrap();
    let mode = |name| fs::metadata(dir.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([".", "reinsman.db", "reinsman.db-wal"].map(mode), [0o700, 0o600, 0o600]);
}

#[test]
fn first_starts_may_race() {
    let (site, start) = (Site::new(), Barrier::new(6));
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                start.wait();
                futures::executor::block_on(leased(&*site.connect()));
            });
        }
    });
}

#[test]
fn a_database_from_a_newer_version_is_refused() {
    let site = Site::new();
    drop(site.connect());
    let db = rusqlite::Connection::open(site.0.path().join("reinsman.db")).unwrap();
    db.execute_batch("PRAGMA user_version = 999").unwrap();
    let error = SqliteStore::open(site.0.path()).err().unwrap().to_string();
    assert!(error.contains("a newer reinsman") && error.contains("reinsman.db"), "{error}");
}

#[tokio::test]
async fn reads_do_not_wait_for_a_writer() {
    let site = Site::new();
    let store = &*site.connect();
    let id = create(store).await;
    let other = rusqlite::Connection::open(site.0.path().join("reinsman.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let input = message("hello");
    let (written, ()) = tokio::join!(enqueue(store, id, &input), async {
        assert_eq!(store.queued(id).await.unwrap(), []);
        other.execute_batch("COMMIT").unwrap();
    });
    written.unwrap();
}

#[tokio::test]
async fn the_write_ahead_log_stays_short_under_constant_writes() {
    let site = Site::new();
    let store = &*site.connect();
    let (lease, text) = (leased(store).await, "x".repeat(500_000));
    for position in 1..100 {
        append(store, lease, &[said(lease.session, position, &text)], Status::Running).await.unwrap();
    }
    assert!(fs::metadata(site.0.path().join("reinsman.db-wal")).unwrap().len() < 40_000_000);
}

#[tokio::test]
async fn text_that_is_not_utf8_is_backed_up_and_stays_damaged() {
    let site = Site::new();
    let store = site.open();
    let lease = leased(&store).await;
    append(&store, lease, &[said(lease.session, 1, "pay 100")], Status::Idle).await.unwrap();
    site.execute("UPDATE entries SET body = replace(body, 'pay 1', CAST(x'ff' AS TEXT))");
    let other = Site::new();
    let copy = other.open();
    store.copy_into(&copy, Blobs::new(site.0.path()), Blobs::new(other.0.path())).await.unwrap();
    for store in [store, copy] {
        assert_eq!(store.slice(lease.session, 0, 1).await.unwrap().len(), 1);
        assert!(matches!(store.slice(lease.session, 1, 2).await, Err(Error::Damaged(_))));
    }
}

/// Runs itself again in a mount namespace, on a small file system.
#[tokio::test]
async fn a_full_disk_is_an_error_and_loses_nothing() {
    if let Some(disk) = std::env::var_os("SMALL_DISK") {
        return fill_and_free(Path::new(&disk)).await;
    }
    let site = Site::new();
    let script = r#"mount -t tmpfs -o size=3m tmpfs "$SMALL_DISK" && exec "$0" a_full_disk_is_an_error"#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(std::env::current_exe().unwrap());
    let output = command.env("SMALL_DISK", site.0.path()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

async fn fill_and_free(disk: &Path) {
    let (dir, ballast, text) = (disk.join("data"), disk.join("ballast"), "x".repeat(20_000));
    fs::write(&ballast, vec![1; 2_000_000]).unwrap();
    let store = SqliteStore::open(&dir).unwrap();
    let lease = leased(&store).await;
    let mut acknowledged = Vec::new();
    let (refused, error) = loop {
        let next = [said(lease.session, acknowledged.len() as u64 + 1, &text)];
        match append(&store, lease, &next, Status::Running).await {
            Ok(()) => acknowledged.extend(next),
            Err(error) => break (next, error),
        }
    };
    assert!(matches!(&error, Error::Unavailable(cause) if cause.contains("full")), "{error}");
    assert!(matches!(Blobs::new(&dir).put(text.as_bytes(), u64::MAX).await, Err(Error::Unavailable(_))));
    assert_eq!(store.slice(lease.session, 1, u64::MAX).await.unwrap(), acknowledged);

    fs::remove_file(ballast).unwrap();
    append(&store, lease, &refused, Status::Idle).await.unwrap();
    acknowledged.extend(refused);
    drop(store);
    let reopened = SqliteStore::open(&dir).unwrap();
    assert_eq!(reopened.slice(lease.session, 1, u64::MAX).await.unwrap(), acknowledged);
}
