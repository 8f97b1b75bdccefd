//! Notices a model that goes round in circles: the same calls, and the same results.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
};

use reinsman_protocol::{Agent, Entry, Event, EventId, Limit, Nudge, StopReason, Subject};
use serde::{Deserialize, Serialize};

use crate::{
    Ruling, Task,
    decide::Next,
    part::{At, Part, Proposal},
    tell,
};

/// How far back a step counts as seen before, and so the longest circle that is noticed.
const MEMORY: usize = 8;
/// Steps in a row that brought nothing new.
const NUDGE_AT: u32 = 2;
const STOP_AT: u32 = 7;

const NUDGE: &str = "You are repeating calls that keep giving the same result. Try another way, or stop and say what is in the way.";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Repetition {
    /// The fingerprint of the step under way. It is a sum, since results come in any order.
    step: Option<u64>,
    seen: VecDeque<u64>,
    streak: u32,
    /// Once is enough for a streak, since the nudge stays in view.
    is_nudged: bool,
    /// The call that last started a workflow. Its result differs each time, since it names the run.
    workflow: Option<EventId>,
    /// The step's calls whose results end in advice, which is no news either, and how many blocks that takes.
    advised: Vec<(EventId, usize)>,
}

impl Repetition {
    fn streak(&self) -> u32 {
        match self.step {
            Some(step) if self.seen.contains(&step) => self.streak + 1,
            Some(_) => 0,
            None => self.streak,
        }
    }

    fn add(&mut self, piece: impl Hash) {
        let mut hasher = DefaultHasher::new();
        piece.hash(&mut hasher);
        self.step = Some(self.step.unwrap_or(0).wrapping_add(hasher.finish()));
    }
}

impl Part for Repetition {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.repetition
    }

    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::UserMessage { .. } | Event::ThreadMessageReceived { .. } => *self = Self::default(),
            Event::ModelRequestStart { .. } => {
                self.streak = self.streak();
                self.is_nudged &= self.streak > 0;
                self.advised.clear();
                self.seen.extend(self.step.take());
                self.seen.drain(..self.seen.len().saturating_sub(MEMORY));
            }
            Event::ModelTold(told) if told.about == (Subject::Nudge { cause: Nudge::Repetition }) => {
                self.is_nudged = true;
            }
            event if let Some(call) = event.as_tool_use() => {
                self.add((&call.name, &call.input));
                self.advised.extend(Some((entry.id, call.advice().len())).filter(|(_, blocks)| *blocks > 0));
            }
            Event::WorkflowCreated(run) => self.workflow = Some(run.workflow_run_id.script()),
            event
                if let Some((call, output)) = event.as_result()
                    && Some(call) != self.workflow =>
            {
                let advice = self.advised.iter().find(|(id, _)| *id == call).map_or(0, |(_, blocks)| *blocks);
                self.add(Vec::from_iter(
                    output.content.iter().rev().skip(advice).map(|block| block.as_text()),
                ));
            }
            _ => {}
        }
    }

    fn before_model(&self, at: At<'_>) -> Option<Next> {
        (self.streak() >= NUDGE_AT && !self.is_nudged)
            .then(|| at.log([tell::nudge(Nudge::Repetition, NUDGE)]))
    }

    /// A loop that asks no part before the model, as an outside harness's does not, is nudged by way of a result.
    fn before_tool(&self, _: At<'_>, _: &Proposal<'_>) -> Result<Vec<Ruling>, Task> {
        Ok(Vec::from_iter((self.streak >= NUDGE_AT && !self.is_nudged).then(|| Ruling::Guide(NUDGE.into()))))
    }

    fn stops(&self, _: At<'_>) -> Option<StopReason> {
        (self.streak() >= STOP_AT).then_some(StopReason::BudgetReached { limit: Limit::Repetition })
    }
}
