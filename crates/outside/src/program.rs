//! An outside harness's program in the sandbox, which reads and writes a JSON value a line.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use reinsman_protocol::Session;
use reinsman_sandbox::{Command, Hand, Pipe, Process};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::{
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
    task::AbortOnDropHandle,
};

use super::{Unfinished, gateway::Gateway, lend};

const MAX_LINE_BYTES: usize = 64 << 20;
const KEPT_ERROR_BYTES: usize = 2_000;
/// How long a program has to save its work and exit.
const GRACE: Duration = Duration::from_secs(3);

/// Only the sandbox knows its proxy's port. `$1` is the lent program, for a sandbox that lacks its own.
const START: &str = r#"export ANTHROPIC_BASE_URL="$http_proxy"
lent=$1; shift
if ! command -v "$1" >/dev/null && [ -x "$lent" ]; then shift; exec "$lent" "$@"; fi
exec "$@""#;

pub(super) struct Launcher {
    pub hand: Hand,
    pub gateway: Arc<Gateway>,
    pub session: Session,
    pub workdir: String,
}

/// Dropping it kills the program and its descendants.
pub(super) struct Program {
    name: String,
    process: Process,
    lines: FramedRead<Pipe, AnyDelimiterCodec>,
    errors: AbortOnDropHandle<Vec<u8>>,
}

impl Launcher {
    /// Starts the agent's command with more `arguments`. The agent's own variables go over `env`.
    pub(super) fn start(&self, arguments: &[&str], env: &[(&str, &str)]) -> Result<Program, Unfinished> {
        let words = lend::command(&self.session.agent.harness);
        let lent = lend::find(&self.session).unwrap_or_default();
        let lent = lent.to_string_lossy();
        let argv = ["/bin/sh", "-c", START, "sh", &lent].into_iter().chain(words.iter().map(String::as_str));
        let mut command = Command::new(argv.chain(arguments.iter().copied()));
        command.env.extend(env.iter().map(|&(name, value)| (name.into(), value.into())));
        command.env.extend(self.session.agent.harness.env.clone());
        command.env.push(("ANTHROPIC_API_KEY".into(), self.gateway.key.clone()));
        let mut process = self.hand.spawn(command);
        let (stdout, stderr) = process.stdout.take().zip(process.stderr.take()).ok_or(Unfinished::Lost)?;
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
        Ok(Program {
            name: words.first().cloned().unwrap_or_default(),
            process,
            lines: FramedRead::new(stdout, codec),
            errors: AbortOnDropHandle::new(reinsman_task::spawn(tail(stderr))),
        })
    }
}

impl Program {
    /// If the program has gone, the next [`receive`](Self::receive) says why.
    pub(super) async fn send(&mut self, value: Value) {
        if let Some(stdin) = &mut self.process.stdin {
            stdin.write_all(format!("{value}\n").as_bytes()).await.ok();
        }
    }

    /// The next line that is a JSON object.
    pub(super) async fn receive(&mut self) -> Result<Value, Unfinished> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.lines.next() => line,
                // A child that it left behind may hold its output open.
                () = async { _ = (self.process.wait().await, tokio::time::sleep(GRACE).await) } => None,
            };
            match line {
                Some(Ok(line)) if let Ok(value @ Value::Object(_)) = serde_json::from_slice(&line) => {
                    return Ok(value);
                }
                Some(Ok(_)) => {}
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    return Err(Unfinished::Failed(format!("`{}` wrote a line of over 64 MiB", self.name)));
                }
                Some(Err(_)) | None => return Err(self.cause_of_end().await),
            }
        }
    }

    /// Ends its input, and returns what it still writes before it exits.
    pub(super) async fn close(mut self) -> Vec<Value> {
        const MAX_LINES: usize = 64;
        self.process.stdin = None;
        let mut rest = Vec::new();
        let drain = async {
            while rest.len() < MAX_LINES
                && let Ok(value) = self.receive().await
            {
                rest.push(value);
            }
        };
        tokio::time::timeout(GRACE, drain).await.ok();
        rest
    }

    async fn cause_of_end(&mut self) -> Unfinished {
        const KILLED: [i32; 2] = [128 + 9, 128 + 15];
        let how = match tokio::time::timeout(GRACE, self.process.wait()).await {
            Ok(Err(_)) => return Unfinished::Lost,
            Ok(Ok(code)) if KILLED.contains(&code) => return Unfinished::Lost,
            Ok(Ok(127)) => "was not found: install it on the PATH of this process, or in the sandbox".into(),
            Ok(Ok(code)) => format!("exited with {code}"),
            Err(_) => "closed its output".into(),
        };
        let errors = tokio::time::timeout(GRACE, &mut self.errors).await.ok().and_then(Result::ok);
        let said = String::from_utf8_lossy(&errors.unwrap_or_default()).trim().to_owned();
        Unfinished::Failed(format!("`{}` {how}{}{said}", self.name, if said.is_empty() { "" } else { ": " }))
    }
}

async fn tail(mut pipe: Pipe) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(KEPT_ERROR_BYTES * 4);
    while pipe.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
        bytes.drain(..bytes.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    bytes
}
