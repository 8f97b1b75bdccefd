//! What all sandboxes of a process share, and what one session asks for.

use std::{
    env, fmt,
    net::SocketAddrV4,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use reinsman_protocol::SessionId;

use crate::{Connection, Error, Limits, packages::Layers};

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    pub backend: Backend,
    pub placement: Placement,
    /// How long an unused sandbox is kept.
    pub linger: Duration,
    pub lifetime: Lifetime,
    pub limits: Limits,
    /// Whether a sandbox is kept from writing what the user's git would run.
    pub guards_git: bool,
    /// The files and directories that reinsman takes its settings from, which no sandbox may change.
    pub settings: Vec<PathBuf>,
}

/// Where the programs of the user with this home keep their settings.
pub fn config_home(home: &Path) -> PathBuf {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| home.join(".config"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Bwrap,
    Docker,
    Podman,
    Kubernetes,
    /// Bubblewrap on another machine.
    Ssh,
    /// No isolation: commands can do whatever the user can.
    None,
}

const BACKENDS: [(Backend, &str); 6] = [
    (Backend::Bwrap, "bwrap"),
    (Backend::Docker, "docker"),
    (Backend::Podman, "podman"),
    (Backend::Kubernetes, "kubernetes"),
    (Backend::Ssh, "ssh"),
    (Backend::None, "none"),
];

impl Backend {
    /// Whether commands run this machine's own programs, on its own files.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Bwrap | Self::None)
    }

    /// Fails unless its sandboxes can work in a directory of this machine.
    pub fn check_directories(self) -> Result<(), Error> {
        match self {
            Self::Bwrap | Self::Docker | Self::Podman | Self::None => Ok(()),
            Self::Kubernetes | Self::Ssh => Err(Error::Refused(format!(
                "the backend `{self}` cannot work in a directory of this machine; use it with `serve`, or use \
                 `bwrap`, `docker` or `podman`"
            ))),
        }
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let names = BACKENDS.map(|(_, name)| name).join(", ");
        let found = BACKENDS.iter().find(|(_, known)| *known == name).map(|(backend, _)| *backend);
        found.ok_or_else(|| Error::Refused(format!("the backend `{name}` is unknown; use one of {names}")))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        BACKENDS.iter().filter(|(backend, _)| backend == self).try_for_each(|(_, name)| to.write_str(name))
    }
}

/// Where, and from what, the backends that are not local make a sandbox.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub image: Option<String>,
    /// A container runtime, or a pod's runtime class.
    pub runtime: Option<String>,
    pub namespace: Option<String>,
    /// A destination as `ssh` takes it.
    pub host: Option<String>,
    /// For `docker run` or `podman run`, or for every `kubectl` or `ssh`.
    pub arguments: Vec<String>,
}

impl Placement {
    pub(crate) fn image(&self) -> &str {
        self.image.as_deref().unwrap_or("docker.io/library/python:3.13")
    }

    /// A setting that the backend would ignore is an error.
    pub(crate) fn check(&self, backend: Backend) -> Result<(), Error> {
        let has_images = !backend.is_local() && backend != Backend::Ssh;
        let settings = [
            ("image", self.image.as_ref(), has_images),
            ("runtime", self.runtime.as_ref(), has_images),
            ("namespace", self.namespace.as_ref(), backend == Backend::Kubernetes),
            ("host", self.host.as_ref(), backend == Backend::Ssh),
            ("arg", self.arguments.first(), !backend.is_local()),
        ];
        for (name, value, applies) in settings {
            let problem = match value {
                Some(_) if !applies => format!("does not apply to the backend `{backend}`"),
                Some(value) if value.trim().is_empty() => "is empty".into(),
                None if name == "host" && applies => "must name the machine for the backend `ssh`".into(),
                _ => continue,
            };
            return Err(Error::Refused(format!("--sandbox-{name} {problem}")));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// A hand whose brain dies finishes its calls and waits for the next brain.
    OutliveBrain,
    EndWithProcess,
}

/// A session's sandbox. A live one takes only a new `tunnel`: to change the rest, close it first.
#[derive(Clone)]
pub struct Spec {
    pub session: SessionId,
    /// The session among whose [touches](crate::Sandboxes::touches_of) it lists the paths that it writes to.
    pub works_for: SessionId,
    pub workspace: Workspace,
    pub env: Vec<(String, String)>,
    pub mounts: Vec<Mount>,
    /// Paths in what it can write to that it must neither change nor move.
    pub protected: Vec<PathBuf>,
    /// Without one, the sandbox has no way out at all.
    pub tunnel: Option<Tunnel>,
    /// Ports of its loopback that must lead to the tunnel, even where no other connection can be made to.
    pub forwarded: Vec<SocketAddrV4>,
    /// Whether it shares package caches with the other such sandboxes in the same directory of the user's.
    pub keeps_caches: bool,
    /// Whether apt may have a host to install from. For an ordinary user, the first such sandbox is slow to start.
    pub may_download: bool,
    pub(crate) layers: Layers,
}

impl Spec {
    pub fn new(session: SessionId, workspace: Workspace) -> Self {
        Self {
            session,
            works_for: session,
            workspace,
            env: Vec::new(),
            mounts: Vec::new(),
            protected: Vec::new(),
            tunnel: None,
            forwarded: Vec::new(),
            keeps_caches: false,
            may_download: false,
            layers: Layers::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Workspace {
    /// Kept under the data directory, and seen at `/workspace`.
    Own,
    /// A directory of the user's, seen at its real path, with their toolchains.
    Directory(PathBuf),
    /// Kept like `Own`, but seen in the place of this directory of the user's, with their toolchains.
    CopyOf(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub host: PathBuf,
    pub inside: PathBuf,
    pub writable: bool,
}

/// Takes each connection that is made to a sandbox's proxy port. It must not block.
pub type Tunnel = Arc<dyn Fn(Connection) + Send + Sync>;
