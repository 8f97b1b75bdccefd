//! A route's handler names in its signature what it takes and gives. The router and `/openapi.json` are both made
//! from that, so they cannot disagree.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::Method,
    response::Response,
    routing::{MethodFilter, on},
};
use futures::future::BoxFuture;
use schemars::{Schema, SchemaGenerator};

use super::{Argument, Incoming, Reply, Result};
use crate::App;

pub(crate) const JSON: &str = "application/json";

/// What routes are added to. The server's own, [`Routes`], keeps no description, so that none is in the binary.
pub(crate) trait Table: Sized {
    fn add<A, H: Handler<A>>(&mut self, operation: Operation, handler: H) -> &mut Operation;

    fn section(&mut self, id: &'static str, path: &'static str) -> Section<'_, Self> {
        Section { table: self, id, path }
    }
}

#[derive(Default)]
pub(crate) struct Routes(Vec<Route>);

/// Adds routes whose ids and paths go on from those of one resource.
pub(crate) struct Section<'a, T> {
    table: &'a mut T,
    id: &'static str,
    path: &'static str,
}

struct Route {
    operation: Operation,
    body_type: Option<&'static str>,
    handler: AnyHandler,
}

/// All handlers have this one type, so that axum's services are compiled once and not for each route.
type AnyHandler = Box<dyn Fn(&mut Incoming) -> Result<PendingResponse> + Send + Sync>;
type PendingResponse = BoxFuture<'static, Result<Response>>;

pub(crate) struct Operation {
    /// The path of the SDKs' method, such as `agents.versions.list`, or one like it.
    pub(crate) id: String,
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) summary: Option<&'static str>,
    pub(crate) header: Option<&'static str>,
    /// In place of the media type that the handler's reply names.
    pub(crate) reply_type: Option<&'static str>,
}

pub(crate) struct Signature {
    /// Each field of this object is a parameter.
    pub(crate) query: Option<Describe>,
    pub(crate) body: Option<Content>,
    pub(crate) reply: Content,
}

#[derive(Clone, Copy)]
pub(crate) struct Content {
    pub(crate) media_type: &'static str,
    pub(crate) schema: Describe,
}

pub(crate) type Describe = fn(&mut SchemaGenerator) -> Schema;

/// An `async fn` of [`Argument`]s that returns the `Result` of a [`Reply`].
pub(crate) trait Handler<Arguments>: Send + Sync + 'static {
    const SIGNATURE: Signature;

    fn call(&self, request: &mut Incoming) -> Result<PendingResponse>;
}

macro_rules! handlers {
    ($(($($argument:ident)*))*) => {$(
        impl<Function, Pending, R: Reply, $($argument: Argument),*> Handler<($($argument,)*)> for Function
        where
            Function: Fn($($argument),*) -> Pending + Send + Sync + 'static,
            Pending: Future<Output = Result<R>> + Send + 'static,
        {
            const SIGNATURE: Signature = Signature {
                query: first(&[$($argument::QUERY),*]),
                body: first(&[$($argument::BODY),*]),
                reply: R::CONTENT,
            };

            fn call(&self, _request: &mut Incoming) -> Result<PendingResponse> {
                Ok(respond(Box::pin(self($($argument::take(_request)?),*))))
            }
        }
    )*};
}

handlers!(() (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E F));

const fn first<T: Copy>(options: &[Option<T>]) -> Option<T> {
    match options {
        [] => None,
        [None, rest @ ..] => first(rest),
        [found, ..] => *found,
    }
}

fn respond<R: Reply>(reply: BoxFuture<'static, Result<R>>) -> PendingResponse {
    Box::pin(async { Ok(reply.await?.into_response()) })
}

impl Table for Routes {
    fn add<A, H: Handler<A>>(&mut self, operation: Operation, handler: H) -> &mut Operation {
        let body_type =
            const { if let Some(body) = H::SIGNATURE.body { Some(body.media_type) } else { None } };
        let handler = Box::new(move |request: &mut Incoming| handler.call(request));
        &mut self.0.push_mut(Route { operation, body_type, handler }).operation
    }
}

impl Routes {
    pub(crate) fn into_router(self) -> Router<App> {
        self.0.into_iter().map(Arc::new).fold(Router::new(), |router, route| {
            let path = route.operation.path.clone();
            let filter = MethodFilter::try_from(route.operation.method.clone())
                .expect("axum routes the usual methods");
            router.route(&path, on(filter, move |State(app), request: Request| route.answer(app, request)))
        })
    }
}

impl<T: Table> Section<'_, T> {
    pub(crate) fn get<A>(&mut self, id: &str, path: &str, handler: impl Handler<A>) -> &mut Operation {
        self.add(id, Method::GET, path, handler)
    }

    pub(crate) fn post<A>(&mut self, id: &str, path: &str, handler: impl Handler<A>) -> &mut Operation {
        self.add(id, Method::POST, path, handler)
    }

    pub(crate) fn delete<A>(&mut self, id: &str, path: &str, handler: impl Handler<A>) -> &mut Operation {
        self.add(id, Method::DELETE, path, handler)
    }

    fn add<A>(&mut self, id: &str, method: Method, path: &str, handler: impl Handler<A>) -> &mut Operation {
        self.table.add(self.operation(id, method, path), handler)
    }

    fn operation(&self, id: &str, method: Method, path: &str) -> Operation {
        let (id, path) = (format!("{}.{id}", self.id), format!("{}{path}", self.path));
        Operation { id, method, path, summary: None, header: None, reply_type: None }
    }
}

impl Operation {
    /// For the routes that the SDKs do not document.
    pub(crate) fn about(&mut self, summary: &'static str) -> &mut Self {
        self.summary = Some(summary);
        self
    }

    pub(crate) fn header(&mut self, name: &'static str) {
        self.header = Some(name);
    }

    /// For a download whose media type is always the same.
    pub(crate) fn media_type(&mut self, media_type: &'static str) {
        self.reply_type = Some(media_type);
    }
}

impl Route {
    /// A handler whose write is stale runs again, until nobody else has written between its read and its write.
    async fn answer(self: Arc<Self>, app: App, request: Request) -> Result<Response> {
        let media_type = self.body_type;
        let mut request = Incoming::read(app, request, media_type == Some(JSON)).await?;
        // Any other body is read as it arrives, and so only once.
        let may_repeat = media_type.is_none_or(|media_type| media_type == JSON);
        loop {
            let response = (self.handler)(&mut request)?;
            request.finish()?;
            match response.await {
                Err(error) if may_repeat && error.is_stale() => {}
                other => return other,
            }
        }
    }
}
