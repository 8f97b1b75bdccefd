//! The launcher for sandboxes that another program makes: containers, pods, and those on a host over SSH.
//!
//! An [`Engine`] is only a way to start the hand and to run a command beside it. That command is the hand's
//! relay, whose standard streams are then the one connection.

mod borrowed;
mod container;
mod kubernetes;
mod program;
mod relay;
mod ssh;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use reinsman_hand::{Carrier, RELAY_MARK, Setup, Startup, ToHand, lock};
use reinsman_protocol::{HandId, SessionId};
use reinsman_task::spawn_blocking;
use tokio::{process::Command, time::sleep};

pub use self::borrowed::{Blueprint, Container};
pub(crate) use self::kubernetes::check_network;
use self::{program::Program, relay::Relay};
use crate::{
    Backend, Config, Error, Lifetime, Limits, Spec, Tunnel, Workspace,
    link::{Ending, Link, greeting},
    local::{self, HAND_SIZE, USUAL_PATH, View, unpack_hand},
    mirror::{self, Job, Mirror},
};

/// What marks our containers and pods, as a key and a value.
const LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "reinsman");

/// How long a sandbox has to start, which may include pulling its image.
const START_TIME: Duration = Duration::from_mins(10);

const COLLECT_EVERY: Duration = Duration::from_mins(10);

/// How long a sandbox that the engine calls alive is tried, and an engine that should have one.
const PATIENCE: Duration = Duration::from_secs(20);

/// Where the hand and its socket are in a container.
const HAND_DIR: &str = "/run/reinsman";

#[async_trait]
trait Engine: Send + Sync {
    async fn state(&self, name: &str) -> Result<State, Error>;

    /// Makes the sandbox, and gives the command that reads the hand from its input, starts it and relays.
    async fn create(&self, name: &str, plan: &Plan<'_>) -> Result<Command, Error>;

    /// The command that relays to a live hand.
    fn attach(&self, name: &str) -> Command;

    async fn remove(&self, name: &str) -> Result<(), Error>;

    /// Removes what is left of sandboxes whose hands have ended or never began.
    async fn collect(&self) -> Result<(), Error>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Absent,
    /// It may hold a live hand.
    Running,
    /// It holds none, and takes up the name.
    Stale,
    /// Only trying tells, and making a sandbox replaces any of its name.
    Unknown,
}

struct Plan<'a> {
    spec: &'a Spec,
    view: &'a View,
    /// For the kernel to enforce. The hand's watchdog acts first, and leaves room for the hand and its relay.
    ceiling: Limits,
}

#[derive(Clone)]
pub(crate) struct Launcher {
    local: local::Launcher,
    program: Arc<Program>,
    engine: Arc<dyn Engine>,
    collected_at: Arc<Mutex<Option<Instant>>>,
}

impl Launcher {
    /// `None` for a backend of this machine's.
    pub(crate) fn new(local: &local::Launcher) -> Option<Self> {
        let Config { backend, placement, .. } = local.config.clone();
        let program = Arc::new(Program::of(backend)?);
        let engine: Arc<dyn Engine> = match backend {
            Backend::Kubernetes => Arc::new(kubernetes::Cluster::new(program.clone(), placement)),
            Backend::Ssh => Arc::new(ssh::Host { program: program.clone(), placement }),
            _ => Arc::new(container::Containers { program: program.clone(), placement, backend }),
        };
        Some(Self { local: local.clone(), program, engine, collected_at: Arc::default() })
    }

    /// Call it before any work for a spec.
    pub(crate) fn admit(&self, spec: &Spec) -> Result<(), Error> {
        let (Workspace::Directory(dir) | Workspace::CopyOf(dir)) = &spec.workspace else { return Ok(()) };
        self.local.config.backend.check_directories()?;
        self.program.distrust(&dir.canonicalize().map_err(crate::about(dir))?);
        Ok(())
    }

    /// Connects to a hand that lives on from another brain, on any node. If `is_expected`, it waits out an
    /// engine that is restarting.
    pub(crate) async fn attach(
        &self,
        session: SessionId,
        token: u64,
        tunnel: Option<Tunnel>,
        is_expected: bool,
    ) -> Result<Option<Arc<Link>>, Error> {
        let name = name_of(session);
        let began = Instant::now();
        let (transport, relay) = loop {
            let failure = match self.engine.state(&name).await {
                Ok(State::Absent | State::Stale) => return Ok(None),
                Ok(state) => match Relay::open(self.engine.attach(&name), &[]).await {
                    Ok(None) => return Ok(None),
                    Ok(Some(relay)) => match relay.greet(&greeting(token, None)?, false).await {
                        Ok(greeted) => break greeted,
                        // It was exiting, is of another version, or hangs.
                        Err(Error::Io(_)) => return Ok(None),
                        Err(error) => return Err(error),
                    },
                    Err(error) if is_expected || state == State::Running => error,
                    Err(error) => return Err(error),
                },
                Err(error) if is_expected => error,
                Err(error) => return Err(error),
            };
            if began.elapsed() > PATIENCE {
                return Err(failure);
            }
            sleep(Duration::from_millis(300)).await;
        };
        // Only a sandbox with files of its own outlives a brain.
        let mirror = Some(Mirror::new(self.local.session_dir(session)));
        let part = self.parting(name, relay, true);
        Ok(Some(Link::start(transport, token, tunnel, mirror, part)))
    }

