//! A route is a handler together with what it takes and gives, so the router and `/openapi.json` are made from
//! one table.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    handler::Handler,
    http::Method,
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use futures::{FutureExt, future::BoxFuture};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::App;

pub(crate) const JSON: &str = "application/json";

pub(crate) struct Route<S = App> {
    pub(crate) operation: Operation,
    handler: MethodRouter<S>,
}

pub(crate) struct Operation {
    /// The path of the SDKs' method, such as `agents.versions.list`, or one like it.
    pub(crate) id: &'static str,
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) summary: Option<&'static str>,
    pub(crate) query: Option<Describe>,
    pub(crate) header: Option<&'static str>,
    pub(crate) body: Option<Content>,
    pub(crate) reply: Option<Content>,
}

/// A media type, and the schema of what is sent as it.
pub(crate) type Content = (&'static str, Describe);
pub(crate) type Describe = fn(&mut SchemaGenerator) -> Schema;

/// All handlers have this one type, so that axum's services are compiled once and not for each route.
type Erased<S> = Arc<dyn Fn(Request, S) -> BoxFuture<'static, Response> + Send + Sync>;

fn erase<T, S>(handler: impl Handler<T, S>) -> Erased<S> {
    Arc::new(move |request, state| handler.clone().call(request, state).boxed())
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>(routes: Vec<Route<S>>) -> Router<S> {
    routes.into_iter().fold(Router::new(), |router, route| router.route(route.operation.path, route.handler))
}

impl<S: Clone + Send + Sync + 'static> Route<S> {
    pub(crate) fn get<T: 'static>(id: &'static str, path: &'static str, handler: impl Handler<T, S>) -> Self {
        Self::new(id, Method::GET, path, erase(handler))
    }

    pub(crate) fn post<T: 'static>(
        id: &'static str,
        path: &'static str,
        handler: impl Handler<T, S>,
    ) -> Self {
        Self::new(id, Method::POST, path, erase(handler))
    }

    pub(crate) fn delete<T: 'static>(
        id: &'static str,
        path: &'static str,
        handler: impl Handler<T, S>,
    ) -> Self {
        Self::new(id, Method::DELETE, path, erase(handler))
    }

    fn new(id: &'static str, method: Method, path: &'static str, handler: Erased<S>) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("axum routes the usual methods");
        let handler = on(filter, move |State(state), request: Request| handler(request, state));
        let (summary, query, header, body, reply) = Default::default();
        Self { operation: Operation { id, method, path, summary, query, header, body, reply }, handler }
    }

    /// For the routes that the SDKs do not document.
    pub(crate) fn about(mut self, summary: &'static str) -> Self {
        self.operation.summary = Some(summary);
        self
    }

    /// Each field of `T` is a parameter.
    pub(crate) fn query<T: JsonSchema>(mut self) -> Self {
        self.operation.query = Some(T::json_schema);
        self
    }

    pub(crate) fn header(mut self, name: &'static str) -> Self {
        self.operation.header = Some(name);
        self
    }

    pub(crate) fn takes<T: JsonSchema>(self) -> Self {
        self.takes_as::<T>(JSON)
    }

    pub(crate) fn takes_as<T: JsonSchema>(mut self, media_type: &'static str) -> Self {
        self.operation.body = Some((media_type, SchemaGenerator::subschema_for::<T>));
        self
    }

    pub(crate) fn gives<T: JsonSchema>(self) -> Self {
        self.gives_as::<T>(JSON)
    }

    pub(crate) fn gives_as<T: JsonSchema>(mut self, media_type: &'static str) -> Self {
        self.operation.reply = Some((media_type, SchemaGenerator::subschema_for::<T>));
        self
    }
}
