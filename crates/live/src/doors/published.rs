//! Ports on this machine's loopback that lead into a sandbox.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Arc, Mutex},
    time::Duration,
};

use reinsman_protocol::SessionId;
use reinsman_sandbox::{Backend, Sandboxes};
use tokio::{io::copy_bidirectional, net::TcpListener, task::JoinSet};

use crate::lock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub inside: u16,
    pub outside: u16,
}

/// Dropping it closes the ports.
#[derive(Default)]
pub struct Published {
    ports: Vec<Port>,
    sandbox: Arc<Mutex<Option<SessionId>>>,
    listeners: Mutex<JoinSet<()>>,
}

impl Published {
    /// It takes the ports at once, so that one which is in use is known before any work.
    pub fn bind(ports: Vec<Port>, sandboxes: &Sandboxes) -> io::Result<Self> {
        let published = Self { ports, ..Self::default() };
        // With no sandbox, the agent's server takes that very port itself.
        let is_needed = |port: &&Port| sandboxes.backend() != Backend::None || port.inside != port.outside;
        for &Port { inside, outside } in published.ports.iter().filter(is_needed) {
            for listener in listen(outside).map_err(|error| explain(&error, inside, outside))? {
                let serving = serve(listener, inside, published.sandbox.clone(), sandboxes.clone());
                lock(&published.listeners).spawn(serving);
            }
        }
        Ok(published)
    }

    pub(super) fn ports(&self) -> &[Port] {
        &self.ports
    }

    pub(crate) fn both_ends(&self) -> Vec<u16> {
        self.ports.iter().flat_map(|port| [port.inside, port.outside]).collect()
    }

    pub(super) fn lead_to(&self, sandbox: SessionId) {
        *lock(&self.sandbox) = Some(sandbox);
    }

    pub(crate) async fn close(&self) {
        let mut listeners = std::mem::take(&mut *lock(&self.listeners));
        listeners.shutdown().await;
    }
}

/// A browser takes `localhost` for either address, so both must be ours.
fn listen(port: u16) -> io::Result<Vec<TcpListener>> {
    let at = |address: IpAddr| {
        let listener = std::net::TcpListener::bind((address, port))?;
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener)
    };
    let first = at(Ipv4Addr::LOCALHOST.into())?;
    match at(Ipv6Addr::LOCALHOST.into()) {
        Ok(second) => Ok(vec![first, second]),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        // The machine has no IPv6.
        Err(_) => Ok(vec![first]),
    }
}

fn explain(error: &io::Error, inside: u16, outside: u16) -> io::Error {
    let why = match error.kind() {
        io::ErrorKind::AddrInUse => "it is in use on this machine".to_owned(),
        _ => error.to_string(),
    };
    io::Error::other(format!("cannot publish on port {outside}: {why}. Choose another, as HOSTPORT:{inside}"))
}

async fn serve(
    listener: TcpListener,
    port: u16,
    sandbox: Arc<Mutex<Option<SessionId>>>,
    sandboxes: Sandboxes,
) {
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            // This process may be out of descriptors for a moment.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Some(sandbox) = *lock(&sandbox) else { continue };
        let sandboxes = sandboxes.clone();
        reinsman_task::spawn(async move {
            let mut server = sandboxes.connect(sandbox, port).await?;
            client.set_nodelay(true).ok()?;
            copy_bidirectional(&mut client, &mut server).await.ok()
        });
    }
}
