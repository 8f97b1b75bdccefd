//! A request that changes something runs to its end, and with an `Idempotency-Key` takes effect once.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRequestParts, Request, State},
    http::{StatusCode, header::CONTENT_TYPE, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use reinsman_protocol::Timestamp;
use reinsman_resources::outbox::{self, Notice};
use reinsman_store::{Kind, Record, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Query, REQUEST, Reply, Result, body::read_body};
use crate::{App, keys::Caller, tidy};

const KIND: Kind = "idempotency_key";
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_KEY_BYTES: usize = 255;

/// How a route writes. Such a route takes no query.
#[derive(Clone)]
pub(crate) struct Commit {
    app: App,
    attempt: Option<Attempt>,
    pub(crate) key_id: Arc<str>,
}

impl FromRequestParts<App> for Commit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let WithQuery(commit, query) = WithQuery::from_request_parts(parts, app).await?;
        query.finish().and(Ok(commit))
    }
}

/// For the few routes that write and take a query too.
pub(crate) struct WithQuery(pub(crate) Commit, pub(crate) Query);

impl FromRequestParts<App> for WithQuery {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Caller { key_id, .. } = parts.extensions.get().cloned().expect("the request was authenticated");
        let commit = Commit { app: app.clone(), attempt: parts.extensions.remove(), key_id };
        Ok(Self(commit, Query::from_request_parts(parts, app).await?))
    }
}

impl Commit {
    /// For what the server does of its own accord.
    pub(crate) fn unasked(app: &App) -> Self {
        Self { app: app.clone(), attempt: None, key_id: "".into() }
    }

    /// Commits `writes` and answers `reply`. For a repeat of the request, `reply` is stored in the same
    /// transaction, so it must hold no secret.
    pub(crate) async fn reply(&self, writes: Vec<Write>, reply: Value) -> Reply {
        self.reply_announcing(Vec::new(), writes, reply).await
    }

    /// The same, with webhook events that cannot be read from `writes`.
    pub(crate) async fn reply_announcing(
        &self,
        notices: Vec<Notice>,
        writes: Vec<Write>,
        reply: Value,
    ) -> Reply {
        // A reply may quote a session, and must be erased with it.
        let session = writes.iter().find_map(|write| match write {
            Write::CreateSession(session) | Write::UpdateSession { session, .. } => Some(session.id),
            Write::Enqueue { session, .. } | Write::ArchiveSession { session, .. } => Some(*session),
            _ => None,
        });
        self.finish(session.map(|id| id.to_string()), notices, writes, reply).await
    }

    /// The same for a reply that must be erased with the record or session `parent`.
    pub(crate) async fn reply_under(
        &self,
        parent: Option<String>,
        writes: Vec<Write>,
        reply: Value,
    ) -> Reply {
        self.finish(parent, Vec::new(), writes, reply).await
    }

    /// All that must be committed for `writes`: they, a receipt with `reply`, and the webhook deliveries.
    pub(crate) async fn prepare(
        &self,
        parent: Option<String>,
        notices: Vec<Notice>,
        mut writes: Vec<Write>,
        reply: &Value,
    ) -> Result<Vec<Write>> {
        if let Some(limits) = &self.app.limits {
            limits.admit_writes(&writes).await?;
        }
        if let Some(Attempt { key, fingerprint }) = &self.attempt {
            let receipt = Receipt { fingerprint: fingerprint.clone(), reply };
            let record = Record { parent, ..Record::new(KIND, key, &receipt) };
            let before = Timestamp::from_micros(record.created_at.micros() - KEPT_FOR.as_micros() as i64);
            writes.extend([Write::Insert(record), Write::Expire { kind: KIND, before }]);
        }
        if writes.is_empty() {
            return Ok(writes);
        }
        Ok(outbox::with_deliveries(self.app.store(), writes, notices).await?)
    }

    /// Changes the reply of a receipt that was committed before all of it was known.
    pub(crate) async fn correct_receipt(&self, reply: &Value) -> Result<()> {
        if let Some(Attempt { key, fingerprint }) = &self.attempt
            && let Some(record) = self.app.store().record(KIND, key).await?
        {
            let receipt = Receipt { fingerprint: fingerprint.clone(), reply };
            self.app.store().commit(vec![Write::Replace(record.with_body(&receipt))]).await?;
        }
        Ok(())
    }

    async fn finish(
        &self,
        parent: Option<String>,
        notices: Vec<Notice>,
        writes: Vec<Write>,
        reply: Value,
    ) -> Reply {
        let writes = self.prepare(parent, notices, writes, &reply).await?;
        let erases = erases(&writes);
        if !writes.is_empty() {
            self.app.sessions.commit(writes).await?;
        }
        if erases {
            tidy::sweep(&self.app).await;
            if let Some(limits) = &self.app.limits {
                limits.note_erasure().await;
            }
        }
        Ok(Json(reply))
    }
}

pub(crate) fn erases(writes: &[Write]) -> bool {
    writes.iter().any(|write| matches!(write, Write::Remove { .. } | Write::DeleteSession(_)))
}

/// Repeats a read, change and write until nobody else has written in between.
pub(crate) async fn retrying<F: Future<Output = Reply>>(attempt: impl Fn() -> F) -> Reply {
    loop {
        match attempt().await {
            Err(error) if error.is_stale() => {}
            other => return other,
        }
    }
}

/// Gives a changing request a task of its own, so that a client that hangs up cannot stop it between its
/// commit and what must follow.
pub(crate) async fn exactly_once(State(app): State<App>, request: Request, next: Next) -> Result<Response> {
    if request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    let task = tokio::spawn(REQUEST.scope(REQUEST.get(), run_or_replay(app, request, next)));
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
    let Caller { pepper, .. } = parts.extensions.get().expect("the request was authenticated");
    let mut fingerprint = blake3::Hasher::new_keyed(pepper);
    fingerprint.update(format!("{} {} {:?}\n", parts.method, parts.uri.path(), parts.uri.query()).as_bytes());
    // An upload is too large to hold, and its boundary differs each time.
    if !parts.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        let bytes = read_body(body).await?;
        fingerprint.update(&bytes);
        body = bytes.into();
    }
    let attempt = Attempt {
        key: blake3::hash(key.as_bytes()).to_string(),
        fingerprint: fingerprint.finalize().to_string(),
    };
    if let Some(replayed) = attempt.replay(&app).await? {
        return Ok(replayed);
    }
    parts.extensions.insert(attempt.clone());
    let response = next.run(Request::from_parts(parts, body)).await;
    if response.status().is_success() {
        return Ok(response);
    }
    // It may have failed because its twin, sent at the same time, came first.
    Ok(attempt.replay(&app).await?.unwrap_or(response))
}

#[derive(Clone)]
struct Attempt {
    key: String,
    fingerprint: String,
}

#[derive(Serialize, Deserialize)]
struct Receipt<R> {
    fingerprint: String,
    reply: R,
}

impl Attempt {
    async fn replay(&self, app: &App) -> Result<Option<Response>> {
        let Some(record) = app.store().record(KIND, &self.key).await? else { return Ok(None) };
        let Receipt::<Value> { fingerprint, reply } = record.parse()?;
        if fingerprint != self.fingerprint {
            return Err(Error::conflict("Idempotency-Key: this key was used for a different request"));
        }
        Ok(Some(([("idempotent-replayed", "true")], Json(reply)).into_response()))
    }
}
