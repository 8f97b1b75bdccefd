//! Writing to and asking a person. Others' text is made harmless here, and a closed pipe is no failure.

mod passing;

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    termios::{QueueSelector, tcflush, tcgetwinsize},
};
use serde_json::Value;
use textwrap::core::display_width;

pub(crate) use self::passing::{draw, show_passing, wrapped};

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Faint,
    Strong,
    Good,
    Bad,
    Wary,
}

/// Writes a line to standard output.
pub(crate) fn print(text: impl AsRef<str>) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", harmless(text.as_ref())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes a line of JSON to standard output, with every character of its strings.
pub(crate) fn print_json(value: &Value) -> io::Result<()> {
    let mut line = String::new();
    for letter in value.to_string().chars() {
        // Some readers end a line at Unicode's own separators.
        match is_harmful(letter) || matches!(letter, '\u{2028}' | '\u{2029}') {
            true => line.push_str(&format!("\\u{:04x}", u32::from(letter))),
            false => line.push(letter),
        }
    }
    print(line)
}

/// Writes a line to standard error.
pub(crate) fn note(text: impl AsRef<str>) {
    draw(&format!("{}\n", harmless(text.as_ref())));
}

/// The same in a colour.
pub(crate) fn say(tone: Tone, text: &str) {
    draw(&format!("{}\n", paint(tone, text)));
}

pub(crate) fn hint(text: &str) {
    say(Tone::Faint, text);
}

pub(crate) fn paint(tone: Tone, text: &str) -> String {
    let code = match tone {
        Tone::Plain => 0,
        Tone::Strong => 1,
        Tone::Faint => 2,
        Tone::Bad => 31,
        Tone::Good => 32,
        Tone::Wary => 33,
    };
    if has_colour() { format!("\x1b[{code}m{}\x1b[0m", harmless(text)) } else { harmless(text) }
}

/// Standard error for the log's warnings, which then do not tear the passing rows.
pub(crate) struct Warnings;

impl Write for Warnings {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        draw(&harmless(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What could move the cursor or reorder a line is shown as a symbol, so that it hides nothing.
pub(crate) fn harmless(text: &str) -> String {
    let symbol = |letter: char| char::from_u32(0x2400 + u32::from(letter)).filter(|_| letter < ' ');
    let shown = |letter| if is_harmful(letter) { symbol(letter).unwrap_or('\u{FFFD}') } else { letter };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

fn is_harmful(letter: char) -> bool {
    let reorders = matches!(letter, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    reorders || letter.is_control() && !matches!(letter, '\n' | '\t')
}

/// The first `width` columns of the first line, with a mark if there is more.
pub(crate) fn clipped(text: &str, width: usize) -> String {
    let text = text.trim_end();
    let mut used = 0;
    let start = String::from_iter(text.lines().next().unwrap_or_default().chars().take_while(|letter| {
        used += display_width(letter.encode_utf8(&mut [0; 4])).max(1);
        used <= width
    }));
    if start.len() < text.len() { start + "…" } else { start }
}

/// Whether standard error can be redrawn.
pub(crate) fn is_live() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(crate) fn has_colour() -> bool {
    is_live() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Columns and rows.
pub(crate) fn size() -> (usize, usize) {
    let size = tcgetwinsize(io::stderr()).ok().filter(|size| size.ws_col > 0);
    size.map_or((100, 24), |size| (usize::from(size.ws_col).max(20), size.ws_row.into()))
}

pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Reads one line. It is safe to cancel: the thread that waits reads nothing, so it takes no later line.
pub(crate) async fn ask(question: &str) -> io::Result<String> {
    // What was typed before the question is no answer to it.
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    draw(&format!("{} ", harmless(question)));
    let wait_for_line = || poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], None);
    reinsman_task::spawn_blocking(move || rustix::io::retry_on_intr(wait_for_line)).await??;
    let mut line = [0; 4096];
    let length = rustix::io::read(io::stdin(), &mut line)?;
    Ok(String::from_utf8_lossy(&line[..length]).trim().to_owned())
}

pub(crate) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&answer.to_lowercase().as_str())
}

pub(crate) fn is_no(answer: &str) -> bool {
    ["", "n", "no"].contains(&answer.to_lowercase().as_str())
}
