//! The loop: decide, commit, perform, and again.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use reinsman_harness::Harness;
use reinsman_protocol::{Entry, SessionId, Status};
use reinsman_store::{Error, Lease, Result, Write};
use tokio::sync::Notify;

use crate::{
    Performer, Shared,
    follow::Signal,
    tasks::{Report, Tasks},
};

/// How long an idle session stays folded, so that a prompt answer from the client does not replay its log.
const STAY_AWAKE: Duration = Duration::from_secs(3);

/// Drives a session while it has work, unless another process does.
pub(crate) async fn run(shared: &Shared, session: SessionId, bell: &Notify) -> Result<()> {
    while let Some(lease) = shared.store.acquire(session).await? {
        let driven = AssertUnwindSafe(drive(shared, lease, bell)).catch_unwind().await;
        driven
            .unwrap_or_else(|_| Err(Error::Unavailable("the harness failed on this session's log".into())))?;
        shared.store.release(lease).await?;
        // Whoever queued an input while we held the lease has left it to us.
        if shared.store.queued(session).await?.is_empty() {
            break;
        }
    }
    Ok(())
}

async fn drive(shared: &Shared, lease: Lease, bell: &Notify) -> Result<()> {
    let Shared { store, effects, hub, .. } = shared;
    let mut elsewhere = store.changes_elsewhere();
    let mut harness = fold(shared, lease.session).await?;
    let performer = effects.clone().performer(lease);
    if harness.summary().status != Status::Idle {
        performer.take_over(harness.session(), &harness.calls_in_sandbox()).await;
        harness.recover(effects.now());
    }
    harness.set_queue(store.queued(lease.session).await?);
    let mut tasks = Tasks::new(performer.clone());
    loop {
        let now = effects.now();
        let (entries, wanted) = harness.advance(now);
        tasks.keep_only(&wanted);
        tasks.start(wanted.iter().filter(|task| task.may_start_early()), &harness, now);
        commit(shared, lease, entries, &harness, &*performer).await?;
        tasks.start(&wanted, &harness, now);
        if wanted.is_empty() {
            performer.rest();
        }
        loop {
            tokio::select! {
                biased;
                () = bell.notified() => break harness.set_queue(store.queued(lease.session).await?),
                Ok(()) = elsewhere.changed() => bell.notify_one(),
                report = tasks.next() => match report {
                    Report::Preview(preview) => hub.publish(lease.session, || Signal::Preview(harness.length(), preview)),
                    Report::Done(outcome) => break harness.complete(*outcome, effects.now()),
                },
                () = tokio::time::sleep(STAY_AWAKE), if wanted.is_empty() => return Ok(()),
            }
        }
    }
}

/// Reads the log a page at a time, so that only the folded state is ever held whole.
async fn fold(shared: &Shared, session: SessionId) -> Result<Harness> {
    const PAGE: u64 = 512;
    let mut page = shared.store.slice(session, 0, PAGE).await?;
    let first =
        page.first().and_then(|first| Harness::new(first, shared.effects.clone(), shared.effects.seed()));
    let mut harness = first.ok_or(Error::NotFound)?;
    loop {
        page.iter().filter(|entry| entry.position > 0).for_each(|entry| harness.replay(entry));
        if (page.len() as u64) < PAGE {
            return Ok(harness);
        }
        page = shared.store.slice(session, harness.length(), harness.length() + PAGE).await?;
    }
}

/// Nothing is shown, and no hand forgets a result, before it is on disk.
async fn commit(
    shared: &Shared,
    lease: Lease,
    entries: Vec<Arc<Entry>>,
    harness: &Harness,
    performer: &dyn Performer,
) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    shared
        .store
        .commit(vec![Write::Append { lease, entries: entries.clone(), summary: harness.summary() }])
        .await?;
    entries.iter().for_each(|entry| performer.logged(entry));
    shared.hub.publish(lease.session, || Signal::Entries(entries.into()));
    Ok(())
}
