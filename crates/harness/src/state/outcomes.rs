//! The session's outcomes, of which one at a time is under way.

use reinsman_protocol::{
    Entry, Event, EventId, OutcomeDefinition, OutcomeEvaluation, OutcomeResult, OutcomeState, StopReason,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::text::abridged;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outcomes {
    /// Shortened, since they are written with every append.
    pub all: Vec<OutcomeState>,
    pub open: Option<OpenOutcome>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OpenOutcome {
    pub definition: OutcomeDefinition,
    pub defined_by: EventId,
    pub iteration: u32,
    /// The event that started the evaluation under way.
    pub evaluation: Option<EventId>,
    /// When clients were last told that it is under way.
    pub announced_at: Timestamp,
}

const SHOWN_BYTES: usize = 2_000;

impl Outcomes {
    /// Takes the primary thread's entries.
    pub(super) fn apply(&mut self, entry: &Entry) {
        let at = entry.processed_at;
        match (&entry.event, &mut self.open, self.all.last_mut()) {
            (Event::UserDefineOutcome(definition), ..) => {
                self.close(OutcomeResult::Interrupted, at);
                self.all.push(OutcomeState {
                    outcome_id: definition.outcome_id,
                    description: abridged(&definition.description, SHOWN_BYTES),
                    iteration: 0,
                    result: OutcomeResult::Running,
                    explanation: None,
                    completed_at: None,
                });
                self.open = Some(OpenOutcome {
                    definition: definition.clone(),
                    defined_by: entry.id,
                    iteration: 0,
                    evaluation: None,
                    announced_at: at,
                });
            }
            (Event::OutcomeEvaluationStart { .. }, Some(open), Some(state)) => {
                open.evaluation = Some(entry.id);
                state.result = OutcomeResult::Evaluating;
                open.announced_at = at;
            }
            (Event::OutcomeEvaluationOngoing { .. }, Some(open), _) => open.announced_at = at,
            (Event::OutcomeEvaluationEnd { evaluation, .. }, Some(open), Some(state)) => {
                state.explanation = Some(abridged(&evaluation.explanation, SHOWN_BYTES));
                if evaluation.result != OutcomeResult::NeedsRevision {
                    return self.close(evaluation.result, at);
                }
                open.iteration += 1;
                open.evaluation = None;
                state.iteration = open.iteration;
                state.result = OutcomeResult::Running;
            }
            (Event::UserInterrupt { session_thread_id: None } | Event::Rewound(_), ..) => {
                self.close(OutcomeResult::Interrupted, at);
            }
            (Event::ThreadIdle { stop, .. }, ..)
                if stop.stop_reason != StopReason::EndTurn && !stop.stop_reason.is_pause() =>
            {
                self.close(OutcomeResult::Failed, at);
            }
            _ => {}
        }
    }

    fn close(&mut self, result: OutcomeResult, at: Timestamp) {
        if let (Some(_), Some(state)) = (self.open.take(), self.all.last_mut()) {
            state.result = result;
            state.completed_at = Some(at);
        }
    }
}

impl OpenOutcome {
    /// How the evaluation under way ended, if there is one.
    pub(crate) fn evaluated(&self, result: OutcomeResult, explanation: String) -> Option<OutcomeEvaluation> {
        let outcome_id = self.definition.outcome_id;
        let iteration = self.iteration;
        let is_last = iteration + 1 >= self.definition.max_iterations;
        let result = if result == OutcomeResult::NeedsRevision && is_last {
            OutcomeResult::MaxIterationsReached
        } else {
            result
        };
        Some(OutcomeEvaluation {
            outcome_id,
            iteration,
            outcome_evaluation_start_id: self.evaluation?,
            result,
            explanation,
        })
    }
}
