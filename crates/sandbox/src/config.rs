//! What all sandboxes of a process share, and what one session asks for.

use std::{path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use reinsman_protocol::SessionId;

use crate::{Connection, Error, Limits, packages::Layers};

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    pub backend: Backend,
    /// How long an unused sandbox is kept.
    pub linger: Duration,
    pub lifetime: Lifetime,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    #[default]
    Bwrap,
    /// No isolation: commands can do whatever the user can.
    None,
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let problem = match name {
            "bwrap" => return Ok(Self::Bwrap),
            "none" => return Ok(Self::None),
            "docker" | "kubernetes" | "ssh" => "is not supported yet",
            _ => "is unknown",
        };
        Err(Error::Refused(format!("the backend `{name}` {problem}; use `bwrap` or `none`")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// A hand whose brain dies finishes its calls and waits for the next brain.
    OutliveBrain,
    EndWithProcess,
}

/// A session's sandbox. It is read when one is provisioned: to change a live one, close it first.
#[derive(Clone)]
pub struct Spec {
    pub session: SessionId,
    pub workspace: Workspace,
    pub env: Vec<(String, String)>,
    pub mounts: Vec<Mount>,
    /// Without one, the sandbox has no way out at all.
    pub tunnel: Option<Tunnel>,
    pub(crate) layers: Layers,
}

impl Spec {
    pub fn new(session: SessionId, workspace: Workspace) -> Self {
        Self {
            session,
            workspace,
            env: Vec::new(),
            mounts: Vec::new(),
            tunnel: None,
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
    pub guest: PathBuf,
    pub writable: bool,
}

/// Takes each connection that is made to a sandbox's proxy port. It must not block.
pub type Tunnel = Arc<dyn Fn(Connection) + Send + Sync>;
