//! Runs a hook's command in a bash of its own, with its input given and its two outputs kept apart.

use std::{
    io::{self, PipeReader, Read, Write},
    path::PathBuf,
    time::{Duration, Instant},
};

use reinsman_hand::{Output, Script, Setup};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
};

use crate::{background, calls::Responder, children, context, tools::to_text};

/// The most bytes that are kept of each output. Of a longer one, both ends are.
const KEPT: usize = 1 << 20;

/// How soon a script that is no longer wanted is stopped.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Scripts may write to it, and each new shell reads it first.
pub(crate) fn environment_file(setup: &Setup) -> PathBuf {
    setup.scratch.join("hook-environment.sh")
}

pub(crate) fn run(setup: &Setup, script: Script, responder: &Responder) -> io::Result<Output> {
    let (stdin, mut input) = io::pipe()?;
    let (exit, mut exit_report) = io::pipe()?;
    let (stdout, stdout_writer) = io::pipe()?;
    let (stderr, stderr_writer) = io::pipe()?;
    // The script need not read its input.
    background(move || drop(input.write_all(script.input.as_bytes())))?;
    let mut command = children::command(setup, "bash");
    command.args(["--noprofile", "--norc", "-c", "--", &script.command]);
    command.env("CLAUDE_PROJECT_DIR", &setup.workdir);
    if script.may_set_variables {
        command.env("CLAUDE_ENV_FILE", environment_file(setup));
    }
    command.stdin(stdin).stdout(stdout_writer).stderr(stderr_writer);
    let on_exit = move |code: i32| drop(exit_report.write_all(&code.to_ne_bytes()));
    let child = children::spawn(&mut command, on_exit).map_err(|error| context("bash", error))?;
    drop(command);

    let deadline = Instant::now() + Duration::from_secs(script.timeout_seconds.into());
    let mut outputs = [stdout, stderr].map(|pipe| Printed { pipe: Some(pipe), bytes: Vec::new() });
    let status = loop {
        let pipes = outputs.iter().flat_map(|output| &output.pipe).chain([&exit]);
        let _ = poll(&mut Vec::from_iter(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN))), Some(&TICK));
        // First, so that all which it printed before it ended is read.
        let mut code = [0; 4];
        let has_ended = is_ready(&exit) && (&exit).read_exact(&mut code).is_ok();
        outputs.iter_mut().for_each(Printed::take_in);
        if has_ended {
            break Some(i32::from_ne_bytes(code));
        }
        if responder.is_cancelled() || Instant::now() >= deadline {
            children::kill(&child);
            break None;
        }
    };
    let [stdout, stderr] = outputs.map(Printed::finish);
    Ok(Output::Ended { status, stdout, stderr })
}

struct Printed {
    /// `None` once nothing can write to it.
    pipe: Option<PipeReader>,
    bytes: Vec<u8>,
}

impl Printed {
    /// Reads what is there now, without waiting for more.
    fn take_in(&mut self) {
        let Some(pipe) = self.pipe.as_ref().filter(|pipe| is_ready(pipe)) else { return };
        let waiting = ioctl_fionread(pipe).unwrap_or(0);
        if waiting == 0 || pipe.take(waiting).read_to_end(&mut self.bytes).is_err() {
            self.pipe = None;
        }
        if self.bytes.len() > KEPT {
            self.bytes.drain(KEPT / 2..self.bytes.len() - KEPT / 2);
        }
    }

    fn finish(self) -> String {
        // A job that the script left running would die of a closed pipe.
        if let Some(mut pipe) = self.pipe {
            let _ = background(move || drop(io::copy(&mut pipe, &mut io::sink())));
        }
        to_text(&self.bytes)
    }
}

fn is_ready(pipe: &PipeReader) -> bool {
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}
