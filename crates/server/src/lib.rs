//! The Managed Agents API over HTTP. Routes check, store and show; what a session does is not their concern.
//!
//! Each resource is a module with its own `routes()`, its request and reply types, and its handlers. A handler's
//! signature is also its description in `/openapi.json`. What resources share is in `http` and `documents`.

mod agents;
mod cleanup;
mod console;
mod deployments;
mod documents;
mod dreams;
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
mod packed;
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
mod workflows;

use std::{io, sync::Arc, time::Duration};

use axum::{Router, middleware};
use reinsman_egress::Vault;
use reinsman_live::Services;
use reinsman_runtime::{Runtime, Sessions};
use reinsman_store::{Error, Store, TenantName, Write};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::{
    console::PrivateConsole,
    keys::{Key, Keys},
    openapi::describe_api,
};
use self::{
    http::{Routes, Table, replies},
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
    reinsman_task::spawn(closing.clone().run_until_cancelled_owned(cleanup::run(tenants.clone())));
    reinsman_task::spawn(
        closing.clone().run_until_cancelled_owned(deployments::run_schedules(tenants.clone())),
    );
    reinsman_task::spawn(closing.clone().run_until_cancelled_owned(webhooks::deliver_all(tenants.clone())));
    reinsman_task::spawn(closing.clone().run_until_cancelled_owned(dreams::run_all(tenants.clone())));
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
    open_routes::<Routes>()
        .into_router()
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
    keyed_routes::<Routes>()
        .into_router()
        .fallback(http::no_such_route)
        .method_not_allowed_fallback(http::no_such_method)
        .layer(middleware::from_fn_with_state(app.clone(), http::exactly_once))
        .with_state(app)
}

fn open_routes<T: Table + Default>() -> T {
    let mut table = T::default();
    let mut server = table.section("server", "");
    server.get("health", "/healthz", health);
    server.get("openapi", "/openapi.json", openapi::serve);
    table
}

replies! {
    struct Health { status: &'static str }
}

async fn health() -> http::Result<Health> {
    Ok(Health { status: "ok" })
}

fn keyed_routes<T: Table + Default>() -> T {
    let mut table = T::default();
    agents::routes(&mut table);
    environments::routes(&mut table);
    sessions::routes(&mut table);
    events::routes(&mut table);
    threads::routes(&mut table);
    history::routes(&mut table);
    resources::routes(&mut table);
    files::routes(&mut table);
    skills::routes(&mut table);
    memory_stores::routes(&mut table);
    dreams::routes(&mut table);
    vaults::routes(&mut table);
    evals::routes(&mut table);
    sprints::routes(&mut table);
    deployments::routes(&mut table);
    webhooks::routes(&mut table);
    models::routes(&mut table);
    work::routes(&mut table);
    table.section("server", "").get("metrics", "/metrics", tenants::metrics);
    table
}

/// What every route can reach. It holds nothing of any tenant but the route's own.
#[derive(Clone)]
struct App {
    tenant: TenantName,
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

    /// False if another request or node was quicker.
    async fn try_commit(&self, writes: Vec<Write>) -> reinsman_store::Result<bool> {
        match self.store().commit(writes).await {
            Err(Error::Stale | Error::NotFound | Error::Duplicate(_)) => Ok(false),
            other => other.map(|()| true),
        }
    }
}
