//! Starts and reaps processes. Orphans come to the hand too, so one loop waits for all.

use std::{
    collections::BTreeMap,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Condvar, Mutex},
};

use reinsman_hand::{Setup, lock};
use rustix::{
    io::Errno,
    process::{self, Pid, WaitId, WaitIdOptions, WaitOptions},
};

use crate::{tree, watchdog};

type OnExit = Box<dyn FnOnce(i32) + Send>;

static STARTED: Mutex<BTreeMap<i32, OnExit>> = Mutex::new(BTreeMap::new());
static SPAWNED: Condvar = Condvar::new();

/// A command with the sandbox's environment, in a session of its own.
#[allow(unsafe_code)] // The standard library has no stable way to start a session.
pub(crate) fn command(setup: &Setup, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(setup.env.iter().cloned()).current_dir(&setup.workdir);
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            // A script that starts reinsman with `&` has these ignored, and Ctrl-C would then stop no command.
            for signal in [libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(process::setsid().map(drop)?)
        })
    };
    command
}

/// `on_exit` gets the exit code, or 128 plus the signal. It must not block.
pub(crate) fn spawn(command: &mut Command, on_exit: impl FnOnce(i32) + Send + 'static) -> io::Result<Child> {
    let mut started = lock(&STARTED);
    let child = command.spawn()?;
    started.insert(Pid::from_child(&child).as_raw_pid(), Box::new(on_exit));
    SPAWNED.notify_one();
    watchdog::rouse();
    Ok(child)
}

/// Whether the hand itself started this process, and has not reaped it.
pub(crate) fn is_started(pid: i32) -> bool {
    lock(&STARTED).contains_key(&pid)
}

/// Kills a started process and its descendants, unless it has gone and its id may be another's.
pub(crate) fn kill(child: &Child) {
    let pid = Pid::from_child(child).as_raw_pid();
    let started = lock(&STARTED);
    if started.contains_key(&pid) {
        tree::kill(|tree, process| process.session == pid || tree.lineage(process).any(|p| p.pid == pid));
    }
}

pub(crate) fn reap() -> ! {
    loop {
        // Only look: a failed `spawn` reaps its own child, under the lock.
        let _ = process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let mut started = lock(&STARTED);
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => {
                if let Some(on_exit) = started.remove(&pid.as_raw_pid()) {
                    on_exit(status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0)));
                }
            }
            Err(Errno::CHILD) => drop(SPAWNED.wait(started)),
            Ok(None) | Err(_) => {}
        }
    }
}

/// Ends every process of the sandbox and then the hand, so a closed connection means that nothing still writes.
pub(crate) fn exit() -> ! {
    let _no_more = lock(&STARTED);
    tree::kill(|_, _| true);
    while process::wait(WaitOptions::empty()).is_ok() {}
    std::process::exit(0)
}
