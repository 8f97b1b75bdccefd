//! Sends what is in the outbox, at least once and in no particular order.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{Request, StatusCode, header::RETRY_AFTER},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_egress::{self as egress, Purpose, Rules, VaultError};
use reinsman_protocol::{Networking, SessionId, Timestamp, retry_after};
use reinsman_resources::outbox::{DELIVERY, Delivery, State};
use reinsman_store::{Document, Record, Write};
use ring::hmac;
use serde_json::Value;

use super::Endpoint;
use crate::{App, documents::Stored, due, http::Result, tenants::Tenants};

/// The seconds before each further attempt, to which up to a fifth is added so that failures do not return together.
const PAUSES: [u64; 7] = [5, 30, 2 * 60, 10 * 60, 3600, 6 * 3600, 16 * 3600];
const MAX_ASKED_WAIT: Duration = Duration::from_hours(24);
const TIMEOUT: Duration = Duration::from_secs(20);
const TIME_TO_RECORD: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 256;

enum Failure {
    /// With the wait that the endpoint asks for.
    Temporary(String, Option<Duration>),
    /// It disables the endpoint at once.
    Permanent(String),
}

pub(crate) async fn deliver_all(tenants: Tenants) {
    due::run(tenants, DELIVERY, AT_ONCE, attempt).await;
}

async fn attempt(app: App, record: Record) -> Result<()> {
    let mut delivery: Delivery = record.parse()?;
    let made = record.created_at;
    let done = Write::Remove { kind: DELIVERY, id: record.id.clone() };
    let endpoint = endpoint(&app, &delivery.endpoint).await?;
    let endpoint = endpoint.filter(|it| it.document.subscription.state == State::Enabled);
    // A store that was restored without its key keeps what it owes, as for an endpoint that is down.
    let key = match app.vault.kept_secret::<Vec<u8>>(&delivery.endpoint).await {
        Err(error @ VaultError::Key(_)) => Some(Err(Failure::Temporary(error.to_string(), None))),
        key => key?.map(Ok),
    };
    let Some((endpoint, key)) = endpoint.zip(key) else {
        app.try_commit(vec![done]).await?;
        return Ok(());
    };

    // Putting it off keeps other nodes away, and brings it back if this one dies.
    let claimed = due::set(record, Some(Timestamp::now() + TIMEOUT + TIME_TO_RECORD));
    if !app.try_commit(vec![Write::Replace(claimed.clone())]).await? {
        return Ok(());
    }
    let sent = async { send(&app, &endpoint.document, &key?, &delivery.event).await };
    let sent = tokio::time::timeout(TIMEOUT, sent).await;
    let failure =
        sent.unwrap_or_else(|_| Err(Failure::Temporary(format!("no answer in {TIMEOUT:?}"), None))).err();

    let pause = match (&failure, PAUSES.get(delivery.attempts)) {
        (Some(Failure::Temporary(_, asked)), Some(&seconds)) => {
            let least = asked.unwrap_or_default().min(MAX_ASKED_WAIT).max(Duration::from_secs(seconds));
            Some(least.mul_f64(1.0 + fastrand::f64() / 5.0))
        }
        _ => None,
    };
    delivery.attempts += 1;
    let again = pause.map(|pause| {
        let record = Record { revision: claimed.revision + 1, ..claimed }.with_body(&delivery);
        Write::Replace(due::set(record, Some(Timestamp::now() + pause)))
    });
    let given_up = again.is_none().then_some(made);
    app.try_commit(vec![again.unwrap_or(done)]).await?;
    record_health(&app, &endpoint, failure, given_up).await
}

/// Signs by the Standard Webhooks scheme.
async fn send(app: &App, endpoint: &Endpoint, key: &[u8], event: &Value) -> Result<(), Failure> {
    let id = event["id"].as_str().unwrap_or_default();
    let body = event.to_string();
    let timestamp = Timestamp::now().micros() / 1_000_000;
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), format!("{id}.{timestamp}.{body}").as_bytes());
    let request = Request::post(&endpoint.url)
        .header("content-type", "application/json")
        .header("user-agent", "reinsman")
        .header("webhook-id", id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(tag)))
        .body(Bytes::from(body));
    let request = request.map_err(|error| Failure::Permanent(error.to_string()))?;
    let networking = match endpoint.host().filter(|_| endpoint.allow_private_address) {
        None => Networking::Unrestricted,
        Some(host) => Networking::Limited {
            allowed_hosts: vec![host.to_string()],
            allow_mcp_servers: false,
            allow_package_managers: false,
        },
    };
    let rules = Rules { tenant: app.tenant.clone(), ..Rules::new(SessionId::random(), networking) };
    let gate = app.services.egress.unaudited_gate(rules);
    let response = gate.fetch(request, Purpose::Web).await.map_err(|error| match error {
        egress::Error::Refused(_) => Failure::Permanent(error.to_string()),
        _ => Failure::Temporary(error.to_string(), None),
    })?;
    let asked = response
        .headers()
        .get(RETRY_AFTER)
        .and_then(|value| retry_after(value.to_str().ok()?, Timestamp::now()));
    match response.status() {
        status if status.is_success() => Ok(()),
        status if status.is_redirection() => Err(Failure::Permanent(format!("it redirects, with {status}"))),
        status @ StatusCode::GONE => Err(Failure::Permanent(format!("it answered {status}"))),
        status => Err(Failure::Temporary(format!("it answered {status}"), asked)),
    }
}

/// Keeps the endpoint's health. If there will be no further attempt, `given_up` is when the event was made.
async fn record_health(
    app: &App,
    tried: &Stored<Endpoint>,
    failure: Option<Failure>,
    given_up: Option<Timestamp>,
) -> Result<()> {
    if let Some(Failure::Temporary(why, _) | Failure::Permanent(why)) = &failure {
        tracing::warn!("a delivery to {} failed: {why}", tried.record.id);
    }
    while let Some(stored) =
        endpoint(app, &tried.record.id).await?.filter(|it| it.document.url == tried.document.url)
    {
        let mut updated = stored.document.clone();
        updated.failing_since =
            failure.as_ref().map(|_| updated.failing_since.unwrap_or_else(Timestamp::now));
        let is_dead = given_up
            .zip(updated.failing_since)
            .is_some_and(|(made, since)| since.since(made).as_secs() < 3600);
        let reason = match &failure {
            Some(Failure::Permanent(why)) => Some(why.clone()),
            Some(Failure::Temporary(why, _)) if is_dead => {
                Some(format!("it has taken no delivery for a day: {why}"))
            }
            _ => None,
        };
        if let Some(reason) = reason {
            updated.subscription.state = State::Disabled;
            updated.disabled_reason = reason;
        }
        if updated == stored.document
            || app.try_commit(vec![Write::Replace(stored.with(updated).record)]).await?
        {
            break;
        }
    }
    Ok(())
}

async fn endpoint(app: &App, id: &str) -> Result<Option<Stored<Endpoint>>> {
    app.store().record(Endpoint::KIND, id).await?.map(Stored::read).transpose()
}
