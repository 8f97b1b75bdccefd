//! The record that keeps a dream going. It is due from the dream's start until its session has stopped.
//!
//! Each step is one transaction that replaces or removes it. So a crash loses no step, and of several nodes one takes each.

use std::time::Duration;

use reinsman_protocol::Timestamp;
use reinsman_resources::memories;
use reinsman_store::{Kind, Record, Write};

use super::{Dream, DreamError, DreamOutput, DreamStatus, start, watch};
use crate::{
    App,
    documents::Stored,
    due,
    http::{Commit, Error, Result},
    tenants::Tenants,
};

const KIND: Kind = "dream_job";
const AT_ONCE: usize = 16;

pub(crate) async fn run_all(tenants: Tenants) {
    due::run(tenants, KIND, AT_ONCE, take_step).await;
}

/// The job of a new dream. One that updates a store is named after it, so that the store has one at a time.
pub(super) async fn claim(app: &App, dream: &Stored<Dream>) -> Result<Record> {
    let subject = dream.document.updated_store().unwrap_or(&dream.record.id);
    let id = format!("{subject}/dream");
    if let Some(other) = app.store().record(KIND, &id).await? {
        let other = other.parent.unwrap_or_default();
        return Err(Error::conflict(format_args!("{other} updates {subject}, and has not stopped yet")));
    }
    Ok(due::set(Record::new(KIND, id, &true).under(&dream.record.id), Some(Timestamp::now())))
}

pub(super) struct Job {
    pub(super) app: App,
    pub(super) dream: Stored<Dream>,
    pub(super) record: Record,
}

async fn take_step(app: App, record: Record) -> Result<()> {
    let dream = Stored::<Dream>::find(&app, record.parent.as_deref().unwrap_or_default()).await?;
    let job = Job { app, dream, record };
    match (job.dream.document.status, job.dream.document.session_id) {
        (DreamStatus::Pending, _) => start::start(&job).await,
        (_, Some(session)) => watch::watch(&job, session).await,
        (_, None) => job.finish(job.dream.document.clone(), Vec::new()).await,
    }
}

impl Job {
    /// Stores `dream` with `writes`, and takes the next step after `pause`.
    pub(super) async fn go_on(&self, dream: Dream, writes: Vec<Write>, pause: Duration) -> Result<()> {
        let job = due::set(self.record.clone(), Some(Timestamp::now() + pause));
        self.commit(dream, writes, Write::Replace(job)).await
    }

    pub(super) async fn finish(&self, dream: Dream, writes: Vec<Write>) -> Result<()> {
        self.commit(dream, writes, Write::Remove { kind: KIND, id: self.record.id.clone() }).await
    }

    /// Why it cannot go on, if something that it reads or writes is gone.
    pub(super) async fn loss(&self) -> Result<Option<DreamError>> {
        let (store, dream) = (self.app.store(), &self.dream.document);
        let outputs = dream.outputs.iter().map(|DreamOutput::MemoryStore { memory_store_id }| {
            ("output_memory_store_unavailable", memory_store_id.as_str())
        });
        let stores = Vec::from_iter(
            [("input_memory_store_unavailable", dream.input_store())].into_iter().chain(outputs),
        );
        for (kind, id) in stores {
            if store.record(memories::STORE, id).await?.is_none_or(|it| it.archived_at.is_some()) {
                return Ok(Some(DreamError::new(kind, format!("{id} was archived or deleted"))));
            }
        }
        let found = store.progress(dream.input_sessions().to_vec()).await?;
        let missing = dream.input_sessions().iter().find(|id| found.iter().all(|it| it.session != **id));
        Ok(missing.map(|id| DreamError::new("input_session_unavailable", format!("{id} was deleted"))))
    }

    /// It is stale if the dream has changed since it was read, as by a cancel.
    async fn commit(&self, dream: Dream, more: Vec<Write>, job: Write) -> Result<()> {
        let mut writes = vec![Write::Replace(self.dream.record.clone().with_body(&dream)), job];
        writes.extend(more);
        Commit::without_request(&self.app).reply(writes, ()).await
    }
}
