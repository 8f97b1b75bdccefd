//! Webhook endpoints. What they are owed is decided in the outbox.

mod deliver;

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::{Timestamp, WebhookId, is_internal_address};
use reinsman_request::{Invalid, List, Omittable, Text, Unread, ViaSerde, checked_texts, requests};
use reinsman_resources::outbox::{self, EVENTS, State, Subscription};
use reinsman_store::{Document, Kind, RecordQuery, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

pub(crate) use self::deliver::deliver_all;
use crate::{
    App,
    documents::{self, Shown, ShownWhole, Stored},
    http::{Commit, Error, Id, Result, Table, replies},
    keys::random_bytes,
};

/// Each of them adds to the transaction of every event that it wants.
const MAX_ENDPOINTS: usize = 32;

pub(crate) fn routes(table: &mut impl Table) {
    let mut webhooks = table.section("webhooks", "/v1/webhooks");
    webhooks.post("create", "", create);
    webhooks.get("list", "", documents::list::<Endpoint>);
    webhooks.get("retrieve", "/{webhook_id}", documents::retrieve::<Endpoint>);
    webhooks.post("update", "/{webhook_id}", update);
    webhooks.delete("delete", "/{webhook_id}", documents::delete::<Endpoint>);
    webhooks.post("regenerate_signing_secret", "/{webhook_id}/regenerate_signing_secret", regenerate);
}

type EventTypes = List<EventType, 1, { 2 * EVENTS.len() }>;

requests! {
    struct WebhookParams { enabled_events: EventTypes, url: Text<1, 2048>, rest: WebhookSettings }

    struct WebhookChange {
        enabled_events: Omittable<EventTypes>,
        url: Omittable<Text<1, 2048>>,
        rest: WebhookSettings,
    }

    struct WebhookSettings {
        name: Omittable<Text<0, 256>>,
        description: Omittable<Text<0, 2048>>,
        allow_private_address: Omittable<bool>,
        state: Option<ViaSerde<State>>,
    }
}

checked_texts! {
    EventType(|name| EVENTS.contains(&name), "a type of webhook event, such as `session.idled`", "enum": EVENTS);
}

replies! {
    struct WebhookWithSecret {
        #[serde(flatten)]
        endpoint: Shown<Endpoint>,
        /// Left out when the request is a repeat.
        #[schemars(with = "Option<String>")]
        signing_secret: String,
    }
}

/// The vault keeps its signing key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Endpoint {
    url: String,
    name: String,
    description: String,
    /// Counts as naming the URL's host in an allow-list.
    allow_private_address: bool,
    #[serde(flatten)]
    subscription: Subscription,
    /// Empty unless it was disabled for a fault.
    disabled_reason: String,
    /// The first failure since the last delivery.
    failing_since: Option<Timestamp>,
}

impl Document for Endpoint {
    const KIND: Kind = outbox::ENDPOINT;
}

impl ShownWhole for Endpoint {}

async fn create(app: App, commit: Commit, body: Unread<WebhookParams>) -> Result<WebhookWithSecret> {
    let WebhookParams { enabled_events, url, rest } = body.read()?;
    let change =
        WebhookChange { enabled_events: Omittable(Some(enabled_events)), url: Omittable(Some(url)), rest };
    let endpoint = Endpoint::default().amended(change)?;
    let others = app.store().records(RecordQuery::of(Endpoint::KIND)).await?;
    if others.len() >= MAX_ENDPOINTS {
        return Err(Error::bad_request(format_args!(
            "there may be at most {MAX_ENDPOINTS} webhook endpoints"
        )));
    }
    let stored = Stored::new(WebhookId::random(), endpoint);
    with_new_secret(&app, &commit, &stored, vec![Write::Insert(stored.record.clone())]).await
}

async fn update(
    app: App,
    Id(id): Id,
    commit: Commit,
    body: Unread<WebhookChange>,
) -> Result<Shown<Endpoint>> {
    let stored = Stored::<Endpoint>::find(&app, &id).await?;
    let amended = stored.document.clone().amended(body.read()?)?;
    let stored = stored.with(amended);
    commit.reply(vec![Write::Replace(stored.record.clone())], stored.shown()).await
}

async fn regenerate(app: App, Id(id): Id, commit: Commit) -> Result<WebhookWithSecret> {
    with_new_secret(&app, &commit, &Stored::find(&app, &id).await?, Vec::new()).await
}

/// The secret is left out of the reply that is stored for a repeat of the request.
async fn with_new_secret(
    app: &App,
    commit: &Commit,
    stored: &Stored<Endpoint>,
    mut writes: Vec<Write>,
) -> Result<WebhookWithSecret> {
    let key = random_bytes()?;
    writes.push(app.vault.keep_secret(&stored.record.id, &key).await?);
    let endpoint = commit.reply(writes, stored.shown()).await?;
    Ok(WebhookWithSecret { endpoint, signing_secret: format!("whsec_{}", BASE64_STANDARD.encode(key)) })
}

impl Endpoint {
    fn amended(mut self, change: WebhookChange) -> Result<Self, Invalid> {
        if let Some(url) = change.url.0 {
            self.url = normal_url(&url.0)?;
        }
        change.enabled_events.update(&mut self.subscription.enabled_events, |types| types.map(|it| it.0));
        let WebhookSettings { name, description, allow_private_address, state } = change.rest;
        name.update(&mut self.name, |name| name.0);
        description.update(&mut self.description, |description| description.0);
        allow_private_address.update(&mut self.allow_private_address, |allowed| allowed);
        if let Some(ViaSerde(state)) = state {
            self.subscription.state = state;
            self.disabled_reason = String::new();
            self.failing_since = None;
        }
        // A name is judged at each delivery, by the address that is then dialled.
        let is_private = match self.host() {
            Some(Host::Ipv4(address)) => is_internal_address(address.into()),
            Some(Host::Ipv6(address)) => is_internal_address(address.into()),
            _ => false,
        };
        if is_private && !self.allow_private_address {
            return Err(Invalid::new(
                "url",
                "is not a public address; to mean it, set `allow_private_address`",
            ));
        }
        Ok(self)
    }

    fn host(&self) -> Option<Host> {
        Some(Url::parse(&self.url).ok()?.host()?.to_owned())
    }
}

fn normal_url(text: &str) -> Result<String, Invalid> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain);
    let problem = || Invalid::new("url", "must be an http or https URL with no user or password");
    Ok(url.ok_or_else(problem)?.into())
}
