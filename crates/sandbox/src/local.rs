//! The launcher for sandboxes on this machine: under bubblewrap, or with no isolation at all.

mod bwrap;
mod caches;
mod cgroup;
mod computer;
mod doctor;
mod files;
mod git;
mod installs;
mod mount_points;
mod shared_files;
mod socket;
mod toolchains;
mod view;

use std::{
    fs::{self, File},
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use reinsman_hand::{Carrier, GitGuard, Setup};
use reinsman_protocol::{HandId, SessionId};
use reinsman_task::spawn_blocking;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

pub(crate) use self::{
    bwrap::{CAPABILITIES, ISOLATION},
    doctor::find_program,
    files::{erase, make_private, passes_through},
    shared_files::{HAND_SIZE, unpack_hand},
    socket::SOCKET,
    view::{ENV, ETC, HOME, OUTPUTS, SYSTEM, Source, USUAL_PATH, View, WORKSPACE},
};
use self::{cgroup::Cgroup, shared_files::SharedFiles};
pub use self::{
    doctor::{Finding, diagnose},
    git::state::{GitReport, repository_top},
};
use crate::{
    Backend, Config, Error, Lifetime, Spec, Tunnel, about,
    link::{Ending, Link, greeting},
    packages::note_users,
};

/// What bubblewrap and the hand complain of.
const LOG: &str = "hand.log";

/// How long a hand that has hung up is waited for, before it is taken to live on with another brain.
const EXIT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) config: Config,
}

/// A sandbox that this process started, and must reap.
struct Started {
    child: Child,
    cgroup: Option<Cgroup>,
    _caches: Option<caches::Layers>,
    dir: PathBuf,
}

