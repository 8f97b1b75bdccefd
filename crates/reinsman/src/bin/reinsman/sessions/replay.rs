//! `reinsman sessions replay`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use regex::Regex;
use reinsman::{
    Error,
    internal::{History, Machine, file_changes, machine_of},
};
use reinsman_eval::show::counted;
use reinsman_history::{Extent, HistoryError, Recording, last_event};
use reinsman_live::{Diverged, Divergence, Replay, Replayed};
use reinsman_protocol::{Block, EventId, ToolOutput, ToolUse, text_of};
use reinsman_sandbox::Backend;
use serde_json::{Value, json};
use similar::TextDiff;
use tokio::signal::unix::{SignalKind, signal};

use super::going_back::open;
use crate::{
    INTERRUPTED, calls, changes, options, settings,
    terminal::{Tone, clipped, hint, note, print, print_json},
    which_session::SessionName,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A session's id, or an export (- for standard input).
    session: PathBuf,
    /// Start from a copy of this directory in place of the recorded files, and compare only results.
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Take any two texts that match this regular expression for the same, such as times. Repeatable.
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<Regex>,
    /// Compare only the results of calls, and not the files that they leave.
    #[arg(long)]
    ignore_files: bool,
    /// Print the report as one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(super) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let flags = options::document(json!({ "machine": args.machine }))?;
    let machine = machine_of(&settings::of_user()?.merge(flags))?;
    let history = History::open(&machine, data_dir)?;
    if history.services.sandboxes.backend() == Backend::None {
        bail!(Error::Invalid(
            "a replay needs a sandbox: with `none` its commands would reach your own files".into()
        ));
    }
    let recording = recording(&history, &args, data_dir).await?;
    if !recording.has_files() && args.from.is_none() {
        hint(
            "The recording has no files, so it starts in an empty directory. See --from, and export --files.",
        );
    }
    let mask = |mut output: ToolOutput| {
        for block in &mut output.content {
            if let Block::Text { text } = block {
                args.ignore.iter().for_each(|pattern| *text = pattern.replace_all(text, "…").into_owned());
            }
        }
        output
    };
    let progress = |_: EventId, call: &ToolUse| note(format!("same  {}", headline(call)));
    let options = Replay {
        start: args.from.clone(),
        compares_files: !args.ignore_files,
        mask: &mask,
        progress: &progress,
    };
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let cancelled = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    let Some(replayed) = history.services.replay(recording, options, cancelled).await? else {
        return Ok(INTERRUPTED.into());
    };
    let status = if replayed.divergence.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
    if replayed
        .divergence
        .as_ref()
        .is_some_and(|it| args.from.is_none() && headline(&it.call).contains("git "))
    {
        hint("A replay has no .git. With --from, the replay has that directory's repository.");
    }
    if args.json {
        print_json(&to_json(replayed))?
    } else {
        report(replayed)?
    }
    Ok(status)
}

async fn recording(history: &History, args: &Args, data_dir: &Path) -> Result<Recording> {
    let extent = Extent::with_files(args.from.is_none());
    let name = args.session.to_str().and_then(|text| text.parse::<SessionName>().ok());
    let Some(id) = name.filter(|_| !args.session.is_file()) else {
        let read = history.services.snapshot_store().read_export(open(&args.session)?, extent).await;
        return read.with_context(|| args.session.display().to_string());
    };
    let (session, _) = history.find(id.resolve(data_dir).await?).await?;
    match Recording::of(&session, last_event(&session).await?, extent).await {
        Err(HistoryError::SnapshotsOff) => {
            bail!("the session has no snapshots; name the files to start from with --from")
        }
        Err(error @ HistoryError::Files(_)) => bail!("{error}; name the files to start from with --from"),
        recording => Ok(recording?),
    }
}

fn report(Replayed { calls, snapshots, divergence }: Replayed) -> Result<()> {
    const MOST_LINES: usize = 60;
    let Some(Divergence { event, call, how }) = divergence else {
        let calls = counted(calls, "call");
        let snapshots = counted(snapshots, "snapshot");
        return Ok(print(format!("No divergence in {calls} and {snapshots}."))?);
    };
    print(format!("Diverged at call {calls}, {event}: {}", headline(&call)))?;
    let details = match how {
        Diverged::Result { recorded, replayed } => {
            let old = shown(&recorded);
            let new = shown(&replayed);
            let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
            match old == new {
                true => "Its result has other images or documents.".into(),
                false => {
                    format!("Its result differs.\n{}", diff.unified_diff().header("recorded", "replayed"))
                }
            }
        }
        Diverged::Files { patch, changes } => {
            let files = file_changes(changes);
            let names = Vec::from_iter(files.iter().take(20).map(|change| changes::line(change).1 + "\n"));
            format!("It left other files than it did then.\n{}{patch}", names.concat())
        }
    };
    let lines = calls::abridged(details.lines().map(|line| (Tone::Plain, line.into())), MOST_LINES, 300);
    Ok(lines.into_iter().try_for_each(|(_, line)| print(line))?)
}

fn to_json(Replayed { calls, snapshots, divergence }: Replayed) -> Value {
    let divergence = divergence.map(|Divergence { event, call, how }| {
        let mut shown = match how {
            Diverged::Result { recorded, replayed } => {
                json!({ "type": "result", "recorded": recorded, "replayed": replayed })
            }
            Diverged::Files { changes, patch } => {
                let paths = Vec::from_iter(changes.iter().map(|change| change.path.to_string_lossy()));
                json!({ "type": "files", "paths": paths, "patch": patch })
            }
        };
        (shown["event_id"], shown["tool"], shown["input"]) =
            (json!(event), json!(call.name), json!(call.input));
        shown
    });
    json!({ "passed": divergence.is_none(), "calls": calls, "snapshots": snapshots, "divergence": divergence })
}

fn shown(output: &ToolOutput) -> String {
    format!("{}{}\n", if output.is_error { "[an error]\n" } else { "" }, text_of(&output.content))
}

fn headline(call: &ToolUse) -> String {
    let gist = ["command", "pattern", "file_path"].iter().find_map(|key| call.input.get(*key)?.as_str());
    clipped(&format!("{} {}", call.name, gist.unwrap_or_default()), 100)
}
