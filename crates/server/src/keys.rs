//! Who may call the API.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_store::{Error, Kind, Record, Store, Write};

use crate::http;

const KIND: Kind = "api_key";
const FIRST: &str = "first_api_key";

/// The key that clients must present. Only its hash is kept.
#[derive(Clone)]
pub struct Keys(blake3::Hash);

/// A hashing key made from the API key as the client sent it, so the database does not hold it.
#[derive(Clone)]
pub(crate) struct Pepper(pub(crate) [u8; 32]);

impl Keys {
    /// The `configured` key, unless it is blank; else the one made on the first start. A key made just now
    /// is returned as well, since it can never be shown again.
    pub async fn load(
        store: &dyn Store,
        configured: Option<String>,
    ) -> Result<(Self, Option<String>), Error> {
        if let Some(key) = configured.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            return Ok((Self(blake3::hash(key.as_bytes())), None));
        }
        loop {
            if let Some(record) = store.record(KIND, FIRST).await? {
                return Ok((Self(blake3::Hash::from_bytes(record.parse()?)), None));
            }
            let key = random_key()?;
            let hash = blake3::hash(key.as_bytes());
            match store.commit(vec![Write::Insert(Record::new(KIND, FIRST, hash.as_bytes()))]).await {
                // Another first start was quicker, and shows its key.
                Err(Error::Duplicate(_)) => {}
                made => return made.map(|()| (Self(hash), Some(key))),
            }
        }
    }

    /// Hashes compare in constant time.
    fn accept(&self, key: &[u8]) -> bool {
        blake3::hash(key) == self.0
    }
}

fn random_key() -> Result<String, Error> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)
        .map_err(|error| Error::Unavailable(format!("cannot make a key: {error}")))?;
    Ok(format!("rsk_{}", BASE64_URL_SAFE_NO_PAD.encode(secret)))
}

/// Runs before anything reads a body.
pub(crate) async fn authenticate(
    State(keys): State<Keys>,
    mut request: Request,
    next: Next,
) -> http::Result<Response> {
    let given = presented(request.headers());
    let problem = match given {
        [None, None] => "no API key: send it in `x-api-key` or as `Authorization: Bearer`",
        _ => "the API key is not valid",
    };
    let key = given.into_iter().flatten().find(|key| keys.accept(key));
    let key = key.ok_or_else(|| http::Error::new(StatusCode::UNAUTHORIZED, problem))?;
    let pepper = Pepper(blake3::derive_key("reinsman request fingerprints", key));
    request.extensions_mut().insert(pepper);
    Ok(next.run(request).await)
}

fn presented(headers: &HeaderMap) -> [Option<&[u8]>; 2] {
    const SCHEME: &[u8] = b"bearer ";
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME));
    [headers.get("x-api-key").map(|key| key.as_bytes()), bearer.map(|(_, key)| key.trim_ascii())]
}
