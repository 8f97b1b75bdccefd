//! Copies the write-ahead log into the database on a thread of its own, so that commits do not wait for it.

use std::sync::mpsc;

use rusqlite::Connection;

use super::database::Database;
use crate::{Result, sql::Joined};

/// The growth of the log, in pages, that starts a copy.
const STRIDE: i32 = 1000;

/// The log starts over only once all of it is copied, which a busy writer never lets happen. So at this
/// length the writer itself copies what little is left. That is half a stride after a copy began.
const LONGEST: i32 = 4 * STRIDE + STRIDE / 2;

/// The thread ends when `writer` is closed. `on_commit` is told the log's length in pages.
pub(super) fn in_background(
    writer: &mut Connection,
    database: Database,
    on_commit: impl Fn(i32) + Send + 'static,
) -> Result<Joined> {
    let (wake, woken) = mpsc::sync_channel(1);
    let mut strides = 0;
    writer.wal_hook(Some(move |log: &mut rusqlite::hooks::Wal, pages: i32| {
        on_commit(pages);
        if pages >= LONGEST {
            // The commit is on disk already, and must not be reported as failed.
            log.checkpoint().ok();
        } else if pages / STRIDE > strides {
            wake.try_send(()).ok();
        }
        strides = pages / STRIDE;
        Ok(())
    }))?;
    Joined::spawn("store-checkpoint", move || {
        for () in woken {
            if let Err(error) = copy(&database) {
                tracing::warn!("{error} (while copying the write-ahead log)");
            }
        }
    })
}

fn copy(database: &Database) -> Result<()> {
    Ok(database.connect()?.query_one("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))?)
}
