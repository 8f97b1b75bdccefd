//! A turn's progress on standard error: redrawn on a terminal, and plain lines anywhere else.

use std::{
    collections::HashMap,
    io,
    time::{Duration, Instant},
};

use reinsman::{Approval, Call, Event, Subject};
use reinsman_live::NEW_NOTES;

use crate::{
    calls::{self, Line},
    markdown,
    terminal::{self, Tone, clipped, draw, paint},
};

/// How often to call [`Screen::refresh`].
pub(crate) const FRAME: Duration = Duration::from_millis(80);

pub(crate) struct Screen {
    is_live: bool,
    /// The model's words that are not settled on the screen: a preview, or on a pipe a message that may be the answer.
    pending: String,
    /// The rows at the bottom that the next write replaces.
    passing_rows: usize,
    open_calls: HashMap<String, Call>,
    last_call: String,
    activity: Option<String>,
    spent: String,
    began: Instant,
}

impl Screen {
    pub(crate) fn new() -> Self {
        Self {
            is_live: terminal::is_live(),
            pending: String::new(),
            passing_rows: 0,
            open_calls: HashMap::new(),
            last_call: String::new(),
            activity: None,
            spent: "0 tokens · $0.0000".into(),
            began: Instant::now(),
        }
    }

    pub(crate) fn show(&mut self, event: Event) {
        match event {
            Event::Text(text) if self.is_live => {
                self.activity = Some("Writing".into());
                self.pending.push_str(&text);
            }
            Event::Message(text) if self.is_live => {
                self.pending.clear();
                self.settle(&format!("{}\n", markdown::render(&text)));
            }
            Event::Message(text) => {
                self.flush();
                self.pending = text;
            }
            Event::Call(call) => self.call(call),
            Event::Result { call_id, text, is_error, .. } => self.result(&call_id, &text, is_error),
            Event::Usage { tokens, cost, .. } => {
                self.activity = None;
                self.spent = format!("{} tokens · ${cost:.4}", tokens.total_tokens());
                if self.is_live {
                    self.pending.clear();
                }
            }
            Event::Warning(message) => self.say(Tone::Wary, message),
            Event::Retrying(wait) => {
                self.say(Tone::Faint, format!("Trying again in {:.1} s.", wait.as_secs_f64()))
            }
            Event::Compacted => self.say(Tone::Faint, "The conversation was compacted."),
            Event::Remembered(notes) => {
                self.say(Tone::Faint, format!("Noted for later sessions, in {NEW_NOTES}:"));
                self.lines("  ", notes.iter().map(|note| (Tone::Faint, format!("- {note}"))));
            }
            Event::Downloading { file, done, total, .. } => {
                let percent = self.percent(done, total);
                self.busy(format!("Downloading {file}: {percent}% of {} MB", total / 1_000_000));
            }
            Event::Starting(model) => self.busy(format!("Starting {model}")),
            Event::Reading { done, total, .. } if done >= total => self.activity = None,
            Event::Reading { done, total, .. } => {
                self.busy(format!("Reading the prompt: {}% of {total} tokens", self.percent(done, total)));
            }
            Event::Waiting { model, waited, .. } => {
                // The status line has a clock of its own.
                let clock = if self.is_live { String::new() } else { format!(": {} s", waited.as_secs()) };
                self.busy(format!("Waiting for {model} to read the prompt and reply{clock}"));
            }
            _ => {}
        }
    }

    pub(crate) async fn ask(&mut self, approval: Approval) -> io::Result<()> {
        let question = match approval.subject() {
            Subject::Host(host) if !terminal::can_ask() => {
                self.say(Tone::Wary, format!("{host} was refused. To allow it: --allow-host {host}"));
                return Ok(());
            }
            _ if !terminal::can_ask() => {
                approval.deny("it needs approval, and there is no terminal on which to ask.");
                return Ok(());
            }
            Subject::Host(host) => format!("Let the agent reach {host}? [y/N]"),
            Subject::Call { call, reason, .. } => {
                self.say(Tone::Wary, format!("{}: {reason}", calls::name(call)));
                self.lines("  ", calls::in_full(call));
                "Run it? [y/N, or say why not]".into()
            }
            _ => return Ok(()),
        };
        self.clear();
        match terminal::ask(&question).await? {
            answer if terminal::is_yes(&answer) => approval.allow(),
            answer if ["", "n", "no"].contains(&answer.to_lowercase().as_str()) => approval.deny("no."),
            why => approval.deny(why),
        }
        Ok(())
    }

