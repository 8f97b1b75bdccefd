//! `reinsman run`, and showing a turn, which the demo does too.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use reinsman::{
    Agent, Answer, Change, Error, Event, Stop, Turn,
    internal::{check_sandbox, for_one_turn, read_text},
};
use serde_json::{Value, json};

use crate::{
    AT_A_LIMIT, INTERRUPTED, changes, container, detach,
    options::{Options, explain_model},
    piped, suggest,
    terminal::{self, hint},
    watch::Watch,
    which_session::{Continue, may_pick},
};

#[derive(clap::Args)]
#[command(mut_arg("resume", may_pick))]
pub(crate) struct Args {
    /// The task, or - to read it from standard input. Other text that is piped in is added to it.
    #[arg(required_unless_present_any = ["resume", "continues"])]
    prompt: Option<String>,
    /// Print the session's events, one a line, in place of the answer.
    #[arg(long)]
    json: bool,
    /// Have the agent give a result that fits this JSON Schema, and print that in place of the answer.
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Print the session's id and return, and let the work go on. `reinsman attach` joins it.
    #[arg(long, conflicts_with_all = ["json", "output_schema"])]
    pub detach: bool,
    /// Work in this running Docker or Podman container, in place of a sandbox and this directory. There is no undo.
    #[arg(long, value_name = "[USER@]NAME[:DIR]", conflicts_with_all = ["detach", "resume", "continues"])]
    container: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    last: Continue,
}

pub(crate) async fn run(mut args: Args, data_dir: &Path) -> Result<ExitCode> {
    args.last.settle(&mut args.options, data_dir).await?;
    let schema = args.output_schema.as_deref().map(read_schema).transpose()?;
    let prompt = args.prompt.map(piped::into_prompt).transpose()?;
    let builder = for_one_turn(args.options.builder(data_dir).await?);
    let (agent, stand_in) = match &args.container {
        Some(place) => container::agent(builder, place).await.map(|(agent, dir)| (agent, Some(dir)))?,
        None => (builder.personal_instructions().build().await?, None),
    };
    if stand_in.is_none() {
        check_sandbox(&agent, false).await?;
    }
    explain_model(&agent);
    if args.detach {
        let start = || prompt.map_or_else(|| agent.resume(), |prompt| agent.run(prompt));
        return detach::run(&agent, start, data_dir).await;
    }
    let mut printed = Printed { is_json: args.json, prints_answer: !args.json, ..Printed::default() };
    let ended = match schema {
        None => {
            let start = || prompt.map_or_else(|| agent.resume(), |prompt| agent.run(prompt));
            follow(&agent, data_dir, start, |answer| (None, answer), &mut printed).await
        }
        Some(schema) => {
            let start = || match prompt {
                Some(prompt) => agent.run_with_schema(prompt, schema),
                None => agent.resume_with_schema(schema),
            };
            follow(&agent, data_dir, start, |(result, answer)| (Some(result), answer), &mut printed).await
        }
    };
    agent.close().await;
    if !matches!(ended.as_ref().map_err(|error| error.downcast_ref()), Err(Some(Error::Invalid(_)))) {
        let changes = changes::report(&agent, data_dir).await;
        if args.json && printed.last.is_none() && ended.is_ok() {
            printed.last = last_idle(&agent).await?;
        }
        printed.finish(changes.as_deref(), ended.as_ref().ok().copied())?;
        if stand_in.is_none() {
            hint(&go_on(&agent, data_dir));
        }
    }
    Ok(exit_status(ended?))
}

/// How a turn ended that was finished before this run.
async fn last_idle(agent: &Agent) -> Result<Option<Value>> {
    let (events, _) = reinsman::internal::past_events(agent, 100).await?;
    Ok(events.into_iter().rev().find_map(|event| match event {
        Event::Logged(mut event) if event["type"] == "session.status_idle" => {
            event["session_id"] = agent.session_id().into();
            Some(event)
        }
        _ => None,
    }))
}

pub(crate) fn exit_status(stop: Stop) -> ExitCode {
    match stop {
        Stop::Done => ExitCode::SUCCESS,
        Stop::Limit(_) | Stop::Paused(_) => AT_A_LIMIT.into(),
        Stop::Cancelled => INTERRUPTED.into(),
        _ => ExitCode::FAILURE,
    }
}

