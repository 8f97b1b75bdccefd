//! The view stays inside the window, and the log loses nothing.

use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

/// Makes `steps` calls that print a kilobyte or more each, then reads its first result back. It refuses a
/// prompt of more than `window` tokens, at four bytes each.
fn long_task(harness: serde_json::Value, window: u64, names_window: bool, steps: usize) -> Rig {
    let mut made = 0;
    let mut rig = Rig::new(agent(harness), move |prompt| {
        let tokens = (shown(prompt).len() + json!(prompt.tools[..]).to_string().len()) as u64 / 4;
        if tokens > window {
            return fault(ModelErrorKind::TooLong { window: names_window.then_some(window) });
        }
        assert!(shown(prompt).contains("THE TASK"));
        made += 1;
        let mut reply = Reply::new(vec![match made {
            made if made <= steps => call("bash", json!({ "command": "count", "timeout_ms": made })),
            made if made == steps + 1 => call("retrieve_context", json!({ "pattern": "^result 1$" })),
            _ => ReplyPart::Text("done".into()),
        }]);
        reply.usage.input_tokens = tokens;
        Ok(reply)
    });
    rig.tool = Box::new(|input| format!("result {}\n{}", input["timeout_ms"], "0123456789\n".repeat(100)));
    rig.companion = Box::new(|_| Ok("The agent has been counting. ".repeat(10)));
    rig
}

#[test]
fn five_thousand_steps_fit_a_small_window_and_the_first_result_is_read_back() {
    let mut rig = long_task(json!({ "context": { "window_tokens": 20_000 } }), 20_000, true, 5_000);
    assert_eq!(rig.turn("THE TASK"), StopReason::EndTurn);
    assert!(rig.results()[5_000].ends_with("line 1: result 1\n"));
    assert_eq!(rig.models.len(), 5_002, "no request was refused");
}

#[test]
fn each_strategy_keeps_the_task_and_shrinks_in_its_own_way() {
    for (strategy, instructions) in
        [("auto", Some("about to leave")), ("reset", Some("hand-off")), ("recent", None)]
    {
        let mut rig = long_task(
            json!({ "context": { "window_tokens": 8_000, "strategy": strategy } }),
            8_000,
            true,
            150,
        );
        assert_eq!(rig.turn("THE TASK"), StopReason::EndTurn);
        assert!(rig.count("agent.thread_context_compacted") > 0);
        assert_eq!(shown(&rig.prompt).contains("has been counting"), instructions.is_some());
        assert!(rig.questions.iter().all(|question| question.instructions.contains(instructions.unwrap())));
    }
}

#[test]
fn with_no_strategy_an_overflow_ends_the_turn() {
    let mut rig = long_task(json!({ "context": { "strategy": "off" } }), 8_000, true, 150);
    assert_eq!(rig.turn("THE TASK"), StopReason::RetriesExhausted);
    assert!(!tools(&rig.prompt).contains(&"retrieve_context"));
}

#[test]
fn a_wrong_belief_about_the_window_is_put_right() {
    for names_window in [true, false] {
        let mut rig = long_task(json!({}), 8_000, names_window, 200);
        assert_eq!(rig.turn("THE TASK"), StopReason::EndTurn);
        assert!(rig.models.len() <= 205, "{} requests", rig.models.len());
    }
}

#[test]
fn a_summary_that_fails_says_nothing_or_rambles_is_survived() {
    for summary in [Err("down".into()), Ok(String::new()), Ok("ramble ".repeat(50_000))] {
        let mut rig =
            long_task(json!({ "context": { "window_tokens": 8_000, "strategy": "reset" } }), 8_000, true, 60);
        let is_useless = !summary.as_ref().is_ok_and(|summary| !summary.is_empty());
        rig.companion = Box::new(move |_| summary.clone());
        assert_eq!((rig.turn("THE TASK"), rig.models.len()), (StopReason::EndTurn, 62));
        assert_eq!(shown(&rig.prompt).contains("Excerpts"), is_useless);
    }
}

#[test]
fn a_large_result_is_offloaded_and_read_back_by_position_or_reference() {
    let mut rig =
        Rig::new(agent(json!({ "context": { "offload_tokens": 500 } })), in_turn([reply([bash("seq")])]));
    rig.tool = Box::new(|_| (0..5_000).map(|line| format!("line {line}\n")).collect());
    rig.turn("go");
    let position = rig.log.iter().position(|entry| entry.event.as_result().is_some()).unwrap();
    let view = shown(&rig.prompt);
    assert!(view.contains("line 0") && view.contains("line 4999") && !view.contains("line 2500"));
    assert!(view.contains(&format!("position {position}")));
    let retrieve = |query| call("retrieve_context", query);
    rig.model = Box::new(in_turn([reply([
        retrieve(json!({ "position": position, "offset": 23_800 })),
        retrieve(json!({ "reference": "call_0", "pattern": "line 2500" })),
        retrieve(json!({ "pattern": "(" })),
    ])]));
    rig.turn("read it");
    let results = rig.results();
    assert!(results[1].starts_with("error: harness: pattern"));
    assert!(results[2].contains("line 2500") && results[2].contains("repeat this call with offset"));
    assert!(results[3].contains("line 2501: line 2500"));
}

