//! Has the work graded each time that the agent thinks it done, while an outcome is open.

use std::time::Duration;

use reinsman_protocol::{Event, StopReason};
use serde::{Deserialize, Serialize};

use crate::{
    Task,
    decide::{Next, limit_reached},
    part::{At, Part},
};

const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Outcomes;

impl Part for Outcomes {
    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        let open = at.state.outcomes.open.as_ref().filter(|_| at.thread.parent.is_none())?;
        let outcome_id = open.definition.outcome_id;
        let iteration = open.iteration;
        if let Some(evaluation) = open.evaluation {
            let until = open.announced_at + HEARTBEAT;
            return Some(match at.now < until {
                true => Next::Wait(vec![Task::Grade { evaluation }, Task::Sleep { until }]),
                false => at.log([Event::OutcomeEvaluationOngoing { outcome_id, iteration }]),
            });
        }
        // Their answers will wake the coordinator, whose work is not done before.
        if at.state.threads[1..].iter().any(|member| member.is_busy()) || !at.state.workflows.is_empty() {
            return None;
        }
        Some(match limit_reached(at).filter(|limit| limit.is_money()) {
            Some(limit) => Next::Stop(StopReason::BudgetReached { limit }),
            None => at.log([Event::OutcomeEvaluationStart { outcome_id, iteration }]),
        })
    }
}
