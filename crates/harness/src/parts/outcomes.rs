//! Has the work graded each time that the agent thinks it done, while an outcome is open.

use reinsman_protocol::{Agent, Event, Status, StopReason};

use crate::{
    Task,
    decide::{Next, limit_reached},
    part::{At, Part},
};

pub(super) struct Outcomes;

impl Part for Outcomes {
    fn is_on(&self, _: &Agent) -> bool {
        true
    }

    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        let open = at.state.outcomes.open.as_ref().filter(|_| at.thread.parent.is_none())?;
        if let Some(evaluation) = open.evaluation {
            return Some(Next::Wait(vec![Task::Grade { evaluation }]));
        }
        // Their answers will wake the coordinator, whose work is not done before.
        if at.state.threads[1..].iter().any(|member| member.status != Status::Idle || member.owes_reply) {
            return None;
        }
        let start = Event::OutcomeEvaluationStart {
            outcome_id: open.definition.outcome_id,
            iteration: open.iteration,
        };
        Some(match limit_reached(at).filter(|limit| limit.is_money()) {
            Some(limit) => Next::Stop(StopReason::BudgetReached { limit }),
            None => at.log([start]),
        })
    }
}
