//! Putting an attempt's files, or those from before the sprint, into the directory.

use std::str::FromStr;

use reinsman_history::off_thread;
use reinsman_protocol::{Agent, Event, Files, Place, Session, SprintId, Unrestored};
use reinsman_runtime::Effects;
use reinsman_snapshot::{Change, Omit};
use serde::{Deserialize, Serialize};

use super::{Attempt, Progress, Sprint, ledger::Ledger};
use crate::{Error, Result, RoleRunner};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Contest {
    /// The snapshot that the candidates began with, while a directory that differs is someone's unsaved work.
    base: Option<String>,
}

/// The files of some point of a sprint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    Best,
    Start,
    Attempt(usize),
    /// What was there before the latest restore.
    Undo,
}

/// What putting files into the directory did.
pub struct Restored {
    pub changes: Vec<Change>,
    pub not_restored: Vec<Unrestored>,
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "best" => Self::Best,
            "start" => Self::Start,
            "undo" => Self::Undo,
            _ => Self::Attempt(
                text.parse().map_err(|_| "expected best, start, undo or the number of an attempt")?,
            ),
        })
    }
}

impl RoleRunner {
    /// Makes the sprint's directory as it was at `moment`. What is there now is saved first.
    /// `None` if it was so already.
    pub async fn restore(&self, id: SprintId, moment: &Moment) -> Result<Option<Restored>> {
        let ledger = Ledger::open(self, id).await?;
        let sprint = ledger.read().await;
        let of = |attempt: Option<&Attempt>| attempt.and_then(|attempt| attempt.files.clone());
        let files = match *moment {
            Moment::Best => of(sprint.best()),
            Moment::Start => sprint.start.clone(),
            Moment::Attempt(number) => of(sprint.attempts.iter().find(|attempt| attempt.number == number)),
            Moment::Undo => sprint.replaced.last().cloned(),
        };
        ledger
            .restore(files.ok_or_else(|| Error::Failed(format!("{id} has no such files to restore")))?)
            .await
    }
}

impl Sprint {
    /// Stands for the directory where a session is asked for.
    pub(super) fn in_directory(&self) -> Session {
        Session {
            id: self.session(),
            ..Session::new(Agent::new("", ""), Place::Directory(self.directory.clone()))
        }
    }
}

impl Contest {
    pub(super) fn from(base: String) -> Self {
        Self { base: Some(base) }
    }
}

impl Ledger<'_> {
    /// A snapshot of the files of `session`. The sprint's own log names it, which keeps it from being collected.
    pub(super) async fn snapshot(&self, session: &Session) -> Result<String> {
        let files = self.roles.live.snapshot(session).await;
        let files =
            files.map_err(|why| Error::Failed(format!("sandbox: no snapshot could be taken: {why}")))?;
        let taken = Event::FilesKept { files: files.clone() };
        self.roles.role(&self.read().await.in_directory(), None).await?.send(taken).await?;
        Ok(files.workspace)
    }

    /// Ends a contest: the directory gets the files of its best candidate, and the copies go.
    pub(super) async fn adopt_best(&self) -> Result<()> {
        let sprint = self.read().await;
        let (Some(contest), Some(best)) = (&sprint.contest, Attempt::best(sprint.round(sprint.iterations())))
        else {
            return Ok(());
        };
        if let Some(base) = &contest.base {
            let is_changed = self.differ_in_work(base, &self.snapshot(&sprint.in_directory()).await?).await?;
            self.save(|sprint| sprint.contest = Some(Contest { base: None })).await?;
            if is_changed {
                return Err(Error::Failed(
                    "sandbox: the directory was changed while the candidates worked in their copies. Going on \
                     will replace its files by those of the best candidate"
                        .into(),
                ));
            }
        }
        self.restore(best.files.clone().expect("a candidate is judged only once it has a snapshot")).await?;
        // A crash after one candidate passed leaves the others' evaluators unfinished for good.
        for session in sprint.round(best.iteration).flat_map(|attempt| [attempt.generator, attempt.evaluator])
        {
            self.roles.live.discard(session).await;
        }
        self.save(|sprint| sprint.contest = None).await?;
        self.roles.watcher.progress(Progress::Adopted { attempt: best.number });
        Ok(())
    }

    async fn restore(&self, workspace: String) -> Result<Option<Restored>> {
        let directory = self.read().await.in_directory();
        let present = self.snapshot(&directory).await?;
        let changes = self.changes(&present, &workspace).await?;
        if changes.is_empty() {
            return Ok(None);
        }
        self.save(|sprint| sprint.replaced.push(present)).await?;
        let restored = self.roles.live.restore(&directory, &Files::from_iter([("", workspace)]), None).await;
        restored
            .map(|not_restored| Some(Restored { changes, not_restored }))
            .map_err(|why| Error::Failed(format!("sandbox: the files were not restored: {why}")))
    }

    /// A candidate's files replace none that git ignores, so those may differ.
    pub(super) async fn differ_in_work(&self, one: &str, other: &str) -> Result<bool> {
        let snapshots = self.roles.services().snapshots.clone();
        let ids = [one.parse(), other.parse()];
        let changes = off_thread(move || {
            let [one, other] = ids;
            let shared = snapshots.shareable(&[one?, other?], Omit::Private)?;
            Ok(snapshots.diff(shared[0], shared[1])?)
        });
        Ok(!changes.await.map_err(|error| Error::Failed(error.to_string()))?.is_empty())
    }

    async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let [from, to] = [from, to].map(|id| Files::from_iter([("", id)]));
        let difference = self.roles.services().snapshot_store().difference(from, to, false).await;
        Ok(difference.map_err(|error| Error::Failed(error.to_string()))?.changes)
    }
}