#[test]
fn a_message_larger_than_the_window_is_cut_rather_than_refused_for_ever() {
    let mut rig = long_task(json!({ "context": { "window_tokens": 8_000 } }), 8_000, true, 2);
    assert_eq!(rig.turn(&format!("THE TASK {}", "filler ".repeat(100_000))), StopReason::EndTurn);
}

#[test]
fn compaction_on_demand_works_on_an_idle_session_and_survives_a_restart() {
    let mut rig = Rig::new(agent(json!({})), in_turn([say("an early answer")]));
    rig.companion = Box::new(|_| Ok("A summary. ".repeat(30)));
    rig.turn("THE TASK");
    assert_eq!((rig.then(Event::UserCompact), rig.models.len()), (StopReason::EndTurn, 1));
    rig.restart();
    rig.turn("next");
    let view = shown(&rig.prompt);
    assert!(view.contains("THE TASK") && view.contains("A summary.") && !view.contains("an early answer"));
}

#[test]
fn an_input_that_fits_the_model_is_never_cut_however_near_the_limit() {
    for words in [100_000, 110_000] {
        let mut rig = long_task(json!({}), 200_000, true, 3);
        let task = format!("THE TASK {}", "filler ".repeat(words));
        assert_eq!(rig.turn(&task), StopReason::EndTurn);
        assert!(shown(&rig.prompt).contains(&task) && rig.count("context.edited") == 0, "{words}");
    }
}

#[test]
fn an_input_that_the_model_refuses_is_cut_and_the_user_is_told() {
    let mut rig = long_task(json!({}), 200_000, true, 1);
    assert_eq!(rig.turn(&format!("THE TASK {}", "filler ".repeat(130_000))), StopReason::EndTurn);
    assert!(rig.errors()[0].contains("too long for the window"));
}

#[test]
fn in_a_vast_window_the_agent_s_work_is_condensed_and_all_that_the_user_wrote_stays() {
    let mut rig = Rig::new(Agent::new("agent", "vast"), in_turn([]));
    let document = "A clause. ".repeat(120_000);
    for message in ["THE TASK", &document, "Any questions?"] {
        rig.turn(message);
    }
    assert_eq!(rig.count("context.edited"), 0);
    let mut steps = 0..40;
    rig.model = Box::new(move |_| steps.next().map_or_else(|| say("done"), |_| reply([bash("count")])));
    rig.tool = Box::new(|_| "0123456789".repeat(2_000));
    rig.companion = Box::new(|_| Ok("The agent has been counting. ".repeat(10)));
    rig.turn("Count.");
    let view = shown(&rig.prompt);
    assert_eq!(rig.count("agent.thread_context_compacted"), 1);
    assert!(
        view.contains(&document) && view.contains("Any questions?") && view.len() < document.len() + 500_000
    );
}

/// Refuses, in words that say nothing, any prompt of more than `bytes`.
fn curt_server(bytes: usize) -> Rig {
    let mut made = 0;
    let mut rig = Rig::new(agent(json!({})), move |prompt| {
        if shown(prompt).len() > bytes {
            return fault(ModelErrorKind::Invalid);
        }
        made += 1;
        if made <= 30 { reply([bash("count")]) } else { say("done") }
    });
    rig.tool = Box::new(|_| "0123456789".repeat(300));
    rig
}

#[test]
fn an_unexplained_refusal_of_a_grown_prompt_gets_one_try_with_a_smaller_view() {
    let mut rig = curt_server(30_000);
    assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::EndTurn, 32));
    rig.model = Box::new(|_| fault(ModelErrorKind::Invalid));
    assert_eq!((rig.turn("again"), rig.models.len()), (StopReason::RetriesExhausted, 34));
    let mut rig = curt_server(0);
    assert_eq!((rig.turn(&"go ".repeat(9_000)), rig.models.len()), (StopReason::RetriesExhausted, 1));
}

#[test]
fn a_server_that_cuts_prompts_in_silence_is_found_out() {
    let mut made = 0;
    let mut rig = Rig::new(agent(json!({})), move |prompt| {
        made += 1;
        let mut reply = if made <= 40 { reply([bash("count")]) } else { say("done") }?;
        reply.usage.input_tokens = (shown(prompt).len() as u64 / 4 + 600).min(4_096);
        Ok(reply)
    });
    rig.tool = Box::new(|_| "0123456789".repeat(100));
    assert_eq!(rig.turn("go"), StopReason::EndTurn);
    assert!(shown(&rig.prompt).len() < 4 * 4_096);
    assert!(
        matches!(rig.errors()[..], [told] if told.contains("cut prompts at about 4096")),
        "{:?}",
        rig.errors()
    );
}