    pub(crate) async fn launch(&self, spec: Spec, token: u64) -> Result<Arc<Link>, Error> {
        self.collect_if_due();
        let name = name_of(spec.session);
        let local = self.local.clone();
        let wanted = spec.clone();
        let view = spawn_blocking(move || local.view(&wanted)).await.map_err(std::io::Error::other)??;
        let is_mirrored = spec.workspace == Workspace::Own;
        let started = async {
            let Limits { memory, processes } = self.local.config.limits;
            let ceiling = Limits { memory: memory + (256 << 20), processes: processes + 64 };
            if matches!(self.engine.state(&name).await?, State::Running | State::Stale) {
                self.engine.remove(&name).await?;
            }
            let install = self.engine.create(&name, &Plan { spec: &spec, view: &view, ceiling }).await?;
            let relay = Relay::open(install, &unpack_hand()?).await?;
            let relay = relay.ok_or_else(|| Error::Refused("its hand did not start".into()))?;
            let setup = self.setup(&spec, &view, &relay.env);
            relay.greet(&greeting(token, Some(&setup))?, true).await
        };
        let (transport, relay) = match started.await {
            Ok(greeted) => greeted,
            Err(error) => {
                // If this fails too, the collector finds it.
                let _ = self.engine.remove(&name).await;
                return Err(error);
            }
        };
        let mirror = is_mirrored.then(|| Mirror::new(self.local.session_dir(spec.session)));
        let link = Link::start(
            transport,
            token,
            spec.tunnel.clone(),
            mirror,
            self.parting(name, relay, is_mirrored),
        );
        // One that works in a directory stays provisional, and so ends with this process.
        if !is_mirrored {
            return Ok(link);
        }
        let filled = mirror::run(&link, Job::Fill([mirror::mounts_of(&spec), view.supplied].concat())).await;
        if let Err(error) = filled.and_then(|()| link.send(&ToHand::Confirm)) {
            link.end().await;
            return Err(error.into());
        }
        Ok(link)
    }

    /// `native` is the environment that the image or the host gives a command.
    fn setup(&self, spec: &Spec, view: &View, native: &[(String, String)]) -> Setup {
        let Config { backend, limits, linger, lifetime, .. } = self.local.config;
        let is_kept = |name: &str, value: &str| {
            backend != Backend::Ssh && !value.is_empty() && !["PWD", "OLDPWD", "SHLVL", "_"].contains(&name)
        };
        let mut env = Vec::from_iter(native.iter().filter(|(name, value)| is_kept(name, value)).cloned());
        let path =
            env.iter().find(|(name, _)| name == "PATH").map_or(USUAL_PATH, |(_, path)| path).to_owned();
        // The engine may have made the workspace as another user.
        env.push(("GIT_CONFIG_PARAMETERS".into(), "'safe.directory=*'".into()));
        env.extend(view.env.iter().map(|(name, value)| {
            (name.clone(), if name == "PATH" { value.replace(USUAL_PATH, &path) } else { value.clone() })
        }));
        let mounts = mirror::mounts_of(spec).into_iter();
        Setup {
            id: HandId::random().bits(),
            workdir: view.workdir.clone(),
            roots: view.roots.clone(),
            keeps_to_roots: false,
            read_only: mounts.filter(|mount| !mount.writable).map(|mount| mount.inside).collect(),
            scratch: view.scratch.clone(),
            env,
            linger: (lifetime == Lifetime::OutliveBrain).then_some(linger),
            provisional: true,
            watchdog: Some(limits),
            git_guard: view.git_guard.clone(),
            tunnel: spec.tunnel.as_ref().map(|_| Carrier::Streams),
            forwarded: spec.forwarded.clone(),
            startup: (backend == Backend::Ssh).then(Startup::default),
        }
    }

    /// What to do when a link is over. A hand that may live on with another brain is left alone.
    fn parting(
        &self,
        name: String,
        mut relay: tokio::process::Child,
        may_live_on: bool,
    ) -> impl FnOnce(Ending) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>> + Send + use<> {
        let engine = self.engine.clone();
        move |ending| {
            Box::pin(async move {
                if (ending != Ending::Parted || !may_live_on)
                    && let Err(error) = engine.remove(&name).await
                {
                    tracing::warn!("{name} was not removed: {error}");
                }
                // Its input is closed. Killed at once, it might not pass that on to the hand.
                reinsman_task::spawn(async move { tokio::time::timeout(PATIENCE, relay.wait()).await });
            })
        }
    }

    /// Removes a sandbox whose hand did not answer.
    pub(crate) async fn remove(&self, session: SessionId) -> Result<(), Error> {
        self.engine.remove(&name_of(session)).await
    }

    fn collect_if_due(&self) {
        let mut last = lock(&self.collected_at);
        if last.is_none_or(|last| last.elapsed() > COLLECT_EVERY) {
            *last = Some(Instant::now());
            let engine = self.engine.clone();
            reinsman_task::spawn(async move {
                engine
                    .collect()
                    .await
                    .inspect_err(|error| tracing::debug!("no orphans were collected: {error}"))
            });
        }
    }
}

/// Every node finds a session's sandbox under this name.
fn name_of(session: SessionId) -> String {
    format!("reinsman-{:032x}", session.bits())
}

/// A container's first process. It ends by itself if the brain dies before it has sent the hand.
fn wait_script() -> String {
    format!(
        "until [[ -x {HAND_DIR}/hand ]]; do ((SECONDS < 120)) || exit 1; sleep 0.02; done
         exec {HAND_DIR}/hand listen {HAND_DIR}/socket"
    )
}

fn install_script() -> String {
    format!(
        "set -e; mkdir -p {HAND_DIR}; cd {HAND_DIR}; head -c {HAND_SIZE} >new; chmod +x new; mv new hand
         exec ./hand relay socket 30"
    )
}

fn attach_script(dir: &str) -> String {
    format!(
        "cd {dir} 2>/dev/null && [[ -x hand ]] && exec ./hand relay socket 0; echo; echo '{RELAY_MARK}null'"
    )
}
