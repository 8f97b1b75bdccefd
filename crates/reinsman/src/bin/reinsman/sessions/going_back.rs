//! The `sessions` commands that work with a session's past.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use reinsman::{
    Undo,
    internal::{History, file_changes, machine_of},
};
use reinsman_history::{Extent, Wish, last_event, trajectory};
use reinsman_protocol::{EventId, Place, Session, SessionId};
use serde_json::json;

use super::replay;
use crate::{
    changes, settings, suggest,
    terminal::{clipped, hint, print, print_json},
    which_session::SessionName,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a session's turns, with the events just before and after each.
    Turns {
        id: SessionName,
        /// Print one JSON object a turn.
        #[arg(long)]
        json: bool,
    },
    /// Show how a session's files changed between two events.
    Diff {
        id: SessionName,
        /// By default the session's start.
        from: Option<EventId>,
        /// By default its last event.
        to: Option<EventId>,
        /// Only list the files.
        #[arg(long)]
        names: bool,
    },
    /// Take a session and its directory back to just after an event, your own changes too. This can be undone.
    Rewind {
        id: SessionName,
        /// As `sessions turns` or `sessions show --json` names it.
        event: EventId,
        /// Leave the directory as it is.
        #[arg(long)]
        no_files: bool,
    },
    /// Make a new session with the conversation and the files of an event, and print its id.
    Fork {
        id: SessionName,
        /// By default the last.
        event: Option<EventId>,
        /// Where it works, new or empty; by default a new directory beside the session's own.
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Copy no files. By default it then works in the session's own directory.
        #[arg(long)]
        no_files: bool,
    },
    /// Print a session as JSON Lines, or as a trajectory.
    Export {
        id: SessionName,
        /// Include the snapshots of its files.
        #[arg(long)]
        files: bool,
        #[arg(long, value_enum, default_value_t = Format::Jsonl)]
        format: Format,
    },
    /// Make a session of an export, and print its id.
    Import {
        /// The export, or - for standard input.
        file: PathBuf,
        /// Where it works. If the export has files, this must be new or empty.
        #[arg(long, default_value = ".")]
        dir: PathBuf,
        /// Leave the export's files out.
        #[arg(long)]
        no_files: bool,
    },
    /// Run a session's commands again, with no model and no network, and report the first that goes differently.
    Replay(Box<replay::Args>),
    /// Erase sessions and their snapshots. Your directories are not touched.
    Delete {
        #[arg(required = true)]
        ids: Vec<SessionName>,
    },
    /// Erase the snapshots that were too recent to go with their deleted sessions.
    Tidy,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// The whole log, which `sessions import` reads.
    Jsonl,
    /// One document in the trajectory format of Harbor.
    Atif,
}

pub(super) async fn run(command: Command, data_dir: &Path) -> Result<ExitCode> {
    if let Command::Replay(args) = command {
        return replay::run(*args, data_dir).await;
    }
    let history = History::open(&machine_of(&settings::of_user()?)?, data_dir)?;
    match command {
        Command::Turns { id, json } => turns(&history, id.resolve(data_dir).await?, json).await?,
        Command::Diff { id, from, to, names } => {
            let (session, _) = history.find(id.resolve(data_dir).await?).await?;
            let diff = history.services.snapshot_store().diff(&session, from, to, !names).await?;
            if names {
                file_changes(diff.changes).iter().try_for_each(|change| print(changes::line(change).1))?;
            } else if !io::stdout().is_terminal() {
                // A patch must keep its line ends.
                write(diff.patch.as_bytes())?;
            } else if !diff.patch.is_empty() {
                print(diff.patch.trim_end_matches('\n'))?;
            }
        }
        Command::Rewind { id, event, no_files } => {
            let id = id.resolve(data_dir).await?;
            let wish = Wish::Rewind(event, Extent::with_files(!no_files));
            let rewound = history.take_back(id, wish, Undo::default()).await?;
            changes::report_rewind("Rewound, and changed", &rewound);
            let back = suggest::command(&format!("sessions rewind {id} {}", rewound.undo), data_dir);
            hint(&format!("To undo the rewind: {back}"));
        }
        Command::Fork { id, event, dir, no_files } => {
            let id = id.resolve(data_dir).await?;
            let (parent, place) = history.find(id).await?;
            let event = event.unwrap_or(last_event(&parent).await?);
            let dir = dir.unwrap_or_else(|| directory_for_fork(&place, no_files));
            announce(&history.fork(id, event, Extent::with_files(!no_files), &dir).await?, data_dir)?;
        }
        Command::Export { files: true, format: Format::Atif, .. } => {
            return Err(reinsman::Error::Invalid("--files: a trajectory holds no files".into()).into());
        }
        Command::Export { id, format: Format::Atif, .. } => {
            print_json(&trajectory(&history.find(id.resolve(data_dir).await?).await?.0).await?)?
        }
        Command::Export { id, files, format: Format::Jsonl } => {
            let mut lines = history
                .services
                .snapshot_store()
                .export(&history.find(id.resolve(data_dir).await?).await?.0, Extent::with_files(files))
                .await?;
            while let Some(line) = lines.recv().await
                && write(&line?)?
            {}
        }
        Command::Import { file, dir, no_files } => {
            let imported = history.import(open(&file)?, Extent::with_files(!no_files), &dir).await;
            announce(&imported.with_context(|| format!("{} was not imported", file.display()))?, data_dir)?;
        }
        Command::Delete { ids } => {
            // All are looked up first, since each deletion changes what a short name means.
            for id in try_join_all(ids.iter().map(|name| name.resolve(data_dir))).await? {
                history.delete(id).await?;
            }
            if let Err(error) = history.tidy().await {
                hint(&format!("Deleted, but the snapshots are left for `sessions tidy`: {error}"));
            }
        }
        Command::Tidy => history.tidy().await?,
        Command::Replay(_) => unreachable!("it has a machine of its own"),
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn open(file: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
    })
}

async fn turns(history: &History, id: SessionId, json: bool) -> Result<()> {
    let turns = reinsman_history::turns(&history.find(id).await?.0).await?;
    if !json {
        print(format!("{:37}  {:37}  PROMPT", "BEFORE", "AFTER"))?;
    }
    for turn in turns {
        match json {
            true => {
                print_json(&json!({ "prompt": turn.prompt, "before": turn.before, "after": turn.after }))?
            }
            false => print(format!("{}  {}  {}", turn.before, turn.after, clipped(&turn.prompt, 50)))?,
        }
    }
    Ok(())
}

fn directory_for_fork(place: &Place, no_files: bool) -> PathBuf {
    let suffix = format!("fork-{:06x}", SessionId::random().bits() & 0xff_ffff);
    match place {
        Place::Directory(directory) if no_files => directory.clone(),
        Place::Directory(directory) => format!("{}-{suffix}", directory.display()).into(),
        _ if no_files => ".".into(),
        _ => suffix.into(),
    }
}

fn announce(session: &Session, data_dir: &Path) -> Result<()> {
    if let Place::Directory(directory) = &session.place {
        let resume = suggest::command(&format!("--resume {}", session.id), data_dir);
        hint(&format!("It works in {}. To go on: {resume}", directory.display()));
    }
    Ok(print(session.id.to_string())?)
}

/// Writes bytes as they are, and says whether anyone still reads them.
fn write(bytes: &[u8]) -> io::Result<bool> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}
