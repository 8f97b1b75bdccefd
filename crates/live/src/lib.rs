//! The effects as they really happen: models, sandboxes, the network and the user's files.

mod agent_times;
mod arrival;
mod container;
mod departure;
mod doors;
mod files;
mod links;
mod mcp;
mod memory;
mod model;
mod mounts;
mod network;
mod node;
mod packages;
mod performer;
mod protect;
mod replay;
mod restored;
mod sandbox;
#[cfg(feature = "scripts")]
mod scripts;
mod served;
mod spending;
mod survey;
mod tenant;
mod web;
mod work;
mod workspace;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use reinsman_connectors::McpEntry;
use reinsman_egress::{Ask, Egress, Secret};
use reinsman_harness::{ContextView, Host, Ruling};
use reinsman_history::SnapshotStore;
use reinsman_model::{Model, Models};
use reinsman_outside::{OutsideHarnesses, OwnHarness};
use reinsman_protocol::{
    Edit, Entry, Files, HandId, ModelError, ModelFacts, Object, Place, Session, SessionId, Timestamp,
    Unrestored, lock,
};
use reinsman_resources::outbox;
use reinsman_runtime::{Effects, Node, Performer};
use reinsman_sandbox::{Backend, Sandboxes};
use reinsman_snapshot::{Look, Snapshots};
use reinsman_store::{Blobs, Lease, Page, Store, Write};
use reinsman_telemetry::Telemetry;

pub use self::{
    agent_times::AgentTimes,
    departure::back_up_files,
    doors::{AddedDirectory, Doors, Mirrors, Port, Published},
    links::unshare_files,
    memory::{Memory, NEW_NOTES},
    mounts::mirror,
    network::Gated,
    node::NodeFiles,
    replay::{Diverged, Divergence, Replay, Replayed},
    restored::note_unfinished,
    sandbox::{Sandbox, spec as sandbox_spec},
    served::Records,
    survey::PersonalFolders,
};

/// The working directory of a served session.
pub const WORKSPACE: &str = "/workspace";

pub struct Live {
    services: Services,
    owner: Owner,
    local_servers: Mutex<mcp::LocalServers>,
    accounts: spending::Accounts,
    periods: agent_times::OpenPeriods,
    outside_harnesses: OutsideHarnesses,
    /// The few sandboxes in someone's directory that have paths to protect.
    protected: Mutex<HashMap<SessionId, (HandId, Vec<PathBuf>)>>,
}

/// What all sessions of a process share.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn Store>,
    pub blobs: Blobs,
    pub snapshots: Snapshots,
    /// Paths in someone's directory that an agent may change although they are too large for a snapshot.
    pub unprotected: Vec<PathBuf>,
    pub models: Models,
    pub sandboxes: Sandboxes,
    pub egress: Egress,
    pub telemetry: Telemetry,
    /// The base URL of a SearXNG instance, for `web_search`.
    pub searxng: Option<String>,
    /// This machine in its cluster, if it is in one.
    pub node: Option<NodeFiles>,
}

/// What the owner of this process adds for sessions in their own directories. None of it is stored.
#[derive(Default)]
pub struct Owner {
    /// The hosts that their sandboxes may reach.
    pub allowed_hosts: Vec<String>,
    pub doors: Doors,
    pub secrets: Vec<Secret>,
    pub ask: Option<Ask>,
    /// Each, or why it cannot be used.
    pub mcp_servers: BTreeMap<String, Result<McpEntry, String>>,
    /// Models of their own, by name.
    pub models: HashMap<String, (Arc<dyn Model>, ModelFacts)>,
    /// In place of `.agent/memory`.
    pub memory: Option<Arc<dyn Memory>>,
    pub interventions: Vec<Intervene>,
    pub shrink: Option<Shrink>,
    /// For `kind: own`.
    pub harness: Option<Arc<dyn OwnHarness>>,
    /// Where their own instructions and skills are, if sessions are to have them.
    pub personal: Option<PersonalFolders>,
    /// Whether they allow things with flags, and not in a program.
    pub is_command_line: bool,
    /// Whether the process ends with the turn, and its background jobs with it.
    pub has_one_turn: bool,
    /// In place of ours, for the built-in tools.
    pub sandbox: Option<Arc<dyn Sandbox>>,
}

