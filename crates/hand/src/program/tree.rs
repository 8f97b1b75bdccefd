//! The hand's descendants, as `/proc` shows them.

use std::{
    collections::{HashMap, HashSet},
    fs, iter,
};

use rustix::{
    param,
    process::{self, Pid, Signal},
    time::{ClockId, clock_gettime},
};

pub(crate) struct Tree(HashMap<i32, Process>);

pub(crate) struct Process {
    pub(crate) pid: i32,
    parent: i32,
    pub(crate) session: i32,
    pub(crate) threads: u64,
    pub(crate) resident: u64,
    pub(crate) asleep: bool,
    /// Running, or waiting for a disk.
    pub(crate) is_working: bool,
    pub(crate) born: StartTime,
}

/// Orders the births of processes: by clock tick, and within a tick by id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StartTime(u64, i32);

impl StartTime {
    pub(crate) fn now() -> Self {
        let time = clock_gettime(ClockId::Boottime);
        let rate = param::clock_ticks_per_second();
        let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
        let last_pid = load.split_whitespace().last().and_then(|pid| pid.parse().ok());
        Self(time.tv_sec as u64 * rate + time.tv_nsec as u64 * rate / 1_000_000_000, last_pid.unwrap_or(0))
    }
}

impl Tree {
    pub(crate) fn read() -> Self {
        let hand = process::getpid().as_raw_pid();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?));
        // A process with no parent here was started from outside, as a relay is.
        let mut all =
            Self(processes.filter(|p| p.pid != hand && p.parent != 0).map(|p| (p.pid, p)).collect());
        if !crate::confine::is_isolated() {
            let is_ours = |process: &&Process| all.lineage(process).any(|p| p.parent == hand);
            let ours: HashSet<_> = all.processes().filter(is_ours).map(|p| p.pid).collect();
            all.0.retain(|pid, _| ours.contains(pid));
        }
        all
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = &Process> {
        self.0.values()
    }

    /// Differs once a job has ended, or any process has written anything.
    pub(crate) fn activity(&self) -> u64 {
        let of = |process: &Process| {
            // The count includes the children that it has waited for.
            let counts = fs::read_to_string(format!("/proc/{}/io", process.pid)).unwrap_or_default();
            let writes = counts.lines().find_map(|line| line.strip_prefix("syscw: ")?.parse().ok());
            // A job is the child of a shell, or an orphan.
            let is_job = self.lineage(process).count() <= 2;
            writes.unwrap_or(0_u64).wrapping_add(if is_job { (process.pid as u64) << 40 } else { 0 })
        };
        self.processes().map(of).fold(0, u64::wrapping_add)
    }

    /// The process, its parent, and so on up to a child of the hand.
    pub(crate) fn lineage<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        // The scan is not atomic, so a reused id could close a loop.
        iter::successors(Some(process), |process| self.0.get(&process.parent)).take(self.0.len())
    }
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name comes second, and may hold any byte.
        let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let fields: Vec<_> = after_name.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            pid,
            parent: field(4)? as i32,
            session: field(6)? as i32,
            threads: field(20)?,
            resident: field(24)? * param::page_size() as u64,
            asleep: fields.first() == Some(&"S"),
            is_working: matches!(fields.first(), Some(&("R" | "D"))),
            born: StartTime(field(22)?, pid),
        })
    }
}

/// Kills the chosen processes. All are stopped first, so that none can fork its way out.
pub(crate) fn kill(chosen: impl Fn(&Tree, &Process) -> bool) {
    let mut stopped = HashSet::new();
    loop {
        let tree = Tree::read();
        let before = stopped.len();
        for process in tree.processes().filter(|process| chosen(&tree, process)) {
            if stopped.insert(process.pid) {
                signal(process.pid, Signal::STOP);
            }
        }
        if stopped.len() == before {
            return stopped.into_iter().for_each(|pid| signal(pid, Signal::KILL));
        }
    }
}

pub(crate) fn signal(pid: i32, signal: Signal) {
    // The process may have ended since it was seen.
    let _ = Pid::from_raw(pid).map(|pid| process::kill_process(pid, signal));
}
