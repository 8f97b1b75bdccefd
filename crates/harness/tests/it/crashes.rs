//! Seeded random histories, each cut off after every one of its events and finished by a new brain.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use reinsman_protocol::*;
use serde_json::json;

use crate::{hook_outputs, rig::*};

#[test]
fn a_session_cut_off_after_any_event_ends_well() {
    let histories = std::env::var("HISTORIES").map_or(40, |count| count.parse().unwrap());
    for seed in 0..histories {
        let mut random = Rng::with_seed(seed);
        let mut first = Rig::new(random_agent(&mut random), random_model(seed, 14));
        live(&mut first, &mut random, 4);
        check(&first, seed);
        for length in 1..=first.log.len() {
            let (stored, lost) = first.log.split_at(length);
            let mut second = Rig::woken(stored.to_vec(), Box::new(random_model(seed ^ length as u64, 3)));
            let is_input = |entry: &&Entry| entry.event.kind().starts_with("user.");
            second.queue.extend(
                lost.iter().find(is_input).map(|entry| Input { id: entry.id, event: entry.event.clone() }),
            );
            second.hand = if random.bool() { first.hand } else { HandId::from_bits(u128::MAX) };
            let hand = second.hand;
            live(&mut second, &mut random, 0);
            check(&second, seed);
            for entry in stored {
                let started = match &entry.event {
                    Event::ToolStarted { call, hand } => Some((*call, *hand)),
                    Event::HookStarted(run) => Some((entry.id, Some(run.hand))),
                    _ => None,
                };
                if let Some((call, sent_to)) = started {
                    let never_arrived = |entry: &Entry| matches!(entry.event, Event::SandboxLost { unsent: Some(id), .. } if id == call);
                    let is_safe = sent_to == Some(hand) || stored.iter().any(never_arrived);
                    assert!(
                        is_safe || !second.executed.contains(&call),
                        "seed {seed}, cut at {length}: a call ran twice"
                    );
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_after_any_event_changes_nothing() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let mut first = Rig::new(random_agent(&mut random), random_model(seed, 14));
        live(&mut first, &mut random, 4);
        for checkpoint in 1..first.log.len() {
            let stored = &first.log[..=checkpoint];
            let [plain, resumed] = [stored.len(), checkpoint].map(|length| {
                let mut rig = Rig::woken_at(length, stored.to_vec(), Box::new(random_model(seed, 3)));
                live(&mut rig, &mut random.clone(), 1);
                let prompt = Vec::from_iter(rig.prompt.messages.iter().map(|message| message.body.clone()));
                (prompt, rig.harness.summary(), rig.log)
            });
            assert!(plain == resumed, "seed {seed}, at {checkpoint}");
        }
    }
}

fn random_agent(random: &mut Rng) -> Agent {
    let interventions = [json!([]), json!([]), json!(["ask"]), json!(["smart", { "rule": "Be careful." }])];
    let mut agent = with_mcp_server(with_custom_tool(agent(json!({
        "retry": { "attempts": 2 },
        "limits": { "turns": random.u64(2..12) },
        "context": { "window_tokens": random.choice([3_000, 200_000]), "strategy": random.choice(["auto", "recent", "reset"]) },
        "interventions": random.choice(interventions),
        "pause_after": random.choice([json!([]), json!([]), json!(["model", "tools"])]),
        "hooks": if random.bool() { hook_outputs::one_of_each() } else { json!([]) },
        "fallback_models": ["other"],
        "subagents": {},
        "todos": true,
        "environment": true,
        "contract": true,
        "memory": random.bool(),
        "repetition": true,
    }))));
    agent.team = Some(Team { agents: vec![Agent::new("worker", "large")], ..Team::default() });
    agent
}

/// Misbehaves for `replies` replies, then ends its turns.
fn random_model(seed: u64, mut replies: usize) -> impl FnMut(&Prompt) -> Result<Reply, ModelError> {
    let mut random = Rng::with_seed(seed);
    move |_| {
        replies = replies.saturating_sub(1);
        use ModelErrorKind::*;
        let faults =
            [Overloaded, Rejected, Invalid, MalformedCall, ReasoningRejected, TooLong { window: None }];
        match random.u8(..10) {
            _ if replies == 0 => say("done"),
            0 | 1 => fault(random.choice(faults).unwrap()),
            kind => {
                let mut reply =
                    Reply::new((0..random.usize(..4)).map(|_| random_part(&mut random)).collect());
                reply.finish = if kind == 2 {
                    random.choice([Finish::MaxTokens, Finish::WindowFull, Finish::Refusal]).unwrap()
                } else {
                    Finish::Complete
                };
                Ok(reply)
            }
        }
    }
}

fn random_part(random: &mut Rng) -> ReplyPart {
    match random.u8(..20) {
        0 => ReplyPart::Text(" ".into()),
        1 => ReplyPart::Text("words ".repeat(random.usize(1..900))),
        2 => ReplyPart::Thinking(Thinking::new("hm", None)),
        3 => call("read", json!({ "file_path": "a" })),
        4 => call("weather", json!({})),
        5 => call("mcp__kb__docs_search", json!({})),
        6 => call("no such tool!", json!({})),
        7 => {
            let mut cut = Call::new("", "bash", Default::default());
            cut.malformed = Some("{".into());
            ReplyPart::Call(cut)
        }
        8 => call("subagent", json!({ "task": "help", "context": "all" })),
        9 => call("subagent", json!({ "task": "help" })),
        10 => call("send_to_agent", json!({ "agent": "worker", "message": "help" })),
        11 => call("retrieve_context", json!({ "pattern": "words" })),
        12 => call("todo_write", json!({ "todos": [{ "content": "test", "status": "pending" }] })),
        13 => ReplyPart::Text("<tool_call>".into()),
        14 => call("create_agent", json!({ "agent": "worker", "task": "help" })),
        15 => call("wait_for_agents", json!({})),
        16 => call("send_to_parent", json!({ "message": "so far" })),
        17 => call("submit_result", json!({ "result": "all" })),
        _ => bash(&"x".repeat(random.usize(1..3_000))),
    }
}

/// Runs tasks in any order, beside a client that sends `messages` and answers whatever it is asked.
fn live(rig: &mut Rig, random: &mut Rng, mut messages: usize) {
    let mut judge = random.fork();
    let answers = ["ALLOW", "ALLOW", "ASK: sure?", "DENY: no", "GUIDE: mind", "- the user likes tabs", ""];
    rig.companion = Box::new(move |_| {
        judge.choice(answers).filter(|answer| !answer.is_empty()).map(Into::into).ok_or("down".into())
    });
    for _ in 0..5_000 {
        let tasks = rig.advance();
        let is_idle = tasks.is_empty();
        let input = match random.choice(rig.harness.summary().awaited) {
            Some(awaited) if is_idle || random.bool() => match awaited.confirmation {
                true => confirm(awaited.call, if random.bool() { Decision::Allow } else { Decision::Deny }),
                false => custom_result(awaited.call),
            },
            None if is_idle && is_paused(rig) => Event::UserResume,
            _ if messages > 0 && (is_idle || random.u8(..12) == 0) => {
                messages -= 1;
                rig.surroundings.memories =
                    Vec::from_iter((0..random.u8(..3)).map(|note| format!("note {note}")));
                random
                    .choice([
                        message("go"),
                        message("go"),
                        message(" "),
                        interrupt(),
                        Event::UserCompact,
                        outcome(2),
                    ])
                    .unwrap()
            }
            _ if is_idle => return,
            _ => {
                if messages > 0 && random.u8(..20) == 0 {
                    rig.hand = HandId::from_bits(rig.hand.bits() + 1);
                }
                rig.perform(random.choice(&tasks).unwrap());
                continue;
            }
        };
        // The client may have answered already.
        rig.send(input).ok();
    }
    panic!("the session never ends: \n{}", outline(rig));
}

fn is_paused(rig: &Rig) -> bool {
    let last = rig
        .log
        .iter()
        .rev()
        .find_map(|entry| if let Event::SessionIdle(stop) = &entry.event { Some(stop) } else { None });
    last.is_some_and(|stop| matches!(stop.stop_reason, StopReason::Paused { .. }))
}

/// Every call has one result, every request has an end, no id repeats, and time never runs backwards.
fn check(rig: &Rig, seed: u64) {
    let mut open = HashMap::new();
    for entry in &rig.log {
        let closed = match &entry.event {
            Event::ModelRequestEnd { model_request_start_id, .. } => Some(*model_request_start_id),
            // An answer that comes too late is logged, and changes nothing.
            Event::UserCustomToolResult { custom_tool_use_id, .. }
                if !open.contains_key(custom_tool_use_id) =>
            {
                None
            }
            event => event.as_result().map(|(call, _)| call),
        };
        assert!(closed.is_none_or(|id| open.remove(&id).is_some()), "seed {seed}: {entry:?} closes nothing");
        if entry.event.as_tool_use().is_some() || matches!(entry.event, Event::ModelRequestStart { .. }) {
            open.insert(entry.id, entry.position);
        }
    }
    hook_outputs::assert_each_runs_once(rig.log.iter());
    assert!(open.is_empty(), "seed {seed}: left open at {:?} in\n{}", open.values(), outline(rig));
    assert_eq!(HashSet::<EventId>::from_iter(rig.log.iter().map(|entry| entry.id)).len(), rig.log.len());
    assert_eq!(HashSet::<&EventId>::from_iter(&rig.executed).len(), rig.executed.len());
    assert!(rig.log.is_sorted_by_key(|entry| entry.processed_at));
}

fn outline(rig: &Rig) -> String {
    let line = |entry: &Entry| {
        format!("{} {:02x} {}\n", entry.position, entry.thread_id.bits() as u8, entry.event.kind())
    };
    rig.log.iter().map(line).collect()
}