impl Launcher {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        Ok(Self { config: Config { data_dir: std::path::absolute(&config.data_dir)?, ..config } })
    }

    pub(crate) fn session_dir(&self, session: SessionId) -> PathBuf {
        self.root().join(session.to_string())
    }

    pub(crate) fn touches_of(&self, session: SessionId) -> Option<PathBuf> {
        let is_guarded = self.config.backend == Backend::Bwrap && self.config.guards_git;
        is_guarded.then(|| self.session_dir(session).join("hand.touches"))
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.config.data_dir.join("sandboxes")
    }

    /// Connects to a hand that lives on from another brain.
    pub(crate) async fn attach(
        &self,
        session: SessionId,
        token: u64,
        tunnel: Option<Tunnel>,
    ) -> Result<Option<Arc<Link>>, Error> {
        let dir = self.session_dir(session);
        let Some(stream) = socket::connect(&dir)? else { return Ok(None) };
        let transport = match socket::greet(stream, &greeting(token, None)?, false).await {
            Ok(transport) => transport,
            // It was exiting, is of another version, or hangs.
            Err(Error::Io(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let id = transport.id;
        Cgroup::restore(id, self.config.limits);
        Ok(Some(Link::start(transport, token, tunnel, None, move |ending| async move {
            let cgroup = Cgroup::find(id);
            // It is not our child. Where no cgroup holds it, it can only be shut out, and left to its linger time.
            if ending == Ending::Faulty {
                cgroup.iter().for_each(Cgroup::kill);
                socket::remove(&dir);
            }
            if let Some(cgroup) = cgroup {
                cgroup.remove().await;
            }
            socket::remove_if_dead(&dir);
        })))
    }

    pub(crate) async fn launch(&self, spec: Spec, token: u64) -> Result<Arc<Link>, Error> {
        let launcher = self.clone();
        let tunnel = spec.tunnel.clone();
        let (started, stream, setup) =
            spawn_blocking(move || launcher.start(&spec)).await.map_err(io::Error::other)??;
        match async { socket::greet(stream, &greeting(token, Some(&setup))?, true).await }.await {
            Ok(transport) => Ok(Link::start(transport, token, tunnel, None, |ending| started.part(ending))),
            Err(error) => {
                let log = started.dir.join(LOG);
                started.part(Ending::Faulty).await;
                Err(doctor::explain(&fs::read_to_string(log).unwrap_or_default(), error))
            }
        }
    }

    pub(crate) async fn erase(&self, session: SessionId) -> io::Result<()> {
        let dir = self.session_dir(session);
        spawn_blocking(move || files::erase(&dir).map_err(about(&dir))).await?
    }

    /// Makes the session's directories, and says what its sandbox is to see.
    pub(crate) fn view(&self, spec: &Spec) -> Result<View, Error> {
        let dir = self.session_dir(spec.session);
        files::make_private(&dir)?;
        note_users(&dir, &spec.layers)?;
        View::new(&self.config, spec, &dir, &SharedFiles::open(self.shared_files_dir())?)
    }

    fn shared_files_dir(&self) -> PathBuf {
        self.root().join("shelf")
    }

    fn start(&self, spec: &Spec) -> Result<(Started, UnixStream, Setup), Error> {
        let Config { backend, limits, linger, lifetime, .. } = self.config;
        let id = HandId::random();
        let dir = self.session_dir(spec.session);
        let view = self.view(spec)?;
        let hand = self.shared_files_dir().join(shared_files::HAND);
        let (program, startup) = match backend {
            Backend::None => (vec![hand.clone().into()], None),
            _ => bwrap::plan(&view).map(|(program, startup)| (program, Some(startup)))?,
        };
        let carrier = if backend == Backend::None { Carrier::Streams } else { Carrier::Descriptor };
        let (listener, stream) = socket::listen(&dir)?;
        let log = File::create(dir.join(LOG)).map_err(about(&dir))?;
        let touches = match self.touches_of(spec.works_for).filter(|_| view.git_guard.is_some()) {
            Some(file) => append_to(&file)?,
            None => None,
        };
        let git_guard = view.git_guard.map(|guard| GitGuard { lists_touches: touches.is_some(), ..guard });
        let cgroup = Cgroup::create(id, limits);
        let mut command = Command::new(&hand);
        command.arg("enter").args(cgroup.iter().flat_map(Cgroup::doors)).arg("--").args(program).arg("serve");
        // A group of its own keeps the terminal's Ctrl-C away.
        command.env_clear().current_dir("/").process_group(0);
        command
            .stdin(OwnedFd::from(listener))
            .stdout(touches.map_or_else(Stdio::null, Stdio::from))
            .stderr(log);
        let child = files::spawn(&mut command).map_err(about(&hand))?;
        let setup = Setup {
            id: id.bits(),
            workdir: view.workdir,
            roots: view.roots,
            keeps_to_roots: backend == Backend::None,
            read_only: Vec::new(),
            scratch: view.scratch,
            env: view.env,
            linger: (lifetime == Lifetime::OutliveBrain).then_some(linger),
            provisional: false,
            watchdog: cgroup.as_ref().is_none_or(|group| group.may_lapse(lifetime)).then_some(limits),
            tunnel: spec.tunnel.as_ref().map(|_| carrier),
            forwarded: spec.forwarded.clone(),
            startup,
            git_guard,
        };
        Ok((Started { child, cgroup, _caches: view.caches, dir }, stream, setup))
    }
}

/// `None` for a list of touches that has been given up, and so is read-only.
fn append_to(touches: &Path) -> io::Result<Option<File>> {
    touches.parent().map_or(Ok(()), files::make_private)?;
    if touches.metadata().is_ok_and(|found| found.permissions().readonly()) {
        return Ok(None);
    }
    File::options().append(true).create(true).open(touches).map(Some).map_err(about(touches))
}

impl Started {
    async fn part(mut self, ending: Ending) {
        if ending == Ending::Faulty {
            let _ = self.child.start_kill();
        }
        match timeout(EXIT_TIME, self.child.wait()).await {
            Ok(_) => self.reap().await,
            Err(_) => drop(reinsman_task::spawn(self.reap())),
        }
    }

    async fn reap(mut self) {
        let _ = self.child.wait().await;
        if let Some(cgroup) = self.cgroup {
            cgroup.remove().await;
        }
        socket::remove_if_dead(&self.dir);
    }
}
