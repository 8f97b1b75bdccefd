//! What becomes of a CONNECT. Its first bytes tell TLS from plain HTTP and from other protocols.

use std::io::{self, Cursor};

use hyper::upgrade::OnUpgrade;
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;

use super::{Connection, splice, upgraded};
use crate::{
    Error, Gate, Result,
    audit::OpenRequest,
    dial::Io,
    hosts::{Host, Target},
};

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HELLO_BYTES: usize = 64 * 1024;

enum Plan {
    /// Pass the bytes along unread.
    Splice,
    /// Handle each request that comes through.
    Serve(Target),
}

pub(super) async fn run(gate: Gate, target: Target, client: OnUpgrade, host: Io, visit: OpenRequest) {
    match open(&gate, target, client, host).await {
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

async fn open(gate: &Gate, target: Target, client: OnUpgrade, mut host: Io) -> Result<(Plan, Io, Io)> {
    let mut client = upgraded(client).await.map_err(broke)?;
    let mut said = Vec::with_capacity(4096);
    let mut heard = Vec::new();
    // In some protocols the server speaks first.
    tokio::select! {
        read = client.read_buf(&mut said) => read.map_err(broke)?,
        read = host.read_buf(&mut heard) => {
            read.map_err(broke)?;
            return Ok((Plan::Splice, client, unread(heard, host)));
        }
    };
    let plan = match said.first() {
        Some(&TLS_HANDSHAKE) => {
            let name = server_name(&mut client, &mut said).await?;
            if name.is_some_and(|name| Host::parse(&name).as_ref() != Some(&target.host)) {
                return Err(Error::Refused(format!(
                    "the TLS handshake names a host other than {}",
                    target.host
                )));
            }
            if gate.0.secrets.bound_to(&target.host).await?.serves_sandbox() {
                let client = gate.0.shared.trust.impersonate(&target.host, unread(said, client)).await?;
                return Ok((Plan::Serve(target), client, host));
            }
            Plan::Splice
        }
        // Node's fetch, for one, tunnels plain HTTP too.
        Some(first)
            if (first.is_ascii_alphabetic() || first.is_ascii_whitespace()) && !said.starts_with(b"SSH-") =>
        {
            Plan::Serve(Target { tls: false, ..target })
        }
        _ => Plan::Splice,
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
