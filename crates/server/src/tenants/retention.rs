//! Deletes the sessions that have been quiet for longer than their tenant keeps them.

use std::time::Duration;

use futures::TryStreamExt;
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_resources::outbox;
use reinsman_store::{Error, Page, RecordQuery, Result, SessionQuery, TenantLimits};

use super::Tenants;
use crate::App;

pub(crate) async fn enforce(tenants: &Tenants) -> Result<()> {
    for record in tenants.services().store.records(RecordQuery::of(TenantLimits::KIND)).await? {
        if let Some(seconds) =
            record.parse_or_skip::<TenantLimits>().and_then(|limits| limits.retention_seconds)
        {
            let cutoff = Timestamp::now() - Duration::from_secs(seconds.get().into());
            delete_before(&tenants.app(&record.tenant), cutoff).await?;
        }
    }
    Ok(())
}

async fn delete_before(app: &App, cutoff: Timestamp) -> Result<()> {
    let page = Page { until: Some(cutoff), ..Page::default() };
    let mut sessions =
        app.store().walk_sessions(SessionQuery { include_archived: true, page, ..SessionQuery::default() });
    while let Some(stored) = sessions.try_next().await? {
        if stored.updated_at < cutoff {
            delete_if_quiet(app, stored.session.id, cutoff).await?;
        }
    }
    Ok(())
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
