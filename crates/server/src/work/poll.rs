//! Handing out queued work, and counting it.

use std::time::Duration;

use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_protocol::Timestamp;
use reinsman_request::{Number, requests};
use reinsman_store::{Document, Kind, Page, Record, RecordQuery, Write};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{Offer, Work, WorkState, Worker, access::new_credential, assignment, check_self_hosted};
use crate::{
    App,
    documents::{Shown, Stored},
    http::{Id, Query, Result, typed_replies},
};

/// A worker that has polled. The record's time is that of its last poll, to within [`NOTED_EVERY`].
const POLLER: Kind = "work_poller";
const NOTED_EVERY: Duration = Duration::from_secs(5);
const PRESENT_FOR: Duration = Duration::from_secs(30);
/// How long an item is kept for the worker that has its session's files, if that one is polling.
const KEPT_FOR: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

requests! {
    pub(super) struct PollQuery { block_ms: Option<Number<1, 999>>, reclaim_older_than_ms: Option<u64> }
}

typed_replies! {
    "work_queue_stats" => pub(super) struct QueueStats {
        depth: usize,
        pending: usize,
        oldest_queued_at: Option<Timestamp>,
        workers_polling: usize,
    }
}

struct Poll<'a> {
    app: &'a App,
    environment: &'a str,
    worker: Option<String>,
    key: Option<String>,
    reclaim_after: Duration,
}

pub(super) async fn poll(
    app: App,
    Id(environment): Id,
    caller: Option<Worker>,
    headers: HeaderMap,
    Query(query): Query<PollQuery>,
) -> Result<Option<Shown<Work>>> {
    check_self_hosted(&app, &environment).await?;
    let poll = Poll {
        app: &app,
        environment: &environment,
        worker: headers.get("anthropic-worker-id").map(|id| blake3::hash(id.as_bytes()).to_string()),
        key: caller.and_then(|caller| caller.key),
        reclaim_after: Duration::from_millis(query.reclaim_older_than_ms.unwrap_or(5000)),
    };
    poll.record_poller().await?;
    let deadline = Instant::now() + Duration::from_millis(query.block_ms.map_or(0, |block| block.0 as u64));
    loop {
        match poll.take().await? {
            None if Instant::now() < deadline => sleep_until(deadline.min(Instant::now() + LOOK_EVERY)).await,
            item => return Ok(item),
        }
    }
}

pub(super) async fn stats(app: App, Id(environment): Id) -> Result<QueueStats> {
    check_self_hosted(&app, &environment).await?;
    let mut queued = Vec::new();
    for Stored { document: work, .. } in free(&app, &environment, usize::MAX).await? {
        queued.extend(
            Some(work.after_lease_expiry(Timestamp::now())).filter(|work| work.state == WorkState::Queued),
        );
    }
    let pending = queued.iter().filter(|work| work.offer.is_some()).count();
    let page = Page { since: Some(ago(PRESENT_FOR)), ..Page::default() };
    let pollers = RecordQuery::of(POLLER).under(environment).page(page);
    Ok(QueueStats {
        depth: queued.len() - pending,
        pending,
        oldest_queued_at: queued.first().map(|work| work.free_at),
        workers_polling: app.store().records(pollers).await?.len(),
    })
}

impl Poll<'_> {
    async fn take(&self) -> Result<Option<Shown<Work>>> {
        /// Enough to get past those that other workers are about to acknowledge.
        const LOOKED_AT: usize = 100;
        for stored in free(self.app, self.environment, LOOKED_AT).await? {
            let work = stored.document.clone().after_lease_expiry(Timestamp::now());
            if work.state == WorkState::Stopped || assignment::is_over(self.app, work.session).await? {
                self.app.try_commit(assignment::stop_item(self.app, &stored).await?.1).await?;
            } else if !self.is_reserved(&work).await? {
                let (token, hash) = new_credential(&stored.record.id)?;
                let inputs = assignment::inputs_so_far(self.app, work.session).await?;
                let offer = Some(Offer { at: Timestamp::now(), inputs, token: hash, key: self.key.clone() });
                let offered = stored.changed(|it| *it = Work { offer, worker: self.worker.clone(), ..work });
                if self.app.try_commit(vec![offered.write()]).await? {
                    let mut shown = offered.shown();
                    shown.fields.secret =
                        Some(BASE64_URL_SAFE_NO_PAD.encode(json!({ "sessions_token": token }).to_string()));
                    return Ok(Some(shown));
                }
            }
        }
        Ok(None)
    }

    async fn is_reserved(&self, work: &Work) -> Result<bool> {
        match (&work.offer, &work.worker) {
            (Some(offer), _) => Ok(Timestamp::now().since(offer.at) < self.reclaim_after),
            (None, Some(last)) if work.worker != self.worker && work.free_at > ago(KEPT_FOR) => {
                Ok(self.poller(last).await?.is_some_and(|poller| poller.created_at > ago(PRESENT_FOR)))
            }
            _ => Ok(false),
        }
    }

    async fn record_poller(&self) -> Result<()> {
        let Some(worker) = &self.worker else { return Ok(()) };
        let write = match self.poller(worker).await? {
            Some(noted) if noted.created_at > ago(NOTED_EVERY) => return Ok(()),
            Some(noted) => Write::Replace(Record { created_at: Timestamp::now(), ..noted }),
            None => Write::Insert(Record::new(POLLER, self.poller_id(worker), &()).under(self.environment)),
        };
        self.app.try_commit(vec![write, Write::Expire { kind: POLLER, before: ago(PRESENT_FOR) }]).await?;
        Ok(())
    }

    async fn poller(&self, worker: &str) -> Result<Option<Record>> {
        Ok(self.app.store().record(POLLER, &self.poller_id(worker)).await?)
    }

    fn poller_id(&self, worker: &str) -> String {
        format!("{}_{worker}", self.environment)
    }
}

/// The items that are queued, or whose lease has ended.
async fn free(app: &App, environment: &str, limit: usize) -> Result<Vec<Stored<Work>>> {
    let keys = format!("{environment} ")..format!("{environment} {}", Timestamp::now());
    app.store().records_by_key(Work::KIND, keys, limit).await?.into_iter().map(Stored::read).collect()
}

fn ago(time: Duration) -> Timestamp {
    Timestamp::now() - time
}
