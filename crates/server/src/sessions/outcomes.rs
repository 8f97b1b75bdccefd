//! A session's `outcome_evaluations`.

use reinsman_protocol::{Event, Input, OutcomeState};
use serde_json::{Value, json};

/// Those of the log, then those that are still `queued`.
pub(super) fn to_public(logged: &[OutcomeState], queued: &[Input]) -> Value {
    let pending = queued.iter().filter_map(|input| match &input.event {
        Event::UserDefineOutcome(outcome) if logged.iter().all(|it| it.outcome_id != outcome.outcome_id) => {
            Some(json!({
                "type": "outcome_evaluation",
                "outcome_id": outcome.outcome_id,
                "description": outcome.description,
                "iteration": 0,
                "result": "pending",
                "explanation": null,
                "completed_at": null,
            }))
        }
        _ => None,
    });
    logged.iter().map(|outcome| json!(outcome)).chain(pending).collect()
}
