//! Records that are due at a time, with which their key begins.
//!
//! Every node looks at the same ones. Each is taken by replacing it, in which only one node succeeds.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use reinsman_protocol::Timestamp;
use reinsman_store::{Kind, Record};

use crate::{App, http::Result, tenants::Tenants};

const TICK: Duration = Duration::from_millis(500);

/// The record, due at that time or never.
pub(crate) fn set(record: Record, at: Option<Timestamp>) -> Record {
    Record { key: at.map(|at| format!("{at} {}", record.id)), ..record }
}

pub(crate) fn time_of(record: &Record) -> Option<Timestamp> {
    record.key.as_ref()?.split_once(' ')?.0.parse().ok()
}

/// Handles each record of a kind in its tenant when it is due, at most `at_once` at a time. A record stays due
/// until `handle` says otherwise.
pub(crate) async fn run<F>(tenants: Tenants, kind: Kind, at_once: usize, handle: fn(App, Record) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut running = FuturesUnordered::new();
    let mut busy = HashSet::new();
    loop {
        let so_far = String::new()..Timestamp::now().to_string();
        let due = tenants.services().store.records_by_key(kind, so_far, at_once).await;
        let due = due.inspect_err(|error| tracing::warn!("cannot look for a {kind} that is due: {error}"));
        for record in due.unwrap_or_default() {
            if busy.len() < at_once && busy.insert(record.id.clone()) {
                let id = record.id.clone();
                let task = reinsman_task::spawn(handle(tenants.app(&record.tenant), record));
                running.push(async move {
                    match task.await {
                        Ok(Ok(())) => return id,
                        Ok(Err(error)) if error.is_stale() => return id,
                        Ok(Err(error)) => tracing::warn!("{id} is held up: {error}"),
                        Err(panic) => tracing::error!("{id} is held up: {panic}"),
                    }
                    tokio::time::sleep(10 * TICK).await;
                    id
                });
            }
        }
        // A backlog is looked at again as soon as there is room for much of it.
        let has_backlog = busy.len() == at_once;
        let finish = async {
            while let Some(id) = running.next().await {
                busy.remove(&id);
                if has_backlog && busy.len() <= at_once / 2 {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::time::timeout(TICK, finish).await.ok();
    }
}
