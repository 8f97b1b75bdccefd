//! Keys as they are pressed. The terminal is never asked anything, and nothing that was typed ahead is dropped.

use std::{
    collections::VecDeque,
    io::{self, Stdin},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Signal as Stop, kill_current_process_group},
    termios::{InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr},
};
use termina::{
    Event, Parser,
    event::{KeyCode, KeyEvent, Modifiers},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    signal::unix::{Signal, SignalKind, signal},
    time::{Instant, sleep_until},
};

use crate::terminal::{self, draw};

const ESCAPE: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";

#[derive(PartialEq)]
pub(crate) enum Key {
    Letter(char),
    Control(char),
    /// A key with Alt, or one that is no letter with Ctrl or Shift.
    Alt(KeyCode),
    Plain(KeyCode),
    Paste(String),
    /// The window has another size.
    Resized,
    /// The terminal is gone.
    Closed,
    /// The process is asked to end.
    Terminated,
}

/// Dropping it leaves the terminal as it was found.
pub(crate) struct Keyboard {
    input: AsyncFd<Stdin>,
    found: Termios,
    parser: Parser,
    /// The first bytes of a sequence that has not ended.
    begun: Vec<u8>,
    /// When that is taken for all there is.
    give_up_at: Option<Instant>,
    keys: VecDeque<Key>,
    interrupts: Signal,
    resizes: Signal,
    endings: [Signal; 2],
}

impl Keyboard {
    pub(crate) fn open() -> io::Result<Self> {
        #[expect(unsafe_code, reason = "tokio has no safe way to wait on a terminal")]
        // SAFETY: This process neither closes nor replaces its standard input while it has a keyboard.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        let mut keyboard = Self {
            input,
            found: tcgetattr(io::stdin())?,
            parser: Parser::default(),
            begun: Vec::new(),
            give_up_at: None,
            keys: VecDeque::new(),
            interrupts: signal(SignalKind::interrupt())?,
            resizes: signal(SignalKind::window_change())?,
            endings: [signal(SignalKind::hangup())?, signal(SignalKind::terminate())?],
        };
        keyboard.take()?;
        Ok(keyboard)
    }

    /// It is safe to cancel.
    pub(crate) async fn key(&mut self) -> io::Result<Key> {
        loop {
            match self.keys.pop_front() {
                Some(Key::Control('z')) => {
                    self.lend(async { kill_current_process_group(Stop::TSTP) }).await??;
                    return Ok(Key::Resized);
                }
                Some(key) => return Ok(key),
                None => {}
            }
            let [hangup, terminate] = &mut self.endings;
            tokio::select! {
                biased;
                _ = hangup.recv() => return Ok(Key::Closed),
                _ = terminate.recv() => return Ok(Key::Terminated),
                _ = self.interrupts.recv() => return Ok(Key::Control('c')),
                _ = self.resizes.recv() => return Ok(Key::Resized),
                ready = self.input.readable() => {
                    ready?.clear_ready();
                    self.read(!terminal::is_live());
                }
                () = sleep_until(self.give_up_at.unwrap_or_else(Instant::now)), if self.give_up_at.is_some() => {
                    self.give_up();
                }
            }
        }
    }

    /// Whether more keys are there already, so that drawing can wait.
    pub(crate) fn has_more(&self) -> bool {
        !self.keys.is_empty()
    }

    /// While `work` runs, the terminal reads lines and Ctrl-C is a signal, as other programs expect.
    pub(crate) async fn lend<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        self.give_back();
        let done = work.await;
        self.interrupts = signal(SignalKind::interrupt())?;
        self.take()?;
        Ok(done)
    }

    /// A terminal that cannot be redrawn keeps editing lines for itself.
    fn take(&mut self) -> io::Result<()> {
        if terminal::is_live() {
            let mut raw = self.found.clone();
            raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG | LocalModes::IEXTEN;
            raw.input_modes -= InputModes::ICRNL | InputModes::INLCR | InputModes::IXON;
            raw.special_codes[SpecialCodeIndex::VMIN] = 1;
            raw.special_codes[SpecialCodeIndex::VTIME] = 0;
            tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
            self.read(true);
            draw("\x1b[?2004h");
        }
        Ok(())
    }

    fn give_back(&self) {
        if terminal::is_live() {
            draw("\x1b[?2004l");
            tcsetattr(io::stdin(), OptionalActions::Now, &self.found).ok();
        }
    }

    /// Reads all that is there. In what was typed as lines, the terminal has made a line feed of Enter.
    fn read(&mut self, was_typed_as_lines: bool) {
        let stdin = io::stdin();
        let mut bytes = [0; 4096];
        let is_ready = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()));
        while rustix::io::retry_on_intr(is_ready) == Ok(1) {
            match rustix::io::retry_on_intr(|| rustix::io::read(&stdin, &mut bytes)) {
                Ok(0) | Err(_) => return self.keys.push_back(Key::Closed),
                Ok(length) => bytes[..length].iter().for_each(|&byte| {
                    self.parse(if byte == b'\n' && was_typed_as_lines { b'\r' } else { byte })
                }),
            }
        }
        let patience = Duration::from_millis(if self.begun == [ESCAPE] { 30 } else { 1000 });
        self.give_up_at =
            (!self.begun.is_empty() && self.begun != PASTE_START).then(|| Instant::now() + patience);
    }

    fn parse(&mut self, byte: u8) {
        if self.begun.len() < PASTE_START.len() {
            self.begun.push(byte);
        }
        self.parser.parse(&[byte], true);
        if let Some(event) = self.parser.pop() {
            self.begun.clear();
            self.keys.extend(key_of(event));
        }
    }

    /// Esc is also how every sequence begins. Alt-] and the like begin one that never ends.
    fn give_up(&mut self) {
        self.parser.parse(&[], false);
        self.keys.extend(self.parser.pop().and_then(key_of));
        self.parser = Parser::default();
        self.begun.clear();
        self.give_up_at = None;
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.give_back();
    }
}

fn key_of(event: Event) -> Option<Key> {
    let KeyEvent { code, modifiers, .. } = match event {
        Event::Paste(text) => return Some(Key::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))),
        Event::Key(key) => key,
        _ => return None,
    };
    Some(match code {
        _ if modifiers.contains(Modifiers::ALT) => Key::Alt(code),
        KeyCode::Char(letter) if modifiers.contains(Modifiers::CONTROL) => Key::Control(letter),
        KeyCode::Char(letter) => Key::Letter(letter),
        _ if modifiers.is_empty() || code == KeyCode::BackTab => Key::Plain(code),
        _ => Key::Alt(code),
    })
}
