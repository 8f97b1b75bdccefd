//! The session's client for one turn: begins it from whatever state the session was left in, and runs its Rust tools.

use std::sync::{Arc, atomic::Ordering};

use async_trait::async_trait;
use reinsman_protocol::{
    self as protocol, Event as Logged, Place, Refusal, Session, Status, StopReason, ToolOutput, ToolUse,
};
use reinsman_runtime::{
    self as runtime, AwaitedCall, Conversation, SessionHandle, Submissions, Turn, Update,
};
use reinsman_store::{self as store, Record, Write};
use tokio_util::sync::CancellationToken;

use super::Narrator;
use crate::{Answer, Error, Event, Prompt, Result, Stop, Tool, agent::Components};

pub(crate) enum Opening {
    Message(Prompt),
    Resume,
    Compact,
    /// Sends nothing, and tells of the log from this position on.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Follow(u64),
}

pub(crate) struct Client {
    components: Arc<Components>,
    cancel: CancellationToken,
    narrator: Narrator,
    pub(super) session: Session,
}

impl Client {
    pub(crate) fn new(components: Arc<Components>, session: Session, cancel: CancellationToken) -> Self {
        Self { components, cancel, narrator: Narrator::default(), session }
    }

    pub(crate) async fn untyped(mut self, opening: Opening) -> Result<Answer> {
        let mut conversation = self.open(opening, None).await?;
        self.finish(&mut conversation).await
    }

