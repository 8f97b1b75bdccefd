//! `reinsman run`, and showing a turn, which the chat does too.

use std::{
    io::{self, IsTerminal, Read},
    path::Path,
    process::ExitCode,
};

use anyhow::{Result, bail};
use reinsman::{
    Agent, Answer, Error, Event, Stop, Turn,
    internal::{check_sandbox, for_one_turn},
};

use crate::{
    AT_A_LIMIT, INTERRUPTED, changes,
    options::{Options, explain_model},
    suggest,
    terminal::{self, hint},
    watch::Watch,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The task, or - to read it from standard input.
    #[arg(required_unless_present = "resume")]
    prompt: Option<String>,
    /// Print the session's events, one a line, in place of the answer.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let prompt =
        args.prompt.map(|prompt| if prompt == "-" { piped_prompt() } else { Ok(prompt) }).transpose()?;
    let agent = for_one_turn(args.options.builder(data_dir).await?).personal_instructions().build().await?;
    check_sandbox(&agent, false).await?;
    explain_model(&agent);
    let start = || prompt.map_or_else(|| agent.resume(), |prompt| agent.run(prompt));
    let watched = watch(&agent, data_dir, start, args.json, !args.json).await;
    agent.close().await;
    if !matches!(watched.as_ref().map_err(|error| error.downcast_ref()), Err(Some(Error::Invalid(_)))) {
        changes::report(&agent, data_dir).await;
        hint(&go_on(&agent, data_dir));
    }
    Ok(match watched? {
        Stop::Done => ExitCode::SUCCESS,
        Stop::Limit(_) | Stop::Paused(_) => AT_A_LIMIT.into(),
        Stop::Cancelled => INTERRUPTED.into(),
        _ => ExitCode::FAILURE,
    })
}

/// Starts a turn and shows it to its end.
pub(crate) async fn watch(
    agent: &Agent,
    data_dir: &Path,
    start: impl FnOnce() -> Turn<Answer>,
    prints_events: bool,
    prints_answer: bool,
) -> Result<Stop> {
    let mut watch = Watch::new(agent, start)?;
    let mut is_answer_shown = false;
    watch.last_words = go_on(agent, data_dir);
    while let Some(event) = watch.event().await? {
        match event {
            Event::Logged(mut event) if prints_events => {
                event["session_id"] = agent.session_id().into();
                watch.screen.clear();
                terminal::print_json(&event)?;
            }
            event => {
                is_answer_shown |=
                    matches!(event, Event::Message(_)) && terminal::is_live() && io::stdout().is_terminal();
                watch.screen.show(event);
            }
        }
    }
    let spent = watch.screen.finish();
    let answer = watch.turn.await?;
    if prints_answer && !is_answer_shown && !answer.text.is_empty() {
        terminal::print(answer.text.trim_end())?;
    }
    // A cancel that came too late to stop anything is still one.
    let stop = if watch.is_interrupted { Stop::Cancelled } else { answer.stop };
    hint(&if stop == Stop::Done { spent } else { format!("Stopped: {stop} · {spent}") });
    Ok(stop)
}

fn go_on(agent: &Agent, data_dir: &Path) -> String {
    suggest::go_on(&format!("run --resume {}", agent.session_id()), data_dir)
}

pub(crate) fn piped_prompt() -> Result<String> {
    const MAX_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        bail!(Error::Invalid("the prompt is larger than 16 MiB".into()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
