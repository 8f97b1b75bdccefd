//! Starts sandboxes and talks to the hands inside them.
//!
//! [`Sandboxes::open`] gives a session's [`Hand`], provisioning one only if none lives. Nothing here knows of
//! the log or of models, and nothing trusts what a hand sends.

mod config;
mod hand;
mod link;
mod local;
mod mirror;
mod packages;
mod process;
mod readiness;
mod remote;
mod sandboxes;
mod stream;

use std::io;

pub use config::{Backend, Config, Lifetime, Mount, Placement, Spec, Tunnel, Workspace, config_home};
pub use hand::{Hand, Lost};
pub use local::{Finding, GitReport, diagnose, repository_top};
pub use packages::Installer;
pub use process::{Output, Process};
pub use reinsman_hand::{
    CallOptions, Command, FileInfo, Limits, Listing, real_path, room::spare_bytes, unshare,
};
pub use remote::{Blueprint, Container};
pub use sandboxes::Sandboxes;
pub use stream::{Connection, Pipe};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This machine cannot make the sandbox that was asked for.
    #[error("sandbox: {detail}. {remedy}")]
    Unavailable { detail: String, remedy: String },
    #[error("sandbox: a newer owner of the session holds it")]
    Fenced,
    #[error("sandbox: {0}")]
    Refused(String),
    #[error("sandbox: {0}")]
    Io(#[from] io::Error),
}

impl From<Error> for reinsman_protocol::Fault {
    fn from(error: Error) -> Self {
        Self::from_error(reinsman_protocol::Layer::Sandbox, error)
    }
}

/// Where the user's programs are looked for. A relative entry of `PATH` could lead into a sandbox's files.
fn program_dirs() -> Vec<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|dir| dir.is_absolute()).chain(["/usr/bin".into()]).collect()
}

/// As much of a directory as can be read.
fn entries(dir: &std::path::Path) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Names the file in an error about it.
fn about(path: &std::path::Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
