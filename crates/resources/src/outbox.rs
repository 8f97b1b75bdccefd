//! Adds to a transaction the webhook deliveries that it owes, so that neither is stored without the other.
//!
//! Nothing here sends one.

mod notice;

use std::sync::Arc;

use reinsman_protocol::{Entry, Place, Session, Timestamp, WebhookEventId};
use reinsman_store::{Error, Kind, Page, Record, RecordQuery, Result, Store, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::notice::{EVENTS, Notice};

/// A record whose document includes a [`Subscription`].
pub const ENDPOINT: Kind = "webhook_endpoint";
pub const DELIVERY: Kind = "webhook_delivery";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subscription {
    pub enabled_events: Vec<String>,
    pub state: State,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WebhookState")]
pub enum State {
    #[default]
    Enabled,
    Disabled,
}

/// One event on its way to one endpoint. The record's key begins with the time of the next attempt.
///
/// It is not filed under its endpoint, or deleting one could fail the transaction that names it.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub endpoint: String,
    pub event: Value,
    pub attempts: usize,
}

/// `writes` to one tenant, with the deliveries for what they do and for `more` that cannot be read from them.
pub async fn with_deliveries(
    tenant: &dyn Store,
    mut writes: Vec<Write>,
    more: Vec<Notice>,
) -> Result<Vec<Write>> {
    let notices = Vec::from_iter(writes.iter().flat_map(Notice::of).chain(more));
    if !notices.is_empty() {
        writes.extend(deliveries(&notices, &endpoints(tenant, usize::MAX).await?)?);
    }
    Ok(writes)
}

/// What must be committed with these entries of a session's log, in whichever tenant that is.
pub async fn owed_for(store: &dyn Store, session: &Session, entries: &[Arc<Entry>]) -> Result<Vec<Write>> {
    let notices = Vec::from_iter(entries.iter().flat_map(|entry| Notice::of_entry(session.id, entry)));
    let is_served = matches!(session.place, Place::Environment(_));
    if !is_served || notices.is_empty() || endpoints(store, 1).await?.is_empty() {
        return Ok(Vec::new());
    }
    let tenant = store.session(session.id).await?.ok_or(Error::NotFound)?.tenant;
    deliveries(&notices, &endpoints(&*store.within(&tenant), usize::MAX).await?)
}

async fn endpoints(store: &dyn Store, limit: usize) -> Result<Vec<Record>> {
    let page = Page { limit, ..Page::default() };
    store.records(RecordQuery::of(ENDPOINT).page(page)).await
}

fn deliveries(notices: &[Notice], endpoints: &[Record]) -> Result<Vec<Write>> {
    let (endpoints, subscriptions): (Vec<_>, Vec<Subscription>) =
        endpoints.iter().filter_map(|endpoint| Some((endpoint, endpoint.parse_or_skip()?))).unzip();
    let mut writes = Vec::new();
    for notice in notices {
        let id = WebhookEventId::random();
        let now = Timestamp::now();
        for (endpoint, _) in endpoints.iter().zip(&subscriptions).filter(|(_, it)| it.covers(notice)) {
            let tenant = endpoint.tenant.clone();
            let endpoint = endpoint.id.clone();
            let data = notice.data(tenant.as_str());
            let event = json!({ "type": "event", "id": id, "created_at": now, "data": data });
            let id = format!("{id}_{endpoint}");
            let record = Record::new(DELIVERY, &id, &Delivery { endpoint, event, attempts: 0 });
            writes.push(Write::Insert(Record { tenant, ..record.keyed(format!("{now} {id}")) }));
        }
    }
    Ok(writes)
}

impl Subscription {
    fn covers(&self, notice: &Notice) -> bool {
        self.state == State::Enabled && self.enabled_events.iter().any(|kind| kind == notice.kind)
    }
}
