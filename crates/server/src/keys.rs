//! Who may call the API. Each key opens one tenant, and only its hash is kept.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use blake3::Hash;
use reinsman_protocol::{KeyId, Timestamp, lock};
use reinsman_store::{Error, Kind, Page, Record, RecordQuery, Result, Store, TenantName, Write};

use crate::http;

/// Its key is the hash, its document the name, and it is archived once it is revoked.
const KIND: Kind = "api_key";
const PREFIX: &str = "rsk_";

/// The key of the first start has a fixed id, so that of nodes that start together only one makes it.
const FIRST: KeyId = KeyId::from_bits(1);
const CONFIGURED: &str = "apikey_server";

/// How long a key that was found good is not looked up again.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Keys {
    store: Arc<dyn Store>,
    configured: Option<Hash>,
    trusted: Arc<Mutex<HashMap<Hash, (Caller, Instant)>>>,
}

/// All that can be shown of a stored key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Key {
    pub id: String,
    pub name: String,
    pub tenant: TenantName,
    pub created_at: Timestamp,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) key_id: Arc<str>,
    pub(crate) tenant: TenantName,
    /// A hashing key made from the API key as the client sent it, so the database does not hold it.
    pub(crate) fingerprint_key: [u8; 32],
    hash: Hash,
}

impl Keys {
    /// The stored keys, and the `configured` one unless it is blank. If there is none at all, one is made and
    /// returned as well, since it can never be shown again.
    pub async fn load(store: Arc<dyn Store>, configured: Option<String>) -> Result<(Self, Option<String>)> {
        let configured = configured.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let configured = configured.map(|key| blake3::hash(key.as_bytes()));
        let mut first = None;
        if configured.is_none() && stored(&*store, 1).await?.is_empty() {
            first = match insert(&*store, FIRST, TenantName::default(), "first start").await {
                // Another first start was quicker, and shows its key.
                Err(Error::Duplicate(_)) => None,
                made => Some(made?.1),
            };
        }
        Ok((Self { store, configured, trusted: Arc::default() }, first))
    }

    /// Returns the secret too.
    pub async fn create(store: &dyn Store, tenant: TenantName, name: &str) -> Result<(Key, String)> {
        insert(store, KeyId::random(), tenant, name).await
    }

    pub async fn list(store: &dyn Store) -> Result<Vec<Key>> {
        stored(store, usize::MAX).await?.iter().map(Key::of).collect()
    }

    pub async fn revoke(store: &dyn Store, id: KeyId) -> Result<()> {
        let record = store.record(KIND, &id.to_string()).await?.ok_or(Error::NotFound)?;
        let archived_at = record.archived_at.or_else(|| Some(Timestamp::now()));
        store.commit(vec![Write::Replace(Record { archived_at, ..record })]).await
    }

    /// Runs before anything reads a body.
    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> http::Result<Caller> {
        let given = presented(headers);
        for key in given.into_iter().flatten() {
            let caller = Caller::new(key, CONFIGURED, TenantName::default());
            // Hashes compare in constant time.
            if Some(caller.hash) == self.configured {
                return Ok(caller);
            }
            if key.starts_with(PREFIX.as_bytes())
                && let Some(caller) = self.look_up(&caller).await?
            {
                return Ok(caller);
            }
        }
        let problem = match given {
            [None, None] => "no API key: send it in `x-api-key` or as `Authorization: Bearer`",
            _ => "the API key is not valid",
        };
        Err(http::Error::new(StatusCode::UNAUTHORIZED, problem))
    }

    pub(crate) async fn until_revoked(self, caller: Caller) {
        if Some(caller.hash) == self.configured {
            return std::future::pending().await;
        }
        while !matches!(self.look_up(&caller).await, Ok(None)) {
            tokio::time::sleep(TRUSTED_FOR).await;
        }
    }

    /// The caller with the id and the tenant of its key, if that is stored and in force.
    async fn look_up(&self, caller: &Caller) -> Result<Option<Caller>> {
        if let Some((caller, _)) =
            lock(&self.trusted).get(&caller.hash).filter(|(_, at)| at.elapsed() < TRUSTED_FOR)
        {
            return Ok(Some(caller.clone()));
        }
        let key = Some(caller.hash.to_string());
        let asked = Instant::now();
        let found =
            self.store.records(RecordQuery { kind: KIND, key, ..RecordQuery::default() }).await?.pop();
        // Whoever sets a key after losing the first must not leave that one in force.
        let found = found.filter(|record| self.configured.is_none() || record.id != FIRST.to_string());
        let found = found.map(|it| Caller { key_id: it.id.into(), tenant: it.tenant, ..caller.clone() });
        lock(&self.trusted).extend(found.clone().map(|caller| (caller.hash, (caller, asked))));
        Ok(found)
    }
}

impl http::Argument for Caller {
    fn take(request: &mut http::Incoming) -> http::Result<Self> {
        Ok(request.head.extensions.get().cloned().expect("the request was authenticated"))
    }
}

impl Caller {
    pub(crate) fn new(key: &[u8], key_id: &str, tenant: TenantName) -> Self {
        let fingerprint_key = blake3::derive_key("reinsman request fingerprints", key);
        Self { key_id: key_id.into(), tenant, fingerprint_key, hash: blake3::hash(key) }
    }
}

impl Key {
    fn of(record: &Record) -> Result<Self> {
        let Record { id, tenant, created_at, archived_at: revoked_at, .. } = record.clone();
        Ok(Self { id, name: record.parse()?, tenant, created_at, revoked_at })
    }
}

async fn stored(store: &dyn Store, limit: usize) -> Result<Vec<Record>> {
    let page = Page { limit, ..Page::default() };
    store.records(RecordQuery { kind: KIND, include_archived: true, page, ..RecordQuery::default() }).await
}

async fn insert(store: &dyn Store, id: KeyId, tenant: TenantName, name: &str) -> Result<(Key, String)> {
    let secret = format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes()?));
    let record = Record { tenant, ..Record::new(KIND, id, &name) }.keyed(blake3::hash(secret.as_bytes()));
    let key = Key::of(&record)?;
    store.commit(vec![Write::Insert(record)]).await.and(Ok((key, secret)))
}

pub(crate) fn random_bytes() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| Error::Unavailable(format!("cannot make a key: {error}")))?;
    Ok(bytes)
}

pub(crate) fn presented(headers: &HeaderMap) -> [Option<&[u8]>; 2] {
    const SCHEME: &[u8] = b"bearer ";
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME));
    [headers.get("x-api-key").map(|key| key.as_bytes()), bearer.map(|(_, key)| key.trim_ascii())]
}
