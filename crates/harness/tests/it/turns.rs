//! The loop: calls, inputs, limits and retries.

use std::{collections::BTreeSet, time::Duration};

use reinsman_harness::{Task, TaskResult, backoff};
use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

fn is_call(task: &Task) -> bool {
    matches!(task, Task::Call(_))
}

#[test]
fn a_tool_turn_logs_the_api_s_events_in_its_order() {
    let mut rig = Rig::new(agent(json!({})), in_turn([reply([bash("ls")])]));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    let expected = "session.status_running session.thread_status_running user.message \
                    span.model_request_start agent.tool_use span.model_request_end agent.tool_result \
                    span.model_request_start agent.message span.model_request_end \
                    session.thread_status_idle session.usage session.status_idle";
    assert_eq!(rig.kinds().join(" "), expected);
}

#[test]
fn reads_run_together_and_changes_one_at_a_time() {
    let read = || call("read", json!({ "file_path": "a" }));
    let mut rig =
        Rig::new(agent(json!({})), in_turn([reply([read(), read(), bash("a"), bash("b"), read()])]));
    rig.send(message("go")).unwrap();
    let mut widths = Vec::new();
    while let tasks @ [_, ..] = &rig.run_until(is_call)[..] {
        widths.push(tasks.iter().filter(|task| is_call(task)).count());
        tasks.iter().for_each(|task| rig.perform(task));
    }
    assert_eq!(widths, [2, 1, 1, 1]);
}

#[test]
fn an_interrupt_cancels_the_running_call_and_passes_a_queued_message() {
    let mut rig = Rig::new(agent(json!({})), in_turn([reply([bash("a"), bash("b")])]));
    rig.send(message("first")).unwrap();
    rig.run_until(is_call);
    rig.send(message("second")).unwrap();
    rig.then(interrupt());
    assert!(rig.executed.is_empty());
    assert!(
        rig.results()[0].contains("so far\n[The turn was interrupted")
            && rig.results()[1].starts_with("error")
    );
    assert_eq!(rig.count("session.status_idle"), 2);
    assert!(shown(&rig.prompt).contains("second"));
}

#[test]
fn an_interrupt_sent_right_after_a_message_stops_that_turn() {
    let mut rig = Rig::new(agent(json!({})), in_turn([]));
    rig.send(message("go")).unwrap();
    assert_eq!(rig.then(interrupt()), StopReason::EndTurn);
    assert!(rig.models.is_empty());
}

#[test]
fn answering_some_calls_says_again_which_are_left() {
    let weather = || call("weather", json!({}));
    let mut rig = Rig::new(with_custom_tool(agent(json!({}))), in_turn([reply([weather(), weather()])]));
    rig.turn("go");
    let [first, second] = rig.awaited()[..] else { panic!("two calls wait") };
    assert_eq!(rig.then(custom_result(second)), StopReason::RequiresAction { event_ids: vec![first] });
    assert_eq!(rig.count("session.status_running"), 1);
    assert_eq!(rig.then(custom_result(first)), StopReason::EndTurn);
}

#[test]
fn a_message_waits_for_the_results_of_open_calls() {
    let mut rig =
        Rig::new(with_custom_tool(agent(json!({}))), in_turn([reply([call("weather", json!({}))])]));
    rig.turn("go");
    let [open] = rig.awaited()[..] else { panic!("one call waits") };
    assert_eq!(rig.turn("hello?"), StopReason::RequiresAction { event_ids: vec![open] });
    assert_eq!((rig.count("user.message"), rig.models.len()), (2, 1));
    assert_eq!(rig.then(custom_result(open)), StopReason::EndTurn);
    assert_eq!(rig.models.len(), 2);
}

#[test]
fn a_call_that_never_reached_a_dead_sandbox_runs_in_the_next() {
    let mut rig = Rig::new(agent(json!({})), in_turn([reply([bash("a")]), reply([bash("b")])]));
    rig.send(message("go")).unwrap();
    let first = rig.run_until(is_call);
    rig.perform(&first[0]);
    rig.hand = HandId::from_bits(2);
    rig.run();
    assert_eq!(rig.results(), [r#"ran {"command":"a"}"#, r#"ran {"command":"b"}"#]);
    assert_eq!(shown(&rig.prompt).matches("The sandbox was replaced").count(), 1);
}

#[test]
fn a_sandbox_that_cannot_start_fails_the_call_and_not_the_session() {
    let mut rig = Rig::new(agent(json!({})), in_turn([reply([bash("a")])]));
    rig.send(message("go")).unwrap();
    rig.run_until(|task| matches!(task, Task::Provision { .. }));
    rig.harness.complete(
        TaskResult::Provisioned {
            name: "main".into(),
            hand: Err(reinsman_protocol::Fault::sandbox("no")),
            errors: Vec::new(),
        },
        rig.now,
    );
    assert_eq!(rig.run(), StopReason::EndTurn);
    assert_eq!((rig.results(), rig.count("session.error")), (vec!["error: sandbox: no".into()], 1));
}

#[test]
fn a_faults_layer_is_logged_as_data_and_read_from_the_message_only_in_an_old_log() {
    let event = Fault::from_error(Layer::Store, "model: it is quoted").into_final();
    let mut logged = json!(event);
    assert_eq!(serde_json::from_value::<Event>(logged.clone()).unwrap(), event);

    logged["error"].as_object_mut().unwrap().shift_remove("layer");
    assert_eq!(json!(Input::new(event).to_public())["error"], logged["error"]);
    let old: Event = serde_json::from_value(logged).unwrap();
    assert_eq!(old, Fault::from_error(Layer::Model, "model: it is quoted").into_final());
}

fn costly(_: &Prompt) -> Result<Reply, ModelError> {
    let mut reply = Reply::new(vec![bash("again")]);
    (reply.usage.input_tokens, reply.usage.output_tokens, reply.cost) = (90, 10, Cost::from_dollars(1.0));
    Ok(reply)
}

#[test]
fn each_limit_stops_a_turn_and_the_next_turn_starts_afresh() {
    let limits = [
        (json!({ "turns": 3 }), Limit::Turns),
        (json!({ "total_tokens": 250 }), Limit::TotalTokens),
        (json!({ "output_tokens": 30 }), Limit::OutputTokens),
        (json!({ "cost": 2.5 }), Limit::Cost),
    ];
    for (limits, limit) in limits {
        let mut rig = Rig::new(agent(json!({ "limits": limits })), costly);
        for requests in [3, 6] {
            assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::BudgetReached { limit }, requests));
        }
    }
}

