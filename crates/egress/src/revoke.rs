//! A gate's policy as it is now, and the end of the open connections that it no longer allows.

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use reinsman_protocol::Networking;
use reinsman_store::{Store, TenantName};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};

use crate::{
    Error, PresentNetworking, Rules,
    dial::{Io, Route},
    grants,
    hosts::Target,
    lock,
    policy::{Policy, Reach},
};

/// How often the policy is read while a connection is open. Another process may have changed it.
const RECHECK: Duration = Duration::from_secs(1);

pub(crate) struct PresentPolicy {
    source: Option<PresentNetworking>,
    mcp_urls: Vec<String>,
    store: Arc<dyn Store>,
    tenant: TenantName,
    state: Mutex<State>,
}

struct State {
    networking: Networking,
    policy: Arc<Policy>,
    open: Vec<Open>,
    is_watched: bool,
}

struct Open {
    target: Target,
    /// Unknown behind an upstream proxy.
    address: Option<IpAddr>,
    ended: CancellationToken,
}

impl PresentPolicy {
    pub(crate) fn new(rules: &Rules, store: Arc<dyn Store>) -> Arc<Self> {
        let policy = Arc::new(Policy::new(&rules.networking, &rules.mcp_urls));
        let state =
            State { networking: rules.networking.clone(), policy, open: Vec::new(), is_watched: false };
        Arc::new(Self {
            source: rules.present.clone(),
            mcp_urls: rules.mcp_urls.clone(),
            store,
            tenant: rules.tenant.clone(),
            state: state.into(),
        })
    }

    pub(crate) fn last_read(&self) -> Arc<Policy> {
        lock(&self.state).policy.clone()
    }

    /// While its source cannot be read, the last policy holds.
    pub(crate) async fn read(&self) -> Arc<Policy> {
        let Some(source) = &self.source else { return self.last_read() };
        let present = source().await;
        let mut state = lock(&self.state);
        if let Some(networking) = present.filter(|present| *present != state.networking) {
            state.policy = Arc::new(Policy::new(&networking, &self.mcp_urls));
            state.networking = networking;
            state.end_refused();
        }
        state.policy.clone()
    }

    /// Makes a connection last only as long as the policy allows it.
    pub(crate) fn bind(self: &Arc<Self>, route: &Route, address: Option<IpAddr>, io: Io) -> Io {
        if self.source.is_none() || !route.is_by_policy {
            return io;
        }
        let ended = CancellationToken::new();
        let mut state = lock(&self.state);
        state.open.push(Open { target: route.target.clone(), address, ended: ended.clone() });
        if !std::mem::replace(&mut state.is_watched, true) {
            reinsman_task::spawn(self.clone().watch());
        }
        Box::new(Revocable {
            io,
            revoked: Box::pin(ended.clone().cancelled_owned()),
            _ended: ended.drop_guard(),
        })
    }

    /// The operator may have withdrawn a private network from the tenant.
    async fn end_ungranted(&self) {
        let open =
            Vec::from_iter(lock(&self.state).open.iter().filter_map(|Open { target, address, ended }| {
                Some((
                    Route::granted(target.clone(), Reach::Named),
                    ((*address)?, target.port).into(),
                    ended.clone(),
                ))
            }));
        for (route, address, ended) in open {
            if let Err(Error::Refused(_)) =
                grants::granted(&*self.store, &self.tenant, &route, vec![address]).await
            {
                ended.cancel();
            }
        }
    }

    async fn watch(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RECHECK).await;
            self.read().await;
            self.end_ungranted().await;
            let mut state = lock(&self.state);
            // The policy may have changed while a connection was being made.
            state.end_refused();
            if state.open.is_empty() {
                state.is_watched = false;
                return;
            }
        }
    }
}

impl State {
    fn end_refused(&mut self) {
        self.open.retain(|Open { target, address, ended }| {
            let permits = |reach| address.is_none_or(|address| self.policy.permits(target, reach, address));
            if !self.policy.reach(target).is_some_and(permits) {
                ended.cancel();
            }
            !ended.is_cancelled()
        });
    }
}

struct Revocable {
    io: Io,
    revoked: Pin<Box<WaitForCancellationFutureOwned>>,
    _ended: DropGuard,
}

impl Revocable {
    fn io(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut Io>> {
        match self.revoked.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::Error::other("the network policy no longer allows this connection")),
            Poll::Pending => Ok(Pin::new(&mut self.io)),
        }
    }
}

impl AsyncRead for Revocable {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.io(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Revocable {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io(context)?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io(context)?.poll_shutdown(context)
    }
}
