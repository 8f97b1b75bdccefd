//! Following a turn at the terminal: its progress, its questions, and Ctrl-C.

use std::io;

use futures::FutureExt;
use reinsman::{Agent, Approval, Event, Turn};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{Interval, MissedTickBehavior, interval},
};

use crate::{
    INTERRUPTED,
    screen::{FRAME, Screen},
    terminal::{self, Tone, draw},
};

/// Ctrl-C cancels the turn, and a second one ends the process.
pub(crate) struct Watch<'a, T> {
    pub turn: Turn<T>,
    pub screen: Screen,
    pub is_interrupted: bool,
    /// What is said if the process ends at once.
    pub last_words: String,
    agent: &'a Agent,
    interrupts: Signal,
    frames: Interval,
    is_live: bool,
}

impl<'a, T> Watch<'a, T> {
    /// The turn is started only once Ctrl-C no longer kills.
    pub(crate) fn new(agent: &'a Agent, start: impl FnOnce() -> Turn<T>) -> io::Result<Self> {
        let interrupts = signal(SignalKind::interrupt())?;
        let mut frames = interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
        Ok(Self {
            turn: start(),
            screen: Screen::new(),
            is_interrupted: false,
            last_words: String::new(),
            agent,
            interrupts,
            frames,
            is_live: terminal::is_live(),
        })
    }

    /// The next event that is not a question, or `None` once the turn is over.
    pub(crate) async fn event(&mut self) -> io::Result<Option<Event>> {
        loop {
            tokio::select! {
                biased;
                _ = self.interrupts.recv() => self.interrupt(),
                event = self.turn.event() => match event {
                    Some(Event::Approval(_)) if self.is_interrupted => {}
                    Some(Event::Approval(approval)) => self.ask(approval).await?,
                    event => return Ok(event),
                },
                _ = self.frames.tick(), if self.is_live => self.screen.refresh(),
            }
        }
    }

    async fn ask(&mut self, approval: Approval) -> io::Result<()> {
        let settled = approval.settled();
        tokio::select! {
            biased;
            // Cancelled while the question still stands, or the model would be told of a denial.
            () = self.interrupts.recv().map(|_| self.agent.cancel()) => draw("\n"),
            asked = self.screen.ask(approval) => return asked,
            () = settled => {
                draw("\n");
                self.screen.say(Tone::Faint, "That was settled elsewhere.");
                return Ok(());
            }
        }
        self.interrupt();
        Ok(())
    }

    fn interrupt(&mut self) {
        if std::mem::replace(&mut self.is_interrupted, true) {
            self.screen.say(Tone::Faint, &self.last_words);
            std::process::exit(INTERRUPTED.into());
        }
        self.agent.cancel();
        self.screen.say(Tone::Wary, "Interrupting. Press Ctrl-C again to leave at once.");
    }
}
