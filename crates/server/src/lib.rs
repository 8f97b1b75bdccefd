//! The Managed Agents API over HTTP. Routes check, store and show; what a session does is not their concern.
//!
//! Each resource is a module with its own `routes()`. What they share is in `http` and `documents`.

mod agents;
mod documents;
mod environments;
mod events;
mod http;
mod keys;
mod sessions;

use std::{io, sync::Arc, time::Duration};

use axum::{Json, Router, middleware, routing::get, serve::ListenerExt};
use reinsman_runtime::Runtime;
use reinsman_store::Store;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::keys::Keys;

/// How long requests under way may take to finish at shutdown. A client that reads nothing gets no more.
const GRACE: Duration = Duration::from_secs(1);

/// Serves the API until `shutdown` completes.
pub async fn serve(
    listener: TcpListener,
    runtime: Runtime,
    keys: Keys,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let closing = CancellationToken::new();
    let app = App { runtime, closing: closing.clone(), unseen: Arc::default() };
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let served = axum::serve(listener, routes(app, keys).into_make_service());
    tokio::select! {
        served = served.with_graceful_shutdown(closing.clone().cancelled_owned()) => served,
        () = async {
            shutdown.await;
            closing.cancel();
            tokio::time::sleep(GRACE).await;
        } => Ok(()),
    }
}

fn routes(app: App, keys: Keys) -> Router {
    Router::new()
        .merge(agents::routes())
        .merge(environments::routes())
        .merge(sessions::routes())
        .merge(events::routes())
        .fallback(http::no_such_route)
        .method_not_allowed_fallback(http::no_such_method)
        .layer(middleware::from_fn_with_state(app.clone(), http::exactly_once))
        .layer(middleware::from_fn_with_state(keys, keys::authenticate))
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))).fallback(http::no_such_method))
        .layer(middleware::from_fn(http::identify))
        .layer(middleware::map_request(http::drain_if_unread))
        .with_state(app)
}

/// What every route can reach.
#[derive(Clone)]
struct App {
    runtime: Runtime,
    /// Ends the open streams.
    closing: CancellationToken,
    unseen: Arc<events::Unseen>,
}

impl App {
    fn store(&self) -> &dyn Store {
        &**self.runtime.store()
    }
}
