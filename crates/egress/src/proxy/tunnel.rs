//! What becomes of a CONNECT. Its first bytes tell TLS from plain HTTP and from other protocols.

use std::{
    io::{self, Cursor},
    time::Duration,
};

use hyper::upgrade::OnUpgrade;
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;

use super::{Connection, opening::Opening, splice, upgraded};
use crate::{
    Error, Gate, Result,
    audit::OpenRequest,
    dial::{Io, Route},
    hosts::{Host, Target},
};

/// How long a client may pause in a first line that could still become HTTP's.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_HELLO_BYTES: usize = 64 * 1024;

enum Plan {
    /// Pass the bytes along unread.
    Splice,
    /// Handle each request that comes through.
    Serve(Target),
}

pub(super) async fn run(gate: Gate, route: Route, client: OnUpgrade, host: Io, visit: OpenRequest) {
    match open(&gate, route, client, host).await {
        Ok((Plan::Splice, client, host)) => {
            drop(visit);
            splice(client, host).await.ok();
        }
        Ok((Plan::Serve(target), client, host)) => {
            visit.discard();
            Connection::serve(gate, client, Some(target), Some(host)).await;
        }
        Err(error) => drop(visit.end::<()>(Err(error))),
    }
}

async fn open(gate: &Gate, route: Route, client: OnUpgrade, mut host: Io) -> Result<(Plan, Io, Io)> {
    let Route { target, is_direct, .. } = route;
    let mut client = upgraded(client).await.map_err(broke)?;
    let has_secrets = async || Ok::<_, Error>(gate.0.secrets.bound_to(&target).await?.serves_sandbox());
    // A port of this machine is one service, by whichever of its names a request calls it.
    if is_direct && target.host.is_loopback() && !has_secrets().await? {
        return Ok((Plan::Splice, client, host));
    }
    // There, no request may get past the check of its host or the scrubbing of its reply.
    let is_strict = async || Ok::<_, Error>(target.has_web_port() || has_secrets().await?);
    let mut said = Vec::with_capacity(4096);
    let mut heard = Vec::new();
    let opening = loop {
        if let Some(opening) = Opening::of(&said) {
            break opening;
        }
        let may_pause = !said.is_empty() && !is_strict().await?;
        let is_silent = said.is_empty();
        tokio::select! {
            read = client.read_buf(&mut said) => if read.map_err(broke)? == 0 { break Opening::Other },
            // In some protocols the server speaks first.
            read = host.read_buf(&mut heard), if is_silent || may_pause => {
                read.map_err(broke)?;
                return Ok((Plan::Splice, unread(said, client), unread(heard, host)));
            }
            () = tokio::time::sleep(PAUSE), if may_pause => break Opening::Other,
        }
    };
    let plan = match opening {
        Opening::Tls => {
            let name = server_name(&mut client, &mut said).await?;
            if name.is_some_and(|name| Host::parse(&name).as_ref() != Some(&target.host)) {
                return Err(Error::Refused(format!(
                    "the TLS handshake names a host other than {}",
                    target.host
                )));
            }
            if has_secrets().await? {
                let client = gate.0.shared.trust.impersonate(&target.host, unread(said, client)).await?;
                return Ok((Plan::Serve(target), client, host));
            }
            Plan::Splice
        }
        Opening::Http2 if !is_strict().await? => Plan::Splice,
        Opening::Http | Opening::Http2 => Plan::Serve(Target { tls: false, ..target }),
        Opening::Other => Plan::Splice,
    };
    Ok((plan, unread(said, client), host))
}

/// Reads the rest of a TLS ClientHello into `said`, and gives the name that it asks for.
async fn server_name(client: &mut Io, said: &mut Vec<u8>) -> Result<Option<String>> {
    let malformed = || Error::Refused("the TLS handshake is malformed".into());
    let mut acceptor = Acceptor::default();
    let mut fed = 0;
    loop {
        if fed == said.len() && (fed > MAX_HELLO_BYTES || client.read_buf(said).await.map_err(broke)? == 0) {
            return Err(malformed());
        }
        fed += acceptor.read_tls(&mut &said[fed..]).map_err(|_| malformed())?;
        if let Some(accepted) = acceptor.accept().map_err(|_| malformed())? {
            return Ok(accepted.client_hello().server_name().map(str::to_owned));
        }
    }
}

/// `io` with the bytes that were read from it put back.
fn unread(bytes: Vec<u8>, io: Io) -> Io {
    let (reader, writer) = tokio::io::split(io);
    Box::new(tokio::io::join(Cursor::new(bytes).chain(reader), writer))
}

fn broke(error: io::Error) -> Error {
    Error::failed("the tunnel broke", &error)
}
