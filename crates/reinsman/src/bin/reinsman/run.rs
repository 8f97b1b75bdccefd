//! `reinsman run`, and watching a turn, which the chat does too.

use std::{
    io::{self, IsTerminal, Read},
    path::Path,
    process::ExitCode,
};

use anyhow::{Result, bail};
use futures::FutureExt;
use reinsman::{Agent, Answer, Error, Event, Stop, Turn};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    AT_A_LIMIT, INTERRUPTED,
    calls::Tone,
    changes,
    options::Options,
    screen::{FRAME, Screen, paint},
    terminal::{self, draw},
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
    let agent = args.options.agent(data_dir).await?;
    if let Some(reason) = agent.model_reason() {
        hint(&format!("Using {}, because {reason}.", agent.model()));
    }
    let go_on = || changes::go_on(&format!("run --resume {}", agent.session_id()), data_dir);
    let start = || prompt.map_or_else(|| agent.resume(), |prompt| agent.run(prompt));
    let watched = watch(&agent, data_dir, start, args.json, !args.json).await;
    agent.close().await;
    if !matches!(watched.as_ref().map_err(|error| error.downcast_ref()), Err(Some(Error::Invalid(_)))) {
        changes::report(&agent, data_dir).await;
        hint(&go_on());
    }
    Ok(match watched? {
        Stop::Done => ExitCode::SUCCESS,
        Stop::Limit(_) | Stop::Paused(_) => AT_A_LIMIT.into(),
        Stop::Cancelled => INTERRUPTED.into(),
        _ => ExitCode::FAILURE,
    })
}

/// Starts a turn and shows it to its end. Ctrl-C cancels it, and a second one ends the process.
pub(crate) async fn watch(
    agent: &Agent,
    data_dir: &Path,
    start: impl FnOnce() -> Turn<Answer>,
    prints_events: bool,
    prints_answer: bool,
) -> Result<Stop> {
    let (mut interrupts, mut screen) = (signal(SignalKind::interrupt())?, Screen::new());
    let (mut turn, mut frames, is_live) = (start(), tokio::time::interval(FRAME), terminal::is_live());
    frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let (mut is_interrupted, mut is_answer_shown) = (false, false);
    loop {
        tokio::select! {
            biased;
            _ = interrupts.recv() => {}
            event = turn.event() => match event {
                None => break,
                Some(Event::Approval(approval)) => tokio::select! {
                    // Cancelled while the question still stands, or the model would be told of a denial.
                    () = interrupts.recv().map(|_| agent.cancel()) => draw("\n"),
                    asked = screen.ask(approval) => { asked?; continue }
                },
                Some(Event::Logged(mut event)) if prints_events => {
                    event["session_id"] = agent.session_id().into();
                    screen.clear();
                    terminal::print_json(&event)?;
                    continue;
                }
                Some(event) => {
                    is_answer_shown |= matches!(event, Event::Message(_)) && is_live && io::stdout().is_terminal();
                    screen.show(event);
                    continue;
                }
            },
            _ = frames.tick(), if is_live => { screen.refresh(); continue }
        }
        if std::mem::replace(&mut is_interrupted, true) {
            screen
                .say(Tone::Faint, changes::go_on(&format!("run --resume {}", agent.session_id()), data_dir));
            std::process::exit(INTERRUPTED.into());
        }
        agent.cancel();
        screen.say(Tone::Wary, "Interrupting. Press Ctrl-C again to leave at once.");
    }
    let (spent, answer) = (screen.finish(), turn.await?);
    if prints_answer && !is_answer_shown && !answer.text.is_empty() {
        terminal::print(answer.text.trim_end())?;
    }
    // A cancel that came too late to stop anything is still one.
    let stop = if is_interrupted { Stop::Cancelled } else { answer.stop };
    hint(&if stop == Stop::Done { spent } else { format!("Stopped: {stop} · {spent}") });
    Ok(stop)
}

pub(crate) fn hint(text: &str) {
    draw(&format!("{}\n", paint(Tone::Faint, text)));
}

pub(crate) fn piped_prompt() -> Result<String> {
    const MAX_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        bail!(Error::Invalid("the prompt is larger than 16 MiB".into()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