#[test]
fn raising_a_budget_resumes_the_work() {
    let budget = |dollars| Some(Budget::Limit { max_list_cost: Amount(Cost::from_dollars(dollars)) });
    let session = Session::new(agent(json!({})), Place::Directory("/work".into()));
    let mut rig = Rig::of(Session { budget: budget(2.0), ..session }, costly);
    assert_eq!(rig.turn("go"), StopReason::BudgetReached { limit: Limit::Budget });
    assert_eq!(rig.send(message("more")), Err(Refusal::OverBudget));
    rig.then(Event::SessionUpdated(Box::new(SessionUpdate {
        budget: Some(budget(5.0)),
        ..Default::default()
    })));
    assert_eq!(rig.models.len(), 5);
}

#[test]
fn a_retry_waits_as_long_as_the_provider_asks_even_across_a_restart() {
    let mut throttled = ModelError::new(ModelErrorKind::RateLimited, "slow down");
    throttled.retry_after = Some(Duration::from_secs(600));
    let mut rig = Rig::new(agent(json!({})), in_turn([Err(throttled)]));
    let began = rig.now;
    rig.send(message("go")).unwrap();
    rig.run_until(|task| matches!(task, Task::Sleep { .. }));
    assert_eq!(rig.harness.summary().status, Status::Rescheduling);
    rig.restart();
    assert_eq!(rig.run(), StopReason::EndTurn);
    assert!((600..=661).contains(&rig.now.since(began).as_secs()));
    assert!(rig.harness.summary().spend.active < Duration::from_secs(1));
}

#[test]
fn a_clock_that_is_set_back_neither_holds_up_a_retry_nor_dates_events_ahead() {
    let mut rig = Rig::new(agent(json!({})), in_turn([fault(ModelErrorKind::Transient)]));
    rig.send(message("go")).unwrap();
    rig.run_until(|task| matches!(task, Task::Sleep { .. }));
    let set_back = rig.now - Duration::from_hours(1);
    rig.now = set_back;
    assert_eq!(rig.run(), StopReason::EndTurn);
    assert!(rig.log.last().unwrap().processed_at.since(set_back) < Duration::from_secs(1));
}

#[test]
fn waits_double_with_jitter_up_to_their_cap() {
    let failure = Failure::from(&ModelError::new(ModelErrorKind::Transient, "down"));
    let wait = |failures, seed| backoff(Retry::default(), failures, &failure, seed);
    for (failures, ceiling) in [(1, 4_000), (2, 8_000), (5, 64_000)] {
        let waits = Vec::from_iter((0..50).map(|seed| wait(failures, seed).unwrap().as_millis()));
        assert!(waits.iter().all(|wait| (ceiling / 2..=ceiling).contains(wait)) && waits[0] != waits[1]);
    }
    assert_eq!(wait(6, 0), None);
    let asked = Failure { retry_after_ms: Some(2_000), ..failure.clone() };
    let waits = Vec::from_iter((0..50).flat_map(|seed| backoff(Retry::default(), 1, &asked, seed)));
    let quarters = BTreeSet::from_iter(waits.iter().map(|wait| wait.as_millis() / 500));
    assert_eq!(quarters, BTreeSet::from([4, 5, 6, 7]));
}

#[test]
fn a_rejected_request_is_not_retried_and_the_session_goes_on() {
    let mut rig = Rig::new(agent(json!({})), in_turn([fault(ModelErrorKind::Rejected)]));
    assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::RetriesExhausted, 1));
    assert_eq!(rig.turn("again"), StopReason::EndTurn);
}

#[test]
fn a_refused_image_leaves_the_view() {
    let picky = |prompt: &Prompt| {
        if shown(prompt).contains("Base64") { fault(ModelErrorKind::MediaRejected) } else { say("ok") }
    };
    let mut rig = Rig::new(agent(json!({})), picky);
    let image =
        Block::Image { source: Source::Base64 { media_type: "image/png".into(), data: "AAAA".into() } };
    assert_eq!(rig.then(Event::message_of(vec![image])), StopReason::EndTurn);
}
