//! A session whose log cannot be read or folded. Its turn is ended without a harness, so that it comes to rest
//! with the cause in its log, and can be deleted.

use std::sync::Arc;

use reinsman_protocol::{Entry, Event, EventId, Fault, Status, Stop, StopReason, Summary};
use reinsman_store::{Error, Lease, Result, Write};

use crate::{Shared, follow::Signal};

/// Logs the inputs that wait, none of which is acted on, and then `fault`.
pub(crate) async fn bring_to_rest(shared: &Shared, lease: Lease, fault: Fault) -> Result<()> {
    let queued = shared.store.queued(lease.session).await?;
    let stored = shared.store.session(lease.session).await?.ok_or(Error::NotFound)?;
    if queued.is_empty() && stored.status == Status::Idle {
        return Ok(());
    }
    // Nobody will hear the results of its calls.
    shared.effects.retire(lease.session).await;
    let idle = Event::SessionIdle(Stop { stop_reason: StopReason::RetriesExhausted });
    let ending = [fault.into_final(), Event::TurnAbandoned, idle].map(|event| (EventId::random(), event));
    let events = queued.into_iter().map(|input| (input.id, input.event)).chain(ending);
    let thread_id = lease.session.primary_thread();
    let processed_at = shared.effects.now().following(stored.updated_at);
    let entries = Vec::from_iter(
        (stored.length..)
            .zip(events)
            .map(|(position, (id, event))| Arc::new(Entry { position, id, thread_id, processed_at, event })),
    );
    let summary =
        Summary { status: Status::Idle, running_since: None, awaited: Vec::new(), ..stored.summary };
    let mut writes = vec![Write::Append { lease, entries: entries.clone(), summary }];
    writes.extend(shared.effects.owed_for(&stored.session, &entries).await?);
    shared.store.commit(writes).await?;
    shared.followers.publish(lease.session, || Signal::Entries(entries.into()));
    Ok(())
}
