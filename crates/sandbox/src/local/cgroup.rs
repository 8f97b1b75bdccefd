//! Limits on memory and processes that the kernel enforces, where this process may make control groups.

mod delegation;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use reinsman_hand::lock;
use reinsman_protocol::HandId;
use rustix::{
    fs::{Access, access},
    process::{Pid, Signal, kill_process},
};

use crate::{Lifetime, Limits};

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "reinsman-";

/// An empty group this old has lost its hand. A younger one may be about to get it.
const ABANDONED: Duration = Duration::from_secs(60);

static PARENTS: OnceLock<Cgroup> = OnceLock::new();
static FINDING: Mutex<()> = Mutex::new(());
static SWEPT: Mutex<Option<Instant>> = Mutex::new(None);

pub(super) enum Cgroup {
    V1 { memory: PathBuf, pids: PathBuf },
    V2(PathBuf),
}

impl Cgroup {
    /// None where groups cannot be made, and the hand's watchdog must do.
    pub(super) fn create(hand: HandId, limits: Limits) -> Option<Self> {
        Self::parents()?.sweep();
        let group = Self::find(hand)?;
        if let Err(error) = group.dirs().try_for_each(fs::create_dir).and_then(|()| group.limit(limits)) {
            tracing::debug!(%error, "sandbox: cannot make a cgroup");
            group.try_remove();
            return None;
        }
        Some(group)
    }

    pub(super) fn find(hand: HandId) -> Option<Self> {
        let name = format!("{PREFIX}{hand}");
        Some(match Self::parents()? {
            Self::V1 { memory, pids } => Self::V1 { memory: memory.join(&name), pids: pids.join(&name) },
            Self::V2(dir) => Self::V2(dir.join(name)),
        })
    }

    /// Whether the limits may be lifted while the hand lives. A unit's controllers are turned off for it to restart,
    /// and what memory was taken before is not counted once they are on again.
    pub(super) fn may_lapse(&self, lifetime: Lifetime) -> bool {
        matches!(self, Self::V2(_)) && lifetime == Lifetime::OutliveBrain
    }

    /// Limits again a hand that has outlived a restart.
    pub(super) fn restore(hand: HandId, limits: Limits) {
        if let Some(group @ Self::V2(_)) = Self::find(hand) {
            // A hand that was started with no group has none.
            let _ = group.limit(limits);
        }
    }

    /// The files that a process with one thread writes to, to join.
    pub(super) fn doors(&self) -> impl Iterator<Item = PathBuf> {
        let door = if matches!(self, Self::V2(_)) { "cgroup.procs" } else { "tasks" };
        self.dirs().map(move |dir| dir.join(door))
    }

    pub(super) fn kill(&self) {
        for members in self.dirs().flat_map(|dir| fs::read_to_string(dir.join("cgroup.procs"))) {
            for pid in members.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    /// Waits briefly for the last processes to leave. A group that is still in use stays.
    pub(super) async fn remove(self) {
        for milliseconds in [1, 2, 5, 10, 20, 50, 100, 200, 500] {
            if self.try_remove() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
        }
    }

    pub(super) fn try_remove(&self) -> bool {
        let is_busy = |dir: &&PathBuf| {
            fs::remove_dir(dir).is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
        };
        self.dirs().filter(is_busy).count() == 0
    }

    fn dirs(&self) -> impl Iterator<Item = &PathBuf> {
        match self {
            Self::V1 { memory, pids } => vec![memory, pids].into_iter(),
            Self::V2(dir) => vec![dir].into_iter(),
        }
    }

    fn limit(&self, limits: Limits) -> io::Result<()> {
        let (pids, memory, (swap, most_swap)) = match self {
            Self::V1 { memory, pids } => (
                pids,
                memory.join("memory.limit_in_bytes"),
                (memory.join("memory.memsw.limit_in_bytes"), limits.memory),
            ),
            Self::V2(dir) => (dir, dir.join("memory.max"), (dir.join("memory.swap.max"), 0)),
        };
        fs::write(pids.join("pids.max"), limits.processes.to_string())?;
        fs::write(memory, limits.memory.to_string())?;
        // The file is absent where swap is not accounted.
        let _ = fs::write(swap, most_swap.to_string());
        Ok(())
    }

    /// Finding none is not remembered, since this process may only have been out of descriptors.
    fn parents() -> Option<&'static Self> {
        let _alone = lock(&FINDING);
        PARENTS.get().or_else(|| Self::find_parents().map(|found| PARENTS.get_or_init(|| found)))
    }

    fn find_parents() -> Option<Self> {
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = |controller: &str| {
            let path = memberships
                .lines()
                .find_map(|line| line.split_once(':')?.1.strip_prefix(controller)?.strip_prefix(":/"));
            Some(Path::new(MOUNT).join(controller).join(path?))
        };
        if let (Some(memory), Some(pids)) = (own("memory"), own("pids")) {
            return (is_writable(&memory) && is_writable(&pids)).then_some(Self::V1 { memory, pids });
        }
        delegation::claim(&own("")?).map(Self::V2)
    }

    /// Removes the groups of hands that ended with no brain to clean up. The kernel refuses for any in use.
    fn sweep(&self) {
        let mut swept = lock(&SWEPT);
        if swept.is_some_and(|swept| swept.elapsed() < ABANDONED) {
            return;
        }
        *swept = Some(Instant::now());
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        for entry in self.dirs().flat_map(fs::read_dir).flatten().flatten() {
            let hand =
                entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<HandId>().ok());
            // An id begins with its time, in 48 bits of milliseconds.
            if hand.is_some_and(|hand| Duration::from_millis((hand.bits() >> 80) as u64) + ABANDONED < now) {
                let _ = fs::remove_dir(entry.path());
            }
        }
    }
}

fn is_writable(dir: &Path) -> bool {
    access(dir, Access::WRITE_OK).is_ok()
}
