//! Webhook endpoints. What they are owed is decided in the outbox.

mod deliver;

use axum::{Json, extract::State};
use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_egress::is_internal_address;
use reinsman_protocol::{Timestamp, WebhookId};
use reinsman_resources::outbox::{self, EVENTS, Subscription};
use reinsman_store::{Kind, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Host, Url};

pub(crate) use self::deliver::keep_delivering;
use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Commit, Error, Field, Fields, Id, Reply, Result, Route, retrying},
    keys::random_bytes,
    openapi::shapes,
};

/// Each of them adds to the transaction of every event that it wants.
const MAX_ENDPOINTS: usize = 32;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("webhooks.create", "/v1/webhooks", create)
            .takes::<shapes::WebhookParams>()
            .gives::<shapes::Webhook>(),
        Route::get("webhooks.list", "/v1/webhooks", documents::list::<Endpoint>)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Webhook>>(),
        Route::get("webhooks.retrieve", "/v1/webhooks/{webhook_id}", documents::retrieve::<Endpoint>)
            .gives::<shapes::Webhook>(),
        Route::post("webhooks.update", "/v1/webhooks/{webhook_id}", update)
            .takes::<shapes::WebhookChange>()
            .gives::<shapes::Webhook>(),
        Route::delete("webhooks.delete", "/v1/webhooks/{webhook_id}", documents::delete::<Endpoint>)
            .gives::<shapes::DeletedWebhook>(),
        Route::post(
            "webhooks.regenerate_signing_secret",
            "/v1/webhooks/{webhook_id}/regenerate_signing_secret",
            regenerate,
        )
        .gives::<shapes::Webhook>(),
    ]
}

/// The vault keeps its signing key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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

    fn to_public(&self) -> Value {
        json!(self)
    }
}

async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let endpoint = body.object(|fields| {
        let enabled_events = events(fields.take("enabled_events"))?;
        let subscription = Subscription { enabled_events, ..Subscription::default() };
        Endpoint { url: url(fields.take("url"))?, subscription, ..Endpoint::default() }.amended(fields)
    })?;
    let others = app.store().records(RecordQuery { kind: Endpoint::KIND, ..RecordQuery::default() }).await?;
    if others.len() >= MAX_ENDPOINTS {
        return Err(Error::bad_request(format_args!(
            "there may be at most {MAX_ENDPOINTS} webhook endpoints"
        )));
    }
    let stored = Stored::new(WebhookId::random(), endpoint);
    with_new_secret(&app, &commit, &stored, vec![Write::Insert(stored.record.clone())]).await
}

async fn update(State(app): State<App>, Id(id): Id<String>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<Endpoint>::find(&app, &id).await?;
        let amended = body.clone().object(|fields| stored.document.clone().amended(fields))?;
        let stored = stored.with(amended);
        commit.reply(vec![Write::Replace(stored.record.clone())], stored.to_public()).await
    })
    .await
}

async fn regenerate(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    retrying(|| async { with_new_secret(&app, &commit, &Stored::find(&app, &id).await?, Vec::new()).await })
        .await
}

/// The secret is left out of the reply that is stored for a repeat of the request.
async fn with_new_secret(
    app: &App,
    commit: &Commit,
    stored: &Stored<Endpoint>,
    mut writes: Vec<Write>,
) -> Reply {
    let key = random_bytes()?;
    writes.push(app.vault().keep_secret(&stored.record.id, &key).await?);
    let Json(mut shown) = commit.reply(writes, stored.to_public()).await?;
    shown["signing_secret"] = json!(format!("whsec_{}", BASE64_STANDARD.encode(key)));
    Ok(Json(shown))
}

impl Endpoint {
    fn amended(mut self, fields: &mut Fields) -> Result<Self> {
        fields.take("url").update(&mut self.url, url)?;
        fields.take("name").update(&mut self.name, |it| it.text(0..=256))?;
        fields.take("description").update(&mut self.description, |it| it.text(0..=2048))?;
        fields.take("allow_private_address").update(&mut self.allow_private_address, Field::parse)?;
        fields.take("enabled_events").update(&mut self.subscription.enabled_events, events)?;
        if let Some(state) = fields.take("state").optional(Field::parse)? {
            (self.subscription.state, self.disabled_reason, self.failing_since) =
                (state, String::new(), None);
        }
        // A name is judged at each delivery, by the address that is then dialled.
        let is_private = match self.host() {
            Some(Host::Ipv4(address)) => is_internal_address(address.into()),
            Some(Host::Ipv6(address)) => is_internal_address(address.into()),
            _ => false,
        };
        if is_private && !self.allow_private_address {
            return Err(
                fields.invalid("url", "is not a public address; to mean it, set `allow_private_address`")
            );
        }
        Ok(self)
    }

    fn host(&self) -> Option<Host> {
        Some(Url::parse(&self.url).ok()?.host()?.to_owned())
    }
}

fn url(field: Field) -> Result<String> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
    };
    let url = Url::parse(&field.text(1..=2048)?).ok().filter(is_plain);
    let problem = || Error::invalid("url", "must be an http or https URL with no user or password");
    Ok(url.ok_or_else(problem)?.into())
}

fn events(field: Field) -> Result<Vec<String>> {
    field.list(1..=2 * EVENTS.len(), |it| it.one_of(EVENTS).map(str::to_owned))
}
