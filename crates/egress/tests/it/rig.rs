//! A store, a vault and a proxy in a temporary directory.

use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use reinsman_egress::*;
use reinsman_protocol::{Agent, CredentialId, EnvironmentId, Networking, Place, Session, SessionId, VaultId};
use reinsman_store::{Page, Record, SqliteStore, Store, Write};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{io::DuplexStream, process::Command};

use crate::host::{TLS, listen};

pub(crate) const SECRET: &str = "real-secret-4be07c19d2";

pub(crate) struct Rig {
    pub dir: TempDir,
    pub store: Arc<dyn Store>,
    pub vault: Vault,
    pub egress: Egress,
    pub session: SessionId,
    pub vault_id: VaultId,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("hosts.pem"), format!("\u{feff}{}", TLS.0.replace('\n', "\r\n")))
            .unwrap();
        let store: Arc<dyn Store> = Arc::new(SqliteStore::open(dir.path()).unwrap());
        let vault = Vault::new(store.clone(), Some(&key(1)), dir.path()).unwrap();
        let session =
            Session::new(Agent::new("tester", "claude-test"), Place::Environment(EnvironmentId::random()));
        let (id, Change { mut writes, record }) =
            (session.id, vault.create(&json!({"display_name": "test"}).into()).unwrap());
        writes.push(Write::CreateSession(Box::new(session)));
        store.commit(writes).await.unwrap();
        let egress = Egress::new(config(&dir, store.clone(), vault.clone())).unwrap();
        Self { dir, store, vault, egress, session: id, vault_id: id_of(&record) }
    }

    /// The settings of another process on the same data.
    pub(crate) fn config(&self, keys: &str) -> Config {
        let store = Arc::new(SqliteStore::open(self.dir.path()).unwrap());
        config(&self.dir, store.clone(), Vault::new(store, Some(keys), self.dir.path()).unwrap())
    }

    pub(crate) async fn commit(&self, change: Result<Change, VaultError>) -> Record {
        let Change { writes, record } = change.unwrap();
        self.store.commit(writes).await.unwrap();
        record
    }

    pub(crate) async fn add(&self, auth: Value) -> CredentialId {
        id_of(
            &self
                .commit(self.vault.create_credential(self.vault_id, &json!({"auth": auth}).into()).await)
                .await,
        )
    }

    pub(crate) fn rules(&self, hosts: &[&str]) -> Rules {
        Rules { vault_ids: vec![self.vault_id], ..Rules::new(self.session, limited(hosts)) }
    }

    /// A gate that allows both names of loopback.
    pub(crate) fn gate(&self) -> Gate {
        self.egress.gate(self.rules(&["localhost", "127.0.0.1"]))
    }

    pub(crate) async fn audit(&self) -> Vec<AuditEntry> {
        self.egress.audit(self.session, Page::default()).await.unwrap()
    }

    pub(crate) fn files_holding(&self, text: &str) -> String {
        let grep = std::process::Command::new("grep").args(["-rlF", text]).arg(self.dir.path()).output();
        String::from_utf8(grep.unwrap().stdout).unwrap()
    }
}

fn config(dir: &TempDir, store: Arc<dyn Store>, vault: Vault) -> Config {
    let (data_dir, trust_ca) = (dir.path().to_owned(), vec![dir.path().join("hosts.pem")]);
    Config {
        store,
        vault,
        data_dir,
        trust_ca,
        upstream: UpstreamProxy::default(),
        rate_limit: RateLimit::default(),
    }
}

pub(crate) fn key(byte: u8) -> String {
    BASE64_STANDARD.encode([byte; 32])
}

pub(crate) fn id_of<T: serde::de::DeserializeOwned>(record: &Record) -> T {
    T::deserialize(json!(record.id)).unwrap()
}

pub(crate) fn limited(hosts: &[&str]) -> Networking {
    let allowed_hosts = hosts.iter().map(|host| host.to_string()).collect();
    Networking::Limited { allowed_hosts, allow_mcp_servers: false, allow_package_managers: false }
}

/// `TOKEN`, bound to one host.
pub(crate) fn variable(value: &str, host: &str) -> Value {
    let networking = json!({"type": "limited", "allowed_hosts": [host]});
    json!({"type": "environment_variable", "secret_name": "TOKEN", "secret_value": value, "networking": networking})
}

pub(crate) async fn placeholder(gate: &Gate) -> String {
    gate.sandbox_setup().await.unwrap().env.into_iter().find(|(name, _)| name == "TOKEN").unwrap().1
}

/// Runs a script in an empty directory with the variables that a sandbox has, and gives all that it prints.
pub(crate) async fn shell(gate: &Gate, script: &str) -> String {
    let (setup, home, gate) =
        (gate.sandbox_setup().await.unwrap(), tempfile::tempdir().unwrap(), gate.clone());
    let address = listen(move |stream| {
        let gate = gate.clone();
        async move { gate.serve(stream).await }
    });
    let proxy = format!("http://{}", address.await);
    let bundle = setup.ca_bundle.to_str().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {script}")])
        .current_dir(&home)
        .env_clear()
        .envs([("PATH", std::env::var_os("PATH").unwrap()), ("HOME", home.path().into())])
        .envs([("http_proxy", &proxy), ("https_proxy", &proxy)])
        .envs(setup.env.iter().map(|(name, value)| (name, value.replace(CA_BUNDLE_INSIDE, bundle))))
        .output();
    String::from_utf8_lossy(&output.await.unwrap().stdout).into_owned()
}

/// A sandbox's raw connection to the proxy.
pub(crate) fn connect(gate: &Gate) -> DuplexStream {
    let (gate, (ours, theirs)) = (gate.clone(), tokio::io::duplex(1 << 16));
    tokio::spawn(async move { gate.serve(theirs).await });
    ours
}

pub(crate) async fn fetch(gate: &Gate, url: &str, purpose: Purpose) -> Result<String, Error> {
    let response = gate.fetch(Request::get(url).body(Bytes::new()).unwrap(), purpose).await?;
    let body = response.into_body().collect().await.map_err(|error| Error::Failed(error.to_string()))?;
    Ok(String::from_utf8(body.to_bytes().into()).unwrap())
}
