//! Commands that say whether work is right. No model has a say in them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_protocol::{Agent, Place, Session};
use reinsman_sandbox::{Command, Hand, Mount, Pipe};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{Error, Result, RoleRunner, copy::NOTES};

const KEPT_BYTES: usize = 4_000;

/// How long output is waited for after the command has ended, since what it left running may hold the pipe.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What to run on a piece of work.
#[derive(Clone, Debug)]
pub struct Checks {
    pub commands: Vec<String>,
    /// The time that each may take.
    pub limit: Duration,
    pub env: Vec<(String, String)>,
    /// What the sandbox has beside the work, such as tests that its author must not see.
    pub mounts: Vec<Mount>,
}

impl Checks {
    pub fn new(commands: Vec<String>, limit: Duration) -> Self {
        Self { commands, limit, env: Vec::new(), mounts: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub command: String,
    pub passed: bool,
    /// `None` if it never ended by itself.
    pub exit_code: Option<i32>,
    /// The end of what it wrote, on both streams.
    pub output: String,
    /// The end of what it wrote to descriptor 3, to be judged outside the sandbox.
    #[serde(skip)]
    pub captured: Vec<u8>,
}

impl RoleRunner {
    /// Runs the commands with bash, in order, in one sandbox on a copy of `directory`. A command that fails is
    /// no error, but a sandbox that cannot start is.
    pub async fn check(&self, directory: &Path, checks: &Checks) -> Result<Vec<Check>> {
        let directory = real_path(directory)?;
        let session = Session::new(Agent::new("checks", ""), Place::DirectoryCopy(directory.clone()));
        self.check_as(&session, &directory, checks).await
    }

    /// Like [`check`](Self::check), in the sandbox of `session`.
    pub(crate) async fn check_as(
        &self,
        session: &Session,
        source: &Path,
        checks: &Checks,
    ) -> Result<Vec<Check>> {
        if checks.commands.is_empty() {
            return Ok(Vec::new());
        }
        self.discard(session.id).await;
        let checked = async {
            self.copy(source, session, NOTES).await?;
            self.check_copy(session, checks).await
        };
        let checks = checked.await;
        self.discard(session.id).await;
        checks
    }

    /// On the copy that `session` has.
    pub(crate) async fn check_copy(
        &self,
        session: &Session,
        Checks { commands, limit, env, mounts }: &Checks,
    ) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for command in commands {
            let hand = self
                .live
                .sandbox_with(session, env, mounts)
                .await
                .map_err(|fault| Error::Failed(fault.message))?;
            let check = self.cancel.run_until_cancelled(Check::run(&hand, command, *limit)).await;
            checks.push(check.ok_or(Error::Interrupted)?);
        }
        Ok(checks)
    }
}

pub(crate) fn real_path(directory: &Path) -> Result<PathBuf> {
    directory.canonicalize().map_err(|error| Error::Invalid(format!("{}: {error}", directory.display())))
}

async fn keep_end(mut stream: Pipe, kept: &mut Vec<u8>, bytes: usize) {
    while stream.read_buf(kept).await.is_ok_and(|length| length > 0) {
        kept.drain(..kept.len().saturating_sub(bytes));
        kept.reserve(1 << 16);
    }
}

impl Check {
    pub const MAX_CAPTURED: usize = 16 << 20;

    /// Runs a command with bash.
    pub async fn run(hand: &Hand, command: &str, limit: Duration) -> Self {
        // As an argument, it would show the code that it runs what is expected, in the list of processes.
        let mut process =
            hand.spawn(Command::new(["bash", "-c", r#"exec 3>&2 2>&1; eval "$(cat || echo exit 127)""#]));
        let stdin = process.stdin.take();
        let streams = process.stdout.take().zip(process.stderr.take());
        let (stdout, third) = streams.expect("a new process has its streams");
        let (mut kept, mut captured) = (Vec::new(), Vec::new());
        let ended = {
            let mut read = std::pin::pin!(async {
                tokio::join!(
                    keep_end(stdout, &mut kept, KEPT_BYTES),
                    keep_end(third, &mut captured, Self::MAX_CAPTURED)
                );
            });
            let ended = async {
                if let Some(mut stdin) = stdin {
                    // It fails only if bash has ended, and its status says more.
                    stdin.write_all(command.as_bytes()).await.ok();
                }
                tokio::select! {
                    () = &mut read => process.wait().await,
                    code = process.wait() => {
                        timeout(LAST_WORDS, &mut read).await.ok();
                        code
                    }
                }
            };
            timeout(limit.saturating_add(LAST_WORDS), ended).await
        };
        let mut output = String::from_utf8_lossy(&kept).into_owned();
        match &ended {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => output.push_str(&format!("\n[sandbox: {error}]")),
            Err(_) => output.push_str(&format!("\n[It was stopped after {} s.]", limit.as_secs())),
        }
        let exit_code = ended.ok().and_then(Result::ok);
        Self { command: command.to_owned(), passed: exit_code == Some(0), exit_code, output, captured }
    }

    /// As a model is told of it.
    pub fn describe(&self) -> String {
        match (self.passed, self.exit_code) {
            (true, _) => format!("`{}` passed.\n", self.command),
            (false, Some(code)) => {
                format!("`{}` failed with status {code}:\n{}\n", self.command, self.output)
            }
            (false, None) => format!("`{}` did not finish:\n{}\n", self.command, self.output),
        }
    }
}
