//! A session's gate to the network, through which its sandbox and its brain's tools both go.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use reinsman_connectors::{Body, Http, HttpError, McpLaunch};
use reinsman_egress::{Gate, PresentNetworking, Purpose};
use reinsman_protocol::{
    EnvironmentConfig, EnvironmentId, Fault, McpServer, Networking, Online, Place, Resource, Session,
};
use reinsman_resources::environments::Environment;
use reinsman_sandbox::Tunnel;
use reinsman_store::Store;

use super::{Live, performer::SessionPerformer};

#[derive(Default)]
pub(super) struct CachedGate(tokio::sync::Mutex<Option<MadeGate>>);

/// A gate, and what it was made from that can change.
type MadeGate = (Gate, (Networking, Vec<String>, Vec<Resource>));

impl SessionPerformer {
    pub(super) async fn gate(&self, session: &Session) -> Result<Gate, Fault> {
        let networking = self.live.networking(session).await?;
        let mut cached = self.gate.0.lock().await;
        let mcp_urls = self.live.mcp_urls(session);
        let made_from = (networking.clone(), mcp_urls.clone(), session.resources.clone());
        if let Some((gate, _)) = cached.as_ref().filter(|(_, earlier)| *earlier == made_from) {
            return Ok(gate.clone());
        }
        let mut rules = self.rules(session, networking).await?;
        rules.present = self.live.present_networking(&session.place);
        rules.published_ports = self.live.owner.doors.published.both_ends();
        rules.mcp_urls = mcp_urls;
        rules.vault_ids.clone_from(&session.vault_ids);
        rules.resources.clone_from(&session.resources);
        rules.secrets.clone_from(&self.live.owner.secrets);
        rules.ask.clone_from(&self.live.owner.ask);
        rules.local = Some(self.live.outside_harnesses.model_endpoint(session.id));
        Ok(cached.insert((self.live.services.egress.gate(rules), made_from)).0.clone())
    }

    pub(super) async fn sandbox_gate(&self, session: &Session) -> Result<Gate, Fault> {
        let Place::Copy { online: Online::WebTools, .. } = session.place else {
            return self.gate(session).await;
        };
        let rules = self.rules(session, self.live.sandbox_networking(session).await?).await?;
        Ok(self.live.services.egress.gate(rules))
    }
}

impl Live {
    pub(super) async fn networking(&self, session: &Session) -> Result<Networking, Fault> {
        let environment = match session.place {
            // Only the installer of its packages gets the original's network.
            Place::Copy { online: Online::Nothing, .. } => only(Vec::new(), false),
            _ => self.environment(&session.place).await?,
        };
        Ok(environment.networking)
    }

    /// What its commands may reach, which in a copy may be less than its web tools may.
    pub(super) async fn sandbox_networking(&self, session: &Session) -> Result<Networking, Fault> {
        match session.place {
            Place::Copy { online: Online::WebTools, .. } => Ok(only(Vec::new(), false).networking),
            _ => self.networking(session).await,
        }
    }

    /// What a sandbox in this place has and may reach. A deleted environment allows nothing.
    pub(super) async fn environment(&self, place: &Place) -> Result<EnvironmentConfig, Fault> {
        let id = match *place {
            Place::Environment(id) => id,
            Place::Directory(_) | Place::DirectoryCopy(_) => {
                return Ok(only(self.owner.allowed_hosts.clone(), true));
            }
            Place::Copy { of, .. } => {
                let original = self.services.store.session(of).await?;
                let Some(original) = original else { return Ok(only(Vec::new(), false)) };
                return Box::pin(self.environment(&original.session.place)).await;
            }
        };
        stored_environment(&*self.services.store, id).await
    }

    /// Only an environment's networking can change while a sandbox runs.
    pub(super) fn present_networking(&self, place: &Place) -> Option<PresentNetworking> {
        if !matches!(place, Place::Environment(_) | Place::Copy { online: Online::Everything, .. }) {
            return None;
        }
        let (store, place) = (self.services.store.clone(), place.clone());
        Some(Arc::new(move || {
            let (store, mut place) = (store.clone(), place.clone());
            let present = async move {
                if let Place::Copy { of, .. } = place {
                    place = store.session(of).await.ok()??.session.place;
                }
                let Place::Environment(id) = place else { return None };
                Some(stored_environment(&*store, id).await.ok()?.networking)
            };
            present.boxed()
        }))
    }

    fn mcp_urls(&self, session: &Session) -> Vec<String> {
        let servers = session.agent.with_team().flat_map(|agent| &agent.mcp_servers);
        let urls = servers.filter_map(|server| match server {
            McpServer::Url { url, .. } => Some(url.clone()),
            McpServer::Local { name } => match &self.owner.mcp_servers.get(name)?.as_ref().ok()?.launch {
                McpLaunch::Remote { url, .. } => Some(url.clone()),
                McpLaunch::Stdio { .. } => None,
            },
        });
        urls.collect()
    }
}

async fn stored_environment(store: &dyn Store, id: EnvironmentId) -> Result<EnvironmentConfig, Fault> {
    let stored = store.document::<Environment>(&id.to_string()).await?;
    Ok(stored.map_or_else(|| only(Vec::new(), false), |it| it.config))
}

fn only(allowed_hosts: Vec<String>, allow_mcp_servers: bool) -> EnvironmentConfig {
    let networking = Networking::Limited { allowed_hosts, allow_mcp_servers, allow_package_managers: false };
    EnvironmentConfig { networking, ..EnvironmentConfig::default() }
}

/// Serves each connection that a sandbox makes to its proxy.
pub(super) fn tunnel(gate: Gate) -> Tunnel {
    Arc::new(move |connection| {
        let gate = gate.clone();
        reinsman_task::spawn(async move { gate.serve(connection).await });
    })
}

/// The brain's own requests, for one purpose.
pub struct Gated(pub Gate, pub Purpose);

#[async_trait]
impl Http for Gated {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Body>, HttpError> {
        self.0.fetch(request, self.1).await.map_err(|error| match error {
            reinsman_egress::Error::Refused(_) => HttpError::NotAllowed(error.to_string()),
            _ => HttpError::Failed(error.to_string()),
        })
    }
}
