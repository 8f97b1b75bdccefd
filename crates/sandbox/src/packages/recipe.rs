//! The commands that make a layer, and the key that names it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use reinsman_protocol::{Packages, SessionId};

use super::{INSIDE, Installer};
use crate::{Command, Config, Error, Mount};

const DPKG_STATUS: &str = "/var/lib/dpkg/status";

/// What apt needs to know of the host. Its `auth.conf` and its proxy settings are not among them.
const APT_FILES: [&str; 7] = [
    "/etc/apt/keyrings",
    "/etc/apt/preferences",
    "/etc/apt/preferences.d",
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d",
    "/etc/apt/trusted.gpg",
    "/etc/apt/trusted.gpg.d",
];

pub(super) struct Recipe {
    pub(super) steps: Vec<Step>,
    pub(super) mounts: Vec<Mount>,
    /// Changes when the host changes so that the layer no longer fits it.
    host: String,
}

pub(super) struct Step {
    pub(super) manager: &'static str,
    pub(super) command: Command,
}

impl Recipe {
    pub(super) fn system(names: &[String]) -> Result<Self, Error> {
        let status = fs::metadata(DPKG_STATUS).map_err(|_| Error::Unavailable {
            detail: "`apt` packages need a Debian or Ubuntu host".into(),
            remedy: "Install those programs on the host, and take them out of the environment".into(),
        })?;
        let files = APT_FILES.iter().map(PathBuf::from).filter(|path| path.exists());
        Ok(Self {
            steps: vec![Step::new("apt", names)],
            mounts: files.map(|path| Mount { host: path.clone(), inside: path, writable: false }).collect(),
            // The layer holds what the host lacked, and must not hide the host's later fixes.
            host: format!("{} {}", status.mtime(), status.len()),
        })
    }

    /// `None` if there is nothing to install.
    pub(super) fn languages(
        Packages { apt: _, cargo, gem, go, npm, pip }: &Packages,
        config: &Config,
    ) -> Option<Self> {
        let lists = [("cargo", cargo), ("gem", gem), ("go", go), ("npm", npm), ("pip", pip)];
        let wanted = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let steps = Vec::from_iter(wanted.map(|(manager, names)| Step::new(manager, names)));
        let host = || match config {
            _ if config.backend.is_local() => {
                format!("{:?}", (fs::read_to_string("/etc/os-release").ok(), python()))
            }
            // Each node makes its own, and their installers must not have one name in the engine that they share.
            Config { backend, placement, data_dir, .. } => {
                let node = fs::read_to_string("/proc/sys/kernel/hostname").ok();
                format!("{:?}", (backend, &placement.image, &placement.host, node, data_dir))
            }
        };
        (!steps.is_empty()).then(|| Self { steps, mounts: Vec::new(), host: host() })
    }

    /// It has the form of a session's id, since it also names the sandbox that makes the layer.
    pub(super) fn key(&self, installer: &Installer) -> SessionId {
        let commands = Vec::from_iter(self.steps.iter().map(|step| &step.command.argv));
        let below = installer.spec.layers.system.as_deref().and_then(Path::file_name);
        let mut bits = [0; 16];
        let description = format!("{:?}", (commands, &self.host, below, &installer.policy));
        blake3::Hasher::new().update(description.as_bytes()).finalize_xof().fill(&mut bits);
        SessionId::from_bits(u128::from_be_bytes(bits))
    }
}

fn python() -> Option<PathBuf> {
    ["/usr/local/bin/python3", "/usr/bin/python3"].iter().find_map(|path| fs::canonicalize(path).ok())
}

impl Step {
    /// Names reach the script as arguments, and each installer after `--`, so none is code or an option.
    fn new(manager: &'static str, names: &[String]) -> Self {
        let start = ["bash", "-c", include_str!("install.sh"), "install", INSIDE, manager];
        Self { manager, command: Command::new(start.into_iter().chain(names.iter().map(String::as_str))) }
    }
}
