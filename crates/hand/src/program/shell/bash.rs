//! A bash process that reads a script which never ends.
//!
//! Each command is evaluated with its own standard streams and without the shell's private descriptors, so
//! nothing that it reads, redirects or prints can be mistaken for the script or for an exit code.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Stdio},
    sync::Mutex,
    time::Instant,
};

use reinsman_hand::{Setup, lock};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{fcntl_dupfd_cloexec, ioctl_fionbio, ioctl_fionread},
    process::{self, Signal},
};

use super::capture::Capture;
use crate::{
    children, script,
    tree::{self, StartTime},
};

/// Where the shell has the pipes for exit codes and for output. Both standard streams share one, which keeps their order.
const PRIVATE: [i32; 2] = [200, 201];

/// Makes a signal abandon the command and keep the shell. A trap cannot leave several functions at once, so it
/// sets a debug trap, which skips every further command while it returns from each and breaks out of all loops.
/// The head of a `for` loop is not skipped, because bash would then never finish breaking.
const PROLOGUE: &str = r#"__reinsman_unwind='if [[ $BASH_COMMAND == __reinsman_code=* ]]; then builtin trap - DEBUG
  elif [[ ${FUNCNAME-}${BASH_SOURCE-} ]]; then builtin return 2
  elif [[ $BASH_COMMAND == "for "* || $BASH_COMMAND == "(("* ]]; then builtin break 9999
  else ! builtin break 9999; fi'
trap '[[ ${__reinsman_code-} ]] || { builtin shopt -s extdebug; builtin trap "$__reinsman_unwind" DEBUG; }' VTALRM
__reinsman_end() {
  builtin set +eu; builtin shopt -u extdebug; builtin echo "$__reinsman_code" >&200 || builtin exit
}
readonly -f __reinsman_end
"#;

/// Bash reads a pipe one byte at a time, so what surrounds each command is kept short.
const BEFORE: &str = r"for __reinsman_code in ''; do \builtin eval -- '";
const AFTER: &str = r#"' </dev/null >&201 2>&1 200>&- 201>&-; done
__reinsman_code=$?; __reinsman_end
"#;

static IDLE: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// Makes room for a shell's private descriptors. Once a process has threads, the kernel takes 15 ms over that.
pub(crate) fn reserve_descriptors() {
    let _ = fcntl_dupfd_cloexec(io::stdin(), PRIVATE[1] + 1);
}

/// Whether this process is a shell that waits for a command.
pub(crate) fn is_idle(pid: i32) -> bool {
    lock(&IDLE).contains(&pid)
}

pub(super) struct Bash {
    child: Child,
    script: PipeWriter,
    unsent: VecDeque<u8>,
    codes: PipeReader,
    output: PipeReader,
    /// Held so that the pipes never hang up, whatever the shell closes.
    _writers: [PipeWriter; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    /// The command ended, and the shell lives.
    Finished(i32),
    Exited(i32),
    Woken,
    Deadline,
}

impl Bash {
    #[allow(unsafe_code)] // The standard library cannot give a child descriptors beyond the standard three.
    pub(super) fn start(setup: &Setup) -> io::Result<Self> {
        let (input, script) = io::pipe()?;
        let (codes, code) = io::pipe()?;
        let (output, out) = io::pipe()?;
        for ours in [script.as_fd(), codes.as_fd(), output.as_fd()] {
            ioctl_fionbio(ours, true)?;
        }
        // Above their places in the child, so that moving one never overwrites another.
        let raise = |pipe| fcntl_dupfd_cloexec(pipe, PRIVATE[1] + 1).map(PipeWriter::from);
        let writers = [raise(code)?, raise(out)?];
        let sources = writers.each_ref().map(AsRawFd::as_raw_fd);
        let mut command = children::command(setup, "bash");
        command.args(["--noprofile", "--norc"]).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure makes only system calls, on descriptors that `writers` keeps open.
        unsafe {
            command.pre_exec(move || {
                for (source, place) in sources.into_iter().zip(PRIVATE) {
                    if libc::dup2(source, place) < 0 {
                        return Err(io::Error::last_os_error());
                    }
                }
                // Daemons then stay the shell's descendants, where an interrupt finds them.
                Ok(process::set_child_subreaper(Some(process::getpid()))?)
            })
        };
        let mut exit_report = writers[0].try_clone()?;
        let on_exit = move |code| drop(exit_report.write_all(format!("exit {code}\n").as_bytes()));
        let child = children::spawn(&mut command, on_exit)?;
        let mut unsent: VecDeque<u8> = PROLOGUE.bytes().collect();
        let variables = script::environment_file(setup);
        if variables.is_file() {
            let quoted = variables.to_string_lossy().replace('\'', r"'\''");
            unsent.extend(format!("builtin . '{quoted}' </dev/null 200>&- 201>&-\n").bytes());
        }
        Ok(Self { child, script, unsent, codes, output, _writers: writers })
    }

