//! What each key does in the chat, beyond editing the line.

use std::mem;

use reinsman::internal;
use termina::event::KeyCode;

use super::{
    Ending, attachments, commands,
    completion::Completion,
    conversation::Conversation,
    editor::Entry,
    plan,
    questions::{Answered, Question},
    view::echo,
};
use crate::{keyboard::Key, terminal::draw};

impl Conversation<'_> {
    pub(super) async fn press(&mut self, key: Key) {
        if key == Key::Resized {
            return draw("");
        }
        let completion = self.completion.take();
        let may_leave = mem::take(&mut self.may_leave);
        let is_interrupted = self.work.as_ref().is_some_and(|work| work.is_interrupted);
        let editor = &mut self.chat.editor;
        match key {
            Key::Plain(KeyCode::Enter) if editor.before_cursor().ends_with('\\') => {
                editor.replace_from(editor.before_cursor().len() - 1, "\n")
            }
            Key::Plain(KeyCode::Enter) => self.enter(),
            Key::Plain(KeyCode::Tab) => self.complete(completion).await,
            Key::Plain(KeyCode::BackTab) => self.set_planning(!self.chat.planning.is_on()),
            Key::Plain(KeyCode::Escape) if completion.is_some() => {}
            Key::Plain(KeyCode::Escape) => self.interrupt(),
            Key::Control('c') if is_interrupted || may_leave => self.ending = Some(Ending::Leave),
            Key::Control('c') if self.work.is_some() => self.interrupt(),
            Key::Control('c') if editor.is_empty() => self.may_leave = true,
            Key::Control('c') => {
                let dropped = editor.take();
                editor.remember(&dropped);
            }
            Key::Control('d') if editor.is_empty() => self.ending = Some(Ending::Leave),
            Key::Terminated => self.ending = Some(Ending::Terminate),
            Key::Closed => self.ending = Some(Ending::Leave),
            Key::Control('l') => draw("\x1b[H\x1b[2J"),
            Key::Paste(text) => editor.press(Key::Paste(attachments::dropped_image(&text).unwrap_or(text))),
            key => editor.press(key),
        }
    }

    fn enter(&mut self) {
        let mut entry = self.chat.editor.take();
        entry.trim();
        let command = commands::split(&entry.typed).and_then(|(word, _)| commands::find(word));
        let is_for_chat = command.is_some() || entry.shell_command().is_some();
        let needs_words = matches!(self.questions.front(), Some(Question::OfModel(..)));
        if self.is_asking && !is_for_chat && !(needs_words && entry.typed.is_empty()) {
            return self.answer(entry);
        }
        if entry.typed.is_empty() {
            return;
        }
        self.chat.editor.remember(&entry);
        match command {
            // These need not wait behind a command that does.
            Some(command)
                if self.is_working() && ["exit", "help", "cost", "diff"].contains(&command.name) =>
            {
                self.queue_next(entry)
            }
            _ => self.chat.queue.push_back(entry),
        }
    }

    fn answer(&mut self, entry: Entry) {
        self.is_asking = false;
        let Some(question) = self.questions.pop_front() else { return };
        match question.answer(&entry.whole(), &mut self.always) {
            Answered::Done => echo(&entry.typed, &[]),
            Answered::PlanAccepted => {
                self.set_planning(false);
                self.queue_next(Entry::new(plan::ACCEPTED));
            }
            Answered::Message => {
                self.chat.editor.remember(&entry);
                self.chat.queue.push_back(entry);
            }
        }
    }

    async fn complete(&mut self, offered: Option<Completion>) {
        let editor = &mut self.chat.editor;
        if let Some(mut offered) = offered {
            offered.next(editor);
            self.completion = Some(offered);
            return;
        }
        let before = editor.before_cursor();
        if before.starts_with('/') {
            self.skills = internal::skill_names(self.agent).await;
        }
        let found = Completion::of_command(before, &self.skills)
            .or_else(|| Completion::of_model(before, &internal::model_names(self.agent)))
            .or_else(|| Completion::of_file(before, &self.directory));
        self.completion = found.and_then(|found| found.begin(editor));
    }
}
