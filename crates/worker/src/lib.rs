//! Runs the tools of a self-hosted environment's sessions, in sandboxes on this machine. It makes every
//! connection itself, and knows nothing of models or of the log.
//!
//! The server keeps the intent to run each call, and the sandbox keeps its result. So this process, like
//! the harness, may be lost at any instant.

mod api;
mod assignment;
mod held;
mod memory;
mod relay;
mod sandbox;
mod skills;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use reinsman_live::Services;
use reinsman_protocol::{EnvironmentId, Networking, SESSION_NOT_FOUND, SessionId};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::{
    api::Api,
    held::{HeldItems, Item},
};

pub struct Config {
    /// The server's base URL.
    pub server: String,
    pub environment: EnvironmentId,
    pub key: String,
    /// A directory of this worker's alone, and the one that its [`Services`] were made with.
    pub data_dir: PathBuf,
    /// What its sandboxes may reach.
    pub networking: Networking,
    /// The MCP servers that it may relay, by URL, each with the headers to send there.
    pub mcp_servers: HashMap<String, BTreeMap<String, String>>,
    pub max_sessions: usize,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the server answered {status}: {message}")]
    Refused { status: u16, code: Option<String>, message: String },
    #[error("the server's answer is not understood: {0}")]
    Garbled(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

type Result<T, E = Error> = std::result::Result<T, E>;

struct Worker {
    config: Config,
    services: Services,
    held_items: HeldItems,
    /// With the environment key.
    api: Api,
    /// Tells the assignments whose sessions rest that there is no room for another.
    crowded: Notify,
}

/// Works until the server refuses the key. A server that cannot be reached is waited for.
/// `on_accepted` is called once it has taken the key.
pub async fn run(config: Config, services: Services, on_accepted: impl FnOnce()) -> Result<()> {
    let held_items = HeldItems::open(&config.data_dir)?;
    let api = Api::new(&services.egress, &config.server, &config.key, &held_items.worker_id);
    api.get::<Value>(&format!("/v1/environments/{}/work/stats", config.environment)).await?;
    on_accepted();
    let worker = Arc::new(Worker { config, services, held_items, api, crowded: Notify::new() });
    let _tidying = AbortOnDropHandle::new(reinsman_task::spawn(worker.clone().keep_tidy()));
    let begin = |item: Item| {
        (item.session, AbortOnDropHandle::new(reinsman_task::spawn(assignment::work(worker.clone(), item))))
    };
    let mut assignments: HashMap<_, _> = worker.held_items.held()?.into_iter().map(begin).collect();
    loop {
        assignments.retain(|_, assignment| !assignment.is_finished());
        if assignments.len() >= worker.config.max_sessions {
            worker.crowded.notify_waiters();
            tokio::time::sleep(Duration::from_millis(200)).await;
        } else if let Some(item) = worker.poll().await? {
            // Its lease ran out while the server was away. The calls go on in the sandbox.
            if let Some(earlier) = assignments.remove(&item.session) {
                earlier.abort();
                earlier.await.ok();
            }
            worker.held_items.hold(&item)?;
            // If another worker was quicker, the first heartbeat says so.
            worker.api.post::<Value>(&worker.path_of(&item, "ack"), json!({})).await.ok();
            assignments.extend([begin(item)]);
        }
    }
}

impl Worker {
    async fn poll(&self) -> Result<Option<Item>> {
        let path = format!("/v1/environments/{}/work/poll?block_ms=999", self.config.environment);
        self.api.get::<Option<Value>>(&path).await?.map(Item::read).transpose()
    }

    fn path_of(&self, item: &Item, route: &str) -> String {
        format!("/v1/environments/{}/work/{}/{route}", self.config.environment, item.id)
    }

    /// Erases the files of sessions that the server has deleted.
    async fn keep_tidy(self: Arc<Self>) {
        let sessions = self.services.sandboxes.session_dir(SessionId::random()).with_file_name("");
        loop {
            let names =
                Vec::from_iter(sessions.read_dir().into_iter().flatten().flatten().map(|it| it.file_name()));
            for session in names.iter().filter_map(|name| name.to_str()?.parse().ok()) {
                self.erase_if_deleted(session).await;
            }
            tokio::time::sleep(Duration::from_secs(3600)).await;
        }
    }

    /// Only the server's own code counts: a proxy may answer 404 to anything.
    async fn erase_if_deleted(&self, session: SessionId) {
        if let Err(Error::Refused { code: Some(code), .. }) =
            self.api.get::<Value>(&format!("/v1/sessions/{session}")).await
            && code == SESSION_NOT_FOUND
            && let Err(error) = self.services.sandboxes.discard(session).await
        {
            tracing::warn!("the files of {session} could not all be erased: {error}");
        }
    }
}
