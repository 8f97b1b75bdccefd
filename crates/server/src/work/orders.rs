//! The routes that `reinsman worker` has beyond the API's: what to run now, and who began it.

use std::{collections::HashSet, time::Duration};

use reinsman_protocol::{Entry, EventId, Job, JobAnswer, Order, Orders, SessionId, Status};
use reinsman_request::{Text, Unread, requests};
use reinsman_resources::relay::{RELAY, Relay, START};
use reinsman_runtime::Update;
use reinsman_store::{self as store, Record, RecordQuery, StoredSession, Write};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Work, WorkState, assignment};
use crate::{
    App,
    documents::Stored,
    http::{Commit, Error, Id, Query, Result, replies},
    sessions,
};

/// Less than what proxies allow a silent request.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// Relays are not in the log, so they are looked for.
const LOOK_EVERY: Duration = Duration::from_millis(100);

requests! {
    pub(super) struct OrdersQuery {
        /// A `version`. The reply waits until the orders are others.
        after: Option<String>,
    }

    pub(super) struct RunnerParams { runner: Text<1, 64> }
}

replies! {
    pub(super) struct Runner { runner: String }

    pub(super) struct Nothing {}
}

/// Answers once the orders are others than those of the version `after`, or it has waited long enough.
pub(super) async fn list(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    Query(query): Query<OrdersQuery>,
) -> Result<Orders> {
    let session = session_of(&app, &environment, &id).await?;
    let deadline = Instant::now() + MAX_WAIT;
    loop {
        let (handle, stored) = sessions::open(&app, session).await?;
        let orders = orders(&app, &stored).await?;
        if query.after.as_ref() != Some(&orders.version) || Instant::now() >= deadline {
            // The item may have passed to another worker during the wait, but `start` settles that.
            return Ok(orders);
        }
        let mut servers = stored.session.agent.with_team().flat_map(|it| &it.mcp_servers);
        let may_relay = stored.status != Status::Idle
            && (!orders.orders.is_empty() || servers.any(|it| stored.session.relays(it).is_some()));
        let mut follower = handle.follow(stored.length);
        let logged = async {
            while !matches!(follower.next().await, Ok(Update::Entry(_) | Update::Deleted) | Err(_)) {}
        };
        timeout_at(deadline, timeout(if may_relay { LOOK_EVERY } else { MAX_WAIT }, logged)).await.ok();
    }
}

/// Answers with the runner that asked first. No other may carry the order out.
pub(super) async fn start(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    Id(order): Id<EventId>,
    commit: Commit,
    body: Unread<RunnerParams>,
) -> Result<Runner> {
    let runner = body.read()?.runner.0;
    let session = session_of(&app, &environment, &id).await?;
    let id = Relay::id(session, order);
    let first = match app
        .store()
        .commit(vec![Write::Insert(Record::new(START, &id, &runner).under(session))])
        .await
    {
        Err(store::Error::Duplicate(_)) => {
            app.store().record(START, &id).await?.ok_or(store::Error::NotFound)?.parse()?
        }
        inserted => inserted.map(|()| runner)?,
    };
    commit.reply(Vec::new(), Runner { runner: first }).await
}

pub(super) async fn answer(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    Id(order): Id<EventId>,
    commit: Commit,
    body: Unread<JobAnswer>,
) -> Result<Nothing> {
    let answer = body.read()?;
    let session = session_of(&app, &environment, &id).await?;
    let record = app.store().record(RELAY, &Relay::id(session, order)).await?;
    let record = record.ok_or_else(|| Error::not_found("order", order))?;
    let mut relay: Relay = record.parse()?;
    relay.answer.get_or_insert(answer);
    commit.reply(vec![Write::Replace(record.with_body(&relay))], Nothing {}).await
}

async fn session_of(app: &App, environment: &str, id: &str) -> Result<SessionId> {
    let work = Stored::<Work>::find_under(app, environment, id).await?.document;
    let is_held = matches!(work.state, WorkState::Starting | WorkState::Active | WorkState::Stopping);
    is_held.then_some(work.session).ok_or_else(|| Error::conflict(format_args!("no worker holds {id}")))
}

/// Each thread's first call, unless it waits for approval, and what is to be relayed.
async fn orders(app: &App, stored: &StoredSession) -> Result<Orders> {
    let session = stored.session.id;
    let mut orders = Vec::new();
    let mut threads = HashSet::new();
    for awaited in stored.summary.awaited.iter().filter(|call| call.from_worker) {
        let Entry { id, thread_id: thread, event, .. } = entry(app, session, awaited.call).await?;
        if let Some(call) = event.as_tool_use().filter(|_| threads.insert(thread) && !awaited.confirmation) {
            let name = serde_json::from_value(json!(call.name)).map_err(Error::bad_request)?;
            orders.push(Order { id, job: Job::Tool { thread, name, input: call.input.clone() } });
        }
    }
    if matches!(stored.status, Status::Running | Status::Rescheduling) {
        let relays = RecordQuery::of(RELAY).under(session);
        for record in app.store().records(relays).await? {
            orders.extend(record.parse::<Relay>()?.into_order());
        }
    }
    let is_at_rest = !assignment::needs_worker(stored);
    let version = json!([is_at_rest, Vec::from_iter(orders.iter().map(|order| order.id))]);
    Ok(Orders { orders, is_at_rest, version: blake3::hash(version.to_string().as_bytes()).to_string() })
}

async fn entry(app: &App, session: SessionId, id: EventId) -> Result<Entry> {
    let position = app.store().position_of(session, id).await?.ok_or(store::Error::NotFound)?;
    Ok(app.store().slice(session, position, position + 1).await?.pop().ok_or(store::Error::NotFound)?)
}
