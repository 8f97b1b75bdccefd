//! A request that changes something runs to its end, and with an `Idempotency-Key` takes effect once.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
};
use reinsman_resources::outbox::{self, Notice};
use reinsman_store::{Kind, Record, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Argument, Error, Incoming, REQUEST, Result, body::read_body, encode};
use crate::{App, cleanup, keys::Caller};

const KIND: Kind = "idempotency_key";
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_KEY_BYTES: usize = 255;

/// How a route writes.
#[derive(Clone)]
pub(crate) struct Commit {
    app: App,
    idempotency: Option<Idempotency>,
    pub(crate) key_id: Arc<str>,
}

impl Argument for Commit {
    fn take(request: &mut Incoming) -> Result<Self> {
        let key_id = Caller::take(request)?.key_id;
        Ok(Self { app: request.app.clone(), idempotency: request.head.extensions.get().cloned(), key_id })
    }
}

impl Commit {
    /// For what the server does of its own accord.
    pub(crate) fn without_request(app: &App) -> Self {
        Self { app: app.clone(), idempotency: None, key_id: "".into() }
    }

    /// Commits `writes` and answers `reply`. For a repeat of the request, `reply` is stored in the same
    /// transaction, so it must hold no secret.
    pub(crate) async fn reply<T: Serialize>(&self, writes: Vec<Write>, reply: T) -> Result<T> {
        self.finish(Vec::new(), writes, self.receipt(&reply)).await.and(Ok(reply))
    }

    /// The same, with webhook events that cannot be read from `writes`.
    pub(crate) async fn reply_announcing<T: Serialize>(
        &self,
        notices: Vec<Notice>,
        writes: Vec<Write>,
        reply: T,
    ) -> Result<T> {
        self.finish(notices, writes, self.receipt(&reply)).await.and(Ok(reply))
    }

    /// The same for a reply that must be erased with the record or session `parent`.
    pub(crate) async fn reply_under<T: Serialize>(
        &self,
        parent: String,
        writes: Vec<Write>,
        reply: T,
    ) -> Result<T> {
        let receipt = self.receipt(&reply).map(|receipt| receipt.under(parent));
        self.finish(Vec::new(), writes, receipt).await.and(Ok(reply))
    }

    /// The record from which a repeat of the request is answered, if the request has an `Idempotency-Key`.
    pub(crate) fn receipt(&self, reply: &impl Serialize) -> Option<Record> {
        Some(self.idempotency.as_ref()?.receipt(&encode(reply)))
    }

    /// All that must be committed for `writes`: they, the receipt, and the webhook deliveries.
    pub(crate) async fn prepare(
        &self,
        notices: Vec<Notice>,
        mut writes: Vec<Write>,
        receipt: Option<Record>,
    ) -> Result<Vec<Write>> {
        self.app.limits.admit_writes(&writes).await?;
        if let Some(mut receipt) = receipt {
            // A reply may quote a session, and must be erased with it.
            receipt.parent = receipt.parent.or_else(|| session_of(&writes));
            let before = receipt.created_at - KEPT_FOR;
            writes.extend([Write::Insert(receipt), Write::Expire { kind: KIND, before }]);
        }
        if writes.is_empty() {
            return Ok(writes);
        }
        Ok(outbox::with_deliveries(self.app.store(), writes, notices).await?)
    }

    /// Changes the reply of a receipt that was committed before all of it was known.
    pub(crate) async fn correct_receipt(&self, reply: &impl Serialize) -> Result<()> {
        if let Some(corrected) = self.receipt(reply)
            && let Some(record) = self.app.store().record(KIND, &corrected.id).await?
        {
            self.app.store().commit(vec![Write::Replace(record.with_body(&corrected.body))]).await?;
        }
        Ok(())
    }

    async fn finish(&self, notices: Vec<Notice>, writes: Vec<Write>, receipt: Option<Record>) -> Result<()> {
        let writes = self.prepare(notices, writes, receipt).await?;
        let erases = erases(&writes);
        if !writes.is_empty() {
            self.app.sessions.commit(writes).await?;
        }
        if erases {
            cleanup::sweep(&self.app.services).await;
            self.app.limits.note_erasure().await;
        }
        Ok(())
    }
}

fn session_of(writes: &[Write]) -> Option<String> {
    writes.iter().find_map(|write| match write {
        Write::CreateSession(session) | Write::UpdateSession { session, .. } => Some(session.id.to_string()),
        Write::Enqueue { session, .. } | Write::ArchiveSession { session, .. } => Some(session.to_string()),
        _ => None,
    })
}

pub(crate) fn erases(writes: &[Write]) -> bool {
    writes.iter().any(|write| matches!(write, Write::Remove { .. } | Write::DeleteSession(_)))
}

/// Gives a changing request a task of its own, so that a client that hangs up cannot stop it between its
/// commit and what must follow.
pub(crate) async fn exactly_once(State(app): State<App>, request: Request, next: Next) -> Result<Response> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let task = reinsman_task::spawn(REQUEST.scope(REQUEST.get(), run_or_replay(app, request, next)));
    task.await.map_err(|_| Error::new(StatusCode::INTERNAL_SERVER_ERROR, "server: the request failed"))?
}

async fn run_or_replay(app: App, request: Request, next: Next) -> Result<Response> {
    let (mut parts, mut body) = request.into_parts();
    let Some(key) = parts.headers.get("idempotency-key") else {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid("Idempotency-Key", format_args!("must have 1 to {MAX_KEY_BYTES} bytes")));
    }
    // A body may hold a secret, which a plain hash in the database would let someone guess.
    let Caller { fingerprint_key, .. } = parts.extensions.get().expect("the request was authenticated");
    let mut fingerprint = blake3::Hasher::new_keyed(fingerprint_key);
    fingerprint.update(format!("{} {} {:?}\n", parts.method, parts.uri.path(), parts.uri.query()).as_bytes());
    // An upload is too large to hold, and its boundary differs each time.
    if !parts.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        let bytes = read_body(body).await?;
        fingerprint.update(&bytes);
        body = bytes.into();
    }
    let idempotency = Idempotency {
        key: blake3::hash(key.as_bytes()).to_string(),
        fingerprint: fingerprint.finalize().to_string(),
    };
    if let Some(replayed) = idempotency.replay(&app).await? {
        return Ok(replayed);
    }
    parts.extensions.insert(idempotency.clone());
    let response = next.run(Request::from_parts(parts, body)).await;
    if response.status().is_success() {
        return Ok(response);
    }
    // It may have failed because its twin, sent at the same time, came first.
    Ok(idempotency.replay(&app).await?.unwrap_or(response))
}

#[derive(Clone)]
struct Idempotency {
    key: String,
    fingerprint: String,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    fingerprint: String,
    reply: Value,
}

impl Idempotency {
    fn receipt(&self, reply: &str) -> Record {
        let reply =
            serde_json::from_str(reply).expect("a reply is JSON, and no deeper than the store can read");
        Record::new(KIND, &self.key, &Receipt { fingerprint: self.fingerprint.clone(), reply })
    }

    async fn replay(&self, app: &App) -> Result<Option<Response>> {
        let Some(record) = app.store().record(KIND, &self.key).await? else { return Ok(None) };
        let Receipt { fingerprint, reply } = record.parse()?;
        if fingerprint != self.fingerprint {
            return Err(Error::conflict("Idempotency-Key: this key was used for a different request"));
        }
        Ok(Some(([("idempotent-replayed", "true")], Json(reply)).into_response()))
    }
}
