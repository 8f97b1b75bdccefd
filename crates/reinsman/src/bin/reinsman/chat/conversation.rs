//! The chat with one session: sending what is entered, and following the turns.

use std::{
    collections::{HashSet, VecDeque},
    future::pending,
    mem,
    path::PathBuf,
};

use anyhow::{Result, bail};
use reinsman::{
    Agent, Answer, Event, Stop, Turn, Usage,
    internal::{self, OthersTurns, Standing},
};
use serde_json::Value;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    Chat, Ending,
    attachments::{self, Message},
    commands,
    completion::Completion,
    editor::Entry,
    plan,
    questions::{self, Question},
    shell,
    view::echo,
};
use crate::{
    screen::{FRAME, Screen},
    terminal::{Tone, hint, note, say},
};

/// How much of a log is shown on resuming. A step has about eight entries.
const ENTRIES_SHOWN: u64 = 600;

pub(super) struct Conversation<'a> {
    pub chat: &'a mut Chat,
    pub agent: &'a Agent,
    pub directory: PathBuf,
    pub screen: Screen,
    pub work: Option<Work>,
    others: OthersTurns,
    /// Messages that were sent and are not in the log yet.
    pub unread: Vec<Unread>,
    pub questions: VecDeque<Question>,
    /// Whether the first of those is on the screen, so that the next entry answers it.
    pub is_asking: bool,
    /// The kinds of call that need no more approval.
    pub always: HashSet<String>,
    /// What goes to the model with the next message.
    notes: Vec<String>,
    pub skills: Vec<String>,
    pub completion: Option<Completion>,
    pub standing: Standing,
    /// The size of the conversation at the last request.
    pub prompt_tokens: Option<u64>,
    /// Whether the last key was a Ctrl-C with nothing to stop.
    pub may_leave: bool,
    pub ending: Option<Ending>,
}

pub(super) struct Work {
    turn: Turn<Answer>,
    pub is_interrupted: bool,
    /// Whether it ends with an answer, which a compaction does not.
    answers: bool,
    /// Whether a message was waiting when it was interrupted.
    goes_on: bool,
    /// A message is on its way to the disk, or waits a moment for the turn to begin or end. Leaving waits for that.
    is_sending: bool,
}

pub(super) struct Unread {
    text: String,
    /// How to show it once the model has it. One that began a turn was shown at once.
    pub shown: Option<(String, Vec<String>)>,
}

impl<'a> Conversation<'a> {
    /// Shows what was said before.
    pub(super) async fn open(chat: &'a mut Chat, agent: &'a Agent) -> Result<Self> {
        chat.planning.set(false);
        let mut conversation = Self {
            chat,
            agent,
            directory: internal::directory(agent).map_or_else(std::env::current_dir, Ok)?,
            screen: Screen::for_chat(),
            work: None,
            others: OthersTurns::of(agent).await?,
            unread: Vec::new(),
            questions: VecDeque::new(),
            is_asking: false,
            always: HashSet::new(),
            notes: Vec::new(),
            skills: internal::skill_names(agent).await,
            completion: None,
            standing: internal::standing(agent).await?,
            prompt_tokens: None,
            may_leave: false,
            ending: None,
        };
        let (events, has_earlier) = internal::past_events(agent, ENTRIES_SHOWN).await?;
        if has_earlier {
            hint(&format!("For the earlier part: reinsman sessions show {}", agent.session_id()));
        }
        for event in events {
            if let Event::Logged(event) = &event
                && event["type"] == "user.message"
            {
                conversation.set_planning(text_of(event).contains(plan::NOTE));
            }
            conversation.show(event);
        }
        if conversation.standing.is_unfinished && !internal::is_guest(agent) {
            say(Tone::Wary, "The last turn was cut off. /continue finishes it.");
        }
        Ok(conversation)
    }

    pub(super) async fn run(mut self) -> Result<Ending> {
        let mut frames = interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut is_due = true;
        loop {
            self.work_off_queue().await;
            let is_sending = self.work.as_ref().is_some_and(|work| work.is_sending && !work.is_interrupted);
            if let Some(ending) = self.ending.take_if(|it| !(is_sending && matches!(it, Ending::Leave))) {
                return Ok(self.end(ending));
            }
            self.put_question();
            if is_due && !self.chat.keyboard.has_more() {
                self.draw();
            }
            let is_working = self.is_working();
            is_due = true;
            tokio::select! {
                biased;
                key = self.chat.keyboard.key() => self.press(key?).await,
                _ = frames.tick(), if is_working => {}
                event = next_event(&mut self.work) => match event {
                    Some(event) => {
                        // Previews come faster than they can be read, and wait for the next frame.
                        is_due = !matches!(event, Event::Text(_));
                        self.follow(event).await;
                    }
                    None => self.finish().await,
                },
                turn = self.others.next(), if !is_working => self.start(turn, true),
                Some(question) = self.chat.ask_user.next() => self.questions.extend(is_working.then_some(question)),
            }
        }
    }

