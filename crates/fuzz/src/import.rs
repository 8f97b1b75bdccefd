//! An export that anyone may have written. If it is taken, the session that comes of it must work.

use std::{
    collections::HashSet,
    io::Cursor,
    path::Component,
    sync::{Arc, LazyLock},
};

use base64::prelude::*;
use libfuzzer_sys::arbitrary::Result;
use reinsman_harness::{Effect, Harness, TaskResult};
use reinsman_history::{Extent, Recording};
use reinsman_live::{Live, Owner};
use reinsman_protocol::*;
use reinsman_runtime::Runtime;
use reinsman_snapshot::ObjectId;
use reinsman_store::Write;
use serde_json::{Value, json};

use crate::{
    Input, TOKIO,
    mutate::{Damage, Stock},
    services::SERVICES,
    validity::assert_valid,
};

const OUR_MODEL: &str = "claude-sonnet-4-6";

static STOCK: LazyLock<Stock> = LazyLock::new(|| Stock::new(include_str!("../stock/log.jsonl")));
static LIVE: LazyLock<Arc<Live>> = LazyLock::new(|| Live::new(SERVICES.clone(), Owner::default()));
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new(SERVICES.store.clone(), LIVE.clone()));

pub(crate) fn log(input: &mut Input<'_>) -> Result<()> {
    let mut ours = Session { id: SessionId::from_bits(9), ..session("ours", OUR_MODEL) };
    let harness = match input.int_in_range(0..=2)? {
        0 => json!({}),
        1 => {
            json!({ "subagents": {}, "todos": true, "memory": true, "repetition": true, "hooks": [{ "event": "PreToolUse", "command": "true" }] })
        }
        _ => json!({ "kind": "claude-code" }),
    };
    ours.agent.harness = serde_json::from_value(harness).unwrap();
    let export = Damage::new(input)?.apply(export(None, STOCK.sequence(input)?, &[]));
    let Some(recording) = read(export) else { return Ok(()) };
    let fork = TOKIO
        .block_on(recording.import(&RUNTIME.sessions_of(&Default::default()), ours))
        .expect("what was read cannot be imported");
    let Write::CopySession { session, entries, summary } = fork.write() else { unreachable!() };
    if entries.first().is_some_and(|entry| entry.position > 1) {
        // A long log is mostly in the store already.
        let _in_runtime = TOKIO.enter();
        drop(fork);
        return Ok(());
    }
    assert_eq!((summary.status, &summary.awaited[..]), (Status::Idle, &[][..]), "it is not at rest");
    let thread_id = session.id.primary_thread();
    let processed_at = session.created_at;
    let event = Event::SessionCreated { session };
    let created = Entry { position: 0, id: EventId::random(), thread_id, processed_at, event };
    let mut harness = Harness::new(&created, LIVE.clone(), 0).unwrap();
    let undone = Undone::in_log(entries.iter().map(|entry| &**entry));
    for entry in &entries {
        if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
    }
    take_a_turn(harness);
    Ok(())
}

/// The one page of a snapshot, under the hashes that it needs to be read at all.
pub(crate) fn files(input: &mut Input<'_>) -> Result<()> {
    let page = input.bytes(input.len())?;
    let root = [&[0, 1, 32][..], blake3::hash(page).as_bytes()].concat();
    let id = ObjectId::of(&root);
    let files = Files::from_iter([("", id)]);
    if read(export(Some(files), Vec::new(), &[page, &root])).is_none() {
        assert_ne!(page, [0], "an empty directory is refused");
        return Ok(());
    }
    let paths = Vec::from_iter(SERVICES.snapshots.leaves(id).unwrap().into_iter().map(|(path, _)| path));
    let distinct = HashSet::<_>::from_iter(paths.iter().map(|path| path.as_path()));
    assert_eq!(distinct.len(), paths.len());
    for path in &paths {
        assert!(path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?} leads outside");
        assert!(
            !path.ancestors().skip(1).any(|above| distinct.contains(above)),
            "{path:?} lies under a link or a file"
        );
    }
    Ok(())
}

fn session(name: &str, model: &str) -> Session {
    let agent = Agent { id: AgentId::from_bits(1), ..Agent::new(name, model) };
    Session {
        id: SessionId::from_bits(1),
        ..Session::new(agent, Place::Environment(EnvironmentId::from_bits(1)))
    }
}

/// Numbers the events, so that they get past the first checks.
fn export(files: Option<Files>, mut events: Vec<Value>, objects: &[&[u8]]) -> Vec<u8> {
    let session = session("theirs", "their-model");
    events.insert(
        0,
        json!({ "type": "session.created", "thread_id": ThreadId::from_bits(1), "session": session }),
    );
    let mut ids = HashSet::new();
    let end = json!({ "type": "export.end", "events": events.len() });
    for (position, event) in events.iter_mut().enumerate().filter(|(_, event)| event.is_object()) {
        event["position"] = position.into();
        if event["id"].is_null() || !ids.insert(event["id"].clone()) {
            event["id"] = json!(EventId::from_bits(position as u128));
        }
        if event["processed_at"].is_null() {
            event["processed_at"] = "2026-01-02T00:00:00Z".into();
        }
    }
    let header = json!({ "type": "export.header", "version": 1, "files": files });
    let objects = objects.iter().map(|bytes| {
        json!({ "type": "export.object", "id": ObjectId::of(bytes).to_string(), "data": BASE64_STANDARD.encode(bytes) })
    });
    let lines = [header].into_iter().chain(events).chain(objects).chain([end]);
    String::from_iter(lines.map(|line| format!("{line}\n"))).into()
}

fn read(export: Vec<u8>) -> Option<Recording> {
    TOKIO.block_on(SERVICES.snapshot_store().read_export(Cursor::new(export), Extent::Everything)).ok()
}

/// The model answers at once, and all else fails.
fn take_a_turn(mut harness: Harness) {
    harness.set_queue(vec![reinsman_protocol::Input::new(Event::message_of(vec![Block::text("go")]))]);
    let mut now = Timestamp::now();
    let mut is_answered = false;
    let is_outside = harness.session().agent.harness.kind.is_outside();
    for _ in 0..200 {
        let Some(task) = harness.advance(now).1.pop() else {
            return assert!(is_answered || is_outside, "a message gets no reply");
        };
        let outcome = match harness.effect(&task, now) {
            Effect::Reply { thread, request, model, prompt, .. } => {
                assert_valid(&prompt);
                assert_eq!(model, OUR_MODEL, "the export has chosen the model");
                is_answered = true;
                TaskResult::Replied {
                    thread,
                    request,
                    reply: Ok(Reply::new(vec![ReplyPart::Text("done".into())])),
                }
            }
            Effect::Execute { .. } | Effect::Hook { .. } | Effect::Mcp { .. } | Effect::Web { .. } => {
                panic!("the export makes a call run")
            }
            Effect::Sleep { until } => {
                now = until;
                TaskResult::Slept
            }
            _ => task.failed(reinsman_protocol::Fault::harness("it is not there")),
        };
        harness.complete(outcome, now);
    }
    panic!("the turn never ends");
}
