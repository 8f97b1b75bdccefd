//! What a worker's two credentials open: an environment key, and the token that comes with a work item.

use std::{sync::Arc, time::Duration};

use axum::http::{HeaderMap, Method, StatusCode};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_protocol::{
    EnvironmentKeyId, MemoryAccess, Place, Resource, Session, SessionId, Timestamp, WorkId,
};
use reinsman_store::{Document, Record, Store};

use super::{TTL, Work, keys::EnvironmentKey};
use crate::{
    App,
    http::{Argument, Error, Incoming, Result},
    keys::{Caller, presented, random_bytes},
};

/// Who is calling, if it is not the holder of an API key.
#[derive(Clone)]
pub(crate) struct Worker {
    credential: Arc<[u8]>,
    environment: String,
    /// The id of the environment key, or of the one that the token came by.
    pub(super) key: Option<String>,
    /// A token's work item, and its session.
    item: Option<(String, SessionId)>,
}

impl Argument for Option<Worker> {
    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(request.head.extensions.get().cloned())
    }
}

/// A new credential for the record `id`, and the hash by which it is known.
pub(super) fn new_credential(id: &str) -> Result<(String, [u8; 32])> {
    let credential = format!("{id}.{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes()?));
    let hash = blake3::hash(credential.as_bytes()).into();
    Ok((credential, hash))
}

impl Worker {
    /// `None` unless the request has a worker's credential that is in force.
    pub(crate) async fn authenticate(
        store: &dyn Store,
        headers: &HeaderMap,
    ) -> Result<Option<(Caller, Self)>> {
        for credential in presented(headers).into_iter().flatten() {
            if let Some((worker, record)) = Self::identify(store, credential).await? {
                return Ok(Some((Caller::new(credential, &record.id, record.tenant), worker)));
            }
        }
        Ok(None)
    }

    pub(crate) async fn until_revoked(&self, app: &App) {
        while !matches!(Self::identify(app.store(), &self.credential).await, Ok(None)) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The worker that `credential` stands for, with the record that says so.
    async fn identify(store: &dyn Store, credential: &[u8]) -> Result<Option<(Self, Record)>> {
        let Some((id, _)) = str::from_utf8(credential).ok().and_then(|text| text.split_once('.')) else {
            return Ok(None);
        };
        let hash = blake3::hash(credential);
        let credential = Arc::from(credential);
        if id.parse::<WorkId>().is_err() {
            let Ok(id) = id.parse::<EnvironmentKeyId>().map(|id| id.to_string()) else { return Ok(None) };
            let Some(record) = store.record(EnvironmentKey::KIND, &id).await? else { return Ok(None) };
            let EnvironmentKey { environment_id: environment, hash: known, .. } = record.parse()?;
            return Ok((hash == known)
                .then_some((Self { credential, environment, key: Some(id), item: None }, record)));
        }
        let Some(record) = store.record(Work::KIND, id).await? else { return Ok(None) };
        let Work { environment, session, offer, times, .. } = record.parse()?;
        // A worker that is told to stop has yet to save its memories.
        let is_current = times.stopped_at.is_none_or(|at| Timestamp::now() < at + TTL);
        let Some(offer) = offer.filter(|offer| is_current && hash == offer.token) else { return Ok(None) };
        if let Some(key) = &offer.key
            && store.record(EnvironmentKey::KIND, key).await?.is_none()
        {
            return Ok(None);
        }
        let item = Some((id.into(), session));
        Ok(Some((Self { credential, environment: environment.to_string(), key: offer.key, item }, record)))
    }

    /// Refuses every request but those that running a session's tools takes.
    pub(crate) async fn permit(&self, app: &App, method: &Method, path: &str) -> Result<()> {
        let is_allowed = match (method.as_str(), &Vec::from_iter(path.split('/'))[1..]) {
            (_, ["v1", "environments", environment, "work", rest @ ..])
                if *environment == self.environment =>
            {
                match (method.as_str(), rest, &self.item) {
                    ("GET", [] | ["poll" | "stats"], None) | ("POST", [_, "ack"], None) => true,
                    (_, [id, "heartbeat" | "stop" | "orders", ..], item) => {
                        item.as_ref().is_none_or(|(own, _)| own == id)
                    }
                    _ => false,
                }
            }
            ("GET", ["v1", "sessions", id] | ["v1", "sessions", id, "events" | "stream", ..])
            | ("POST", ["v1", "sessions", id, "events"]) => {
                let session = self.session(app, id.parse().ok()).await?;
                let deleted =
                    || Error::not_found("session", id).coded(Some(reinsman_protocol::SESSION_NOT_FOUND));
                return session.map(drop).ok_or_else(deleted);
            }
            ("GET", ["v1", "skills", _, "versions", _, ..]) if self.item.is_none() => true,
            ("GET", ["v1", "skills", skill, "versions", _, ..]) => {
                let session = self.session(app, self.session_id()).await?;
                session.is_some_and(|it| {
                    it.agent.with_team().flat_map(|it| &it.skills).any(|it| it.skill_id == *skill)
                })
            }
            // It cannot list versions, so it can read only one that it has seen.
            (_, ["v1", "memory_stores", store, "memories", ..])
            | ("GET", ["v1", "memory_stores", store, "memory_versions", _]) => {
                let resources = self.session(app, self.session_id()).await?.map(|it| it.resources);
                resources.iter().flatten().filter_map(Resource::as_memory_store).any(|it| {
                    it.memory_store_id == *store
                        && (method == Method::GET || it.access == MemoryAccess::ReadWrite)
                })
            }
            _ => false,
        };
        let what = if self.item.is_some() { "a work item's token" } else { "an environment key" };
        let refusal =
            || Error::new(StatusCode::FORBIDDEN, format_args!("{what} does not allow {method} {path}"));
        is_allowed.then_some(()).ok_or_else(refusal)
    }

    fn session_id(&self) -> Option<SessionId> {
        self.item.as_ref().map(|(_, session)| *session)
    }

    /// The session `id`, if this worker may see it.
    async fn session(&self, app: &App, id: Option<SessionId>) -> Result<Option<Session>> {
        let Some(id) = id.filter(|id| self.session_id().is_none_or(|own| own == *id)) else {
            return Ok(None);
        };
        let is_here =
            |it: &Session| matches!(it.place, Place::Environment(id) if id.to_string() == self.environment);
        Ok(app.store().session(id).await?.map(|stored| stored.session).filter(is_here))
    }
}