    pub(super) async fn finish(&mut self, conversation: &mut Conversation) -> Result<Answer> {
        loop {
            self.components.steering.open(conversation.session.clone()).await;
            let (handle, session) = (conversation.session.clone(), self.session.clone());
            let finished = tokio::select! {
                finished = conversation.finish_turn(self) => finished,
                abandoned = handle.until_abandoned(&session) => {
                    return Err(abandoned.map_or_else(Error::from, |()| self.not_live()));
                }
            };
            let has_news = self.components.steering.close().await;
            match finished {
                Ok(_) if has_news => {}
                Ok(_) => return answer_of(&conversation.turn),
                Err(store::Error::NotFound) => return Err(Error::Session("the session was deleted".into())),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Sends what starts the turn, with this process's model, tools and rules in force.
    pub(super) async fn open(
        &mut self,
        opening: Opening,
        submissions: Option<Submissions>,
    ) -> Result<Conversation> {
        let Some((handle, stored)) = self.components.sessions.find(self.session.id).await? else {
            let Opening::Message(prompt) = opening else {
                return Err(Error::Session("the session has no messages yet".into()));
            };
            self.session.title = prompt.title();
            let handle = self.components.sessions.create(&self.session, vec![prompt.into_message()?]).await?;
            let mut conversation = handle.converse(0, self.cancel.clone());
            conversation.submissions = submissions;
            return Ok(conversation);
        };
        self.components.seen.fetch_max(stored.length, Ordering::SeqCst);
        if let Place::Directory(directory) = &stored.session.place
            && !self.components.sessions.is_guest()
            && !directory.exists()
        {
            let fork = format!("reinsman sessions fork {} --no-files --dir DIR", stored.session.id);
            return Err(Error::invalid(format!(
                "{} is gone; to go on elsewhere: {fork}",
                directory.display()
            )));
        }
        let from = if let Opening::Follow(from) = opening { from } else { stored.length };
        let mut conversation = handle.converse(from, self.cancel.clone());
        conversation.submissions = submissions;
        let events = match opening {
            Opening::Follow(_) => {
                conversation.recall().await?;
                return self.take_part(&handle).await.map(|()| conversation);
            }
            // A new message stands in for the answers that were never given.
            Opening::Message(prompt)
                if !stored.summary.awaited.is_empty() && !self.components.sessions.is_guest() =>
            {
                vec![Logged::INTERRUPT, prompt.into_message()?]
            }
            Opening::Message(prompt) => vec![prompt.into_message()?],
            Opening::Compact => vec![Logged::UserCompact],
            Opening::Resume => {
                conversation.recall().await?;
                let has_result =
                    matches!(conversation.submissions.as_ref().and_then(Submissions::result), Some(Ok(_)));
                Vec::from_iter(
                    way_on(&conversation.turn).filter(|_| stored.status == Status::Idle && !has_result),
                )
            }
        };
        if !self.components.sessions.is_guest() {
            handle.send_with_agent(&self.session.agent, events).await?;
        } else if !self.components.sessions.is_live(&self.session) {
            return Err(self.not_live());
        } else if !events.is_empty() {
            handle.send(events).await?;
        }
        Ok(conversation)
    }

    /// A turn that someone else began runs with the holder's settings too, unless it is already under way.
    async fn take_part(&self, handle: &SessionHandle) -> Result<()> {
        if self.components.sessions.is_guest() {
            return Ok(());
        }
        match handle.send_with_agent(&self.session.agent, Vec::new()).await {
            Err(store::Error::Refused(Refusal::Running)) => Ok(()),
            sent => Ok(sent?),
        }
    }

    fn tool(&self, call: &ToolUse) -> Option<&Tool> {
        self.components
            .tools
            .iter()
            .find(|tool| tool.definition.name == call.name && call.mcp_server_name.is_none())
    }

    /// Whether the call is to a question of ours. The session of a guest may have another tool of that name.
    async fn is_question(&self, call: &ToolUse) -> store::Result<bool> {
        let Some(Tool { definition, .. }) = self.tool(call).filter(|tool| tool.is_question) else {
            return Ok(false);
        };
        let stored = self.components.sessions.store().session(self.session.id).await?;
        let ours = protocol::Tool::Custom(definition.clone());
        Ok(stored.is_some_and(|stored| stored.session.agent.tools.contains(&ours)))
    }

    fn not_live(&self) -> Error {
        let ended = "the process that held the session has ended";
        Error::Session(match self.session.place {
            Place::Directory(_) => format!("{ended}. To go on: reinsman --resume {}", self.session.id),
            _ => ended.into(),
        })
    }
}

#[async_trait]
impl runtime::Client for Client {
    fn update(&mut self, update: &Update, turn: &Turn) {
        let id = self.session.id;
        let listeners = &self.components.listeners;
        match update {
            Update::Text { thread, text, .. } if *thread == id.primary_thread() => {
                listeners.tell(Event::Text(text.to_string()));
            }
            Update::Output { call, text } => {
                listeners.tell(Event::Output { call_id: call.to_string(), text: text.to_string() });
            }
            Update::Entry(entry) => {
                self.components.seen.fetch_max(entry.position + 1, Ordering::SeqCst);
                if entry.is_listed(id) {
                    listeners.tell(Event::Logged(entry.to_public(id).into()));
                }
                for event in self.narrator.read(entry, id, turn.used) {
                    listeners.tell(event);
                }
            }
            _ => {}
        }
    }

    async fn approve(&mut self, call: &AwaitedCall) -> Result<(), String> {
        match self.is_question(&call.tool).await {
            Ok(true) => Ok(()),
            _ => self.components.listeners.approve(call).await,
        }
    }

    async fn runs_as_guest(&mut self, call: &AwaitedCall) -> store::Result<bool> {
        self.is_question(&call.tool).await
    }

    /// The intent is on disk before the call runs, so that the next process knows not to run it.
    async fn run(&mut self, AwaitedCall { id, tool: call, .. }: &AwaitedCall) -> store::Result<ToolOutput> {
        let tool = self.tool(call);
        if let Some(question) = tool.filter(|tool| tool.is_question) {
            return Ok(question.call(call.input.clone()).await);
        }
        let intent = Record::new("begun_call", id, &call.name).under(self.session.id);
        Ok(match (self.components.sessions.commit(vec![Write::Insert(intent)]).await, tool) {
            (Ok(()), Some(tool)) => tool.call(call.input.clone()).await,
            (Ok(()), None) => ToolOutput::error("harness: this tool is no longer there."),
            (Err(store::Error::Duplicate(_)), _) => ToolOutput::error(
                "harness: the program ended during this call, which may or may not have taken effect. Check \
                 before repeating it.",
            ),
            (Err(error), _) => return Err(error),
        })
    }
}

/// The input that goes on from where an idle session stopped, if one is needed.
fn way_on(turn: &Turn) -> Option<Logged> {
    match turn.stop {
        None | Some(StopReason::RequiresAction { .. }) => None,
        Some(StopReason::Paused { .. }) => Some(Logged::UserResume),
        _ if answer_of(turn).is_ok_and(|answer| answer.stop == Stop::Done) => None,
        _ => Some(Logged::message("Continue.")),
    }
}

fn answer_of(turn: &Turn) -> Result<Answer> {
    let stop = match turn.stop {
        Some(StopReason::RetriesExhausted) => return Err(Error::Model(turn.error.clone())),
        Some(StopReason::BudgetReached { limit }) => Stop::Limit(limit),
        Some(StopReason::Paused { after }) => Stop::Paused(after),
        Some(StopReason::Refusal) => Stop::Refused,
        _ if turn.is_interrupted => Stop::Cancelled,
        _ => Stop::Done,
    };
    Ok(Answer {
        text: turn.answer().to_owned(),
        stop,
        tokens: turn.used.tokens,
        cost: turn.used.cost.dollars(),
    })
}
