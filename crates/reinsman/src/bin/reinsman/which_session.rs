//! Which stored session a command means: by the start of its id, as the directory's last, or picked from a list.

use std::{cmp::Reverse, env, future::ready, path::Path, str::FromStr};

use anyhow::{Context, Result, bail};
use clap::Arg;
use futures::TryStreamExt;
use reinsman::{
    Error,
    internal::{Server, is_conversation},
};
use reinsman_protocol::{Place, SessionId, Timestamp};
use reinsman_store::{SessionFilter, SessionQuery, SqliteStore, Store, StoredSession};

use crate::{
    keyboard::Keyboard,
    options::Options,
    picker::pick,
    terminal::{self, clipped},
};

const PREFIX: &str = "sesn_";

/// A session's id, or enough of its start to tell it from the others. `sesn_` may be left out.
#[derive(Clone)]
pub(crate) struct SessionName(String);

impl FromStr for SessionName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.strip_prefix(PREFIX).unwrap_or(text);
        let is_start = (1..=32).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit());
        let name = is_start.then(|| Self(format!("{PREFIX}{}", digits.to_lowercase())));
        name.ok_or("expected an id of the form `sesn_…`, or its start")
    }
}

impl SessionName {
    /// A whole id is not looked up.
    pub(crate) async fn resolve(&self, data_dir: &Path) -> Result<SessionId> {
        let Self(start) = self;
        if let Ok(id) = start.parse() {
            return Ok(id);
        }
        let filter = SessionFilter { search: start.clone(), ..SessionFilter::default() };
        let found = stored(data_dir, filter, |it| it.session.id.to_string().starts_with(start)).await?;
        self.only(&Vec::from_iter(found.iter().map(|it| (it.session.id, title(it)))))
    }

    pub(crate) async fn resolve_on(&self, server: &Server) -> Result<SessionId> {
        match self.0.parse() {
            Ok(id) => Ok(id),
            Err(_) => self.only(&server.sessions_beginning(&self.0).await?),
        }
    }

    pub(crate) fn read(name: &str) -> Result<Self, Error> {
        name.parse().map_err(|why| Error::Invalid(format!("{name:?}: {why}")))
    }

    /// `found` are the sessions that begin with it, and their titles.
    fn only(&self, found: &[(SessionId, String)]) -> Result<SessionId> {
        let Self(start) = self;
        match found {
            [] => bail!(Error::Session(format!("there is no session {start}…"))),
            [(only, _)] => Ok(*only),
            several => {
                let named =
                    several.iter().take(10).map(|(id, title)| format!("\n  {id}  {}", clipped(title, 60)));
                let (count, named) = (several.len(), String::from_iter(named));
                bail!(Error::Invalid(format!(
                    "{count} sessions begin with {start}; give more of the id:{named}"
                )))
            }
        }
    }
}

/// `--continue`, for the commands whose `--resume` is changed by [`may_pick`].
#[derive(clap::Args)]
pub(crate) struct Continue {
    /// Go on with the session that was last used in this directory.
    #[arg(long = "continue", short = 'c', conflicts_with = "resume", help_heading = "Agent")]
    continues: bool,
}

pub(crate) fn may_pick(resume: Arg) -> Arg {
    let help = "Go on with a stored session. The start of its id is enough; with none, pick one from a list";
    resume.num_args(0..=1).default_missing_value("").help(help)
}

impl Continue {
    /// Leaves a whole id, or none, as the session to resume.
    pub(crate) async fn settle(&self, options: &mut Options, data_dir: &Path) -> Result<()> {
        let id = match options.resume.as_deref() {
            None if self.continues => in_directory(&env::current_dir()?, data_dir).await?[0].session.id,
            None => return Ok(()),
            Some("") if !terminal::can_ask() => bail!(Error::Invalid(NO_LIST.into())),
            Some("") => {
                let picked = pick_in(&env::current_dir()?, &mut Keyboard::open()?, data_dir).await?;
                picked.context("no session was picked")?
            }
            Some(name) => named(name, data_dir).await?,
        };
        options.resume = Some(id.to_string());
        Ok(())
    }
}

const NO_LIST: &str =
    "no list can be shown here: give a session's id, as `reinsman sessions list` shows them";

pub(crate) async fn named(name: &str, data_dir: &Path) -> Result<SessionId> {
    SessionName::read(name)?.resolve(data_dir).await
}

pub(crate) async fn pick_in(
    directory: &Path,
    keyboard: &mut Keyboard,
    data_dir: &Path,
) -> Result<Option<SessionId>> {
    if !terminal::is_live() {
        bail!(Error::Invalid(NO_LIST.into()));
    }
    let sessions = in_directory(directory, data_dir).await?;
    let rows = Vec::from_iter(sessions.iter().map(|it| format!("{:>10}  {}", age(it.updated_at), title(it))));
    Ok(pick(keyboard, "Go on with which session?", &rows).await?.map(|row| sessions[row].session.id))
}

/// There is at least one.
async fn in_directory(directory: &Path, data_dir: &Path) -> Result<Vec<StoredSession>> {
    let is_here =
        |it: &StoredSession| matches!(&it.session.place, Place::Directory(path) if path == directory);
    let search = directory.to_string_lossy().into();
    let filter = SessionFilter { search, is_served: Some(false), ..SessionFilter::default() };
    let sessions = stored(data_dir, filter, |it| is_here(it) && is_conversation(&it.session)).await?;
    if sessions.is_empty() {
        bail!(Error::Session(format!("there is no session in {} to go on with", directory.display())));
    }
    Ok(sessions)
}

/// The one used last comes first. Those that `filter` passes over are not read.
async fn stored(
    data_dir: &Path,
    filter: SessionFilter,
    is_wanted: impl Fn(&StoredSession) -> bool,
) -> Result<Vec<StoredSession>> {
    let store: &dyn Store = &SqliteStore::open(data_dir)?;
    let query =
        SessionQuery { include_archived: true, include_directories: true, filter, ..SessionQuery::default() };
    let mut found: Vec<_> =
        store.walk_sessions(query).try_filter(|it| ready(is_wanted(it))).try_collect().await?;
    found.sort_by_key(|it| Reverse(it.updated_at));
    Ok(found)
}

fn title(stored: &StoredSession) -> String {
    clipped(stored.session.title.as_ref().unwrap_or(&stored.session.agent.name), 60)
}

fn age(at: Timestamp) -> String {
    match Timestamp::now().since(at).as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..1440 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    }
}
