use std::{
    fs, io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use reinsman::{
    Change,
    extend::{Edit, Memory, Object, Ruling, Sandbox, ToolOutput, async_trait, store::*},
};
use serde_json::json;
use tokio::sync::{broadcast, watch};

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

/// Answers any call by making this file.
struct Touch(PathBuf);

#[async_trait]
impl Sandbox for Touch {
    async fn execute(&self, _: &str, _: &Object) -> ToolOutput {
        fs::write(&self.0, "").unwrap();
        ToolOutput::text("Made.")
    }
}

#[tokio::test]
async fn what_an_own_sandbox_did_to_the_directory_can_be_undone() {
    let rig = Rig::new([bash("touch a"), say("Done.")]);
    let file = rig.root.path().join("work/a");
    let agent =
        rig.builder().sandbox(Touch(file.clone())).harness(|it| it.memory = false).build().await.unwrap();
    agent.run("go").await.unwrap();
    let turn = agent.turns().await.unwrap().pop().unwrap();
    assert_eq!(agent.changes(&turn.before, &turn.after).await.unwrap(), [Change::Added("a".into())]);
    agent.rewind(&turn.before).await.unwrap();
    assert!(!file.exists());
}

#[tokio::test]
async fn hooks_run_in_our_sandbox_and_are_refused_with_an_own_one() {
    use reinsman::harness::{Hook, HookEvent};
    let rig = Rig::new([say("Done.")]);
    let file = rig.root.path().join("work/a");
    let builder = || {
        rig.builder().harness(|it| {
            it.memory = false;
            it.hooks.push(Hook::new(HookEvent::Stop, "touch a"));
        })
    };
    let refusal = builder().sandbox(Touch(file.clone())).build().await.err().unwrap();
    assert!(refusal.to_string().contains("harness.hooks"), "{refusal}");
    builder().build().await.unwrap().run("go").await.unwrap();
    assert!(file.exists());
}

/// A store that is written with nothing but what the library exports.
struct Wrapped(Arc<dyn Store>);

macro_rules! forward {
    (async { $($a:ident($($x:ident: $t:ty),*) -> $r:ty;)* } $($s:ident($($y:ident: $u:ty),*) -> $q:ty;)*) => {
        #[async_trait]
        impl Store for Wrapped {
            $(async fn $a(&self, $($x: $t),*) -> Result<$r> { self.0.$a($($x),*).await })*
            $(fn $s(&self, $($y: $u),*) -> $q { self.0.$s($($y),*) })*
            fn within(&self, tenant: &TenantName) -> Arc<dyn Store> { Arc::new(Self(self.0.within(tenant))) }
        }
    };
}

forward! {
    async {
        commit(writes: Vec<Write>) -> ();
        acquire(session: SessionId) -> Option<Lease>;
        release(lease: Lease) -> ();
        slice(session: SessionId, from: u64, to: u64) -> Vec<Entry>;
        queued(session: SessionId) -> Vec<Input>;
        events(query: EventQuery) -> (Vec<Entry>, Vec<Input>);
        position_of(session: SessionId, event: EventId) -> Option<u64>;
        session(id: SessionId) -> Option<StoredSession>;
        sessions(query: SessionQuery) -> Vec<StoredSession>;
        progress(sessions: Vec<SessionId>) -> Vec<Progress>;
        unfinished() -> Vec<SessionId>;
        record(kind: Kind, id: &str) -> Option<Record>;
        records(query: RecordQuery) -> Vec<Record>;
        records_by_key(kind: Kind, keys: Range<String>, limit: usize) -> Vec<Record>;
        bytes_used() -> u64;
        is_alive(process: &str) -> bool;
    }
    process() -> String;
    changes_elsewhere() -> watch::Receiver<()>;
    news() -> broadcast::Receiver<News>;
}

#[tokio::test]
async fn an_own_store_holds_the_session() {
    let rig = Rig::new([say("Done.")]);
    let elsewhere = || SqliteStore::open(&rig.root.path().join("elsewhere")).unwrap();
    let agent = rig.builder().store(Wrapped(Arc::new(elsewhere()))).build().await.unwrap();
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
    assert!(format!("{:?}", rig.last_prompt().messages).contains("They once said remember oolong."));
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