    /// Leaving lets a turn go on, with its open approvals.
    fn end(mut self, ending: Ending) -> Ending {
        let goes_on = matches!(ending, Ending::Leave) || internal::is_guest(self.agent);
        let Some(work) = self.work.take_if(|work| goes_on && !work.is_interrupted) else { return ending };
        internal::leave_approvals_open(self.agent);
        Ending::Detach(work.turn)
    }

    pub(super) fn is_working(&self) -> bool {
        self.work.is_some()
    }

    pub(super) fn start(&mut self, turn: Turn<Answer>, answers: bool) {
        self.drop_questions(|_| true);
        self.screen.begin_turn();
        self.work = Some(Work { turn, is_interrupted: false, answers, goes_on: false, is_sending: false });
    }

    pub(super) fn interrupt(&mut self) {
        if let Some(work) = self.work.as_mut().filter(|work| !work.is_interrupted) {
            work.is_interrupted = true;
            work.goes_on = self.unread.iter().any(|message| message.shown.is_some());
            // Before the questions go, or the model would be told of a denial.
            self.agent.cancel();
            self.is_asking = false;
        }
    }

    pub(super) fn set_planning(&mut self, is_on: bool) {
        // Only the holder can keep the agent from changing things.
        self.chat.planning.set(is_on && !internal::is_guest(self.agent));
        self.drop_questions(|question| matches!(question, Question::Plan));
    }

    pub(super) fn queue_next(&mut self, entry: Entry) {
        self.chat.queue.push_front(entry);
    }

    /// Does what was entered, in order, up to the first thing that has to wait.
    async fn work_off_queue(&mut self) {
        while matches!(self.ending, None | Some(Ending::Leave))
            && let Some(entry) = self.chat.queue.pop_front()
        {
            match self.take_up(&entry).await {
                Ok(true) => {}
                Ok(false) => return self.queue_next(entry),
                Err(error) => {
                    say(Tone::Bad, &format!("error: {error:#}"));
                    note("");
                }
            }
        }
    }

    /// `false` if it has to wait.
    async fn take_up(&mut self, entry: &Entry) -> Result<bool> {
        if let Some(command) = entry.shell_command() {
            echo(&entry.typed, &[]);
            let told = self.chat.keyboard.lend(shell::run(&command, &self.directory)).await??;
            self.notes.push(told);
            note("");
            return Ok(true);
        }
        let Some((word, argument)) = commands::split(&entry.typed) else { return self.send(entry).await };
        let Some(command) = commands::find(word) else {
            self.skills = internal::skill_names(self.agent).await;
            if !self.skills.iter().any(|skill| skill == word) {
                bail!("/{word}: no such command; /help lists them");
            }
            return self.send(entry).await;
        };
        if command.waits && self.is_working() {
            return Ok(false);
        }
        if command.name != "plan" || argument.is_empty() {
            echo(&entry.typed, &[]);
        }
        let was_working = self.is_working();
        self.obey(command, argument, entry).await?;
        if command.name != "plan" && was_working == self.is_working() && self.ending.is_none() {
            note("");
        }
        Ok(true)
    }

    /// A message that cannot be sent goes back to the input line.
    async fn send(&mut self, entry: &Entry) -> Result<bool> {
        let sent = self.try_to_send(entry).await;
        if sent.is_err() && self.chat.editor.is_empty() {
            self.chat.editor.set(entry.clone());
        }
        sent
    }

    async fn try_to_send(&mut self, entry: &Entry) -> Result<bool> {
        if self.work.as_ref().is_some_and(|work| work.is_interrupted || !work.answers) {
            return Ok(false);
        }
        let mut notes = self.notes.clone();
        notes.extend(self.chat.planning.is_on().then(|| plan::NOTE.into()));
        let Message { prompt, text, remarks } = attachments::message(entry, notes, &self.directory)?;
        if !self.is_working() {
            echo(&entry.typed, &remarks);
            self.start(self.agent.run(prompt), true);
            self.set_sending(true);
            self.unread.push(Unread { text, shown: None });
        } else if self.agent.steer(prompt).await? {
            self.set_sending(false);
            self.unread.push(Unread { text, shown: Some((entry.typed.clone(), remarks)) });
        } else {
            // The turn has not quite begun, or is all but over.
            self.set_sending(true);
            return Ok(false);
        }
        self.notes.clear();
        Ok(true)
    }

