//! What a handler can take from a request.

use std::{mem, str::FromStr};

use axum::{
    body::Body,
    extract::{FromRequestParts, RawPathParams, Request as HttpRequest},
    http::{HeaderMap, Uri, request::Parts},
};
use reinsman_request::{Request, Unread, read_query};

use super::{
    Content, Describe, Error, JSON, Result,
    body::{parse_json, read_body},
};
use crate::App;

/// A parameter of a handler. It says what it adds to the route's description.
pub(crate) trait Argument: Sized {
    const QUERY: Option<Describe> = None;
    const BODY: Option<Content> = None;

    fn take(request: &mut Incoming) -> Result<Self>;
}

/// A request, from which a handler's arguments are taken each time that it runs.
pub(crate) struct Incoming {
    pub(super) app: App,
    pub(crate) head: Parts,
    pub(super) body: Body,
    json: Vec<u8>,
    ids: Vec<String>,
    query: Vec<(String, String)>,
    taken: Taken,
}

#[derive(Default)]
struct Taken {
    ids: usize,
    query: bool,
}

impl Incoming {
    pub(super) async fn read(app: App, request: HttpRequest, takes_json: bool) -> Result<Self> {
        let (mut head, mut body) = request.into_parts();
        let ids =
            RawPathParams::from_request_parts(&mut head, &()).await.map_err(|_| nothing_at(&head.uri))?;
        let ids = ids.iter().map(|(_, id)| id.to_owned()).collect();
        let json = if takes_json { read_body(mem::take(&mut body)).await? } else { Vec::new() };
        let pairs = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned();
        // Older SDKs add `beta=true` to everything, and send a null as an empty value.
        let query = pairs.filter(|(name, value)| name != "beta" && !value.is_empty()).collect();
        Ok(Self { app, head, body, json, ids, query, taken: Taken::default() })
    }

    /// Refuses a query that nothing took. Outside the API, probes and scrapers may add what they like.
    pub(super) fn finish(&mut self) -> Result<()> {
        let taken = mem::take(&mut self.taken);
        match self.query.first() {
            Some((name, _)) if !taken.query && self.head.uri.path().starts_with("/v1/") => {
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
        let id = request.ids.get(request.taken.ids).expect("the path has an id for each `Id`");
        request.taken.ids += 1;
        id.parse().map(Self).map_err(|_| nothing_at(&request.head.uri))
    }
}

/// For a handler of two paths, of which only one has this id.
impl<T: FromStr> Argument for Option<Id<T>> {
    fn take(request: &mut Incoming) -> Result<Self> {
        if request.taken.ids == request.ids.len() { Ok(None) } else { Id::take(request).map(Some) }
    }
}

fn nothing_at(uri: &Uri) -> Error {
    Error::not_found("resource at", uri.path())
}

pub(crate) struct Query<T>(pub(crate) T);

impl<T: Request> Argument for Query<T> {
    const QUERY: Option<Describe> = Some(T::inline_schema);

    fn take(request: &mut Incoming) -> Result<Self> {
        request.taken.query = true;
        Ok(Self(read_query(request.query.clone())?))
    }
}

/// The body. A handler reads it once it has found what the path names, so that a 404 goes before a 400.
impl<T: Request> Argument for Unread<T> {
    const BODY: Option<Content> = Some(Content { media_type: JSON, schema: T::schema });

    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(parse_json(&request.json)?.into())
    }
}
