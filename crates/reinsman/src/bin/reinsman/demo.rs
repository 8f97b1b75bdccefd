//! `reinsman demo`: a scripted model's replies, played through the real runtime and a real `kill -9`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use reinsman::{
    Agent, Builder, Stop,
    extend::{Body, Call, Delta, Model, ModelError, Part, Prompt, Reply, async_trait},
};
use reinsman_store::{SessionQuery, SqliteStore, Store};
use serde::Deserialize;
use serde_json::json;

use crate::{
    changes,
    run::watch,
    terminal::{self, Tone, draw},
};

const ORDERS: &str = "alder,12\nbirch,30\nalder,5\ncedar,7\nbirch,1\n";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Be the process that is killed, in this temporary directory.
    #[arg(long, hide = true)]
    first_half: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Recording {
    prompt: String,
    replies: Vec<Recorded>,
}

#[derive(Deserialize)]
struct Recorded {
    text: String,
    command: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let recording: Recording = serde_json::from_str(include_str!("demo.json"))?;
    let prompt = recording.prompt.clone();
    if let Some(root) = args.first_half {
        let agent = builder(recording, &root).build().await?;
        watch(&agent, &root.join("data"), || agent.run(prompt), false).await?;
        return Ok(ExitCode::FAILURE);
    }
    let root = tempfile::tempdir()?;
    fs::create_dir(root.path().join("work"))?;
    fs::write(root.path().join("work/orders.csv"), ORDERS)?;
    narrate("The model's replies are a recording of a script: no model is asked, and no key is needed.");
    narrate("The sandbox, the commands, the crash and the recovery are real, in a temporary directory.");
    draw(&format!("\n> {prompt}\n\n"));
    let process = crash(root.path()).await?;
    narrate(&format!("\nkill -9 {process}: the agent's process died in the middle of that command."));
    narrate("Another process reads the session's log, and goes on.\n");

    let query = SessionQuery { include_directories: true, ..SessionQuery::default() };
    let stored = SqliteStore::open(&root.path().join("data"))?.sessions(query).await?.pop();
    let id = stored.context("the session was not stored")?.session.id;
    let agent = builder(recording, root.path()).session(id.to_string()).build().await?;
    let stop = watch(&agent, &root.path().join("data"), || agent.resume(), true).await;
    agent.close().await;
    ensure!(stop? == Stop::Done, "the demo was stopped");
    for turn in agent.turns().await? {
        changes::list("Changed", &agent.changes(&turn.before, &turn.after).await?);
    }
    narrate("\nWith a model of your own, in a project's directory: reinsman run \"Explain this project\"");
    Ok(ExitCode::SUCCESS)
}

/// Has another process begin the task, and kills it once the long command is under way.
async fn crash(root: &Path) -> Result<u32> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    let mut child = command.args(["demo", "--first-half"]).arg(root).kill_on_drop(true).spawn()?;
    let process = child.id().context("the process did not start")?;
    while !fs::metadata(root.join("work/report.txt")).is_ok_and(|report| report.len() > 0) {
        tokio::select! {
            _ = child.wait() => bail!("the demo needs a working sandbox; see `reinsman doctor`"),
            _ = tokio::signal::ctrl_c() => bail!("the demo was interrupted"),
            () = tokio::time::sleep(Duration::from_millis(100)) => {}
        }
    }
    pause().await;
    child.kill().await?;
    Ok(process)
}

fn builder(recording: Recording, root: &Path) -> Builder {
    let builder =
        Agent::builder().own_model("recording", 100_000, recording).harness(|harness| harness.memory = false);
    builder.directory(root.join("work")).data_dir(root.join("data"))
}

#[async_trait]
impl Model for Recording {
    async fn reply(
        &self,
        prompt: &Prompt,
        _: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply, ModelError> {
        pause().await;
        let step =
            prompt.messages.iter().filter(|message| matches!(message.body, Body::Assistant(_))).count();
        let Some(Recorded { text, command }) = self.replies.get(step) else { return Ok(Reply::default()) };
        let call = command.as_ref().map(|command| {
            let input = [("command".to_owned(), json!(command))].into_iter().collect();
            Part::Call(Call::new("", "bash", input))
        });
        Ok(Reply::new([Part::Text(text.clone())].into_iter().chain(call).collect()))
    }
}

/// Gives someone who is watching the time to read.
async fn pause() {
    if terminal::is_live() {
        tokio::time::sleep(Duration::from_millis(1200)).await;
    }
}

fn narrate(text: &str) {
    terminal::say(Tone::Wary, text);
}
