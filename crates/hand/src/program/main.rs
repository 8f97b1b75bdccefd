//! The hand: the first process of a sandbox, which runs tools for whichever brain holds the newest lease.
//!
//! It serves a listening Unix socket: its standard input, or one that it makes. It knows nothing of sessions, logs or models.

mod brain;
mod calls;
mod children;
mod confine;
mod copies;
mod disk;
mod git_guard;
mod intercept;
mod relay;
mod requests;
mod script;
mod seen;
mod shell;
mod startup;
mod tools;
mod tree;
mod tunnel;
mod watchdog;

use std::{
    env,
    ffi::OsString,
    fs, io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixListener, process::CommandExt},
    },
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((mode, [])) if mode == "serve" => serve(),
        Some((mode, rest)) if mode == "enter" => enter(rest),
        Some((mode, [socket, launcher @ ..])) if mode == "listen" => listen(socket, launcher),
        Some((mode, [program, rest @ ..])) if mode == "as-root" => confine::pretend_to_be_root()
            .and_then(|()| Err(context(program.display(), Command::new(program).args(rest).exec()))),
        Some((mode, [socket, seconds])) if mode == "relay" => {
            let seconds = seconds.to_str().and_then(|text| text.parse().ok()).unwrap_or_default();
            relay::run(socket.as_ref(), Duration::from_secs(seconds))
        }
        _ => Err(io::Error::other(
            "usage: serve | enter CGROUP_FILE... -- PROGRAM ARGUMENT... | listen SOCKET [PROGRAM ARGUMENT...] | \
             relay SOCKET SECONDS | as-root PROGRAM ARGUMENT...",
        )),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("hand: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve() -> io::Result<()> {
    confine::end_with_launcher()?;
    serve_on(UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?))
}

/// Makes the socket, and serves it or becomes the launcher of a hand that will.
fn listen(socket: &OsString, launcher: &[OsString]) -> io::Result<()> {
    let listener = UnixListener::bind(socket).map_err(|error| context(socket.display(), error))?;
    let Some((program, arguments)) = launcher.split_first() else { return serve_on(listener) };
    Err(context(
        program.display(),
        Command::new(program).args(arguments).stdin(OwnedFd::from(listener)).exec(),
    ))
}

fn serve_on(listener: UnixListener) -> io::Result<()> {
    confine::protect_self()?;
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    shell::reserve_descriptors();
    brain::serve(listener)?;
    children::reap()
}

/// Joins cgroups and becomes the launcher. A thread that moves itself skips a kernel lock that costs 10 ms.
fn enter(arguments: &[OsString]) -> io::Result<()> {
    let mut arguments = arguments.iter();
    for file in arguments.by_ref().take_while(|argument| *argument != "--") {
        fs::write(file, "0").map_err(|error| context(file.display(), error))?;
    }
    let program = arguments.next().ok_or_else(|| io::Error::other("no program to run"))?;
    Err(context(program.display(), Command::new(program).args(arguments).exec()))
}

/// Starts a thread, which fails when the sandbox is at its limit of processes.
fn background(work: impl FnOnce() + Send + 'static) -> io::Result<thread::Thread> {
    Ok(thread::Builder::new().spawn(work)?.thread().clone())
}

fn context(subject: impl std::fmt::Display, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("{subject}: {error}"))
}
