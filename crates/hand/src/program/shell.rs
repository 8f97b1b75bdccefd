//! The `bash` tool: one lasting shell, which runs its thread's commands in order.

mod bash;
mod capture;
mod terminal;

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::PathBuf,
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
    capture::{Capture, SHOWN},
    terminal::Terminal,
};
use crate::{background, calls::Responder, context, seen::Seen, tree::StartTime, watchdog};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(295);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// How long a call waits for a program on the terminal, which goes on afterwards, and how often it looks.
const TERMINAL_TIMEOUT: Duration = Duration::from_secs(30);
const TERMINAL_PERIOD: Duration = Duration::from_millis(10);

/// How often the end of a running command's output is set aside for a brain that asks.
const LATEST_OUTPUT_PERIOD: Duration = Duration::from_millis(150);

/// The most characters in a result of what was printed between calls.
const BACKGROUND_SHOWN: usize = 4000;

/// An interrupted shell has this many chances, and this long for each, to come back before it is replaced.
const INTERRUPTS: usize = 10;
const GRACE: Duration = Duration::from_millis(100);

const RESTARTED: &str = "the shell was restarted, so its directory and variables were lost";

const STILL_RUNNING: &str = "still running. With `terminal` set, `command` is typed into it, `^C` or `^D` is that \
                             key, and no `command` waits for more";

/// Prints a script that gives another shell this one's variables, functions and directory.
const SAVE_STATE: &str = r#"{ builtin export -p; builtin declare -f; builtin printf 'cd -- %q\n' "$PWD"; }"#;

#[derive(Deserialize)]
pub(crate) struct Input {
    command: Option<String>,
    restart: Option<bool>,
    terminal: Option<bool>,
    timeout_ms: Option<u64>,
}

/// Dropping it ends the shell and its processes, once the calls it has are answered.
pub(crate) struct Shell {
    jobs: Option<Sender<(Input, Responder)>>,
    wakeup: Arc<OwnedFd>,
}

impl Shell {
    pub(crate) fn new(setup: &'static Setup, thread: u128) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let wakeup = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let background_output = Capture::new(&setup.scratch, "background", thread ^ setup.id);
        let worker = Worker {
            setup,
            thread,
            wakeup: wakeup.clone(),
            bash: None,
            terminal: None,
            background_output,
            untold_loss: false,
        };
        background(move || worker.work(&queue))?;
        Ok(Self { jobs: Some(jobs), wakeup })
    }

    pub(crate) fn submit(&self, input: Input, responder: Responder) -> io::Result<()> {
        let sent = self.jobs.as_ref().and_then(|jobs| jobs.send((input, responder)).ok());
        self.wake();
        sent.ok_or_else(|| io::Error::other("sandbox: the shell has crashed"))
    }

    /// Makes the shell look at its queue, and at whether its call was cancelled.
    pub(crate) fn wake(&self) {
        let _ = rustix::io::write(&*self.wakeup, &1u64.to_ne_bytes());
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
    thread: u128,
    wakeup: Arc<OwnedFd>,
    bash: Option<Bash>,
    terminal: Option<Terminal>,
    /// What was printed while no command ran, and is in no result yet.
    background_output: Capture,
    /// A shell was lost, and no result that the model will read has said so.
    untold_loss: bool,
}

impl Worker {
    fn work(mut self, queue: &Receiver<(Input, Responder)>) {
        while let Some((input, responder)) = self.next(queue) {
            let output =
                self.answer(input, &responder).unwrap_or_else(|error| Output::Error(error.to_string()));
            let output = self.after_background_output(output, responder.id);
            responder.finish(output);
        }
        self.kill();
    }

    /// Waits for a call. Meanwhile what background jobs print is collected, so that they never block.
    fn next(&mut self, queue: &Receiver<(Input, Responder)>) -> Option<(Input, Responder)> {
        loop {
            if self.bash.is_none() {
                return queue.recv().ok();
            }
            let job = queue.try_recv();
            self.idle(job.is_ok().then(Instant::now));
            if !matches!(job, Err(TryRecvError::Empty)) {
                return job.ok();
            }
        }
    }

