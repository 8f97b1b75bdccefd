//! Commands that say whether work is right. No model has a say in them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_protocol::{Agent, Place, Session};
use reinsman_sandbox::{Command, Hand, Mount};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncReadExt, time::timeout};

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
        Checks { commands, limit, env, mounts }: &Checks,
    ) -> Result<Vec<Check>> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        self.discard(session.id).await;
        let checked = async {
            self.copy(source, session, NOTES).await?;
            let mut checks = Vec::new();
            for command in commands {
                let hand = self
                    .live
                    .sandbox_with(session, env, mounts)
                    .await
                    .map_err(|fault| Error::Failed(fault.message))?;
                let check = self.cancel.run_until_cancelled(run(&hand, command, *limit)).await;
                checks.push(check.ok_or(Error::Interrupted)?);
            }
            Ok(checks)
        };
        let checks = checked.await;
        self.discard(session.id).await;
        checks
    }
}

pub(crate) fn real_path(directory: &Path) -> Result<PathBuf> {
    directory.canonicalize().map_err(|error| Error::Invalid(format!("{}: {error}", directory.display())))
}

async fn run(hand: &Hand, command: &str, limit: Duration) -> Check {
    let mut process = hand.spawn(Command::new(["bash", "-c", r#"exec bash -c -- "$0" 2>&1"#, command]));
    process.stdin = None;
    let mut stdout = process.stdout.take().expect("a new process has its streams");
    let mut kept = Vec::new();
    let ended = {
        let mut read = std::pin::pin!(async {
            while stdout.read_buf(&mut kept).await.is_ok_and(|length| length > 0) {
                kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                kept.reserve(1 << 16);
            }
        });
        let ended = async {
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
    Check { command: command.to_owned(), passed: exit_code == Some(0), exit_code, output }
}

impl Check {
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
