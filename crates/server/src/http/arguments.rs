//! What a handler can take from a request.

use std::{mem, str::FromStr, vec};

use axum::{
    body::Body,
    extract::{FromRequestParts, RawPathParams, Request as HttpRequest},
    http::{HeaderMap, Uri, request::Parts},
};
use reinsman_request::{Request, Unread, read_query};
use serde_json::Value;

use super::{Content, Describe, Error, JSON, Result, body::read_json};
use crate::App;

/// A parameter of a handler. It says what it adds to the route's description.
pub(crate) trait Argument: Sized {
    const QUERY: Option<Describe> = None;
    const BODY: Option<Content> = None;

    fn take(request: &mut Incoming) -> Result<Self>;
}

/// The parts of a request that no argument has taken yet.
pub(crate) struct Incoming {
    pub(super) app: App,
    pub(crate) head: Parts,
    pub(super) body: Body,
    json: Option<Result<Value>>,
    ids: vec::IntoIter<String>,
    query: Vec<(String, String)>,
}

impl Incoming {
    pub(super) async fn read(app: App, request: HttpRequest, takes_json: bool) -> Result<Self> {
        let (mut head, mut body) = request.into_parts();
        let ids =
            RawPathParams::from_request_parts(&mut head, &()).await.map_err(|_| nothing_at(&head.uri))?;
        let ids = Vec::from_iter(ids.iter().map(|(_, id)| id.to_owned())).into_iter();
        let json = if takes_json { Some(read_json(mem::take(&mut body)).await) } else { None };
        let pairs = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned();
        // Older SDKs add `beta=true` to everything, and send a null as an empty value.
        let query = pairs.filter(|(name, value)| name != "beta" && !value.is_empty()).collect();
        Ok(Self { app, head, body, json, ids, query })
    }

    /// Refuses a query that nothing took. Outside the API, probes and scrapers may add what they like.
    pub(super) fn finish(self) -> Result<()> {
        match self.query.first() {
            Some((name, _)) if self.head.uri.path().starts_with("/v1/") => {
                Err(Error::invalid(name, "unknown query parameter"))
            }
            _ => Ok(()),
        }
    }
}

impl Argument for App {
    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(request.app.clone())
    }
}

impl Argument for HeaderMap {
    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(request.head.headers.clone())
    }
}

/// The next id in the path. Text that is no such id names nothing, so it is a 404.
pub(crate) struct Id<T = String>(pub(crate) T);

impl<T: FromStr> Argument for Id<T> {
    fn take(request: &mut Incoming) -> Result<Self> {
        let id = request.ids.next().expect("the path has an id for each `Id`");
        id.parse().map(Self).map_err(|_| nothing_at(&request.head.uri))
    }
}

/// For a handler of two paths, of which only one has this id.
impl<T: FromStr> Argument for Option<Id<T>> {
    fn take(request: &mut Incoming) -> Result<Self> {
        if request.ids.len() == 0 { Ok(None) } else { Id::take(request).map(Some) }
    }
}

fn nothing_at(uri: &Uri) -> Error {
    Error::not_found("resource at", uri.path())
}

pub(crate) struct Query<T>(pub(crate) T);

impl<T: Request> Argument for Query<T> {
    const QUERY: Option<Describe> = Some(T::inline_schema);

    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(Self(read_query(mem::take(&mut request.query))?))
    }
}

/// The body. A handler reads it once it has found what the path names, so that a 404 goes before a 400.
impl<T: Request> Argument for Unread<T> {
    const BODY: Option<Content> = Some(Content { media_type: JSON, schema: T::schema });

    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(request.json.take().expect("a handler has one body")?.into())
    }
}