    pub(super) fn send(&mut self, command: &str) {
        lock(&IDLE).remove(&self.pid());
        for part in [BEFORE, &command.replace('\'', r"'\''"), AFTER] {
            self.unsent.extend(part.as_bytes());
        }
    }

    /// Feeds the script and takes output until something happens.
    pub(super) fn wait(
        &mut self,
        wakeup: BorrowedFd<'_>,
        deadline: Option<Instant>,
        mut captured: Option<&mut Capture>,
    ) -> Event {
        loop {
            self.feed();
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let watched = [wakeup, self.codes.as_fd(), self.output.as_fd()];
            let mut polled = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).to_vec();
            polled.extend((!self.unsent.is_empty()).then(|| PollFd::new(&self.script, PollFlags::OUT)));
            let _ = poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref());
            let [is_woken, ended] = [0, 1].map(|index| !polled[index].revents().is_empty());
            // The code is read first: all that the command printed is in the pipes by then.
            let event = if ended { self.read_code() } else { None };
            self.drain(captured.as_deref_mut());
            if let Some(event) = event {
                return event;
            }
            if left.is_some_and(|left| left.is_zero()) {
                return Event::Deadline;
            }
            if is_woken {
                let _ = rustix::io::read(wakeup, &mut [0; 8]);
                return Event::Woken;
            }
        }
    }

    /// Kills what the command that `began` then has started, but not the jobs of earlier commands.
    pub(super) fn interrupt(&mut self, began: StartTime, captured: &mut Capture) {
        let shell = self.pid();
        if children::is_started(shell) {
            tree::signal(shell, Signal::VTALARM);
            // What comes later is only the shell's report of the killing.
            self.drain(Some(captured));
            tree::kill(|tree, process| {
                let older = tree.lineage(process).find(|ancestor| ancestor.born <= began);
                process.pid != shell && older.is_some_and(|older| older.pid == shell)
            });
        }
    }

    pub(super) fn directory(&self) -> io::Result<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid()))
    }

    pub(super) fn kill(self) {
        children::kill(&self.child);
    }

    fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    fn feed(&mut self) {
        if self.unsent.is_empty() {
            return;
        }
        match self.script.write(self.unsent.as_slices().0) {
            Ok(count) => _ = self.unsent.drain(..count),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // The shell has died, which its exit report will tell.
            Err(_) => self.unsent.clear(),
        }
    }

    fn read_code(&mut self) -> Option<Event> {
        let mut buffer = [0; 256];
        let count = self.codes.read(&mut buffer).ok()?;
        let line = str::from_utf8(&buffer[..count]).ok()?.lines().last()?;
        if let Some(code) = line.strip_prefix("exit ") {
            return code.parse().ok().map(Event::Exited);
        }
        lock(&IDLE).insert(self.pid());
        line.parse().ok().map(Event::Finished)
    }

    /// Takes only what is there now, because a background job may never stop printing.
    fn drain(&mut self, captured: Option<&mut Capture>) {
        let mut bytes = vec![0; ioctl_fionread(&self.output).unwrap_or(0) as usize];
        if !bytes.is_empty()
            && let (Ok(count), Some(captured)) = (self.output.read(&mut bytes), captured)
        {
            captured.push(&bytes[..count]);
        }
    }
}

impl Drop for Bash {
    fn drop(&mut self) {
        lock(&IDLE).remove(&self.pid());
    }
}
