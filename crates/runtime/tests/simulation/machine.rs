//! A process as the runtime sees it: its clock, its effects and, on PostgreSQL, its place in the cluster.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use reinsman_egress::{Egress, Vault};
use reinsman_harness::Host;
use reinsman_model::Models;
use reinsman_protocol::{Files, ModelFacts, Session, SessionId, Timestamp};
use reinsman_runtime::{
    Effects, Performer,
    live::{Node, Services},
};
use reinsman_sandbox::{Lifetime, Sandboxes};
use reinsman_snapshot::Snapshots;
use reinsman_store::{Blobs, Lease};
use reinsman_telemetry::Telemetry;

use crate::{
    agent::EPOCH,
    performer::Actor,
    process::Process,
    weather::{Engine, MAX_PROCESSES},
};

pub(crate) struct Machine {
    pub process: Arc<Process>,
    /// The runtime finds its node among these, and uses no other of them here.
    services: Option<Services>,
}

/// The data directory of each node, which holds only its id.
static DATA_DIRS: LazyLock<[PathBuf; MAX_PROCESSES]> = LazyLock::new(|| {
    std::array::from_fn(|place| {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(node_id(place));
        if fs::read_to_string(dir.join("node.id")).ok() != Some(node_id(place)) {
            fs::create_dir_all(&dir).and_then(|()| fs::write(dir.join("node.id"), node_id(place))).unwrap();
        }
        dir
    })
});

pub(crate) fn node_id(place: usize) -> String {
    format!("node-{place}")
}

impl Machine {
    pub(crate) async fn start(process: Arc<Process>) -> std::io::Result<Self> {
        if process.world.weather.engine == Engine::Sqlite {
            return Ok(Self { process, services: None });
        }
        let dir = &DATA_DIRS[process.place()];
        let mut services = services(&process, dir);
        services.node = Some(Node::join(&services, dir).await?);
        Ok(Self { process, services: Some(services) })
    }

    pub(crate) fn node(&self) -> Option<String> {
        self.services.as_ref().map(|_| node_id(self.process.place()))
    }
}

fn services(store: &Arc<Process>, dir: &Path) -> Services {
    let (backend, placement, linger, limits) = Default::default();
    let (data_dir, lifetime) = (dir.to_owned(), Lifetime::EndWithProcess);
    let sandboxes = reinsman_sandbox::Config { data_dir, backend, placement, linger, lifetime, limits };
    let (vault, (trust_ca, upstream, rate_limit)) =
        (Vault::new(store.clone(), None, dir).unwrap(), Default::default());
    let egress = reinsman_egress::Config {
        store: store.clone(),
        vault,
        data_dir: dir.into(),
        trust_ca,
        upstream,
        rate_limit,
    };
    Services {
        store: store.clone(),
        blobs: Blobs::new(dir),
        snapshots: Snapshots::new(dir),
        models: Models::new(Default::default()),
        sandboxes: Sandboxes::new(sandboxes).unwrap(),
        egress: Egress::new(egress).unwrap(),
        telemetry: TELEMETRY.clone(),
        searxng: None,
        node: None,
    }
}

static TELEMETRY: LazyLock<Telemetry> = LazyLock::new(|| Telemetry::from_vars(|_| None).unwrap());

impl Host for Machine {
    fn check_model(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn facts(&self, _: &str) -> ModelFacts {
        ModelFacts {
            window_tokens: 200_000,
            priced: true,
            companion: "small".into(),
            ..ModelFacts::default()
        }
    }

    fn can_search(&self, _: &str) -> bool {
        false
    }

    fn workdir(&self, _: &Session) -> String {
        "/workspace".into()
    }

    fn is_clustered(&self) -> bool {
        self.services.is_some()
    }
}

#[async_trait]
impl Effects for Machine {
    fn now(&self) -> Timestamp {
        EPOCH + Duration::from_millis(self.process.world.now() + self.process.skew)
    }

    fn seed(&self) -> u64 {
        self.process.world.roll(0..u64::MAX)
    }

    fn checkpoint_interval(&self) -> u64 {
        self.process.world.weather.checkpoint_interval
    }

    fn performer(self: Arc<Self>, lease: Lease) -> Arc<dyn Performer> {
        Arc::new(Actor::new(self, lease))
    }

    async fn snapshot(&self, session: &Session) -> Result<Files, String> {
        self.process.step(Some(session.id)).await;
        Ok(Files { workspace: self.process.world.now().to_string(), outputs: None })
    }

    async fn restore(&self, session: &Session, _: &Files) -> Result<Vec<PathBuf>, String> {
        self.process.step(Some(session.id)).await;
        if self.process.world.roll(0..4) == 0 { Err("the disk is full".into()) } else { Ok(Vec::new()) }
    }

    async fn requests_since(&self, session: SessionId, _: Timestamp) -> reinsman_store::Result<Vec<String>> {
        self.process.step(Some(session)).await;
        Ok(Vec::new())
    }

    async fn retire(&self, session: SessionId) {
        self.process.step(Some(session)).await;
        self.process.world.state().hands.kill(session);
    }

    async fn discard(&self, session: SessionId) {
        self.retire(session).await;
    }

    fn services(&self) -> Option<&Services> {
        self.services.as_ref()
    }
}
