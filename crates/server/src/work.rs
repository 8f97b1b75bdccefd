//! Self-hosted environments. A work item is the right to run one session's tools, leased to a worker.

mod access;
mod check;
mod keys;
mod lease;
mod orders;
mod poll;
mod seat;

use std::time::Duration;

use axum::{Json, extract::State};
use reinsman_protocol::{Answer, EnvironmentId, Metadata, Orders, SessionId, Timestamp};
use reinsman_store::{Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{
    access::Worker,
    check::{check_inputs, check_session},
    seat::{check_none_waits, commit_input, summon},
};
use crate::{
    App,
    documents::{self, Document, Stored},
    environments::Environment,
    http::{Commit, Error, Field, Id, Paging, Query, Reply, Result, Route, retrying},
    openapi::shapes,
};

/// How long a worker may be silent, unless it asks for another time.
const TTL: Duration = Duration::from_secs(300);

type One = Id<(String, String)>;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("environments.keys.create", "/v1/environments/{environment_id}/keys", keys::create)
            .about("Make a key for a worker")
            .takes::<shapes::EnvironmentKeyParams>()
            .gives::<shapes::EnvironmentKey>(),
        Route::get("environments.keys.list", "/v1/environments/{environment_id}/keys", keys::list)
            .query::<shapes::Listing<100>>()
            .gives::<shapes::Page<shapes::EnvironmentKey>>(),
        Route::delete(
            "environments.keys.delete",
            "/v1/environments/{environment_id}/keys/{key_id}",
            keys::revoke,
        )
        .gives::<shapes::DeletedEnvironmentKey>(),
        Route::get("environments.work.list", "/v1/environments/{environment_id}/work", list)
            .query::<shapes::Listing<1000>>()
            .gives::<shapes::Page<shapes::Work>>(),
        Route::get("environments.work.poll", "/v1/environments/{environment_id}/work/poll", poll::poll)
            .query::<shapes::PollQuery>()
            .header("Anthropic-Worker-ID")
            .gives::<Option<shapes::Work>>(),
        Route::get("environments.work.stats", "/v1/environments/{environment_id}/work/stats", poll::stats)
            .gives::<shapes::QueueStats>(),
        Route::get(
            "environments.work.retrieve",
            "/v1/environments/{environment_id}/work/{work_id}",
            retrieve,
        )
        .gives::<shapes::Work>(),
        Route::post("environments.work.update", "/v1/environments/{environment_id}/work/{work_id}", update)
            .takes::<shapes::WorkChange>()
            .gives::<shapes::Work>(),
        Route::post(
            "environments.work.ack",
            "/v1/environments/{environment_id}/work/{work_id}/ack",
            lease::ack,
        )
        .gives::<shapes::Work>(),
        Route::post(
            "environments.work.heartbeat",
            "/v1/environments/{environment_id}/work/{work_id}/heartbeat",
            lease::heartbeat,
        )
        .query::<shapes::HeartbeatQuery>()
        .gives::<shapes::Heartbeat>(),
        Route::post(
            "environments.work.stop",
            "/v1/environments/{environment_id}/work/{work_id}/stop",
            lease::stop,
        )
        .takes::<shapes::StopParams>()
        .gives::<shapes::Work>(),
        Route::get(
            "environments.work.orders.list",
            "/v1/environments/{environment_id}/work/{work_id}/orders",
            orders::list,
        )
        .about("For `reinsman worker` alone")
        .query::<shapes::OrdersQuery>()
        .gives::<Orders>(),
        Route::post(
            "environments.work.orders.start",
            "/v1/environments/{environment_id}/work/{work_id}/orders/{order_id}/start",
            orders::start,
        )
        .about("For `reinsman worker` alone")
        .takes::<shapes::Runner>()
        .gives::<shapes::Runner>(),
        Route::post(
            "environments.work.orders.answer",
            "/v1/environments/{environment_id}/work/{work_id}/orders/{order_id}/answer",
            orders::answer,
        )
        .about("For `reinsman worker` alone")
        .takes::<Answer>()
        .gives::<shapes::Nothing>(),
    ]
}

