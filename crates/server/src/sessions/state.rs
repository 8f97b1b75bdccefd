//! What a client that reads the raw log needs beside it, to take part in a session as a local one does.

use reinsman_protocol::{Input, Session, SessionId, Status, Summary, Timestamp};

use crate::{
    App,
    http::{Id, Result, replies},
};

replies! {
    pub(super) struct SessionState {
        definition: Session,
        status: Status,
        /// What the log folds to, with the calls that wait. Its fields may change in any release.
        #[schemars(with = "serde_json::Value")]
        summary: Summary,
        /// The inputs that wait, without their content.
        #[schemars(with = "Vec<serde_json::Value>")]
        queued: Vec<Input>,
        /// The number of entries in the log.
        length: u64,
        /// Whether some process would act on an input.
        live: bool,
        updated_at: Timestamp,
    }
}

pub(super) async fn state(app: App, Id(id): Id<SessionId>) -> Result<SessionState> {
    // The queue first, since an input can only move from there into the log.
    let queued = app.store().queued(id).await;
    let stored = super::find(&app, id).await?;
    Ok(SessionState {
        live: app.sessions.is_live(&stored.session),
        definition: stored.session,
        status: stored.status,
        summary: stored.summary,
        queued: queued?.into_iter().map(Input::outline).collect(),
        length: stored.length,
        updated_at: stored.updated_at,
    })
}
