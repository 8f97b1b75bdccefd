//! The bottom of the chat's window: the turn under way, what waits, the input line and the figures.

use super::{completion::Completion, conversation::Conversation, editor::PROMPT};
use crate::{
    calls,
    terminal::{self, Tone, clipped, draw, hint, paint, say},
};

impl Conversation<'_> {
    pub(super) fn draw(&self) {
        if !terminal::is_live() {
            return draw(if self.is_asking || !self.is_working() { PROMPT } else { "" });
        }
        let (width, height) = terminal::size();
        let (input, (row, column)) = self.chat.editor.rows(width, (height / 3).max(1));
        let typed_command = || Completion::of_command(self.chat.editor.before_cursor(), &self.skills);
        let offers = |completion: &Completion| completion.rows((height / 3).clamp(1, 12));
        let mut below = self.completion.as_ref().map(offers).or_else(|| typed_command().as_ref().map(offers));
        below.get_or_insert_default().push(self.figures());
        let below = below.unwrap_or_default();
        let waiting = self.waiting(width);
        let mut rows = Vec::new();
        if let Some(work) = self.work.as_ref().filter(|_| !self.is_asking) {
            // Half the window, so that one made smaller still holds all that has to be erased.
            rows = self
                .screen
                .preview((height / 2).saturating_sub(waiting.len() + input.len() + below.len()).max(3));
            let next = if work.is_interrupted { "interrupting; Ctrl-C leaves" } else { "Esc interrupts" };
            rows.push(paint(Tone::Faint, &format!("{} · {next}", self.screen.status())));
        }
        rows.extend(waiting);
        let row = rows.len() + row;
        rows.extend(input.into_iter().chain(below));
        terminal::show_passing(&rows, (row, column));
    }

    fn waiting(&self, width: usize) -> Vec<String> {
        let steered = self.unread.iter().filter_map(|message| Some(&message.shown.as_ref()?.0));
        let all = steered.chain(self.chat.queue.iter().map(|entry| &entry.typed));
        let lines = all.map(|typed| (Tone::Faint, format!("  waiting: {}", clipped(typed, width - 14))));
        let mut lines = calls::abridged(lines, 3, width);
        if !self.questions.is_empty() && !self.is_asking && !self.chat.editor.is_empty() {
            lines.push((Tone::Wary, "A question for you follows once this line is sent or emptied.".into()));
        }
        lines.iter().map(|(tone, line)| paint(*tone, line)).collect()
    }

    fn figures(&self) -> String {
        if self.may_leave {
            return paint(Tone::Wary, "  Press Ctrl-C again to leave.");
        }
        let share = self.prompt_tokens.map(|used| (used * 100).div_ceil(self.standing.window_tokens.max(1)));
        let share = share.map(|share| format!(" · {share}% of the window")).unwrap_or_default();
        let mode = if self.chat.planning.is_on() { paint(Tone::Wary, "planning · ") } else { String::new() };
        format!(
            "  {mode}{}",
            paint(Tone::Faint, &format!("${:.4}{share} · {}", self.standing.cost, self.agent.model()))
        )
    }
}

/// Writes what the user entered into the conversation. A terminal that edits lines for itself shows it twice.
pub(super) fn echo(text: &str, remarks: &[String]) {
    const MOST_LINES: usize = 12;
    let lines = text.lines().chain(text.is_empty().then_some("")).map(|line| (Tone::Strong, line.to_owned()));
    for (index, (tone, line)) in calls::abridged(lines, MOST_LINES, 4000).iter().enumerate() {
        say(*tone, &format!("{}{line}", if index == 0 { PROMPT } else { "  " }));
    }
    remarks.iter().for_each(|remark| hint(&format!("  {remark}")));
}
