//! Going on without the terminal. The process that the shell waits for is only a thin parent, which exits when its
//! child lets go. So the child keeps its sandbox, and the command that runs there.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::{net::UnixStream, process::parent_id},
    path::Path,
    process::{self, ExitCode},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result};
use reinsman::{Agent, Turn, internal};
use rustix::{
    io::retry_on_intr,
    process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, setsid, waitpid},
    stdio::{dup2_stderr, dup2_stdin, dup2_stdout},
};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    screen::Screen,
    suggest,
    terminal::{self, hint},
};

struct Parent {
    line: UnixStream,
    /// The process that started it.
    starter: u32,
}

static PARENT: OnceLock<Parent> = OnceLock::new();
static HAS_LET_GO: AtomicBool = AtomicBool::new(false);

/// Returns only in the child. No thread may have started yet.
#[expect(unsafe_code, reason = "no crate in use wraps these calls")]
pub(crate) fn split() -> io::Result<()> {
    let (parents_end, line) = UnixStream::pair()?;
    let starter = parent_id();
    // SAFETY: there is one thread, so the child has the whole of the program's state.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            drop(parents_end);
            let watched = line.try_clone()?;
            PARENT.get_or_init(|| Parent { line, starter });
            thread::Builder::new().spawn(|| end_with_parent(watched)).map(drop)
        }
        child => {
            drop(line);
            // The terminal sends these to the child too, and they are the child's to act on.
            for number in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(number, libc::SIG_IGN) };
            }
            process::exit(wait_for(child, parents_end))
        }
    }
}

/// The process that started this command, such as a shell.
pub(crate) fn starter() -> u32 {
    PARENT.get().map_or_else(parent_id, |parent| parent.starter)
}

/// For a chat that is left in mid-turn. It must have given the terminal back, and must not yet have dropped an
/// approval, which would deny it. In the process that holds the session, this returns when the work is over.
pub(crate) async fn leave<T: Send + 'static>(
    agent: &Agent,
    turn: Turn<T>,
    data_dir: &Path,
) -> Result<ExitCode> {
    if internal::is_guest(agent) {
        hint("The work goes on.");
        // Dropping it would interrupt the turn.
        std::mem::forget(turn);
        return Ok(ExitCode::SUCCESS);
    }
    let attach = suggest::command(&format!("attach {}", agent.session_id()), data_dir);
    hint(&format!("The work goes on. To come back: {attach}"));
    let mut terminate = signal(SignalKind::terminate())?;
    let_go().context("cannot leave the terminal")?;
    tokio::select! {
        () = internal::carry_on(agent, turn, data_dir) => Ok(ExitCode::SUCCESS),
        // The chat has taken this signal over. As after any kill, the turn can be resumed.
        _ = terminate.recv() => process::exit(128 + libc::SIGTERM),
    }
}

/// `run --detach`: prints the session's id once the turn is on disk, and leaves.
pub(crate) async fn run(
    agent: &Agent,
    start: impl FnOnce() -> Turn<reinsman::Answer>,
    data_dir: &Path,
) -> Result<ExitCode> {
    // A missing key is a mistake that someone should still see.
    let (mut model, mut screen) = (internal::prepare_models(agent, vec![agent.model()]), Screen::new());
    while let Some(event) = model.event().await {
        screen.show(event);
        if terminal::is_live() {
            screen.refresh();
        }
    }
    screen.clear();
    model.await?;
    internal::leave_approvals_open(agent);
    let mut turn = start();
    if turn.event().await.is_none() {
        let ended = turn.await;
        agent.close().await;
        ended?;
        terminal::print(agent.session_id())?;
        return Ok(ExitCode::SUCCESS);
    }
    terminal::print(agent.session_id())?;
    leave(agent, turn, data_dir).await
}

fn let_go() -> io::Result<()> {
    let parent = PARENT.get().ok_or(io::ErrorKind::Unsupported)?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    io::stdout().flush().ok();
    setsid()?;
    dup2_stdin(&nothing).and(dup2_stdout(&nothing)).and(dup2_stderr(&nothing))?;
    HAS_LET_GO.store(true, Ordering::SeqCst);
    (&parent.line).write_all(&[0])
}

/// Whoever kills the process that they started means to end this one.
fn end_with_parent(mut line: UnixStream) {
    line.read_exact(&mut [0]).ok();
    if !HAS_LET_GO.load(Ordering::SeqCst) {
        kill_process(getpid(), Signal::TERM).ok();
    }
}

/// Gives the child's exit status, unless the child lets go first.
fn wait_for(child: i32, mut line: UnixStream) -> i32 {
    thread::spawn(move || line.read_exact(&mut [0]).is_ok().then(|| process::exit(0)));
    let ended = retry_on_intr(|| waitpid(Pid::from_raw(child), WaitOptions::empty())).ok().flatten();
    let code = |(_, status): (Pid, WaitStatus)| {
        status.exit_status().or(status.terminating_signal().map(|it| 128 + it))
    };
    ended.and_then(code).unwrap_or(1)
}
