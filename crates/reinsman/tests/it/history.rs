use std::fs;

use reinsman::{Change, Error, extend::Part};
use serde_json::json;

use crate::{Rig, call, say};

fn bash(command: &str) -> Part {
    call("bash", json!({ "command": command }))
}

fn two_turns() -> Rig {
    Rig::new([
        bash("echo one > f"),
        say("First."),
        bash("echo two > f; touch later"),
        say("Second."),
        say("Third."),
    ])
}

fn read(rig: &Rig, path: &str) -> Option<String> {
    fs::read_to_string(rig.root.path().join(path)).ok()
}

#[tokio::test]
async fn a_rewind_undoes_a_turn_but_not_the_edits_before_it_and_can_itself_be_undone() {
    let rig = two_turns();
    let agent = rig.builder().harness(|it| it.memory = false).build().await.unwrap();
    agent.run("apple").await.unwrap();
    fs::write(rig.root.path().join("work/mine"), "by hand").unwrap();
    agent.run("banana").await.unwrap();
    let turn = agent.turns().await.unwrap().pop().unwrap();
    let changes = agent.changes(&turn.before, &turn.after).await.unwrap();
    assert_eq!(changes, [Change::Modified("f".into()), Change::Added("later".into())]);
    assert!(agent.diff(&turn.before, &turn.after).await.unwrap().contains("-one\n+two\n"));

    let rewound = agent.rewind(&turn.before).await.unwrap();
    assert_eq!(rewound.changes, [Change::Modified("f".into()), Change::Removed("later".into())]);
    assert_eq!(read(&rig, "work/f").unwrap() + &read(&rig, "work/mine").unwrap(), "one\nby hand");
    agent.run("cherry").await.unwrap();
    let shown = format!("{:?}", rig.last_prompt().messages);
    assert!(shown.contains("apple") && !shown.contains("banana"), "{shown}");

    agent.rewind(&rewound.undo).await.unwrap();
    assert_eq!(read(&rig, "work/f").unwrap(), "two\n");
    assert_eq!(
        Vec::from_iter(agent.turns().await.unwrap().into_iter().map(|it| it.prompt)),
        ["apple", "banana"]
    );
}

#[tokio::test]
async fn a_fork_goes_on_in_a_directory_of_its_own() {
    let rig = two_turns();
    let agent = rig.builder().harness(|it| it.memory = false).build().await.unwrap();
    agent.run("apple").await.unwrap();
    agent.run("banana").await.unwrap();
    let moment = &agent.turns().await.unwrap()[0].after;
    let refused = agent.fork(moment, rig.root.path().join("work")).await;
    assert!(matches!(refused, Err(Error::Invalid(why)) if why.contains("not empty")));

    let id = agent.fork(moment, rig.root.path().join("fork")).await.unwrap();
    assert_eq!([read(&rig, "fork/f"), read(&rig, "fork/later")], [Some("one\n".into()), None]);
    assert_eq!(read(&rig, "work/f").unwrap(), "two\n");
    rig.builder().session(id).build().await.unwrap().run("cherry").await.unwrap();
    let shown = format!("{:?}", rig.last_prompt().messages);
    assert!(shown.contains("apple") && !shown.contains("banana"), "{shown}");
}

#[tokio::test]
async fn without_snapshots_only_the_conversation_goes_back() {
    let rig = two_turns();
    let agent = rig.builder().harness(|it| it.snapshots = false).build().await.unwrap();
    agent.run("apple").await.unwrap();
    let start = &agent.turns().await.unwrap()[0].before;
    assert!(
        matches!(agent.rewind(start).await, Err(Error::Invalid(why)) if why.contains("harness.snapshots"))
    );
    agent.rewind_conversation(start).await.unwrap();
    assert_eq!((agent.turns().await.unwrap(), read(&rig, "work/f").unwrap()), (vec![], "one\n".into()));
}