/// As scripts and the packages get it.
pub(crate) fn stop_name(stop: Stop) -> &'static str {
    match stop {
        Stop::Done => "done",
        Stop::Limit(_) => "limit",
        Stop::Paused(_) => "paused",
        Stop::Cancelled => "cancelled",
        _ => "refused",
    }
}

/// Starts a turn and shows it to its end.
pub(crate) async fn watch(
    agent: &Agent,
    data_dir: &Path,
    start: impl FnOnce() -> Turn<Answer>,
    prints_answer: bool,
) -> Result<Stop> {
    let mut printed = Printed { prints_answer, ..Printed::default() };
    follow(agent, data_dir, start, |answer| (None, answer), &mut printed).await
}

/// What goes to standard output.
#[derive(Default)]
struct Printed {
    is_json: bool,
    prints_answer: bool,
    /// An event that may be the last waits for how the run ended.
    last: Option<Value>,
    answer: Option<String>,
    result: Option<Value>,
    cost: f64,
}

impl Printed {
    fn event(&mut self, event: Value) -> Result<()> {
        self.last.take().iter().try_for_each(terminal::print_json)?;
        if event["type"] != "session.status_idle" {
            return Ok(terminal::print_json(&event)?);
        }
        self.last = Some(event);
        Ok(())
    }

    /// There is no `stop` if the run failed.
    fn finish(self, changes: Option<&[Change]>, stop: Option<Stop>) -> Result<()> {
        let Some(mut event) = self.last else { return Ok(()) };
        event["stop"] = json!(stop.map_or("failed", stop_name));
        event["answer"] = json!(self.answer);
        event["changed_files"] =
            json!(changes.map(|changes| Vec::from_iter(changes.iter().map(changes::as_json))));
        event["cost_usd"] = json!(self.cost);
        self.result.into_iter().for_each(|result| event["result"] = result);
        Ok(terminal::print_json(&event)?)
    }
}

/// `split` splits what the turn gives into its checked result, if it has one, and its answer.
async fn follow<T: Send + 'static>(
    agent: &Agent,
    data_dir: &Path,
    start: impl FnOnce() -> Turn<T>,
    split: impl FnOnce(T) -> (Option<Value>, Answer),
    printed: &mut Printed,
) -> Result<Stop> {
    let mut watch = Watch::new(agent, start)?;
    let mut is_answer_shown = false;
    watch.last_words = go_on(agent, data_dir);
    while let Some(event) = watch.event().await? {
        match event {
            Event::Logged(mut event) if printed.is_json => {
                event["session_id"] = agent.session_id().into();
                watch.screen.clear();
                printed.event(event)?;
            }
            event => {
                if let Event::Usage { cost, .. } = event {
                    printed.cost = cost;
                }
                is_answer_shown |= crate::screen::shows_answer(&event);
                watch.screen.show(event);
            }
        }
    }
    let spent = watch.screen.finish();
    let stop = match watch.turn.await.map(split) {
        Ok((result, answer)) => {
            match &result {
                Some(result) if printed.prints_answer => terminal::print_json(result)?,
                None if printed.prints_answer && !is_answer_shown && !answer.text.is_empty() => {
                    terminal::print(answer.text.trim_end())?;
                }
                _ => {}
            }
            (printed.result, printed.cost) = (result, answer.cost);
            printed.answer = Some(answer.text);
            answer.stop
        }
        Err(Error::Stopped(stop)) => stop,
        Err(error) => return Err(error.into()),
    };
    // A cancel that came too late to stop anything is still one.
    let stop = if watch.is_interrupted { Stop::Cancelled } else { stop };
    hint(&if stop == Stop::Done { spent } else { format!("Stopped: {stop} · {spent}") });
    Ok(stop)
}

fn read_schema(path: &Path) -> Result<Value> {
    let schema = serde_json::from_str(&read_text(path)?);
    Ok(schema.map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))?)
}

fn go_on(agent: &Agent, data_dir: &Path) -> String {
    suggest::go_on(&format!("run --resume {}", agent.session_id()), data_dir)
}
