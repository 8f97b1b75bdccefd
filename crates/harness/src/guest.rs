//! What passes between us and a guest: a harness other than ours, which has the loop.
//!
//! A guest says one [`Word`] at a time and waits for its [`Answer`]. Its model requests are words too, so a reply
//! is logged, and its calls are judged, before the guest sees it.

pub(crate) mod opening;
pub(crate) mod prompt;
pub(crate) mod tools;

use std::{collections::HashMap, sync::Arc};

use reinsman_protocol::{
    Block, Call, Entry, Event, EventId, Fault, ModelError, Part, Prompt, Reply, ToolOutput, ToolSpec,
};

use crate::state::Thread;

#[derive(Debug)]
pub enum Word {
    /// Asks the model for the next step. Our instructions and tools are added, and the reply is logged.
    Step(Prompt),
    /// Asks the model for something that only the guest reads.
    Request(Prompt),
    /// Text or thinking that came of no step.
    Said(Part),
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
    Guest,
    /// The guest has run it already.
    Unasked,
}

/// A word counts as answered once the log has an entry with its id.
#[derive(Debug)]
pub struct Heard {
    pub id: EventId,
    pub word: Word,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub reply: Result<Reply, ModelError>,
    /// The results, by id, of the reply's calls that we denied or ran. The guest runs the others.
    pub closed: HashMap<String, ToolOutput>,
}

/// What a guest begins a turn with.
#[derive(Debug)]
pub struct Opening {
    /// What is new to it since its last whole turn.
    pub message: Vec<Block>,
    /// The conversation until then, for a guest that cannot take its own up again.
    pub earlier: Option<String>,
    pub saved: String,
    pub instructions: String,
    /// The tools that we run for it.
    pub tools: Arc<[ToolSpec]>,
}

/// The guest's latest word. The runtime keeps it until it is answered, and so can say it again to a new fold.
#[derive(Default)]
pub(crate) struct Hearing {
    /// The guest has yet to be started.
    pub is_opening: bool,
    pub heard: Option<Arc<Heard>>,
    pub answer: Option<Answer>,
}

impl Hearing {
    pub(crate) fn of(heard: Arc<Heard>) -> Self {
        Self { heard: Some(heard), ..Self::default() }
    }

    pub(crate) fn unanswered(&self) -> Option<&Heard> {
        self.heard.as_deref().filter(|_| self.answer.is_none())
    }

    /// Follows an entry that `thread` has just folded. `reply` is that of the request which it ends.
    pub(crate) fn follow(&mut self, entry: &Entry, thread: &Thread, reply: Option<Reply>) {
        let is_answer = self.unanswered().is_some_and(|heard| heard.id == entry.id);
        let plain = |reply| Some(Answer { reply, closed: HashMap::new() });
        let Some(guest) = thread.guest() else { return };
        match &entry.event {
            Event::GuestStarted { .. } => *self = Self { is_opening: true, ..Self::default() },
            _ if guest.turn.is_none() => *self = Self::default(),
            Event::GuestAnswered => self.answer = Some(guest.answer()),
            Event::ModelRequestEnd { .. } if let Some(failure) = thread.failure_for_guest() => {
                self.answer = plain(Err(ModelError::new(failure.kind, &failure.message)));
            }
            _ if is_answer => self.answer = plain(Ok(reply.unwrap_or_default())),
            _ => {}
        }
    }
}
