//! What must hold of the log: as things happen, and once a session is at rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reinsman_harness::{Harness, Host};
use reinsman_protocol::*;

use crate::{
    database::Row,
    hands::Hands,
    hook_outputs,
    prefix::{assert_grows, starts_with},
    scripts,
};

pub(crate) fn is_on_disk(row: &Row, entry: &Entry) {
    let stored = row.log.get(entry.position as usize);
    assert!(stored.is_some_and(|it| it.id == entry.id), "an entry is used before it is on disk");
}

/// The intent is on disk, and so is the approval if one is needed.
pub(crate) fn may_run(row: &Row, call: EventId) {
    let events = || row.log.iter().map(|entry| &entry.event);
    let is_started =
        events().any(|event| matches!(event, Event::ToolStarted { call: id, .. } if *id == call));
    assert!(is_started, "a call runs before its intent is on disk");
    let is_approved = events().any(|event| {
        matches!(event, Event::UserToolConfirmation { tool_use_id, result: Decision::Allow, .. } if *tool_use_id == call)
    });
    let made = row.log.iter().find(|entry| entry.id == call).and_then(|entry| entry.event.as_tool_use());
    let permission = made.unwrap().evaluated_permission;
    assert!(
        permission == Permission::Allow || (permission == Permission::Ask && is_approved),
        "a call runs without leave"
    );
}

pub(crate) fn nothing_acknowledged_is_lost(row: &Row, acknowledged: &[Input]) {
    let logged = |input: &Input| {
        let entry =
            row.log.iter().find(|entry| entry.id == input.id && entry.event.kind() == input.event.kind());
        entry.unwrap_or_else(|| panic!("an acknowledged {} is lost", input.event.kind())).position
    };
    let positions =
        Vec::from_iter(acknowledged.iter().map(|input| (logged(input), input.event.starts_turn())));
    assert!(positions.iter().filter(|(_, is_message)| *is_message).is_sorted(), "messages change places");
}

/// Each call has one result and each request one end, no id repeats, and time never runs backwards.
pub(crate) fn the_log_is_whole(row: &Row) {
    let (undone, mut open) = (undone(row), BTreeMap::new());
    for entry in row.log.iter().filter(|entry| !undone.contains(entry.position)) {
        let closed = match &entry.event {
            Event::ModelRequestEnd { model_request_start_id, .. } => Some(*model_request_start_id),
            // An answer that comes too late is logged, and changes nothing.
            Event::UserCustomToolResult { custom_tool_use_id: call, .. } if !open.contains_key(call) => None,
            event => event.as_result().map(|(call, _)| call),
        };
        assert!(
            closed.is_none_or(|id| open.remove(&id).is_some()),
            "entry {} closes nothing",
            entry.position
        );
        if entry.event.as_tool_use().is_some() || matches!(entry.event, Event::ModelRequestStart { .. }) {
            open.insert(entry.id, entry.position);
        }
    }
    assert!(open.is_empty(), "entries {:?} are left open", open.values());
    hook_outputs::assert_each_runs_once(
        row.log.iter().map(|it| &**it).filter(|it| !undone.contains(it.position)),
    );
    scripts::each_is_answered_once(row.log.iter().map(|it| &**it).filter(|it| !undone.contains(it.position)));
    let ids = BTreeSet::from_iter(row.log.iter().map(|entry| entry.id));
    assert_eq!(ids.len(), row.log.len(), "an id is logged twice");
    assert!(row.log.is_sorted_by_key(|entry| entry.processed_at), "time runs backwards");
}

pub(crate) fn the_row_is_a_fold_of_the_log(row: &Row, host: Arc<dyn Host>) {
    let (undone, mut harness) = (undone(row), Harness::new(&row.log[0], host, 0).unwrap());
    for entry in &row.log[1..] {
        if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
    }
    assert_eq!(harness.summary(), row.summary, "the row differs from the log");
}

pub(crate) fn prompts_only_grow(row: &Row, prompts: &BTreeMap<EventId, Prompt>) {
    let mut last = BTreeMap::new();
    for (position, entry) in row.log.iter().enumerate() {
        if let Some(prompt) = prompts.get(&entry.id)
            && let Some((earlier, since)) = last.insert(entry.thread_id, (prompt, position))
        {
            assert_grows(
                earlier,
                prompt,
                entry.thread_id,
                row.log[since..position].iter().map(|entry| &**entry),
            );
        }
    }
}

pub(crate) fn the_log_has_what_the_model_saw(
    row: &Row,
    prompts: &BTreeMap<EventId, Prompt>,
    host: Arc<dyn Host>,
) {
    let (undone, mut harness) = (undone(row), Harness::new(&row.log[0], host, 0).unwrap());
    for entry in &row.log[1..] {
        if undone.contains(entry.position) {
            harness.skip(entry);
            continue;
        }
        harness.replay(entry);
        if let Some(sent) = prompts.get(&entry.id) {
            let (built, is_exact) = harness.prompt(entry.thread_id).unwrap();
            assert!(
                is_exact && starts_with(&built, sent) && starts_with(sent, &built),
                "the log has another prompt"
            );
        }
    }
}

pub(crate) fn the_log_is_true_of_the_hands(row: &Row, hands: &Hands) {
    for entry in &row.log {
        match &entry.event {
            Event::SandboxLost { hand, .. } => assert!(!hands.is_alive(*hand), "a live sandbox is given up"),
            event
                if let Some((call, output)) = event.as_result()
                    && let Some(said) = text_of(&output.content).strip_prefix("ran ") =>
            {
                assert!(said.starts_with(&call.to_string()), "a call has another's result");
            }
            _ => {}
        }
    }
    assert_eq!(hands.endless_call(row.session.id), None, "an interrupted call goes on");
}

fn undone(row: &Row) -> Undone {
    Undone::as_of(u64::MAX, &Vec::from_iter(row.log.iter().filter_map(|entry| entry.as_rewind())))
}
