//! `reinsman undo`, and the same in the chat.

use std::{env, path::Path, process::ExitCode};

use anyhow::{Result, bail};
use reinsman::{
    Error, OnClash, Rewound, Undo,
    internal::{History, machine_of},
};
use reinsman_history::Wish;
use reinsman_protocol::EventId;

use crate::{
    changes, settings, suggest,
    terminal::{self, Tone, clipped, hint, say},
    which_session::SessionName,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// By default the one that last changed files in this directory.
    session: Option<SessionName>,
    /// Take back all that followed this event; by default the last turn that changed files.
    #[arg(conflicts_with = "redo")]
    event: Option<EventId>,
    /// Only say what would be done.
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Take back the last undo.
    #[arg(long)]
    redo: bool,
    /// Leave the files whose later changes cannot be merged, and undo the rest.
    #[arg(long, conflicts_with = "overwrite")]
    keep_mine: bool,
    /// Take back those later changes too. --redo brings them back.
    #[arg(long)]
    overwrite: bool,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let history = History::open(&machine_of(&settings::of_user()?)?, data_dir)?;
    let named = match args.session {
        Some(name) => Some(name.resolve(data_dir).await?),
        None => None,
    };
    let (session, wish) = match (named, args.event) {
        (Some(session), Some(event)) => (session, Wish::Undo(event)),
        (named, _) => {
            let sessions = match named {
                Some(session) => vec![session],
                None => history.sessions_around(&env::current_dir()?).await?,
            };
            let (session, wish, prompt) = history.last_of(sessions, args.redo).await?;
            if let Some(prompt) = prompt.filter(|prompt| !prompt.is_empty()) {
                hint(&format!("The last turn that changed files: {}", clipped(&prompt, 60)));
            }
            (session, wish)
        }
    };
    let on_clash = match (args.keep_mine, args.overwrite) {
        (true, _) => OnClash::KeepMine,
        (_, true) => OnClash::Overwrite,
        _ => OnClash::Refuse,
    };
    let how = Undo { dry_run: args.dry_run, on_clash };
    let rewound = settling_clashes(how, async |how| history.take_back(session, wish, how).await).await?;
    changes::report_rewind(if args.redo { Deed::Redo } else { Deed::Undo }.words(args.dry_run), &rewound);
    if !args.dry_run && !args.redo {
        hint(&format!("To redo: {}", suggest::command(&format!("undo --redo {session}"), data_dir)));
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Clone, Copy)]
pub(crate) enum Deed {
    Undo,
    Redo,
}

impl Deed {
    pub(crate) fn words(self, is_dry: bool) -> &'static str {
        match (self, is_dry) {
            (_, true) => "Would change",
            (Self::Undo, false) => "Undone, and changed",
            (Self::Redo, false) => "Redone, and changed",
        }
    }
}

/// Where files have other changes that cannot be merged, it asks on a terminal and refuses elsewhere.
pub(crate) async fn settling_clashes(
    how: Undo,
    take_back: impl AsyncFn(Undo) -> reinsman::Result<Rewound>,
) -> Result<Rewound> {
    let paths = match take_back(how).await {
        Err(Error::Clash(paths)) => paths,
        done => return Ok(done?),
    };
    say(Tone::Wary, "These files were changed by others too, in ways that cannot be merged:");
    paths.iter().for_each(|path| say(Tone::Wary, &format!("  {}", changes::name(path))));
    if how.dry_run || !terminal::can_ask() {
        bail!(
            "nothing was changed. --keep-mine leaves those files as they are, and --overwrite takes them back too"
        );
    }
    let on_clash = match &*terminal::ask("[k]eep them as they are, [o]verwrite them, or [c]ancel?")
        .await?
        .to_lowercase()
    {
        "k" | "keep" => OnClash::KeepMine,
        "o" | "overwrite" => OnClash::Overwrite,
        _ => bail!("nothing was changed"),
    };
    Ok(take_back(Undo { on_clash, ..how }).await?)
}
