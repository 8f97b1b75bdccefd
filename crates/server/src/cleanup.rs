//! Erases content that nothing refers to any more.

use std::time::Duration;

use reinsman_live::Services;

use crate::{
    files,
    tenants::{Tenants, retention},
};

const EVERY: Duration = Duration::from_secs(60);

/// A DELETE erases its own blobs. This sees to expired files, replaced outputs, unused snapshots, and what a
/// crash cut short.
pub(crate) async fn run(tenants: Tenants) {
    let services = tenants.services();
    let blobs = services.blobs.clone();
    drop(reinsman_task::spawn_blocking(move || blobs.remove_abandoned()));
    loop {
        if let Err(error) = files::expire(&*services.store).await {
            tracing::warn!("expired files were not erased: {error}");
        }
        if let Err(error) = retention::enforce(&tenants).await {
            tracing::warn!("sessions past their retention were not deleted: {error}");
        }
        if let Err(error) = services.finish_deletions().await {
            tracing::warn!("the files of deleted sessions were not erased: {error}");
        }
        sweep(services).await;
        if let Err(error) = services.snapshot_store().collect().await {
            tracing::warn!("unused snapshots were not erased: {error}");
        }
        tokio::time::sleep(EVERY).await;
    }
}

pub(crate) async fn sweep(services: &Services) {
    if let Err(error) = services.blobs.sweep(&*services.store).await {
        tracing::warn!("deleted content was not erased: {error}");
    }
}
