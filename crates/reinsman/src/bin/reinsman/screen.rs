//! A turn's progress on standard error: redrawn on a terminal, and plain lines anywhere else.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, IsTerminal},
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

/// How much of the end of a command's output is shown.
const OUTPUT_LINES: usize = 5;

pub(crate) struct Screen {
    is_live: bool,
    /// Whether the answer is written here too, and not left for standard output.
    shows_answer: bool,
    /// The model's words that are not settled on the screen: a preview, or on a pipe a message that may be the answer.
    pending: String,
    /// The preview of a reply that ended with no message.
    cut_off: String,
    /// The end of what each running command has printed.
    outputs: BTreeMap<String, String>,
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
            shows_answer: terminal::is_live(),
            pending: String::new(),
            cut_off: String::new(),
            outputs: BTreeMap::new(),
            open_calls: HashMap::new(),
            last_call: String::new(),
            activity: None,
            spent: "0 tokens · $0.0000".into(),
            began: Instant::now(),
        }
    }

    pub(crate) fn for_chat() -> Self {
        Self { shows_answer: true, ..Self::new() }
    }

    /// Calls that were shown before may still be open.
    pub(crate) fn begin_turn(&mut self) {
        *self = Self {
            open_calls: std::mem::take(&mut self.open_calls),
            last_call: std::mem::take(&mut self.last_call),
            shows_answer: self.shows_answer,
            ..Self::new()
        };
    }

    pub(crate) fn show(&mut self, event: Event) {
        match event {
            Event::Text(text) if self.is_live => {
                self.activity = Some("Writing".into());
                self.pending.push_str(&text);
            }
            Event::Message(text) if self.shows_answer => {
                self.pending.clear();
                self.cut_off.clear();
                draw(&format!("{}\n", markdown::render(&text)));
            }
            Event::Message(text) => {
                self.flush();
                self.pending = text;
            }
            Event::Call(call) => self.call(call),
            Event::Output { call_id, text, .. } if self.open_calls.contains_key(&call_id) => {
                self.outputs.insert(call_id, text);
            }
            Event::Result { call_id, text, is_error, .. } => self.result(&call_id, &text, is_error),
            Event::Usage { tokens, cost, .. } => {
                self.activity = None;
                self.spent = format!("{} tokens · ${cost:.4}", tokens.total_tokens());
                if self.is_live {
                    self.cut_off = std::mem::take(&mut self.pending);
                }
            }
            Event::Warning(message) => self.say(Tone::Wary, message),
            Event::Retrying(wait) => {
                self.say(Tone::Faint, format!("Trying again in {:.1} s.", wait.as_secs_f64()))
            }
            Event::Phase(name) => {
                self.flush();
                self.say(Tone::Strong, format!("Phase: {}", clipped(&name, 100)));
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
            answer if terminal::is_no(&answer) => approval.deny("no."),
            why => approval.deny(why),
        }
        Ok(())
    }

    /// Draws what is under way, and what the turn is doing.
    pub(crate) fn refresh(&mut self) {
        let mut rows = self.preview(terminal::size().1.saturating_sub(3));
        rows.push(paint(Tone::Faint, &format!("{} · {}", self.status(), self.spent)));
        terminal::show_passing(&rows, (rows.len() - 1, 0));
    }

    /// The last `most` rows of the message under way, and of what running commands have printed.
    pub(crate) fn preview(&self, most: usize) -> Vec<String> {
        const PREVIEWED_BYTES: usize = 16_000;
        let tail = self.pending.ceil_char_boundary(self.pending.len().saturating_sub(PREVIEWED_BYTES));
        let width = terminal::size().0 - 1;
        let message = markdown::render(&self.pending[tail..]);
        let mut rows = Vec::from_iter(message.lines().flat_map(|line| terminal::wrapped(line, width)));
        for output in self.outputs.values() {
            // A progress bar redraws its line after each carriage return.
            let latest =
                |line: &str| line.rsplit('\r').find(|it| !it.is_empty()).unwrap_or_default().to_owned();
            let lines = Vec::from_iter(output.lines().rev().take(OUTPUT_LINES).map(latest));
            rows.extend(lines.iter().rev().map(|line| paint(Tone::Faint, &format!("  {line}"))));
        }
        rows.split_off(rows.len().saturating_sub(most))
    }

    pub(crate) fn status(&self) -> String {
        let elapsed = self.began.elapsed();
        let spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".chars().nth((elapsed.as_millis() / FRAME.as_millis() % 10) as usize);
        let usual = if self.open_calls.is_empty() { "Thinking" } else { "Working" };
        let doing = clipped(self.activity.as_deref().unwrap_or(usual), 100);
        format!("{} {doing} · {} s", spinner.unwrap_or(' '), elapsed.as_secs())
    }

    /// Clears what was passing, and returns what the turn has used.
    pub(crate) fn finish(&mut self) -> String {
        self.clear();
        format!("{} · {:.1} s", self.spent, self.began.elapsed().as_secs_f64())
    }

    /// Leaves on the screen what the model had written when it was interrupted, which someone may be reading.
    pub(crate) fn keep_unfinished(&mut self) {
        let text = std::mem::take(&mut self.cut_off) + &std::mem::take(&mut self.pending);
        if !text.trim().is_empty() {
            draw(&format!("{}\n", markdown::render(&text)));
        }
    }

    /// Makes way for other output.
    pub(crate) fn clear(&mut self) {
        draw("");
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
        self.outputs.remove(id);
        let width = terminal::size().0 - 10;
        let indent = if call.as_ref().is_some_and(|call| call.by_subagent) { "      " } else { "  " };
        if let Some(call) = call.as_ref().filter(|_| std::mem::take(&mut self.last_call) != id) {
            self.lines(&indent[2..], [(Tone::Faint, format!("↳ {}", calls::headline(call, width)))]);
        }
        let tone = if is_error { Tone::Bad } else { Tone::Faint };
        let is_command = call.as_ref().is_some_and(|call| calls::name(call) == "bash");
        // An error's cause is often at the end of its line.
        let room = if is_error { 500 } else { width };
        let lines = match call.filter(|_| !is_error).as_ref().and_then(calls::change) {
            Some(change) => calls::abridged(change.into_iter(), 20, width),
            None if is_command => calls::ending(text, tone, OUTPUT_LINES, room),
            None => calls::abridged(text.lines().map(|line| (tone, line.into())), 3, room),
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
        draw(&drawn);
    }
}

/// Whether showing this event puts an answer where standard output would, so that it need not be printed again.
pub(crate) fn shows_answer(event: &Event) -> bool {
    matches!(event, Event::Message(_)) && terminal::is_live() && io::stdout().is_terminal()
}
