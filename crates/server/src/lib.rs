//! The Managed Agents API over HTTP. Routes check, store and show; what a session does is not their concern.
//!
//! Each resource is a module with its own `routes()`, its request and reply types, and its handlers. A handler's
//! signature is also its description in `/openapi.json`. What resources share is in `http` and `documents`.

mod agents;
mod cleanup;
mod console;
mod deployments;
mod documents;
mod due;
mod environments;
mod evals;
mod events;
mod files;
mod history;
mod http;
mod keys;
mod memory_stores;
mod models;
mod openapi;
mod resources;
mod sessions;
mod skills;
mod sprints;
mod tenants;
mod threads;
mod values;
mod vaults;
mod webhooks;
mod work;

use std::{io, sync::Arc, time::Duration};

use axum::{Router, middleware};
use reinsman_egress::Vault;
use reinsman_live::Services;
use reinsman_runtime::{Runtime, Sessions};
use reinsman_store::{Store, TenantName};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::keys::{Key, Keys};
use self::{
    http::{Route, replies},
    tenants::{Limits, Tenants},
};

/// How long requests under way may take to finish at shutdown. A client that reads nothing gets no more.
const GRACE: Duration = Duration::from_secs(1);

/// Serves the API until `shutdown` completes.
pub async fn serve(
    listener: TcpListener,
    runtime: Runtime,
    services: Services,
    keys: Keys,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let closing = CancellationToken::new();
    let tenants = Tenants::new(runtime, services, keys, closing.clone());
    tokio::spawn(closing.clone().run_until_cancelled_owned(cleanup::run(tenants.clone())));
    tokio::spawn(closing.clone().run_until_cancelled_owned(deployments::run_schedules(tenants.clone())));
    tokio::spawn(closing.clone().run_until_cancelled_owned(webhooks::deliver_all(tenants.clone())));
    tokio::select! {
        () = http::listen(listener, routes(tenants), closing.clone()) => Ok(()),
        () = async {
            shutdown.await;
            closing.cancel();
            tokio::time::sleep(GRACE).await;
        } => Ok(()),
    }
}

/// What needs no key.
fn routes(tenants: Tenants) -> Router {
    http::router(open_routes())
        .method_not_allowed_fallback(http::no_such_method)
        .with_state(tenants.app(&TenantName::default()))
        .merge(console::routes())
        .fallback(tenants::dispatch)
        .layer(middleware::from_fn(http::identify))
        .layer(middleware::map_request(http::drain_if_unread))
        .with_state(tenants)
}

/// What a key opens. Each tenant has these routes with an `app` of its own.
fn api(app: App) -> Router {
    http::router(keyed_routes())
        .fallback(http::no_such_route)
        .method_not_allowed_fallback(http::no_such_method)
        .layer(middleware::from_fn_with_state(app.clone(), http::exactly_once))
        .with_state(app)
}

fn open_routes() -> Vec<Route> {
    vec![
        Route::get("server.health", "/healthz", health),
        Route::get("server.openapi", "/openapi.json", openapi::serve),
    ]
}

replies! {
    struct Health { status: &'static str }
}

async fn health() -> http::Result<Health> {
    Ok(Health { status: "ok" })
}

fn keyed_routes() -> Vec<Route> {
    let tables = [
        agents::routes(),
        environments::routes(),
        sessions::routes(),
        events::routes(),
        threads::routes(),
        history::routes(),
        resources::routes(),
        files::routes(),
        skills::routes(),
        memory_stores::routes(),
        vaults::routes(),
        evals::routes(),
        sprints::routes(),
        deployments::routes(),
        webhooks::routes(),
        models::routes(),
        work::routes(),
        vec![Route::get("server.metrics", "/metrics", tenants::metrics)],
    ];
    tables.into_iter().flatten().collect()
}

/// What every route can reach. It holds nothing of any tenant but the route's own.
#[derive(Clone)]
struct App {
    sessions: Sessions,
    services: Arc<Services>,
    vault: Vault,
    limits: Arc<Limits>,
    /// Ends the open streams.
    closing: CancellationToken,
}

impl App {
    fn store(&self) -> &dyn Store {
        &*self.services.store
    }

    fn vault(&self) -> &Vault {
        &self.vault
    }
}
