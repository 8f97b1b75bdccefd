//! The rows at the bottom that are drawn again and again. All else is written above them, and scrolls away as usual.

use std::{
    io::{self, Write},
    mem,
    sync::Mutex,
};

use reinsman_protocol::lock;
use textwrap::core::display_width;

use super::size;

static SHOWN: Mutex<Passing> = Mutex::new(Passing { rows: Vec::new(), cursor: (0, 0) });

#[derive(Default, PartialEq)]
struct Passing {
    rows: Vec<String>,
    /// Row and column.
    cursor: (usize, usize),
}

/// Writes our own control sequences, and text that is harmless already, to standard error, in place of the passing rows.
pub(crate) fn draw(bytes: &str) {
    let mut shown = lock(&SHOWN);
    write(&(mem::take(&mut *shown).erasure() + bytes));
}

/// Replaces the passing rows, and leaves the cursor at this row and column of them. Each is cut to the window's width.
pub(crate) fn show_passing(rows: &[String], (row, column): (usize, usize)) {
    let (width, height) = size();
    // The cursor cannot go back up past the top of the window.
    let hidden = rows.len().saturating_sub(height.max(2) - 1).min(row);
    let rows = rows[hidden..].iter().take(height.max(2) - 1);
    let rows = Vec::from_iter(rows.map(|row| wrapped(row, width - 1).swap_remove(0)));
    let next = Passing { rows, cursor: (row - hidden, column.min(width - 1)) };
    let mut shown = lock(&SHOWN);
    if *shown == next {
        return;
    }
    // With wrapping off, a row takes one row even if the terminal finds it wider than we do.
    let mut bytes = format!("{}\x1b[?7l{}\x1b[?7h\r", shown.erasure(), next.rows.join("\n"));
    bytes += &step(next.rows.len().saturating_sub(next.cursor.0 + 1), 'A');
    bytes += &step(next.cursor.1, 'C');
    write(&bytes);
    *shown = next;
}

/// A painted line as one or more rows of at most `width` columns. A style goes on from row to row.
pub(crate) fn wrapped(line: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut used, mut style) = (Vec::new(), String::new(), 0, String::new());
    let line = line.replace('\t', "    ");
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        if letter == '\x1b' {
            let code = format!("\x1b{}m", String::from_iter(letters.by_ref().take_while(|it| *it != 'm')));
            style = if code == "\x1b[0m" { String::new() } else { style + &code };
            row += &code;
            continue;
        }
        let room = display_width(letter.encode_utf8(&mut [0; 4]));
        if used + room > width {
            row += if style.is_empty() { "" } else { "\x1b[0m" };
            rows.push(mem::replace(&mut row, style.clone()));
            used = 0;
        }
        row.push(letter);
        used += room;
    }
    rows.push(row);
    rows
}

impl Passing {
    /// It asks the terminal nothing. One that was made narrower has wrapped the rows anew, which is counted.
    fn erasure(&self) -> String {
        let (row, column) = self.cursor;
        let Some(current) = self.rows.get(row) else { return String::new() };
        let width = size().0;
        let above: usize = self.rows[..row].iter().map(|row| wrapped(row, width).len()).sum();
        let within = (column / width).min(wrapped(current, width).len() - 1);
        // Erasing from the window's very corner would make tmux keep the rows as scrollback.
        format!("\r{}\x1b[K\x1b[C\x1b[J\r", step(above + within, 'A'))
    }
}

fn step(count: usize, direction: char) -> String {
    if count == 0 { String::new() } else { format!("\x1b[{count}{direction}") }
}

fn write(bytes: &str) {
    io::stderr().write_all(bytes.as_bytes()).ok();
}