    fn set_sending(&mut self, is_sending: bool) {
        self.work.iter_mut().for_each(|work| work.is_sending = is_sending);
    }

    async fn follow(&mut self, event: Event) {
        self.set_sending(false);
        match event {
            Event::Approval(approval)
                if !self.chat.planning.is_on() && questions::is_always_allowed(&approval, &self.always) =>
            {
                approval.allow()
            }
            Event::Approval(approval) => self.questions.push_back(Question::Approval(approval)),
            Event::Usage { .. } => {
                self.show(event);
                self.refresh_standing().await;
            }
            event => self.show(event),
        }
    }

    fn show(&mut self, event: Event) {
        match &event {
            Event::Logged(event) => match event["type"].as_str().unwrap_or_default() {
                "user.message" => self.note_read(&text_of(event)),
                "span.model_request_end" => {
                    let usage = serde_json::from_value::<Usage>(event["model_usage"].clone()).ok();
                    let tokens = usage.map(|usage| usage.total_tokens()).filter(|tokens| *tokens > 0);
                    self.prompt_tokens = tokens.or(self.prompt_tokens);
                }
                _ => {}
            },
            Event::Compacted => self.prompt_tokens = None,
            _ => {}
        }
        self.screen.show(event);
    }

    /// A message is shown at the point of the conversation where the model got it.
    fn note_read(&mut self, text: &str) {
        match self.unread.iter().position(|message| message.text.trim() == text.trim()) {
            Some(index) => {
                self.unread.remove(index).shown.iter().for_each(|(typed, remarks)| echo(typed, remarks))
            }
            None => echo(attachments::without_attachments(text), &[]),
        }
    }

    async fn finish(&mut self) {
        let Some(Work { turn, is_interrupted, answers, goes_on, .. }) = self.work.take() else { return };
        self.drop_questions(|_| true);
        if is_interrupted {
            self.screen.keep_unfinished();
        }
        let spent = self.screen.finish();
        // A cancel that came too late to stop anything is still one.
        let stop = turn.await.map(|answer| if is_interrupted { Stop::Cancelled } else { answer.stop });
        match &stop {
            Ok(Stop::Done) => hint(&spent),
            Ok(stop) => hint(&format!("Stopped: {stop} · {spent}")),
            Err(error) => say(Tone::Bad, &format!("error: {error}")),
        }
        note("");
        // They are still in the session's queue, and come with the next turn.
        self.unread.retain(|message| message.shown.is_some());
        self.refresh_standing().await;
        let is_next_entered = !self.chat.queue.is_empty();
        if goes_on && !is_next_entered {
            self.start(self.agent.resume(), true);
        } else if answers && matches!(stop, Ok(Stop::Done)) && self.chat.planning.is_on() && !is_next_entered
        {
            self.questions.push_back(Question::Plan);
        }
    }

    /// The figures stay as they were if the store fails, which the turn will report.
    async fn refresh_standing(&mut self) {
        if let Ok(standing) = internal::standing(self.agent).await {
            self.standing = standing;
        }
    }

    /// Not while a line is half written, whose rest would be taken for the answer.
    fn put_question(&mut self) {
        let was_asking = self.is_asking;
        self.drop_questions(Question::is_over);
        if was_asking && !self.is_asking {
            hint("That was settled elsewhere.");
        }
        let is_free =
            self.chat.editor.is_empty() && !self.work.as_ref().is_some_and(|work| work.is_interrupted);
        if let Some(question) = self.questions.front().filter(|_| is_free && !self.chat.keyboard.has_more())
            && !mem::replace(&mut self.is_asking, true)
        {
            question.put();
        }
    }

    fn drop_questions(&mut self, is_over: impl Fn(&Question) -> bool) {
        self.is_asking &= !self.questions.front().is_some_and(&is_over);
        self.questions.retain(|question| !is_over(question));
    }
}

async fn next_event(work: &mut Option<Work>) -> Option<Event> {
    match work {
        Some(work) => work.turn.event().await,
        None => pending().await,
    }
}

fn text_of(message: &Value) -> String {
    message["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()).collect()
}