#[derive(Clone, Serialize, Deserialize)]
struct Work {
    environment: EnvironmentId,
    session: SessionId,
    metadata: Metadata,
    stage: Stage,
    /// Since when it has been queued, or else when its lease ends.
    free_at: Timestamp,
    /// The worker that had it last, or had the item before it, and so has the session's files.
    worker: Option<String>,
    offer: Option<Offer>,
    ttl_seconds: u64,
    acknowledged_at: Option<Timestamp>,
    started_at: Option<Timestamp>,
    latest_heartbeat_at: Option<Timestamp>,
    stop_requested_at: Option<Timestamp>,
    stopped_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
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

    fn to_public(&self) -> Value {
        let work = self.clone().lapsed(Timestamp::now());
        json!({
            "environment_id": work.environment,
            "data": { "type": "session", "id": work.session },
            "state": work.stage,
            "metadata": work.metadata,
            "secret": null,
            "acknowledged_at": work.acknowledged_at,
            "started_at": work.started_at,
            "latest_heartbeat_at": work.latest_heartbeat_at,
            "stop_requested_at": work.stop_requested_at,
            "stopped_at": work.stopped_at,
        })
    }
}

impl Work {
    fn new(environment: EnvironmentId, session: SessionId, worker: Option<String>) -> Self {
        Self {
            environment,
            session,
            metadata: Metadata::new(),
            stage: Stage::Queued,
            free_at: Timestamp::now(),
            worker,
            offer: None,
            ttl_seconds: TTL.as_secs(),
            acknowledged_at: None,
            started_at: None,
            latest_heartbeat_at: None,
            stop_requested_at: None,
            stopped_at: None,
        }
    }

    /// What it has become if its lease has ended. That is stored only when the next poll finds it.
    fn lapsed(self, now: Timestamp) -> Self {
        match self.stage {
            Stage::Starting | Stage::Active if self.free_at <= now => {
                let fresh = Self::new(self.environment, self.session, self.worker);
                Self { metadata: self.metadata, free_at: self.free_at, ..fresh }
            }
            Stage::Stopping if self.free_at <= now => {
                Self { stage: Stage::Stopped, stopped_at: Some(self.free_at), ..self }
            }
            _ => self,
        }
    }

    /// Keyed so that a poll reads only the items of its environment that are free, oldest first.
    fn file_in(&self, record: Record) -> Record {
        let key = format!("{} {} {}", self.environment, self.free_at, record.id);
        Record { key: (self.stage != Stage::Stopped).then_some(key), ..record.with_body(self) }
    }
}

impl Stored<Work> {
    fn changed(&self, change: impl FnOnce(&mut Work)) -> Self {
        let mut document = self.document.clone();
        change(&mut document);
        Self { record: document.file_in(self.record.clone()), document }
    }

    fn write(&self) -> Write {
        Write::Replace(self.record.clone())
    }
}

async fn list(State(app): State<App>, Id(id): Id<String>, mut query: Query) -> Reply {
    let page = Paging::LONG.read(&mut query)?;
    query.finish()?;
    check_self_hosted(&app, &id).await?;
    let wanted = RecordQuery { kind: Work::KIND, parent: Some(id), page, ..RecordQuery::default() };
    documents::page_of(&app, wanted, &documents::show::<Work>).await
}

async fn retrieve(State(app): State<App>, Id((environment, id)): One, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(Stored::<Work>::find_under(&app, &environment, &id).await?.to_public()))
}

async fn update(State(app): State<App>, Id((environment, id)): One, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
        let mut metadata = stored.document.metadata.clone();
        body.clone().object(|fields| fields.take("metadata").patch(&mut metadata))?;
        let stored = stored.changed(|work| work.metadata = metadata);
        commit.reply(vec![stored.write()], stored.to_public()).await
    })
    .await
}

async fn check_self_hosted(app: &App, id: &str) -> Result<()> {
    match Stored::<Environment>::find(app, id).await?.document.self_hosted {
        Some(_) => Ok(()),
        None => Err(Error::bad_request(format_args!("environment {id} is not self-hosted"))),
    }
}