pub type Intervene = Arc<dyn Fn(&str, &Object) -> Ruling + Send + Sync>;
pub type Shrink = Arc<dyn Fn(&ContextView<'_>) -> Option<Edit> + Send + Sync>;

impl Services {
    pub fn snapshot_store(&self) -> SnapshotStore {
        SnapshotStore {
            local: self.snapshots.clone(),
            store: self.store.clone(),
            blobs: self.blobs.clone(),
            is_shared: self.node.is_some() && self.blobs.are_shared(),
        }
    }

    /// Clears up after the deletions that a crash or a failing disk cut short.
    pub async fn finish_deletions(&self) -> reinsman_history::Result<()> {
        for session in self.snapshot_store().unfinished_deletions().await? {
            self.erase(session).await;
        }
        Ok(self.store.erase_leftovers().await?)
    }

    /// While any files of a deleted session are left, its deletion stays unfinished.
    async fn erase(&self, session: SessionId) {
        self.discard(session).await;
        if self.sandboxes.all_of(session).any(|sandbox| self.sandboxes.session_dir(sandbox).exists()) {
            self.snapshot_store().note_loose_snapshots().await;
        } else {
            self.snapshot_store().finish_deletion(session).await;
        }
    }

    async fn discard(&self, session: SessionId) {
        for sandbox in self.sandboxes.all_of(session) {
            self.snapshots.stop_watching(&self.sandboxes.session_dir(sandbox));
            if let Err(error) = self.sandboxes.discard(sandbox).await {
                tracing::warn!("the files of {session} could not all be erased: {error}");
            }
        }
    }

    /// Writes what is left of the audit trail and sends the last spans. Call it before the process exits.
    pub async fn flush(&self) {
        tokio::join!(self.egress.flush(), self.telemetry.shutdown());
    }
}

impl Live {
    pub fn new(services: Services, owner: Owner) -> Arc<Self> {
        Arc::new(Self {
            periods: agent_times::OpenPeriods::new(services.sandboxes.data_dir()),
            services,
            owner,
            local_servers: Mutex::default(),
            accounts: spending::Accounts::default(),
            outside_harnesses: OutsideHarnesses::default(),
            protected: Mutex::default(),
        })
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Ends a session's sandbox and erases its own files. Someone's directory is never touched.
    pub async fn discard(&self, session: SessionId) {
        self.outside_harnesses.dismiss(session);
        self.services.discard(session).await;
    }

    async fn end_sandboxes(&self, session: SessionId) {
        self.outside_harnesses.dismiss(session);
        for sandbox in self.services.sandboxes.all_of(session) {
            self.services.sandboxes.close(sandbox).await;
        }
    }

    /// Ends the sandboxes and MCP servers of this process, and writes what is left of the audit trail.
    pub async fn close(&self) {
        self.outside_harnesses.dismiss_all();
        let servers = std::mem::take(&mut *lock(&self.local_servers));
        for sandbox in servers.stop().await {
            self.discard(sandbox).await;
        }
        self.owner.doors.published.close().await;
        self.services.sandboxes.close_all().await;
        self.periods.end();
        self.services.flush().await;
    }
}

impl Host for Live {
    fn check_model(&self, model: &str) -> Result<(), ModelError> {
        if self.owner.models.contains_key(model) {
            return Ok(());
        }
        self.services.models.check(model)
    }

    fn facts(&self, model: &str) -> ModelFacts {
        self.owner
            .models
            .get(model)
            .map_or_else(|| self.services.models.facts(model), |(_, facts)| facts.clone())
    }

    fn can_search(&self, model: &str, place: &Place) -> bool {
        self.has_search_engine(model, place)
    }

    /// A lent container has a network of its own, which a fetch from this process would not have.
    fn can_fetch(&self, session: &Session) -> bool {
        self.services.sandboxes.lent_to(session.id).is_none() || self.chosen_hosts().next().is_some()
    }

    fn has_script_engine(&self) -> bool {
        cfg!(feature = "scripts")
    }

    fn workdir(&self, session: &Session) -> String {
        if let Some(workdir) = self.services.sandboxes.lent_to(session.id).and_then(|it| it.workdir) {
            return workdir;
        }
        match &session.place {
            Place::DirectoryCopy(_) | Place::Environment(_) | Place::Copy { .. }
                if self.services.sandboxes.backend() == Backend::None && session.self_hosted.is_none() =>
            {
                self.workspace(session).display().to_string()
            }
            Place::Directory(directory) | Place::DirectoryCopy(directory) => directory.display().to_string(),
            Place::Environment(_) | Place::Copy { .. } => WORKSPACE.into(),
        }
    }

    fn can_mount(&self) -> bool {
        self.services.sandboxes.backend() != Backend::None
    }

    fn is_clustered(&self) -> bool {
        self.services.node.is_some()
    }

    fn has_own_harness(&self) -> bool {
        self.owner.harness.is_some()
    }

    fn intervene(&self, tool: &str, input: &Object) -> Vec<Ruling> {
        let mut rulings = Vec::new();
        for intervention in &self.owner.interventions {
            let ruling = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| intervention(tool, input)));
            rulings.push(ruling.unwrap_or_else(|_| Ruling::Deny("an intervention failed.".into())));
            if matches!(rulings.last(), Some(Ruling::Deny(_))) {
                break;
            }
        }
        rulings
    }

    fn shrink(&self, view: &ContextView<'_>) -> Option<Edit> {
        self.owner.shrink.as_ref()?(view)
    }
}

