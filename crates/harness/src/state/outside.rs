//! What the log says of an outside harness: whether it has a turn, what it knows, and what it has yet to be given.

use std::{collections::HashMap, sync::Arc};

use reinsman_protocol::{
    Call, Entry, Event, EventId, Finish, HarnessConfig, HarnessKind, Message, ModelErrorKind, Reply,
    ReplyPart, Seal, ToolOutput,
};
use serde::{Deserialize, Serialize};

use super::{CallStage, OpenCall, Target};
use crate::OutsideAnswer;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outside {
    /// The event that began the turn which it has now.
    pub turn: Option<EventId>,
    /// Whether there is work for another turn.
    pub is_owed: bool,
    /// The messages that it has not yet finished a turn on.
    pub news: Vec<Arc<Message>>,
    /// How many of them its turn began with.
    told: usize,
    /// The end of its last whole turn. Of what came later it may know only a part.
    pub known_before: u64,
    pub saved: String,
    /// How often in a row it was lost before it got anywhere.
    pub losses: u32,
    /// The last reply that made calls.
    step: Reply,
    /// Whether that reply has yet to be handed over.
    pub is_due: bool,
    /// A reply of the model's can be handed to the next outside harness. An outside harness's own call is lost with it.
    outlives_program: bool,
    /// By id, the calls of which it does not have all: those that we closed, and those with a seal.
    pub calls: HashMap<String, Call>,
    /// By id, the results that the model must get in place of the outside harness's.
    pub outputs: HashMap<String, ToolOutput>,
    /// The seals of whole replies, by the id of each one's first call.
    pub seals: HashMap<String, Seal>,
    /// How the last step of its turn ended.
    pub last_finish: Finish,
}

impl Outside {
    pub(super) fn apply(&mut self, entry: &Entry, config: &HarnessConfig) {
        match &entry.event {
            Event::OutsideStarted { .. } => {
                self.turn = Some(entry.id);
                self.is_owed = false;
                self.told = self.news.len();
                self.last_finish = Finish::Complete;
            }
            Event::OutsideSaved { text } => self.saved += text,
            Event::OutsideAnswered => (self.is_due, self.losses) = (false, 0),
            Event::OutsideEnded { lost: true } => {
                self.turn = None;
                self.is_owed = true;
                self.losses += 1;
                self.is_due &= self.outlives_program;
            }
            Event::OutsideEnded { lost: false } => {
                self.turn = None;
                self.is_due = false;
                self.losses = 0;
                self.known_before = entry.position;
                self.news.drain(..std::mem::take(&mut self.told));
            }
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => {
                self.turn = None;
                self.is_owed = false;
                self.is_due = false;
                self.losses = 0;
                self.told = 0;
                self.news.clear();
            }
            // What an ACP agent saves is the name of a record of its own, which no rewind takes back.
            Event::Rewound(_) if config.kind == HarnessKind::Acp => self.saved.clear(),
            Event::ModelRequestEnd { raw, .. }
                if raw.failure.as_ref().is_some_and(|it| it.kind == ModelErrorKind::ReasoningRejected) =>
            {
                self.seals.clear();
                self.calls.values_mut().for_each(|call| call.seal = None);
            }
            _ => {}
        }
    }

    pub(super) fn add_news(&mut self, message: Arc<Message>) {
        self.news.push(message);
        self.is_owed = true;
    }

    /// Keeps a reply back, if it makes calls, until they have been dealt with.
    pub(super) fn hold(&mut self, step: Reply, is_models: bool) {
        if is_models && !step.parts.is_empty() {
            self.last_finish = step.finish;
        }
        if let Some(call) = first_call(&step.parts) {
            self.seals.extend(step.seal.clone().map(|seal| (call.id.clone(), seal)));
            self.step = step;
            self.is_due = true;
            self.outlives_program = is_models;
        }
    }

    /// Notes a result, before `call` is given it.
    pub(super) fn close(&mut self, call: &OpenCall, output: &ToolOutput, may_be_redacted: bool) {
        let is_ours = call.target != Target::Outside || !matches!(call.stage, CallStage::Running { .. });
        if is_ours || call.tool.raw.seal.is_some() {
            self.calls.insert(call.shown_id.clone(), call.as_made());
        }
        if is_ours || may_be_redacted || !call.tool.raw.guidance.is_empty() {
            self.outputs.insert(call.shown_id.clone(), output.clone());
        }
    }

    pub(crate) fn seal_of(&self, reply: &[ReplyPart]) -> Option<Seal> {
        self.seals.get(&first_call(reply)?.id).cloned()
    }

    pub(crate) fn answer(&self) -> OutsideAnswer {
        let closed = self.step.parts.iter().filter_map(|part| match part {
            ReplyPart::Call(call) => Some((call.id.clone(), self.outputs.get(&call.id)?.clone())),
            _ => None,
        });
        OutsideAnswer { closed: closed.collect(), reply: Ok(self.step.clone()) }
    }
}

fn first_call(parts: &[ReplyPart]) -> Option<&Call> {
    parts.iter().find_map(|part| if let ReplyPart::Call(call) = part { Some(call) } else { None })
}