    /// Lets time pass with no command running, until the deadline or a wake-up.
    fn idle(&mut self, deadline: Option<Instant>) {
        let Some(bash) = &mut self.bash else { return std::thread::sleep(TERMINAL_PERIOD) };
        if let Event::Exited(_) = bash.wait(self.wakeup.as_fd(), deadline, Some(&mut self.background_output))
        {
            self.bash = None;
            self.untold_loss = true;
        }
    }

    fn after_background_output(&mut self, mut output: Output, call: u128) -> Output {
        if let Output::Text(text) | Output::Error(text) = &mut output
            && !self.background_output.is_empty()
        {
            let next = Capture::new(&self.setup.scratch, "background", call);
            let printed = std::mem::replace(&mut self.background_output, next);
            let printed = printed.render(BACKGROUND_SHOWN, &["end of background output".into()]);
            *text = format!("[background jobs printed since the last call:]\n{printed}\n{text}");
        }
        output
    }

    fn answer(&mut self, input: Input, responder: &Responder) -> io::Result<Output> {
        if responder.is_cancelled() {
            return Err(io::Error::other("the call was interrupted before it began"));
        }
        let restart = input.restart == Some(true);
        if restart {
            self.kill();
            self.terminal = None;
            self.untold_loss = false;
        }
        let timeout =
            input.timeout_ms.filter(|&ms| ms > 0).map(|ms| Duration::from_millis(ms).min(MAX_TIMEOUT));
        match input.command.filter(|command| !(restart && command.is_empty())) {
            Some(command) if command.contains('\0') => {
                Err(io::Error::other("`command` holds a NUL character"))
            }
            None if restart => Ok(Output::Text("bash session restarted".into())),
            command if input.terminal == Some(true) => {
                self.use_terminal(command.as_deref(), timeout.unwrap_or(TERMINAL_TIMEOUT), responder)
            }
            Some(command) => {
                let watch =
                    Seen { setup: self.setup, thread: self.thread }.watch(&command, &self.directory());
                let output = self.run(&command, timeout.unwrap_or(DEFAULT_TIMEOUT), responder);
                watch.finish(&self.directory());
                output
            }
            None => Err(io::Error::other("invalid input: missing field `command`")),
        }
    }

    /// Starts `command` on the terminal, or types it into the program that is there. Without one it only waits.
    fn use_terminal(
        &mut self,
        command: Option<&str>,
        timeout: Duration,
        responder: &Responder,
    ) -> io::Result<Output> {
        let deadline = Instant::now() + timeout;
        let mut notes = Vec::new();
        match (&mut self.terminal, command) {
            (None, None) => return Err(io::Error::other("no program is on the terminal; give a `command`")),
            (None, Some(command)) => self.terminal = Some(self.start_terminal(command, responder)?),
            // An answer that was meant for the program must not run as a command.
            (Some(terminal), Some(_)) if terminal.has_exited() => {
                notes.push("`command` was not typed or run, since the last program had ended".into())
            }
            (Some(terminal), Some(text)) => terminal.type_in(text)?,
            (Some(_), None) => {}
        }
        let mut terminal = self.terminal.take().expect("it was there or has been started");
        while terminal.exit_code().is_none() && !responder.is_cancelled() && Instant::now() < deadline {
            terminal.feed();
            if (command.is_some() || terminal.has_unread()) && terminal.seems_to_wait() {
                break;
            }
            self.idle(Some(Instant::now() + TERMINAL_PERIOD));
        }
        let code = terminal.exit_code();
        let printed = terminal.read(Capture::new(&self.setup.scratch, "terminal", responder.id));
        let failed = code.is_some_and(|code| code != 0) || !notes.is_empty();
        if let Some(code) = code {
            notes.push(format!("the program ended with exit code {code}"));
        } else if !responder.is_cancelled() {
            notes.push(STILL_RUNNING.into());
            self.terminal = Some(terminal);
        }
        notes.extend(watchdog::take_notice());
        let text = printed.render(SHOWN, &notes);
        Ok(if failed { Output::Error(text) } else { Output::Text(text) })
    }

