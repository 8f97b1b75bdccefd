//! Real sandboxes, driven as a brain drives them. These need bubblewrap, bash, git and curl.
//!
//! `scripts/test-backends` runs them again on each other backend, which it names in `TEST_BACKEND`.
#![allow(clippy::unwrap_used)]

mod computer;
mod copies;
mod directory;
mod encodings;
mod files;
mod isolation;
mod lifecycle;
mod notebooks;
mod replicas;
mod search;
mod shell;
mod streams;
mod terminal;
mod unseen_changes;

use std::{env, time::Duration};

use reinsman_protocol::{Builtin, EventId, SessionId, ToolOutput, text_of};
use reinsman_sandbox::{
    Backend, Command, Config, Hand, Lifetime, Limits, Lost, Placement, Sandboxes, Spec, Workspace,
};
use serde_json::{Value, json};
use tempfile::TempDir;

struct Rig {
    config: Config,
    sandboxes: Sandboxes,
    spec: Spec,
    root: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(adjust: impl FnOnce(&mut Config)) -> Self {
        let root = TempDir::new().unwrap();
        let mut config = Config {
            data_dir: root.path().join("data"),
            backend: backend(),
            placement: Placement {
                image: env::var("TEST_IMAGE").ok(),
                host: env::var("TEST_HOST").ok(),
                arguments: env::var("TEST_ARGUMENT").into_iter().collect(),
                ..Placement::default()
            },
            linger: Duration::from_secs(30),
            lifetime: Lifetime::EndWithProcess,
            limits: Limits::default(),
            guards_git: true,
            settings: Vec::new(),
        };
        adjust(&mut config);
        if config.backend.is_local() {
            config.placement = Placement::default();
        }
        let spec = Spec::new(SessionId::random(), Workspace::Own);
        Self { sandboxes: Sandboxes::new(config.clone()).unwrap(), config, spec, root }
    }

    async fn hand(&self) -> Hand {
        self.sandboxes.open(&self.spec, 1).await.unwrap()
    }

    /// The session's workspace, from outside.
    fn path(&self, name: &str) -> std::path::PathBuf {
        self.sandboxes.session_dir(self.spec.session).join("workspace").join(name)
    }

    async fn send(&self, hand: &Hand, call: EventId, command: &str) -> Result<ToolOutput, Lost> {
        let input = json!({ "command": command });
        hand.execute(call, self.spec.session.primary_thread(), Builtin::Bash, input.as_object().unwrap())
            .await
    }

    async fn call(&self, tool: Builtin, input: Value) -> ToolOutput {
        let (hand, call, thread) = (self.hand().await, EventId::random(), self.spec.session.primary_thread());
        let output = hand.execute(call, thread, tool, input.as_object().unwrap()).await.unwrap();
        hand.release(call);
        output
    }

    async fn tool(&self, tool: Builtin, input: Value) -> Result<String, String> {
        let output = self.call(tool, input).await;
        if output.is_error { Err(text_of(&output.content)) } else { Ok(text_of(&output.content)) }
    }

    async fn bash(&self, command: &str) -> Result<String, String> {
        self.tool(Builtin::Bash, json!({ "command": command, "timeout_ms": 20_000 })).await
    }

    async fn read(&self, path: &str) -> Result<String, String> {
        self.tool(Builtin::Read, json!({ "file_path": path })).await
    }

    async fn write(&self, path: &str, content: &str) -> Result<String, String> {
        self.tool(Builtin::Write, json!({ "file_path": path, "content": content })).await
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, String> {
        self.tool(Builtin::Edit, json!({ "file_path": path, "old_string": old, "new_string": new })).await
    }

    /// Waits for a command to make a file.
    async fn until_exists(&self, name: &str) {
        run(&self.hand().await, &format!("until [ -e {name} ]; do sleep 0.01; done")).await;
    }

    /// Writes a file of a live sandbox's workspace, from outside.
    async fn put(&self, name: &str, bytes: &[u8]) {
        let write = async { std::fs::write(self.path(name), bytes).unwrap() };
        self.sandboxes.change_files(self.spec.session, write).await.unwrap();
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    async fn end(self) {
        self.sandboxes.discard(self.spec.session).await.unwrap();
    }
}

fn backend() -> Backend {
    env::var("TEST_BACKEND").map_or(Backend::Bwrap, |name| name.parse().unwrap())
}

/// Runs a script beside the shells, which may be busy.
async fn run(hand: &Hand, script: &str) {
    let output = hand.run(Command::new(["sh", "-c", script]), Duration::from_secs(20)).await.unwrap();
    assert_eq!(output.code, 0, "{script}");
}

async fn until(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), wait).await.unwrap();
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
