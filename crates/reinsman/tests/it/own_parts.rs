use std::{
    io,
    sync::{Arc, Mutex},
};

use reinsman::extend::{
    Edit, Memory, Object, Ruling, Sandbox, ToolOutput, async_trait,
    store::{SqliteStore, Store},
};
use serde_json::json;

use crate::{Rig, call, say};

struct Echo;

#[async_trait]
impl Sandbox for Echo {
    async fn execute(&self, tool: &str, input: &Object) -> ToolOutput {
        ToolOutput::text(format!("{tool} {}", input["command"]))
    }
}

fn bash(command: &str) -> reinsman::extend::Part {
    call("bash", json!({ "command": command }))
}

#[tokio::test]
async fn an_own_sandbox_runs_what_an_own_intervention_allows() {
    let rig = Rig::new([bash("touch a"), bash("touch b"), say("Done.")]);
    let rule = |_: &str, input: &Object| match input["command"] == "touch a" {
        true => Ruling::Allow,
        false => Ruling::Deny("only a".into()),
    };
    rig.builder().sandbox(Echo).intervention(rule).build().await.unwrap().run("go").await.unwrap();
    assert_eq!(
        rig.results(),
        [("bash \"touch a\"".into(), false), ("This call was denied: only a".into(), true)]
    );
    assert!(!rig.root.path().join("work/a").exists());
}

#[tokio::test]
async fn an_own_store_holds_the_session() {
    let rig = Rig::new([say("Done.")]);
    let elsewhere = || SqliteStore::open(&rig.root.path().join("elsewhere")).unwrap();
    let agent = rig.builder().store(elsewhere()).build().await.unwrap();
    agent.run("go").await.unwrap();
    assert!(elsewhere().session(agent.session_id().parse().unwrap()).await.unwrap().is_some());
}

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Memory for Notes {
    async fn recall(&self, request: &str) -> io::Result<Vec<String>> {
        Ok(vec![format!("They once said {request}.")])
    }

    async fn remember(&self, notes: Vec<String>) -> io::Result<()> {
        self.0.lock().unwrap().extend(notes);
        Ok(())
    }
}

#[tokio::test]
async fn an_own_memory_is_recalled_and_added_to() {
    let (rig, notes) = (Rig::new([bash("ls"), say("Done.")]), Notes::default());
    let agent = rig.builder().sandbox(Echo).memory(notes.clone()).build().await.unwrap();
    agent.run("remember oolong").await.unwrap();
    assert!(rig.last_prompt().reminder.unwrap().contains("They once said remember oolong."));
    assert_eq!(*notes.0.lock().unwrap(), ["Side work."]);
}

#[tokio::test]
async fn an_own_context_strategy_shrinks_the_conversation() {
    let rig = Rig::new([say(&"Quince. ".repeat(50_000)), say("Done.")]);
    let builder = rig.builder().context_strategy(|view| {
        Some(Edit::Drop { before: view.messages.last()?.position, note: "My own note.".into() })
    });
    let agent = builder.build().await.unwrap();
    for prompt in ["one", "two"] {
        agent.run(prompt).await.unwrap();
    }
    let shown = format!("{:?}", rig.last_prompt().messages);
    assert!(shown.contains("My own note.") && !shown.contains("Quince"));
}

#[tokio::test]
async fn a_reply_that_cannot_be_stored_ends_its_turn_and_is_not_asked_for_again() {
    let deep = (0..130).fold(json!(0), |inner, _| json!([inner]));
    let rig = Rig::new([call("bash", json!({ "command": "true", "deep": deep })), say("Done.")]);
    let agent = rig.builder().build().await.unwrap();
    let error = agent.run("Go.").await.unwrap_err();
    assert!(error.to_string().contains("cannot keep this value"), "{error}");
    assert_eq!(rig.prompts.lock().unwrap().len(), 1);
}