    fn start_terminal(&mut self, command: &str, responder: &Responder) -> io::Result<Terminal> {
        let state_file = self.setup.scratch.join(format!(".reinsman-terminal-{:032x}", self.thread));
        let quoted = state_file.to_string_lossy().replace('\'', r"'\''");
        let save = format!("{SAVE_STATE} >|'{quoted}'");
        match self.run(&save, TERMINAL_TIMEOUT, responder)? {
            Output::Text(printed) => self.background_output.push(printed.as_bytes()),
            Output::Error(why) => {
                return Err(io::Error::other(format!("the program was not started: {why}")));
            }
            _ => {}
        }
        let unread = Capture::new(&self.setup.scratch, "output", responder.id);
        Terminal::start(self.setup, command, state_file, unread)
            .map_err(|e| context("sandbox: no terminal", e))
    }

    fn run(&mut self, command: &str, timeout: Duration, responder: &Responder) -> io::Result<Output> {
        let bash = match &mut self.bash {
            Some(bash) => bash,
            None => self
                .bash
                .insert(Bash::start(self.setup).map_err(|e| context("sandbox: cannot start bash", e))?),
        };
        let wakeup = self.wakeup.as_fd();
        let mut captured = Capture::new(&self.setup.scratch, "output", responder.id);
        let began = StartTime::now();
        let deadline = Instant::now() + timeout;
        bash.send(command);
        watchdog::rouse();
        let mut event = Event::Woken;
        while event == Event::Woken && !responder.is_cancelled() {
            let until = deadline.min(Instant::now() + LATEST_OUTPUT_PERIOD);
            event = bash.wait(wakeup, Some(until), Some(&mut captured));
            if event == Event::Deadline && until < deadline {
                responder.set_latest_output(captured.latest());
                event = Event::Woken;
            }
        }
        let notice = watchdog::take_notice();
        let mut notes = Vec::from_iter(match event {
            Event::Finished(0) | Event::Woken => None,
            Event::Finished(137) if notice.is_none() => {
                Some("exit code 137: killed, perhaps for lack of memory".into())
            }
            Event::Finished(code) => Some(format!("exit code {code}")),
            Event::Exited(code) => Some(format!("the shell exited with code {code}")),
            Event::Deadline => Some(format!("timed out after {} ms", timeout.as_millis())),
        });
        let failed = !matches!(event, Event::Finished(0) | Event::Exited(0));
        for _ in 0..INTERRUPTS {
            if matches!(event, Event::Woken | Event::Deadline) {
                bash.interrupt(began, &mut captured);
                event = bash.wait(wakeup, Some(Instant::now() + GRACE), None);
            }
        }
        match event {
            Event::Finished(_) => {}
            Event::Exited(_) => self.bash = None,
            Event::Woken | Event::Deadline => self.kill(),
        }
        notes.extend(notice);
        if self.untold_loss {
            notes.push(format!("before this command {RESTARTED}"));
        }
        if self.bash.is_none() {
            notes.push(RESTARTED.into());
        }
        self.untold_loss = responder.is_cancelled() && (self.untold_loss || self.bash.is_none());
        let text = captured.render(SHOWN, &notes);
        Ok(if failed { Output::Error(text) } else { Output::Text(text) })
    }

    fn directory(&self) -> PathBuf {
        self.bash
            .as_ref()
            .and_then(|bash| bash.directory().ok())
            .unwrap_or_else(|| self.setup.workdir.clone())
    }

    fn kill(&mut self) {
        if let Some(bash) = self.bash.take() {
            bash.kill();
        }
    }
}
