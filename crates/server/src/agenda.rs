//! Records that are due at a time, with which their key begins.
//!
//! Every node looks at the same ones. Each is taken by replacing it, in which only one node succeeds.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use reinsman_protocol::Timestamp;
use reinsman_store::{Kind, Record};

use crate::{App, http::Result, workspaces::Workspaces};

const TICK: Duration = Duration::from_millis(500);

/// The record, due at that time or never.
pub(crate) fn due(record: Record, at: Option<Timestamp>) -> Record {
    Record { key: at.map(|at| format!("{at} {}", record.id)), ..record }
}

pub(crate) fn due_at(record: &Record) -> Option<Timestamp> {
    record.key.as_ref()?.split_once(' ')?.0.parse().ok()
}

/// Attends to each record of a kind when it is due, in its workspace, to at most `width` at once. One stays due until
/// `attend` says otherwise.
pub(crate) async fn keep<F>(workspaces: Workspaces, kind: Kind, width: usize, attend: fn(App, Record) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (mut running, mut busy) = (FuturesUnordered::new(), HashSet::new());
    loop {
        let so_far = String::new()..Timestamp::now().to_string();
        let due = workspaces.all().store().records_by_key(kind, so_far, width).await;
        let due = due.inspect_err(|error| tracing::warn!("cannot look for a {kind} that is due: {error}"));
        for record in due.unwrap_or_default() {
            if busy.len() < width && busy.insert(record.id.clone()) {
                let id = record.id.clone();
                let task = tokio::spawn(attend(workspaces.app(&record.workspace), record));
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
        let has_backlog = busy.len() == width;
        let finish = async {
            while let Some(id) = running.next().await {
                busy.remove(&id);
                if has_backlog && busy.len() <= width / 2 {
                    return;
                }
            }
            std::future::pending().await
        };
        tokio::time::timeout(TICK, finish).await.ok();
    }
}