#[async_trait]
impl Effects for Live {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn seed(&self) -> u64 {
        SessionId::random().bits() as u64
    }

    fn build(&self) -> Option<&str> {
        Some(env!("FOLD_DIGEST"))
    }

    async fn owed_for(
        &self,
        session: &Session,
        entries: &[Arc<Entry>],
    ) -> reinsman_store::Result<Vec<Write>> {
        outbox::owed_for(&*self.services.store, session, entries).await
    }

    async fn share(
        &self,
        session: SessionId,
        files: &Files,
        known: Option<&Files>,
    ) -> reinsman_store::Result<()> {
        match self.services.snapshot_store().shared_packs() {
            Some(packs) => packs.share(session, files, known).await,
            None => Ok(()),
        }
    }

    fn performer(self: Arc<Self>, lease: Lease) -> Arc<dyn Performer> {
        Arc::new(performer::SessionPerformer::new(self, lease))
    }

    async fn snapshot(&self, session: &Session) -> io::Result<Files> {
        self.check_is_here(session).await?;
        self.take_snapshot(session, Look::Exhaustive).await
    }

    async fn check_kept(&self, files: &Files) -> io::Result<()> {
        self.services.snapshot_store().holding([files]).await.map(drop).map_err(io::Error::other)
    }

    async fn restore(
        &self,
        session: &Session,
        files: &Files,
        found: Option<&Files>,
    ) -> io::Result<Vec<Unrestored>> {
        self.restore_files(session, files, found).await
    }

    async fn requests_since(
        &self,
        session: SessionId,
        since: Timestamp,
    ) -> reinsman_store::Result<Vec<String>> {
        let audit =
            self.services.egress.audit(session, Page { since: Some(since), ..Page::default() }).await?;
        let changing = audit
            .iter()
            .filter(|request| request.allowed && !["GET", "HEAD"].contains(&request.method.as_str()));
        Ok(changing.map(|request| format!("a {} request to {}", request.method, request.host)).collect())
    }

    async fn retire(&self, session: SessionId) {
        self.end_sandboxes(session).await;
    }

    async fn erase(&self, session: SessionId) {
        self.outside_harnesses.dismiss(session);
        self.services.erase(session).await;
    }

    fn node(&self) -> Option<&Node> {
        self.services.node.as_ref().map(|files| &files.node)
    }

    fn has_files(&self, session: SessionId) -> bool {
        self.services.node.as_ref().is_some_and(|files| files.has_files(session))
    }

    async fn sessions_with_files(&self) -> Vec<SessionId> {
        match &self.services.node {
            Some(files) => files.sessions().await,
            None => Vec::new(),
        }
    }

    async fn hand_over(&self, session: SessionId) {
        if let Err(error) = self.save_for_the_next_node(session).await {
            tracing::warn!("the latest files of {session} are on this node alone: {error}");
        }
    }

    async fn forget(&self, session: SessionId) {
        if let Err(error) = self.give_up_copy(session).await {
            tracing::warn!("the files of {session} could not all be erased: {error}");
        }
    }
}
