//! The loop: decide, commit, perform, and again.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Fault, Refusal, SessionId};
use reinsman_store::{Error, Lease, Result, Write};
use tokio::time::Instant;

use crate::{
    CommandError, Runtime, Shared,
    cluster::Phase,
    damaged,
    follow::Signal,
    lock,
    supervisor::Mailbox,
    tasks::{Report, Tasks},
};

/// How long an idle session stays folded, so that a prompt answer from the client does not replay its log.
pub(crate) const STAY_AWAKE: Duration = Duration::from_secs(3);

/// When what providers report of unfinished work is logged. A request that is over sooner needs no commit for that.
const FIRST_CHARGE_AFTER: Duration = Duration::from_millis(100);
const CHARGES_EVERY: Duration = Duration::from_secs(2);

/// Drives a session while it has work, unless another process does.
pub(crate) async fn run(runtime: &Runtime, session: SessionId, mailbox: &Mailbox) -> Result<()> {
    let shared = &runtime.0;
    while *shared.phase.borrow() == Phase::Serving
        && runtime.may_drive(session).await?
        && runtime.is_our_turn(session).await?
        && let Some(lease) = shared.store.acquire(session).await?
    {
        let driven = AssertUnwindSafe(drive(runtime, lease, mailbox)).catch_unwind().await;
        match driven {
            Ok(Err(error @ Error::Unstorable(_))) => {
                abandon(shared, lease, error).await?;
                shared.store.release(lease).await?;
                continue;
            }
            Ok(Err(Error::NotFound)) => continue,
            Ok(Err(error @ Error::Damaged(_))) => damaged::bring_to_rest(shared, lease, error.into()).await?,
            Ok(driven) => driven?,
            Err(_panic) => {
                let fault = Fault::harness("an internal error on this session's log; see the server's log");
                damaged::bring_to_rest(shared, lease, fault).await?;
            }
        }
        if *shared.phase.borrow() != Phase::Serving {
            shared.effects.hand_over(session).await;
        }
        shared.store.release(lease).await?;
        // Whoever queued an input while we held the lease has left it to us. A node asks again whose turn it is.
        if runtime.node().is_none() && shared.store.queued(session).await?.is_empty() {
            break;
        }
        if mailbox.has_command() {
            mailbox.wake();
            break;
        }
    }
    Ok(())
}

async fn drive(runtime: &Runtime, lease: Lease, mailbox: &Mailbox) -> Result<()> {
    let shared @ Shared { store, effects, followers, .. } = &*runtime.0;
    let mut lapses = shared.lapses.subscribe();
    let mut phases = shared.phase.subscribe();
    let mut harness = shared.fold(lease.session, u64::MAX).await?;
    let performer = effects.clone().performer(lease);
    let moved = performer.arrive(harness.session(), harness.file_location()).await?;
    if harness.is_running() {
        performer.take_over(harness.session(), &harness.calls_in_sandbox()).await;
        harness.recover(effects.now());
    }
    if let Some(moved) = moved {
        harness.moved(moved, effects.now());
    }
    harness.set_queue(store.queued(lease.session).await?);
    let mut tasks = Tasks::new(runtime.clone(), performer.clone());
    let mut saved = harness.length();
    let mut charges_due = Box::pin(tokio::time::sleep(CHARGES_EVERY));
    loop {
        let now = effects.now();
        let phase = *phases.borrow_and_update();
        harness.set_charges(tasks.charges());
        let (entries, mut wanted) = harness.advance(now);
        wanted.retain(|task| phase.allows(task, tasks.has_started(task)));
        tasks.keep_only(&wanted);
        tasks.start(wanted.iter().filter(|task| task.may_start_early()), &harness, now);
        if !entries.is_empty() {
            append(shared, lease, entries.clone(), &harness, Vec::new()).await?;
            entries.iter().for_each(|entry| performer.logged(harness.session(), entry));
            saved = harness.length();
        }
        // They may be large, and the wait below may be long.
        drop(entries);
        tasks.start(&wanted, &harness, now);
        *lock(&mailbox.meters) = tasks.meters();
        shared.keep_checkpoint(&mut harness).await;
        if wanted.is_empty() {
            performer.rest();
        }
        while harness.is_running()
            && let Some(command) = mailbox.take_command()
        {
            command.refuse(CommandError::Store(Refusal::Running.into()));
        }
        let may_stay = phase == Phase::Serving && !mailbox.has_command();
        let stay_awake = if may_stay { STAY_AWAKE } else { Duration::ZERO };
        loop {
            tokio::select! {
                biased;
                () = mailbox.changed() => {
                    if mailbox.take_wakeup() {
                        harness.extend_queue(store.queued_after(lease.session, harness.queue_length()).await?);
                    }
                    break;
                }
                Ok(()) = phases.changed() => break,
                // Appending nothing tells whether the lease is still ours.
                Ok(()) = lapses.changed() => append(shared, lease, Vec::new(), &harness, Vec::new()).await?,
                report = tasks.next() => match report {
                    Report::Preview(preview) => followers.publish(lease.session, || Signal::Preview(saved, preview)),
                    Report::Billed => {
                        let due = charges_due.deadline().min(Instant::now() + FIRST_CHARGE_AFTER);
                        charges_due.as_mut().reset(due);
                    }
                    Report::Done(result) => break harness.complete(*result, effects.now()),
                },
                () = &mut charges_due, if !wanted.is_empty() => {
                    charges_due.set(tokio::time::sleep(CHARGES_EVERY));
                    harness.set_charges(tasks.charges());
                    if harness.log_charges(effects.now()) {
                        break;
                    }
                }
                () = tokio::time::sleep(stay_awake), if wanted.is_empty() => return Ok(()),
            }
        }
    }
}

/// Going on from the log would only lead to the same step again, and pay a model for it each time.
async fn abandon(shared: &Shared, lease: Lease, error: Error) -> Result<()> {
    let effects = &shared.effects;
    let mut harness = shared.fold(lease.session, u64::MAX).await?;
    let performer = effects.clone().performer(lease);
    // The hand must remember its calls until their results are logged, or a new brain would run them again.
    performer.take_over(harness.session(), &harness.calls_in_sandbox()).await;
    harness.set_queue(shared.store.queued(lease.session).await?);
    let entries = harness.abandon(error.into(), effects.now());
    append(shared, lease, entries.clone(), &harness, Vec::new()).await?;
    entries.iter().for_each(|entry| performer.logged(harness.session(), entry));
    Ok(())
}

/// Nothing is shown before it is on disk.
pub(crate) async fn append(
    shared: &Shared,
    lease: Lease,
    entries: Vec<Arc<Entry>>,
    harness: &Harness,
    others: Vec<Write>,
) -> Result<()> {
    let mut writes = vec![Write::Append { lease, entries: entries.clone(), summary: harness.summary() }];
    writes.extend(shared.effects.owed_for(harness.session(), &entries).await?);
    writes.extend(others);
    shared.store.commit(writes).await?;
    shared.followers.publish(lease.session, || Signal::Entries(entries.into()));
    Ok(())
}
