//! What a served session brings into its sandbox, and takes out of it.
//!
//! Whatever a sandbox could have written is read through its hand, never opened by this process.

mod memory;
pub mod mirror;
mod outputs;
mod repositories;
mod skills;
mod tree;
mod uploads;

use std::{io, path::PathBuf};

use reinsman_protocol::{ErrorKind, Fault, Session};
use reinsman_sandbox::{FileInfo, Hand, Mount};
use serde::{Deserialize, Serialize};

use super::Services;

/// Past this many, the files that could not be mounted or kept are only counted.
const MAX_ERRORS: usize = 20;

pub(super) struct Mounts<'a> {
    services: &'a Services,
    session: &'a Session,
    /// The session's directory on this machine.
    dir: PathBuf,
    /// The directories of memory stores that were made just now.
    empty: Vec<PathBuf>,
    /// Those of them that are whole already.
    loaded: Vec<PathBuf>,
    errors: Vec<Fault>,
}

impl<'a> Mounts<'a> {
    pub(super) fn of(services: &'a Services, session: &'a Session) -> Self {
        Self {
            services,
            session,
            dir: services.sandboxes.session_dir(session.id),
            empty: Vec::new(),
            loaded: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Brings the directories that the sandbox mounts up to date. It may be running already.
    pub(super) async fn prepare(&mut self) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::from_iter(self.place_uploads().await?);
        mounts.extend(self.unpack_skills().await?);
        mounts.extend(self.make_memory_directories().await?);
        Ok(mounts)
    }

    /// Adds what needs a running sandbox.
    pub(super) async fn fill(&mut self, hand: &Hand) {
        self.sync_memory(hand).await;
        self.clone_repositories(hand).await;
    }

    /// Whether the sandbox may hold anything to [`collect`](Self::collect).
    pub(super) fn may_have_news(&self) -> bool {
        self.has_memory() || self.may_have_outputs()
    }

    pub(super) async fn collect(&mut self, hand: &Hand) {
        self.sync_memory(hand).await;
        if let Err(error) = self.collect_outputs(hand).await {
            self.complain(format!("the outputs were not collected: {error}"));
        }
    }

    /// Notes a failure that leaves the sandbox usable.
    pub(super) fn complain(&mut self, problem: String) {
        self.report(Fault::sandbox(problem));
    }

    pub(super) fn report(&mut self, fault: Fault) {
        self.errors.push(fault);
    }

    pub(super) fn into_errors(mut self) -> Vec<Fault> {
        let mut seen = 0;
        self.errors.retain(|error| {
            seen += usize::from(error.kind == ErrorKind::UnknownError);
            seen <= MAX_ERRORS || error.kind != ErrorKind::UnknownError
        });
        if seen > MAX_ERRORS {
            self.complain(format!("{} more files had such problems", seen - MAX_ERRORS));
        }
        self.errors
    }
}

/// What tells whether a file in a sandbox has changed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    size: u64,
    mtime: i64,
}

impl From<&FileInfo> for Stamp {
    fn from(file: &FileInfo) -> Self {
        Self { size: file.size, mtime: file.mtime }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    reinsman_task::spawn_blocking(work).await?
}
