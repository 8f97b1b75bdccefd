//! The `bash` tool: one lasting shell, which runs its thread's commands in order.

mod bash;
mod capture;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    time::{Duration, Instant},
};

use reinsman_hand::{Output, Setup};
use rustix::event::{EventfdFlags, eventfd};
use serde::Deserialize;

pub(crate) use self::bash::{is_idle, reserve_descriptors};
use self::{
    bash::{Bash, Event},
    capture::Captured,
};
use crate::{background, calls::Ticket, context, tree::Moment, watchdog};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(295);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// An interrupted shell has this many chances, and this long for each, to come back before it is replaced.
const INTERRUPTS: usize = 5;
const GRACE: Duration = Duration::from_millis(100);

const RESTARTED: &str = "the shell was restarted, so its directory and variables were lost";

#[derive(Deserialize)]
pub(crate) struct Input {
    command: Option<String>,
    restart: Option<bool>,
    timeout_ms: Option<u64>,
}

/// Dropping it ends the shell and its processes, once the calls it has are answered.
pub(crate) struct Shell {
    jobs: Option<Sender<(Input, Ticket)>>,
    bell: Arc<OwnedFd>,
}

impl Shell {
    pub(crate) fn new(setup: &'static Setup) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let worker = Worker { setup, bell: bell.clone(), bash: None, untold_loss: false };
        background(move || worker.work(&queue))?;
        Ok(Self { jobs: Some(jobs), bell })
    }

    pub(crate) fn submit(&self, input: Input, ticket: Ticket) -> io::Result<()> {
        let sent = self.jobs.as_ref().and_then(|jobs| jobs.send((input, ticket)).ok());
        self.wake();
        sent.ok_or_else(|| io::Error::other("sandbox: the shell has crashed"))
    }

    /// Makes the shell look at its queue, and at whether its call was cancelled.
    pub(crate) fn wake(&self) {
        let _ = rustix::io::write(&*self.bell, &1u64.to_ne_bytes());
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.jobs = None;
        self.wake();
    }
}

struct Worker {
    setup: &'static Setup,
    bell: Arc<OwnedFd>,
    bash: Option<Bash>,
    /// A shell was lost, and no result that the model will read has said so.
    untold_loss: bool,
}

impl Worker {
    fn work(mut self, queue: &Receiver<(Input, Ticket)>) {
        while let Some((input, ticket)) = self.next(queue) {
            let output = self.answer(input, &ticket).unwrap_or_else(|error| Output::Error(error.to_string()));
            ticket.finish(output);
        }
        self.kill();
    }

    /// Waits for a call. Meanwhile what background jobs print is thrown away, so that they never block.
    fn next(&mut self, queue: &Receiver<(Input, Ticket)>) -> Option<(Input, Ticket)> {
        loop {
            let Some(bash) = &mut self.bash else { return queue.recv().ok() };
            let job = queue.try_recv();
            let deadline = job.is_ok().then(Instant::now);
            if let Event::Exited(_) = bash.wait(self.bell.as_fd(), deadline, None) {
                (self.bash, self.untold_loss) = (None, true);
            }
            if !matches!(job, Err(TryRecvError::Empty)) {
                return job.ok();
            }
        }
    }

    fn answer(&mut self, input: Input, ticket: &Ticket) -> io::Result<Output> {
        if ticket.is_cancelled() {
            return Err(io::Error::other("the call was interrupted before it began"));
        }
        let restart = input.restart == Some(true);
        if restart {
            self.kill();
            self.untold_loss = false;
        }
        let timeout = input.timeout_ms.filter(|&ms| ms > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        match input.command.filter(|command| !(restart && command.is_empty())) {
            Some(command) if command.contains('\0') => {
                Err(io::Error::other("`command` holds a NUL character"))
            }
            Some(command) => self.run(&command, timeout.min(MAX_TIMEOUT), ticket),
            None if restart => Ok(Output::Text("bash session restarted".into())),
            None => Err(io::Error::other("invalid input: missing field `command`")),
        }
    }

    fn run(&mut self, command: &str, timeout: Duration, ticket: &Ticket) -> io::Result<Output> {
        let bash = match &mut self.bash {
            Some(bash) => bash,
            None => self
                .bash
                .insert(Bash::start(self.setup).map_err(|e| context("sandbox: cannot start bash", e))?),
        };
        let bell = self.bell.as_fd();
        let mut captured = Captured::new(&self.setup.scratch, ticket.id);
        let (began, deadline) = (Moment::now(), Instant::now() + timeout);
        bash.send(command);
        watchdog::rouse();
        let mut event = Event::Bell;
        while event == Event::Bell && !ticket.is_cancelled() {
            event = bash.wait(bell, Some(deadline), Some(&mut captured));
        }
        let mut notes = Vec::from_iter(match event {
            Event::Finished(0) => None,
            Event::Finished(137) => Some("exit code 137: killed, perhaps for lack of memory".into()),
            Event::Finished(code) => Some(format!("exit code {code}")),
            Event::Exited(code) => Some(format!("the shell exited with code {code}")),
            Event::Deadline => Some(format!("timed out after {} ms", timeout.as_millis())),
            Event::Bell => Some("interrupted".into()),
        });
        let failed = !matches!(event, Event::Finished(0) | Event::Exited(0));
        for _ in 0..INTERRUPTS {
            if matches!(event, Event::Bell | Event::Deadline) {
                bash.interrupt(began, &mut captured);
                event = bash.wait(bell, Some(Instant::now() + GRACE), None);
            }
        }
        match event {
            Event::Finished(_) => {}
            Event::Exited(_) => self.bash = None,
            Event::Bell | Event::Deadline => self.kill(),
        }
        notes.extend(watchdog::take_notice());
        if self.untold_loss {
            notes.push(format!("before this command {RESTARTED}"));
        }
        if self.bash.is_none() {
            notes.push(RESTARTED.into());
        }
        self.untold_loss = ticket.is_cancelled() && (self.untold_loss || self.bash.is_none());
        let text = captured.render(failed, &notes);
        Ok(if failed { Output::Error(text) } else { Output::Text(text) })
    }

    fn kill(&mut self) {
        if let Some(bash) = self.bash.take() {
            bash.kill();
        }
    }
}
