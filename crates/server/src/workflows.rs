//! What open workflow runs mean for a client's requests. Runs have no routes of their own.

use reinsman_protocol::{Event, Input, Status};
use reinsman_runtime::SessionHandle;
use reinsman_store::StoredSession;

use crate::{
    http::{Error, Result},
    sessions::wait_until_logged,
};

pub(crate) fn refusal(why: &str) -> Error {
    Error::bad_request(why).coded(Some("workflow_run_open"))
}

/// Ends the runs of a session that is about to be archived.
pub(crate) async fn stop_all(session: &SessionHandle, stored: &StoredSession) -> Result<()> {
    if !stored.summary.has_open_workflows {
        return Ok(());
    }
    if stored.status != Status::Idle {
        return Err(refusal("a workflow run is at work; interrupt the session first"));
    }
    let input = Input::new(Event::UserStopWorkflows);
    let event = input.id;
    session.sessions().commit(vec![session.sending(vec![input])]).await?;
    wait_until_logged(session, stored, event).await;
    match session.stored().await?.summary.has_open_workflows {
        true => Err(refusal("the session's workflow runs are being stopped; try again")),
        false => Ok(()),
    }
}
