//! What passes between us and an outside harness, which has the loop in place of ours.
//!
//! It sends one [`OutsideMessage`] at a time and waits for its [`OutsideAnswer`]. Its model requests are such
//! messages too, so a reply is logged, and its calls are judged, before the outside harness sees it.

pub(crate) mod opening;
pub(crate) mod prompt;
pub(crate) mod tools;

use std::{collections::HashMap, sync::Arc};

use reinsman_protocol::{
    Block, Call, Entry, Event, EventId, Fault, ModelError, Prompt, Reply, ReplyPart, ToolOutput, ToolSpec,
};

use crate::state::Thread;

#[derive(Debug)]
pub enum OutsideMessage {
    /// Asks the model for the next step. Our instructions and tools are added, and the reply is logged.
    Step(Prompt),
    /// Asks the model for something that only the outside harness reads.
    Request(Prompt),
    /// Text or thinking that came of no step.
    Said(ReplyPart),
    /// A call that came of no step. Its id must be new, and one that providers accept.
    Call(Call, Runner),
    /// The result of such a call, by its id.
    Result(String, ToolOutput),
    /// More of what it needs to go on elsewhere.
    Save(String),
    Done,
    Failed(Fault),
    /// It is gone, through no fault of its own.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runner {
    Host,
    Outside,
    /// The outside harness has run it already.
    Unasked,
}

/// A message counts as answered once the log has an entry with its id.
#[derive(Debug)]
pub struct Received {
    pub id: EventId,
    pub message: OutsideMessage,
}

#[derive(Clone, Debug)]
pub struct OutsideAnswer {
    pub reply: Result<Reply, ModelError>,
    /// The results, by id, of the reply's calls that we denied or ran. The outside harness runs the others.
    pub closed: HashMap<String, ToolOutput>,
}

/// What an outside harness begins a turn with.
#[derive(Debug)]
pub struct Opening {
    /// What is new to it since its last whole turn.
    pub message: Vec<Block>,
    /// The conversation until then, for an outside harness that cannot take its own up again.
    pub earlier: Option<String>,
    pub saved: String,
    pub instructions: String,
    /// The tools that we run for it.
    pub tools: Arc<[ToolSpec]>,
}

/// The runtime keeps it until it is answered, and so can give it again to a new fold.
#[derive(Default)]
pub(crate) struct LastMessage {
    /// The outside harness has yet to be started.
    pub is_opening: bool,
    pub received: Option<Arc<Received>>,
    pub answer: Option<OutsideAnswer>,
}

impl LastMessage {
    pub(crate) fn of(received: Arc<Received>) -> Self {
        Self { received: Some(received), ..Self::default() }
    }

    pub(crate) fn unanswered(&self) -> Option<&Received> {
        self.received.as_deref().filter(|_| self.answer.is_none())
    }

    /// Follows an entry that `thread` has just folded. `reply` is that of the request which it ends.
    pub(crate) fn follow(&mut self, entry: &Entry, thread: &Thread, reply: Option<Reply>) {
        let is_answer = self.unanswered().is_some_and(|received| received.id == entry.id);
        let plain = |reply| Some(OutsideAnswer { reply, closed: HashMap::new() });
        let Some(outside) = thread.outside() else { return };
        match &entry.event {
            Event::OutsideStarted { .. } => *self = Self { is_opening: true, ..Self::default() },
            _ if outside.turn.is_none() => *self = Self::default(),
            Event::OutsideAnswered => self.answer = Some(outside.answer()),
            Event::ModelRequestEnd { .. } if let Some(failure) = thread.failure_for_outside() => {
                self.answer = plain(Err(ModelError::new(failure.kind, &failure.message)));
            }
            _ if is_answer => self.answer = plain(Ok(reply.unwrap_or_default())),
            _ => {}
        }
    }
}
