//! Real sandboxes, driven as a brain drives them. These need bubblewrap, bash, git and curl.
#![allow(clippy::unwrap_used)]

mod directory;
mod files;
mod isolation;
mod lifecycle;
mod shell;
mod streams;

use std::time::Duration;

use reinsman_protocol::{Builtin, EventId, SessionId, ToolOutput, text_of};
use reinsman_sandbox::{Backend, Config, Hand, Lifetime, Limits, Lost, Sandboxes, Spec, Workspace};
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
            backend: Backend::Bwrap,
            linger: Duration::from_secs(30),
            lifetime: Lifetime::EndWithProcess,
            limits: Limits::default(),
        };
        adjust(&mut config);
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

    /// Waits for a command to make a file.
    async fn until_exists(&self, name: &str) {
        until(|| self.path(name).exists()).await;
    }

    async fn end(self) {
        self.sandboxes.discard(self.spec.session).await.unwrap();
    }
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
