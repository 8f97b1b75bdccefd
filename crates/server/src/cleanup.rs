//! Erases content that nothing refers to any more.

use std::time::Duration;

use crate::{App, files, tenants::retention};

const EVERY: Duration = Duration::from_secs(60);

/// A DELETE erases its own blobs. This sees to expired files, replaced outputs, unused snapshots, and what a
/// crash cut short.
pub(crate) async fn run(app: App) {
    let blobs = app.services.blobs.clone();
    tokio::task::spawn_blocking(move || blobs.remove_abandoned());
    loop {
        if let Err(error) = files::expire(&app).await {
            tracing::warn!("expired files were not erased: {error}");
        }
        if let Err(error) = retention::enforce(&app).await {
            tracing::warn!("sessions past their retention were not deleted: {error}");
        }
        if let Err(error) = app.services.finish_deletions().await {
            tracing::warn!("the files of deleted sessions were not erased: {error}");
        }
        sweep(&app).await;
        if let Err(error) = app.services.snapshot_store().collect().await {
            tracing::warn!("unused snapshots were not erased: {error}");
        }
        tokio::time::sleep(EVERY).await;
    }
}

pub(crate) async fn sweep(app: &App) {
    if let Err(error) = app.services.blobs.sweep(app.store()).await {
        tracing::warn!("deleted content was not erased: {error}");
    }
}
