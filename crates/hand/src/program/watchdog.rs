//! Enforces limits by looking: on the disk always, and on memory and processes where no cgroup does. It sleeps while
//! only idle shells are left.

use std::{
    fs, io,
    sync::{Mutex, OnceLock},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use reinsman_hand::{Limits, Setup, lock};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::{
    background, children, confine,
    disk::Disk,
    tree::{self, Process, Tree},
};

const PERIOD: Duration = Duration::from_millis(100);

static THREAD: OnceLock<Thread> = OnceLock::new();
static NOTICE: Mutex<Option<String>> = Mutex::new(None);

pub(crate) fn start(setup: &'static Setup) -> io::Result<()> {
    if let Some(limits) = setup.watchdog
        && confine::has_own_user()
    {
        // A fork bomb outruns any look. The kernel counts this per user namespace, and exempts root.
        let most =
            getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX).min(limits.processes.saturating_mul(2));
        setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    let thread = background(move || {
        let mut disks = Disk::all_of([&setup.workdir, &setup.scratch]);
        loop {
            watch_for_a_period(&mut disks);
            let tree = Tree::read();
            disks.iter_mut().for_each(|disk| disk.start_counting(&tree));
            setup.watchdog.into_iter().for_each(|limits| enforce(&tree, limits));
            if tree.processes().all(|process| process.asleep && crate::shell::is_idle(process.pid)) {
                thread::park();
                // What went meanwhile was taken by others.
                disks.iter_mut().for_each(|disk| _ = disk.look());
            }
        }
    })?;
    THREAD.get_or_init(|| thread);
    Ok(())
}

/// Says that something is about to run.
pub(crate) fn rouse() {
    THREAD.get().map(Thread::unpark);
}

/// What the watchdog has done that no result has told yet.
pub(crate) fn take_notice() -> Option<String> {
    lock(&NOTICE).take()
}

fn watch_for_a_period(disks: &mut [Disk]) {
    let began = Instant::now();
    while began.elapsed() < PERIOD {
        thread::sleep(disks.iter().map(Disk::pause).fold(PERIOD, Duration::min));
        for disk in &mut *disks {
            if disk.is_overused() {
                *lock(&NOTICE) = Some(format!(
                    "the disk of {} is almost full, with {} MiB left, and the sandbox was using up the rest, so its \
                     processes were killed. Delete large files before writing more",
                    disk.path.display(),
                    disk.room.free >> 20
                ));
                // If once was not enough, a shell keeps starting writers, or writes itself.
                tree::kill(|_, process| disk.stops > 1 || !children::is_started(process.pid));
            }
        }
    }
}

fn enforce(tree: &Tree, Limits { memory, processes }: Limits) {
    let total = |measure: fn(&Process) -> u64| tree.processes().map(measure).sum::<u64>();
    if total(|process| process.threads) > processes {
        *lock(&NOTICE) =
            Some(format!("the sandbox went over its limit of {processes} processes, so they were killed"));
        tree::kill(|_, process| process.threads > processes / 2 || !children::is_started(process.pid));
    } else if total(|process| process.resident) > memory
        && total(proportional_size) > memory
        && let Some(largest) = tree.processes().max_by_key(|process| process.resident)
    {
        let limit = memory >> 20;
        *lock(&NOTICE) = Some(format!(
            "the sandbox went over its memory limit of {limit} MiB, so its largest process was killed"
        ));
        tree::signal(largest.pid, Signal::KILL);
    }
}

/// Counts shared pages once. It is slow to read, so it only confirms what resident sizes suggest.
fn proportional_size(process: &Process) -> u64 {
    let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).unwrap_or_default();
    let size =
        rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse().ok());
    size.map_or(process.resident, |kibibytes: u64| kibibytes << 10)
}
