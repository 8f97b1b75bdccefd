//! The ids in a path, and the parameters of a query.

use std::{fmt::Display, str::FromStr};

use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use super::{Error, Result};

/// The id in a path, or a tuple of them. Text that is no such id names nothing, so it is a 404.
pub(crate) struct Id<T>(pub(crate) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| Self(id)).map_err(|_| Error::not_found("resource at", parts.uri.path()))
    }
}

/// The parameters that have not been read yet. A route takes those it knows, then calls [`Query::finish`].
pub(crate) struct Query(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Query {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        // Older SDKs add `beta=true` to everything, and send a null as an empty value.
        Ok(Self(pairs.into_owned().filter(|(name, value)| name != "beta" && !value.is_empty()).collect()))
    }
}

impl Query {
    pub(crate) fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        match &self.take_all(name)[..] {
            [] => Ok(None),
            [value] => value.parse().map(Some).map_err(|error| Error::invalid(name, error)),
            _ => Err(Error::invalid(name, "is given more than once")),
        }
    }

    /// Every value of `name[]` or `name`.
    pub(crate) fn take_all(&mut self, name: &str) -> Vec<String> {
        let named = self.0.extract_if(.., |(key, _)| key.strip_suffix("[]").unwrap_or(key) == name);
        named.map(|(_, value)| value).collect()
    }

    pub(crate) fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.take(name)?.unwrap_or(false))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.0.first().map_or(Ok(()), |(name, _)| Err(Error::invalid(name, "unknown query parameter")))
    }
}