    /// Draws the end of the message under way, and what the turn is doing.
    pub(crate) fn refresh(&mut self) {
        const PREVIEWED_BYTES: usize = 16_000;
        let tail = self.pending.ceil_char_boundary(self.pending.len().saturating_sub(PREVIEWED_BYTES));
        let preview = markdown::render(&self.pending[tail..]);
        let mut rows = Vec::from_iter(preview.lines());
        // The cursor cannot go back up past the top of the window.
        rows.drain(..rows.len().saturating_sub(terminal::size().1.saturating_sub(3)));
        let elapsed = self.began.elapsed();
        let spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".chars().nth((elapsed.as_millis() / FRAME.as_millis() % 10) as usize);
        let usual = if self.open_calls.is_empty() { "Thinking" } else { "Working" };
        let doing = clipped(self.activity.as_deref().unwrap_or(usual), 100);
        let status = format!("{} {doing} · {} s · {}", spinner.unwrap_or(' '), elapsed.as_secs(), self.spent);
        // With wrapping off, each line takes exactly one row.
        let lines = String::from_iter(rows.iter().map(|row| format!("{row}\n")));
        self.settle(&format!("\x1b[?7l{lines}{}\x1b[?7h", paint(Tone::Faint, &status)));
        self.passing_rows = rows.len() + 1;
    }

    /// Clears what was passing, and returns what the turn has used.
    pub(crate) fn finish(&mut self) -> String {
        self.clear();
        format!("{} · {:.1} s", self.spent, self.began.elapsed().as_secs_f64())
    }

    /// Makes way for other output.
    pub(crate) fn clear(&mut self) {
        self.settle("");
    }

    pub(crate) fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.lines("", [(tone, text.into())]);
    }

    fn call(&mut self, call: Call) {
        self.flush();
        let indent = if call.by_subagent { "    " } else { "" };
        let width = terminal::size().0 - 10;
        self.lines(indent, [(Tone::Strong, format!("• {}", calls::headline(&call, width)))]);
        self.last_call.clone_from(&call.id);
        self.open_calls.insert(call.id.clone(), call);
    }

    fn result(&mut self, id: &str, text: &str, is_error: bool) {
        let call = self.open_calls.remove(id);
        let width = terminal::size().0 - 10;
        let indent = if call.as_ref().is_some_and(|call| call.by_subagent) { "      " } else { "  " };
        if let Some(call) = call.as_ref().filter(|_| std::mem::take(&mut self.last_call) != id) {
            self.lines(&indent[2..], [(Tone::Faint, format!("↳ {}", calls::headline(call, width)))]);
        }
        let tone = if is_error { Tone::Bad } else { Tone::Faint };
        let lines = match call.filter(|_| !is_error).as_ref().and_then(calls::change) {
            Some(change) => calls::abridged(change.into_iter(), 20, width),
            // An error's cause is often at the end of its line.
            None => calls::abridged(
                text.lines().map(|line| (tone, line.into())),
                3,
                if is_error { 500 } else { width },
            ),
        };
        self.lines(indent, lines);
    }

    /// In coarse steps where each one is a line.
    fn percent(&self, done: u64, total: u64) -> u64 {
        let step = if self.is_live { 1 } else { 10 };
        done.saturating_mul(100) / total.max(1) / step * step
    }

    fn busy(&mut self, activity: String) {
        if self.activity.replace(activity.clone()).as_ref() != Some(&activity) && !self.is_live {
            self.say(Tone::Faint, activity);
        }
    }

    /// A message that something else follows is not the answer, so standard output will not have it.
    fn flush(&mut self) {
        let pending = std::mem::take(&mut self.pending);
        if !self.is_live {
            self.say(Tone::Plain, pending);
        }
    }

    fn lines(&mut self, indent: &str, lines: impl IntoIterator<Item = Line>) {
        let mut drawn = String::new();
        for (tone, text) in lines {
            drawn.extend(text.lines().map(|line| format!("{indent}{}\n", paint(tone, line))));
        }
        self.settle(&drawn);
    }

    /// Writes in place of the passing rows.
    fn settle(&mut self, text: &str) {
        match std::mem::take(&mut self.passing_rows) {
            0 => draw(text),
            1 => draw(&format!("\r\x1b[J{text}")),
            rows => draw(&format!("\r\x1b[{}A\x1b[J{text}", rows - 1)),
        }
    }
}
