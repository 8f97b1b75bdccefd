//! Deletes the sessions that have been quiet for longer than their tenant keeps them.

use reinsman_protocol::{SessionId, Timestamp};
use reinsman_resources::outbox;
use reinsman_store::{Error, Page, RecordQuery, Result, SessionQuery, TenantLimits};

use super::Tenants;
use crate::App;

pub(crate) async fn enforce(tenants: &Tenants) -> Result<()> {
    let limits = RecordQuery { kind: TenantLimits::KIND, ..RecordQuery::default() };
    for record in tenants.services().store.records(limits).await? {
        if let Some(seconds) =
            record.parse_or_skip::<TenantLimits>().and_then(|limits| limits.retention_seconds)
        {
            let cutoff =
                Timestamp::from_micros(Timestamp::now().micros() - i64::from(seconds.get()) * 1_000_000);
            delete_before(&tenants.app(&record.tenant), cutoff).await?;
        }
    }
    Ok(())
}

async fn delete_before(app: &App, cutoff: Timestamp) -> Result<()> {
    let mut after = None;
    loop {
        let page = Page { after, limit: 256, until: Some(cutoff), ..Page::default() };
        let sessions = app
            .store()
            .sessions(SessionQuery { include_archived: true, page, ..SessionQuery::default() })
            .await?;
        let Some(last) = sessions.last() else { return Ok(()) };
        after = Some((last.session.created_at, last.session.id));
        for stored in sessions.iter().filter(|stored| stored.updated_at < cutoff) {
            delete_if_quiet(app, stored.session.id, cutoff).await?;
        }
    }
}

/// It may have been used while those before it were deleted.
async fn delete_if_quiet(app: &App, id: SessionId, cutoff: Timestamp) -> Result<()> {
    if let Some((session, stored)) = app.sessions.find(id).await?
        && stored.updated_at < cutoff
    {
        let writes = outbox::with_deliveries(app.store(), vec![session.deletion()], Vec::new()).await?;
        match app.sessions.commit(writes).await {
            // It may be running, or another node was quicker.
            Ok(()) | Err(Error::Refused(_) | Error::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
