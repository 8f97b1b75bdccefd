//! A program on a pseudo-terminal, which lasts from call to call so that the model can type into it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Child,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anstream::adapter::StripBytes;
use reinsman_hand::{Setup, lock};
use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{Mode, OFlags},
    io::ioctl_fionbio,
    process::ioctl_tiocsctty,
    pty::{OpenptFlags, openpt, ptsname, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

use super::capture::Capture;
use crate::{background, children, tree::Tree};

/// A program is taken to wait for input once it has slept in silence for this long. An unfinished line is most
/// likely a prompt, which shortens the time.
const SILENCE: Duration = Duration::from_secs(2);
const SILENCE_AFTER_PROMPT: Duration = Duration::from_millis(300);

/// The kernel drops the rest of a longer line, unless the program reads single keys.
const MAX_LINE: usize = 4095;

/// Dropping it kills the program.
pub(super) struct Terminal {
    child: Child,
    keyboard: Arc<File>,
    untyped: Vec<u8>,
    screen: Arc<Mutex<Screen>>,
    state_file: PathBuf,
}

struct Screen {
    unread: Capture,
    /// When it last printed, was typed into or was seen at work.
    active: Instant,
    is_mid_line: bool,
    /// No process has the terminal open any more, and all its output has been read.
    is_closed: bool,
    exit: Option<(i32, Instant)>,
}

impl Terminal {
    /// `state_file` is a script that gives the program the shell's directory and variables.
    #[allow(unsafe_code)] // The standard library cannot give a child a controlling terminal.
    pub(super) fn start(
        setup: &Setup,
        command: &str,
        state_file: PathBuf,
        unread: Capture,
    ) -> io::Result<Self> {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        unlockpt(&master)?;
        ioctl_fionbio(&master, true)?;
        tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 })?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut bash = children::command(setup, "bash");
        bash.args([
            "--noprofile",
            "--norc",
            "-c",
            r#". "$1"; unset GIT_TERMINAL_PROMPT; eval "set --; $2""#,
            "bash",
        ]);
        bash.arg(&state_file).arg(command).stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { bash.pre_exec(|| Ok(ioctl_tiocsctty(rustix::stdio::stdin())?)) };
        let screen =
            Screen { unread, active: Instant::now(), is_mid_line: false, is_closed: false, exit: None };
        let keyboard = Arc::new(File::from(master));
        let screen = Arc::new(Mutex::new(screen));
        let master = keyboard.clone();
        let shown = screen.clone();
        let ended = screen.clone();
        let child = children::spawn(&mut bash, move |code| lock(&ended).exit = Some((code, Instant::now())))?;
        let terminal = Self { child, keyboard, untyped: Vec::new(), screen, state_file };
        background(move || copy_output(&master, &shown))?;
        Ok(terminal)
    }

    /// Types a line and Enter, or else a key such as `^C` or an escape sequence.
    pub(super) fn type_in(&mut self, text: &str) -> io::Result<()> {
        let reads_lines =
            tcgetattr(&self.keyboard).is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON));
        if reads_lines && text.lines().any(|line| line.len() > MAX_LINE) {
            return Err(io::Error::other(format!(
                "a terminal takes lines of at most {MAX_LINE} bytes; use a file"
            )));
        }
        match text.as_bytes() {
            [b'^', key @ b'@'..=b'_'] => self.untyped.push(key - b'@'),
            keys @ [first, ..] if first.is_ascii_control() && !first.is_ascii_whitespace() => {
                self.untyped.extend(keys)
            }
            _ => {
                let lines = text.replace("\r\n", "\r").replace('\n', "\r");
                self.untyped.extend(lines.strip_suffix('\r').unwrap_or(&lines).bytes().chain(*b"\r"));
            }
        }
        Ok(())
    }

    /// Passes on as much of what was typed as the program has room for.
    pub(super) fn feed(&mut self) {
        if !self.untyped.is_empty()
            && let Ok(count) = (&*self.keyboard).write(&self.untyped)
        {
            self.untyped.drain(..count);
            let mut screen = lock(&self.screen);
            screen.active = Instant::now();
            screen.is_mid_line = false;
        }
    }

    /// The program's exit code, once its last output is in. A process that it left behind is not waited for.
    pub(super) fn exit_code(&self) -> Option<i32> {
        let screen = lock(&self.screen);
        screen
            .exit
            .filter(|(_, at)| screen.is_closed || at.elapsed() > SILENCE_AFTER_PROMPT)
            .map(|(code, _)| code)
    }

    pub(super) fn has_exited(&self) -> bool {
        lock(&self.screen).exit.is_some()
    }

    pub(super) fn has_unread(&self) -> bool {
        !lock(&self.screen).unread.is_empty()
    }

    pub(super) fn seems_to_wait(&self) -> bool {
        let screen = lock(&self.screen);
        if screen.active.elapsed() < if screen.is_mid_line { SILENCE_AFTER_PROMPT } else { SILENCE } {
            return false;
        }
        drop(screen);
        let session = self.child.id() as i32;
        let is_working =
            Tree::read().processes().any(|process| process.session == session && process.is_working);
        if is_working {
            lock(&self.screen).active = Instant::now();
        }
        !is_working
    }

    /// Gives what was printed since the last time, and collects further output in `next`.
    pub(super) fn read(&self, next: Capture) -> Capture {
        std::mem::replace(&mut lock(&self.screen).unread, next)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        children::kill(&self.child);
        let _ = fs::remove_file(&self.state_file);
    }
}

/// Keeps plain text: no colours, cursor movements or carriage returns at the ends of lines.
fn copy_output(mut master: &File, screen: &Mutex<Screen>) {
    let mut buffer = [0; 8192];
    let mut escapes = StripBytes::new();
    let mut has_returned = false;
    loop {
        let _ = poll(&mut [PollFd::new(&master, PollFlags::IN)], None);
        let count = match master.read(&mut buffer) {
            Ok(count @ 1..) => count,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
            _ => return lock(screen).is_closed = true,
        };
        let mut text = Vec::new();
        for &byte in escapes.strip_next(&buffer[..count]).flatten() {
            // A line that is drawn again, as a progress bar is, becomes a new one.
            text.extend((has_returned && !matches!(byte, b'\r' | b'\n')).then_some(b'\n'));
            has_returned = byte == b'\r';
            text.extend((!has_returned).then_some(byte));
        }
        let mut screen = lock(screen);
        screen.unread.push(&text);
        screen.active = Instant::now();
        screen.is_mid_line = text.last().map_or(screen.is_mid_line, |&last| last != b'\n');
    }
}
