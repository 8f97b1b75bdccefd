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
            made if made <= steps => call("bash", json!({ "command": "count", "step": made })),
            made if made == steps + 1 => call("retrieve_context", json!({ "pattern": "^result 1$" })),
            _ => Part::Text("done".into()),
        }]);
        reply.usage.input_tokens = tokens;
        Ok(reply)
    });
    rig.tool = Box::new(|input| format!("result {}\n{}", input["step"], "0123456789\n".repeat(100)));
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
fn a_large_set_of_mcp_tools_is_loaded_on_demand() {
    let script = in_turn([
        reply([call("load_tools", json!({ "query": "invoice" }))]),
        reply([call("mcp__kb__pay", json!({}))]),
    ]);
    let mut rig = Rig::new(with_mcp_server(agent(json!({}))), script);
    rig.mcp_tools = (0..300).map(|number| mcp_tool(&format!("tool{number}"), "Filler")).collect();
    rig.mcp_tools.push(mcp_tool("pay", "Pays an invoice"));
    rig.turn("go");
    assert_eq!(
        Vec::from_iter(tools(&rig.prompt).into_iter().filter(|name| name.starts_with("mcp"))),
        ["mcp__kb__pay"]
    );
    assert_eq!(rig.executed.len(), 1);
}
