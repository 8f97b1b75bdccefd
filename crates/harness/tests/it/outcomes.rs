//! Outcomes. The rig's grader is satisfied by the answer "done".

use reinsman_harness::Task;
use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

fn results(rig: &Rig) -> Vec<OutcomeResult> {
    let ends = rig.log.iter().filter_map(|entry| match &entry.event {
        Event::OutcomeEvaluationEnd { evaluation, .. } => Some(evaluation.result),
        _ => None,
    });
    ends.collect()
}

#[test]
fn work_is_revised_with_the_grader_s_feedback_without_going_idle() {
    let mut rig = Rig::new(agent(json!({})), in_turn([say("a draft")]));
    rig.then(outcome(3));
    assert_eq!(results(&rig), [OutcomeResult::NeedsRevision, OutcomeResult::Satisfied]);
    assert!(
        shown(&rig.prompt).contains("It is ranked") && shown(&rig.prompt).contains("a draft will not do")
    );
    assert_eq!((rig.count("session.status_idle"), rig.harness.summary().outcomes[0].iteration), (1, 1));
}

#[test]
fn the_last_failed_attempt_is_followed_by_one_ungraded_turn() {
    let mut rig = Rig::new(agent(json!({})), |_| say("a draft"));
    rig.then(outcome(2));
    assert_eq!(
        (results(&rig), rig.models.len()),
        (vec![OutcomeResult::NeedsRevision, OutcomeResult::MaxIterationsReached], 3)
    );
}

#[test]
fn one_outcome_is_open_at_a_time_and_an_interrupt_ends_it() {
    let mut rig = Rig::new(agent(json!({})), in_turn([]));
    rig.send(outcome(3)).unwrap();
    assert_eq!(rig.send(outcome(3)), Err(Refusal::OutcomeOpen));
    rig.run_until(|task| matches!(task, Task::Grade { .. }));
    rig.then(interrupt());
    rig.then(outcome(3));
    assert_eq!(results(&rig), [OutcomeResult::Interrupted, OutcomeResult::Satisfied]);
}

#[test]
fn a_long_grading_gives_signs_of_life_and_is_not_started_again() {
    let mut rig = Rig::new(agent(json!({})), in_turn([]));
    rig.send(outcome(3)).unwrap();
    let mut tasks = rig.run_until(|task| matches!(task, Task::Grade { .. }));
    let grading = tasks[0].clone();
    for beats in 0..3 {
        assert_eq!((&tasks[0], rig.count("span.outcome_evaluation_ongoing")), (&grading, beats));
        rig.perform(&tasks[1]);
        tasks = rig.advance();
    }
    rig.run();
    assert_eq!(results(&rig), [OutcomeResult::Satisfied]);
}
