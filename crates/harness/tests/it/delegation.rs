//! Subagents, and a coordinator's team.

use std::{cell::RefCell, rc::Rc};

use reinsman_harness::Task;
use reinsman_protocol::*;
use serde_json::{Value, json};

use crate::rig::*;

fn is_child(prompt: &Prompt) -> bool {
    matches!(&prompt.messages.iter().rfind(|message| matches!(message.body, Body::User(_))).unwrap().body,
        Body::User(content) if text_of(content) == "help")
}

fn subagent(mut input: Value) -> ReplyPart {
    input["task"] = json!("help");
    call("subagent", input)
}

/// A parent that makes `calls`, and children that make `child_calls` and answer. Also gives the children's prompts.
fn family(
    harness: Value,
    calls: Vec<ReplyPart>,
    child_calls: Vec<ReplyPart>,
) -> (Rig, Rc<RefCell<Vec<Prompt>>>) {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let prompts = seen.clone();
    let agent = Agent { system: Some("House rules.".into()), ..with_mcp_server(agent(harness)) };
    let rig = Rig::new(agent, move |prompt| {
        prompts.borrow_mut().extend(is_child(prompt).then(|| prompt.clone()));
        match (is_child(prompt), step(prompt)) {
            (false, 0) => reply(calls.clone()),
            (true, 0) if !child_calls.is_empty() => reply(child_calls.clone()),
            (true, _) => say("the child's answer"),
            _ => say("done"),
        }
    });
    (rig, seen)
}

#[test]
fn subagents_of_one_reply_run_at_once_and_their_answers_are_the_results() {
    let (mut rig, _) =
        family(json!({ "subagents": {} }), vec![subagent(json!({})), subagent(json!({}))], Vec::new());
    rig.send(message("go")).unwrap();
    let primary = rig.harness.session().id.primary_thread();
    assert_eq!(
        rig.run_until(|task| matches!(task, Task::Reply { thread, .. } if *thread != primary)).len(),
        2
    );
    assert_eq!(rig.run(), StopReason::EndTurn);
    assert_eq!(rig.results(), ["the child's answer"; 2]);
    assert_eq!((rig.count("session.thread_status_terminated"), rig.count("session.status_idle")), (2, 1));
}

#[test]
fn open_axes_narrow_the_child_and_add_to_the_user_s_instructions() {
    let input =
        json!({ "instructions": "Only read.", "tools": ["read"], "mcp_servers": [], "context": "all" });
    let (mut rig, seen) =
        family(json!({ "subagents": { "context": "open" } }), vec![subagent(input)], vec![bash("ls")]);
    rig.turn("the parent's task");
    let child = &seen.borrow()[0];
    assert_eq!(
        (&*child.system, tools(child)),
        ("House rules.\n\nOnly read.", vec!["read", "retrieve_context"])
    );
    assert!(shown(child).contains("the parent's task") && rig.executed.is_empty());
}

#[test]
fn fixed_axes_are_hidden_and_choices_are_checked_at_the_call() {
    let axes = json!({
        "instructions": { "fixed": "Review." },
        "tools": { "choice": ["read", "grep"] },
        "mcp_servers": "inherit",
        "model": { "choice": ["small", "medium"] },
    });
    let asks = [
        json!({ "model": "huge" }),
        json!({ "tools": ["bash"] }),
        json!({ "instructions": "x" }),
        json!({ "model": "medium" }),
    ];
    let (mut rig, seen) = family(json!({ "subagents": axes }), asks.map(subagent).into(), Vec::new());
    rig.turn("go");
    let spec = rig.prompt.tools.iter().find(|tool| tool.name == "subagent").unwrap();
    assert_eq!(
        Vec::from_iter(spec.input_schema["properties"].as_object().unwrap().keys()),
        ["task", "tools", "model"]
    );
    assert_eq!(rig.results().iter().filter(|result| result.starts_with("error")).count(), 3);
    assert_eq!((&*seen.borrow()[0].system, rig.models[1].as_str()), ("Review.", "medium"));
    assert_eq!(tools(&seen.borrow()[0]), ["read", "grep", "mcp__kb__docs_search", "retrieve_context"]);
}

#[test]
fn delegation_stops_at_its_depth() {
    let (mut rig, seen) =
        family(json!({ "subagents": {} }), vec![subagent(json!({}))], vec![subagent(json!({}))]);
    rig.turn("go");
    assert_eq!(rig.count("session.thread_created"), 2);
    assert!(!tools(&seen.borrow()[1]).contains(&"subagent"));
}

#[test]
fn a_child_s_call_waits_for_the_same_approval_and_cannot_change_memory() {
    let note = call("write", json!({ "file_path": ".agent/memory/notes.md", "content": "x" }));
    let (mut rig, _) = family(
        json!({ "subagents": {}, "interventions": ["ask"] }),
        vec![subagent(json!({}))],
        vec![bash("ls"), note],
    );
    rig.turn("go");
    let stop = rig.then(confirm(rig.awaited()[0], Decision::Allow));
    assert_eq!(stop, StopReason::RequiresAction { event_ids: rig.awaited() });
    assert_eq!(rig.then(confirm(rig.awaited()[0], Decision::Allow)), StopReason::EndTurn);
    assert_eq!(rig.executed.len(), 1);
}

#[test]
fn children_spend_the_parent_s_turns() {
    let config = json!({ "subagents": {}, "limits": { "turns": 2 } });
    let (mut rig, _) = family(config, vec![subagent(json!({}))], vec![bash("ls")]);
    assert_eq!((rig.turn("go"), rig.models.len()), (StopReason::BudgetReached { limit: Limit::Turns }, 2));
}

#[test]
fn a_coordinator_idles_until_its_team_s_answer_wakes_it() {
    let team = Team { agents: vec![Agent::new("worker", "small")], ..Team::default() };
    let send = call("send_to_agent", json!({ "agent": "worker", "message": "help" }));
    let mut rig =
        Rig::new(Agent { team: Some(team), ..agent(json!({})) }, move |prompt| match step(prompt) {
            _ if is_child(prompt) => say("the worker's answer"),
            0 => reply([send.clone()]),
            _ => say("waiting"),
        });
    rig.turn("go");
    assert_eq!(rig.models, ["large", "large", "small", "large"]);
    assert!(shown(&rig.prompt).contains("the worker's answer"));
    let kinds = rig.kinds();
    assert!(!kinds.contains(&"agent.tool_use") && kinds.contains(&"agent.thread_message_received"));
    assert_eq!(rig.count("session.status_idle"), 1);
}
