//! Accepts connections. `axum::serve` would keep one whose request never comes for ever.

use std::time::Duration;

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

/// Counted from the end of the last reply, so it also closes idle connections.
const HEADERS_WITHIN: Duration = Duration::from_secs(30);

/// Serves until `closing`, and then until the requests under way are answered.
pub(crate) async fn listen(mut listener: TcpListener, routes: Router, closing: CancellationToken) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            // This `accept` waits out errors, such as having no file descriptor left.
            (socket, _) = Listener::accept(&mut listener) => {
                connections.spawn(serve_connection(socket, routes.clone(), closing.clone()));
            }
            Some(_) = connections.join_next() => {}
            () = closing.cancelled() => break,
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_connection(socket: TcpStream, routes: Router, closing: CancellationToken) {
    socket.set_nodelay(true).ok();
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(HEADERS_WITHIN);
    let mut connection = settings.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    if closing.run_until_cancelled(&mut connection).await.is_none() {
        std::pin::Pin::new(&mut connection).graceful_shutdown();
        connection.await.ok();
    }
}
