//! Self-hosted environments. A work item is the right to run one session's tools, leased to a worker.

mod access;
mod assignment;
mod check;
mod keys;
mod lease;
mod orders;
mod poll;

use std::time::Duration;

use reinsman_protocol::{EnvironmentId, Metadata, SessionId, Timestamp};
use reinsman_request::{MetadataPatch, Unread, requests};
use reinsman_resources::environments::Environment;
use reinsman_store::{Document, Kind, Record, RecordQuery, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    access::Worker,
    assignment::{check_none_waits, ensure_work_item},
    check::{check_inputs, check_session},
    lease::LeaseState,
};
use crate::{
    App,
    documents::{self, ApiResource, Shown, Stored},
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, Table, replies, typed_replies},
};

/// How long a worker may be silent, unless it asks for another time.
const TTL: Duration = Duration::from_secs(300);

pub(crate) fn routes(table: &mut impl Table) {
    let mut keys = table.section("environments.keys", "/v1/environments/{environment_id}/keys");
    keys.post("create", "", keys::create).about("Make a key for a worker");
    keys.get("list", "", keys::list);
    keys.delete("delete", "/{key_id}", keys::revoke);

    let mut work = table.section("environments.work", "/v1/environments/{environment_id}/work");
    work.get("list", "", list);
    work.get("poll", "/poll", poll::poll).header("Anthropic-Worker-ID");
    work.get("stats", "/stats", poll::stats);
    work.get("retrieve", "/{work_id}", retrieve);
    work.post("update", "/{work_id}", update);
    work.post("ack", "/{work_id}/ack", lease::ack);
    work.post("heartbeat", "/{work_id}/heartbeat", lease::heartbeat);
    work.post("stop", "/{work_id}/stop", lease::stop);
    work.get("orders.list", "/{work_id}/orders", orders::list).about("For `reinsman worker` alone");
    work.post("orders.start", "/{work_id}/orders/{order_id}/start", orders::start)
        .about("For `reinsman worker` alone");
    work.post("orders.answer", "/{work_id}/orders/{order_id}/answer", orders::answer)
        .about("For `reinsman worker` alone");
}

requests! {
    struct WorkChange { metadata: MetadataPatch }
}

replies! {
    struct WorkFields {
        environment_id: EnvironmentId,
        data: WorkData,
        state: WorkState,
        metadata: Metadata,
        /// Only in the reply to a poll.
        secret: Option<String>,
        #[serde(flatten)]
        times: WorkTimes,
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
struct WorkTimes {
    acknowledged_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    latest_heartbeat_at: Option<Timestamp>,
    stop_requested_at: Option<Timestamp>,
    stopped_at: Option<Timestamp>,
}

typed_replies! {
    "session" => struct WorkData { id: SessionId }
}

#[derive(Clone, Serialize, Deserialize)]
struct Work {
    environment: EnvironmentId,
    session: SessionId,
    metadata: Metadata,
    #[serde(rename = "stage")]
    state: WorkState,
    /// Since when it has been queued, or else when its lease ends.
    free_at: Timestamp,
    /// The worker that had it last, or had the item before it, and so has the session's files.
    worker: Option<String>,
    offer: Option<Offer>,
    ttl_seconds: u64,
    #[serde(flatten)]
    times: WorkTimes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum WorkState {
    Queued,
    Starting,
    Active,
    Stopping,
    Stopped,
}

/// The last poll that returned the item.
#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    at: Timestamp,
    /// How many inputs the session had had by then.
    inputs: u64,
    /// The hash of the token that went with it.
    token: [u8; 32],
    /// The environment key that polled. The token is revoked with it.
    key: Option<String>,
}

impl Document for Work {
    const KIND: Kind = "work";
}

impl ApiResource for Work {
    type Fields = WorkFields;

    fn fields(&self) -> WorkFields {
        let work = self.clone().after_lease_expiry(Timestamp::now());
        WorkFields {
            environment_id: work.environment,
            data: WorkData { id: work.session },
            state: work.state,
            metadata: work.metadata,
            secret: None,
            times: work.times,
        }
    }
}

impl Work {
    fn new(environment: EnvironmentId, session: SessionId, worker: Option<String>) -> Self {
        Self {
            environment,
            session,
            metadata: Metadata::new(),
            state: WorkState::Queued,
            free_at: Timestamp::now(),
            worker,
            offer: None,
            ttl_seconds: TTL.as_secs(),
            times: WorkTimes::default(),
        }
    }

    /// What it has become if its lease has ended. That is stored only when the next poll finds it.
    fn after_lease_expiry(self, now: Timestamp) -> Self {
        match self.state {
            WorkState::Starting | WorkState::Active if self.free_at <= now => {
                let fresh = Self::new(self.environment, self.session, self.worker);
                Self { metadata: self.metadata, free_at: self.free_at, ..fresh }
            }
            WorkState::Stopping if self.free_at <= now => {
                let times = WorkTimes { stopped_at: Some(self.free_at), ..self.times };
                Self { state: WorkState::Stopped, times, ..self }
            }
            _ => self,
        }
    }

    /// Keyed so that a poll reads only the items of its environment that are free, oldest first.
    fn keyed_record(&self, record: Record) -> Record {
        let key = format!("{} {} {}", self.environment, self.free_at, record.id);
        Record { key: (self.state != WorkState::Stopped).then_some(key), ..record.with_body(self) }
    }
}

impl Stored<Work> {
    fn changed(&self, change: impl FnOnce(&mut Work)) -> Self {
        let mut document = self.document.clone();
        change(&mut document);
        Self { record: document.keyed_record(self.record.clone()), document }
    }

    fn write(&self) -> Write {
        Write::Replace(self.record.clone())
    }
}

async fn list(app: App, Id(id): Id, Query(query): Query<PageQuery<1000>>) -> Result<Listing<Shown<Work>>> {
    let page = query.newest_first()?;
    check_self_hosted(&app, &id).await?;
    documents::shown_page(&app, RecordQuery::of(Work::KIND).under(id).page(page)).await
}

async fn retrieve(app: App, Id(environment): Id, Id(id): Id) -> Result<Shown<Work>> {
    Ok(Stored::find_under(&app, &environment, &id).await?.shown())
}

async fn update(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    commit: Commit,
    body: Unread<WorkChange>,
) -> Result<Shown<Work>> {
    let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
    let mut metadata = stored.document.metadata.clone();
    body.read()?.metadata.apply(&mut metadata)?;
    let stored = stored.changed(|work| work.metadata = metadata);
    commit.reply(vec![stored.write()], stored.shown()).await
}

async fn check_self_hosted(app: &App, id: &str) -> Result<()> {
    match Stored::<Environment>::find(app, id).await?.document.self_hosted {
        Some(_) => Ok(()),
        None => Err(Error::bad_request(format_args!("environment {id} is not self-hosted"))),
    }
}
