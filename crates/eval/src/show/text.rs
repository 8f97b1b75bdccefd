//! A report as plain text.

use unicode_width::UnicodeWidthStr;

use super::page::{self, Block, Cell};
use crate::Report;

pub fn text(report: &Report) -> String {
    let mut text = page::title(report);
    for block in page::summary(report) {
        text += &match block {
            Block::Heading(heading) => format!("\n\n{heading}"),
            Block::Line(line) => format!("\n{line}"),
            Block::Table { head, rows } => format!("\n\n{}", table(head, &rows)),
        };
    }
    text.replace("\n\n\n", "\n\n").trim_end().into()
}

fn table(head: Vec<String>, rows: &[Vec<Cell>]) -> String {
    let words = |Cell { text, range, .. }: &Cell| match range {
        Some(range) => format!("{text} ({range})"),
        None => text.clone(),
    };
    let mut lines = vec![head];
    lines.extend(rows.iter().map(|row| row.iter().map(words).collect()));
    let widest = |column: usize| lines.iter().map(|line| line[column].width()).max().unwrap_or_default();
    let widths = Vec::from_iter((0..lines[0].len()).map(widest));
    let padded = |(cell, width): (&String, &usize)| format!("  {cell}{}", " ".repeat(width - cell.width()));
    let line = |cells: &Vec<String>| String::from_iter(cells.iter().zip(&widths).map(padded));
    lines.iter().map(|cells| format!("{}\n", line(cells).trim_end())).collect()
}
