//! The loop: decide, commit, perform, and again.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use reinsman_harness::Harness;
use reinsman_protocol::{Entry, SessionId, Status};
use reinsman_store::{Error, Lease, Result, Write};
use tokio::sync::Notify;

use crate::{
    Runtime, Shared,
    follow::Signal,
    tasks::{Report, Tasks},
};

/// How long an idle session stays folded, so that a prompt answer from the client does not replay its log.
const STAY_AWAKE: Duration = Duration::from_secs(3);

/// Drives a session while it has work, unless another process does.
pub(crate) async fn run(runtime: &Runtime, session: SessionId, bell: &Notify) -> Result<()> {
    let shared = &runtime.0;
    while let Some(lease) = shared.store.acquire(session).await? {
        let driven = AssertUnwindSafe(drive(runtime, lease, bell)).catch_unwind().await;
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

async fn drive(runtime: &Runtime, lease: Lease, bell: &Notify) -> Result<()> {
    let shared @ Shared { store, effects, hub, .. } = &*runtime.0;
    let mut elsewhere = store.changes_elsewhere();
    let rewinds = shared.rewinds.begun();
    let mut harness = shared.fold(lease.session, u64::MAX).await?;
    let performer = effects.clone().performer(lease);
    if harness.summary().status != Status::Idle {
        performer.take_over(harness.session(), &harness.calls_in_sandbox()).await;
        harness.recover(effects.now());
    }
    harness.set_queue(store.queued(lease.session).await?);
    let (mut tasks, mut saved) = (Tasks::new(runtime.clone(), performer.clone()), harness.length());
    loop {
        let now = effects.now();
        let (entries, wanted) = harness.advance(now);
        tasks.keep_only(&wanted);
        tasks.start(wanted.iter().filter(|task| task.may_start_early()), &harness, now);
        if !entries.is_empty() {
            append(shared, lease, entries.clone(), &harness).await?;
            entries.iter().for_each(|entry| performer.logged(harness.session(), entry));
            saved = harness.length();
        }
        tasks.start(&wanted, &harness, now);
        if wanted.is_empty() {
            performer.rest();
        }
        loop {
            tokio::select! {
                biased;
                () = bell.notified() => {
                    // Or a model would be asked about an undone past before the commit found the lease gone.
                    if wanted.is_empty() && shared.rewinds.begun() != rewinds {
                        return Err(Error::Fenced);
                    }
                    break harness.set_queue(store.queued(lease.session).await?);
                }
                Ok(()) = elsewhere.changed() => bell.notify_one(),
                report = tasks.next() => match report {
                    Report::Preview(preview) => hub.publish(lease.session, || Signal::Preview(saved, preview)),
                    Report::Done(outcome) => break harness.complete(*outcome, effects.now()),
                },
                () = tokio::time::sleep(STAY_AWAKE), if wanted.is_empty() => return Ok(()),
            }
        }
    }
}

/// Nothing is shown before it is on disk.
pub(crate) async fn append(
    shared: &Shared,
    lease: Lease,
    entries: Vec<Arc<Entry>>,
    harness: &Harness,
) -> Result<()> {
    shared
        .store
        .commit(vec![Write::Append { lease, entries: entries.clone(), summary: harness.summary() }])
        .await?;
    shared.hub.publish(lease.session, || Signal::Entries(entries.into()));
    Ok(())
}
