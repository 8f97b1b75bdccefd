//! Choosing one of several rows with the arrow keys, or by typing a part of it.

use std::io;

use termina::event::KeyCode;
use textwrap::core::display_width;

use crate::{
    keyboard::{Key, Keyboard},
    terminal::{self, Tone, draw, harmless, paint},
};

/// The index of the chosen row, or `None` if the user would rather not.
pub(crate) async fn pick(
    keyboard: &mut Keyboard,
    question: &str,
    rows: &[String],
) -> io::Result<Option<usize>> {
    let (mut filter, mut chosen) = (String::new(), 0_usize);
    let picked = loop {
        let wanted = filter.to_lowercase();
        let found = Vec::from_iter((0..rows.len()).filter(|&row| rows[row].to_lowercase().contains(&wanted)));
        chosen = chosen.min(found.len().saturating_sub(1));
        let room = terminal::size().1.saturating_sub(3).clamp(1, 10);
        let asked = harmless(&format!("{question} {filter}"));
        let mut shown = vec![asked.clone()];
        for (index, &row) in found.iter().enumerate().skip((chosen + 1).saturating_sub(room)).take(room) {
            let (tone, mark) = if index == chosen { (Tone::Strong, '›') } else { (Tone::Plain, ' ') };
            shown.push(paint(tone, &format!("{mark} {}", rows[row])));
        }
        let help = format!(
            "{} of {} · type to search · ↑ ↓ and Enter choose · Esc cancels",
            found.len(),
            rows.len()
        );
        shown.push(paint(Tone::Faint, &help));
        terminal::show_passing(&shown, (0, display_width(&asked)));
        match keyboard.key().await? {
            Key::Plain(KeyCode::Enter) if !found.is_empty() => break Some(found[chosen]),
            Key::Plain(KeyCode::Escape) | Key::Control('c' | 'd') | Key::Closed | Key::Terminated => {
                break None;
            }
            Key::Plain(KeyCode::Up) | Key::Control('p') => chosen = chosen.saturating_sub(1),
            Key::Plain(KeyCode::Down) | Key::Control('n') => chosen += 1,
            Key::Plain(KeyCode::Backspace) | Key::Control('h') => _ = filter.pop(),
            Key::Letter(letter) => filter.push(letter),
            Key::Paste(text) => filter.push_str(text.lines().next().unwrap_or_default()),
            _ => {}
        }
    };
    draw("");
    Ok(picked)
}
