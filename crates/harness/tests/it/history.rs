//! When snapshots are taken, and what a rewind leaves of a conversation.

use reinsman_harness::Task;
use reinsman_protocol::*;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_snapshot_runs_beside_the_model_and_only_a_changing_call_waits_for_it() {
    let read = call("read", json!({ "file_path": "a" }));
    let mut rig = Rig::new(agent(json!({})), in_turn([reply([bash("a")]), reply([read, bash("b")])]));
    rig.send(message("go")).unwrap();
    let call = rig.run_until(|task| matches!(task, Task::Call(_)));
    assert_eq!(rig.count("workspace.snapshot"), 1, "the files are saved before the first change");
    rig.perform(&call[0]);
    while let [Task::Snapshot { .. }, other] = &rig.advance()[..] {
        rig.perform(other);
    }
    assert_eq!(rig.executed.len(), 2, "the read ran, and the second change did not");
    rig.run();
    assert_eq!((rig.executed.len(), rig.count("workspace.snapshot")), (3, 3));
}

/// Rewinds to position `to`, as the runtime does.
fn rewind(rig: &mut Rig, to: usize) {
    let mut then = Rig::woken(rig.log[..=to].to_vec(), Box::new(in_turn([]))).harness;
    rig.log[then.length() as usize..].iter().for_each(|entry| then.skip(entry));
    let rewind = Rewind {
        found: None,
        to: to as u64,
        files: None,
        spend: rig.harness.summary().spend,
        outside_effects: Vec::new(),
    };
    let session = rig.harness.session().clone();
    rig.log.extend(then.rewind(rewind, &session, rig.now).iter().map(|entry| (**entry).clone()));
    rig.restart();
}

#[test]
fn a_rewind_hides_the_undone_turns_and_can_itself_be_undone() {
    let mut rig = Rig::new(agent(json!({})), in_turn([]));
    rig.turn("first");
    let after_first = rig.log.len() - 1;
    rig.turn("second");
    let after_second = rig.log.len() - 1;
    rewind(&mut rig, after_first);
    rig.model = Box::new(in_turn([reply([call("retrieve_context", json!({ "pattern": "seco.d" }))])]));
    rig.turn("third");
    assert!(shown(&rig.prompt).contains("first") && !shown(&rig.prompt).contains("second"));
    rewind(&mut rig, after_second);
    rig.turn("fourth");
    assert!(shown(&rig.prompt).contains("second") && !shown(&rig.prompt).contains("third"));
}

/// An import may hold these in any order, and the log of another harness has calls outside any request.
#[test]
fn a_log_that_this_harness_would_not_write_still_gives_a_valid_prompt() {
    let mut first = Rig::new(agent(json!({})), in_turn([reply([bash("a")])]));
    first.turn("go");
    let logged = |kind| &first.log.iter().find(|entry| entry.event.kind() == kind).unwrap().event;
    let [user, start, call, end, said] = [
        "user.message",
        "span.model_request_start",
        "agent.tool_use",
        "span.model_request_end",
        "agent.message",
    ]
    .map(logged);
    let drop_all = &Event::ContextEdited { edit: Edit::Drop { before: 100, note: "gone".into() } };
    let logs: [&[&Event]; 5] = [
        &[user, call, said, call],
        &[start, call, end],
        &[user, start, call, start, end],
        &[user, start, call, end, start, call, end],
        &[user, start, call, end, drop_all],
    ];
    for events in logs {
        let entries = (1..).zip(events).map(|(position, &event)| Entry {
            position,
            id: EventId::from_bits(position.into()),
            event: event.clone(),
            ..first.log[0].clone()
        });
        let mut rig =
            Rig::woken(first.log[..1].iter().cloned().chain(entries).collect(), Box::new(in_turn([])));
        rewind(&mut rig, events.len());
        rig.turn("again");
        let calls = events.iter().filter(|&&event| event == call).count();
        assert_eq!(shown(&rig.prompt).matches("before this call had a result").count(), calls);
    }
}
