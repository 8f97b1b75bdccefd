//! Which files a session has at each event, and which changes to them were its agent's. This is the one fold of that.

use std::collections::BTreeMap;

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Event, EventId, Files, Place, Rewind, SessionId, Timestamp, Undone};
use reinsman_runtime::SessionHandle;
use reinsman_snapshot::{SnapshotId, Worth};
use reinsman_store::{self as store, Damage, DamagedEntry, Store};

use crate::{HistoryError, Result, entry, late::LateFiles};

const KINDS: [&str; 7] = [
    "session.status_running",
    "session.status_idle",
    "session.rewound",
    "workspace.snapshot",
    "workspace.kept",
    "workspace.dropped",
    "workspace.restored",
];

#[derive(Clone, Debug, PartialEq)]
pub enum FilesAt {
    /// The session has none.
    Empty,
    Saved(Files),
    /// These were last seen. The user may have changed them since, and the agent has not.
    Untouched(Files),
    /// Why no snapshot has them.
    Lost(String),
}

#[derive(Default)]
pub struct Timeline {
    moments: Vec<Moment>,
    rewinds: Vec<(u64, u64)>,
    /// Where the session went from idle to running.
    run_starts: Vec<u64>,
    is_running: bool,
    /// The last snapshot of this run.
    previous: Option<Files>,
    /// The rewinds in someone's directory that can be taken back, the last at the end.
    redoable: Vec<Redoable>,
    kept: Vec<Files>,
    is_restoring: bool,
    damaged: Vec<DamagedEntry>,
}

struct Moment {
    /// The position since which the files were so.
    covers: u64,
    files: FilesAt,
    /// What they were just before.
    start: FilesAt,
    /// When the agent made the changes between the two, if it did.
    worked_at: Option<Timestamp>,
    run: usize,
}

/// Changes that the agent made.
#[derive(Clone)]
pub(crate) struct Work {
    pub before: Files,
    pub after: Files,
    pub covers: u64,
    pub at: Timestamp,
    run: usize,
}

#[derive(Clone)]
pub(crate) struct Redoable {
    /// The position to go to.
    pub to: u64,
    /// Those that the rewind found, and those that it left.
    pub files: Option<(Files, Files)>,
    pub at: Timestamp,
}

impl FilesAt {
    pub fn files(self) -> Result<Option<Files>> {
        match self {
            Self::Empty => Ok(None),
            Self::Saved(files) | Self::Untouched(files) => Ok(Some(files)),
            Self::Lost(why) => Err(HistoryError::Files(why)),
        }
    }

    fn saved(&self) -> Option<&Files> {
        if let Self::Saved(files) = self { Some(files) } else { None }
    }
}

impl Timeline {
    pub async fn of(store: &dyn Store, session: SessionId) -> Result<Self, store::Error> {
        let mut timeline = Self::default();
        match store.entries_of_kinds(session, &KINDS, 0, usize::MAX).await {
            // It was deleted meanwhile.
            Err(store::Error::NotFound) => {}
            Err(store::Error::Damaged(_)) => {
                timeline.damaged =
                    store.scan_past_damage(session, 0..u64::MAX, |it| timeline.apply(it)).await?;
            }
            entries => entries?.into_iter().for_each(|entry| timeline.apply(entry)),
        }
        Ok(timeline)
    }

    fn apply(&mut self, entry: Entry) {
        self.rewinds.extend(entry.as_rewind());
        let Entry { position, processed_at: at, event, .. } = entry;
        let run = self.run_starts.len();
        let mut note = |covers, files, start, worked_at| {
            self.moments.push(Moment { covers, files, start, worked_at, run })
        };
        match event {
            Event::SessionRunning if !self.is_running => {
                self.is_running = true;
                self.run_starts.push(position);
                self.previous = None;
                self.redoable.clear();
            }
            Event::SessionIdle(_) => self.is_running = false,
            Event::SnapshotTaken { covers, files: Ok(files), by_others } => {
                let previous = self.previous.replace(files.clone());
                let start = by_others.map(|it| *it).or(previous).unwrap_or_else(|| files.clone());
                let worked_at = (start != files).then_some(at);
                note(covers, FilesAt::Saved(files), FilesAt::Saved(start), worked_at);
            }
            Event::SnapshotTaken { covers, files: Err(why), .. } => {
                let start = self.previous.clone().map_or_else(|| FilesAt::Lost(why.clone()), FilesAt::Saved);
                note(covers, FilesAt::Lost(why), start, None);
            }
            Event::Rewound(rewind) => {
                let Rewind { to, files, found, .. } = *rewind;
                if let Some(files) = &files {
                    let start = found.as_ref().unwrap_or(files);
                    note(position, FilesAt::Saved(files.clone()), FilesAt::Saved(start.clone()), None);
                }
                self.previous = None;
                self.is_restoring = found.is_some();
                // One that goes nowhere only marks the moment to come back to.
                if to + 1 < position && self.redoable.pop_if(|last| last.to == to).is_none() {
                    self.redoable.push(Redoable { to: position - 1, files: found.zip(files), at });
                }
            }
            Event::FilesRestored => self.is_restoring = false,
            Event::FilesDropped => note(position, FilesAt::Empty, FilesAt::Empty, None),
            Event::FilesKept { files } => self.kept.push(files),
            _ => {}
        }
    }

    /// The files as of the log that `then` has folded. `None` if their snapshot has yet to be logged.
    fn at(&self, then: &Harness) -> Result<Option<FilesAt>> {
        let undone = then.undone();
        let due = then.snapshot_due();
        let range = due.unwrap_or(0)..then.length();
        let known =
            self.moments.iter().filter(|it| range.contains(&it.covers) && !undone.contains(it.covers));
        let latest = known.max_by_key(|moment| moment.covers);
        // The one that is wanted may be in a row that cannot be read.
        if let (None, Some(entry)) = (latest, self.damaged.first()) {
            return Err(store::Error::from(Damage::Entry(Box::new(entry.clone()))).into());
        }
        // Someone's directory changes between runs, and a run looks at it only when it first needs to.
        let is_outdated = |latest: &Moment| {
            matches!(then.session().place, Place::Directory(_))
                && self.run_starts.iter().any(|start| (latest.covers + 1..range.end).contains(start))
        };
        Ok(match (latest, self.moments.iter().find(|moment| moment.covers >= range.end)) {
            (Some(latest), _) if latest.files != FilesAt::Empty && !is_outdated(latest) => {
                Some(latest.files.clone())
            }
            (_, Some(next)) => Some(if due.is_some() { &next.files } else { &next.start }.clone()),
            (Some(latest), None) => {
                Some(latest.files.saved().cloned().map_or(latest.files.clone(), FilesAt::Untouched))
            }
            (None, None) => due.is_none().then_some(FilesAt::Empty),
        })
    }

    /// The last files that were saved, and the position since which they were so.
    pub(crate) fn last_saved(&self) -> Option<(u64, &Files)> {
        let last = self.moments.iter().rev().find(|moment| !matches!(moment.files, FilesAt::Lost(_)))?;
        Some((last.covers, last.files.saved()?))
    }

    /// All the files that the log names, oldest first.
    pub(crate) fn named(&self) -> impl Iterator<Item = &Files> {
        self.moments.iter().flat_map(|it| [&it.start, &it.files]).filter_map(FilesAt::saved).chain(&self.kept)
    }

    /// What the agent changed after `position` and no rewind has undone, oldest first. Changes that nobody else's
    /// came between are joined.
    pub(crate) fn work_after(&self, position: u64) -> Vec<Work> {
        let undone = Undone::as_of(u64::MAX, &self.rewinds);
        let mut all = Vec::<Work>::new();
        for moment in self.moments.iter().filter(|it| it.covers > position && !undone.contains(it.covers)) {
            let (Some(at), Some(before), Some(after)) =
                (moment.worked_at, moment.start.saved(), moment.files.saved())
            else {
                continue;
            };
            let joined = all.pop_if(|last| last.after == *before && last.run == moment.run);
            let before = joined.map_or_else(|| before.clone(), |last| last.before);
            all.push(Work { before, after: after.clone(), covers: moment.covers, at, run: moment.run });
        }
        all
    }

    pub(crate) fn redoable(&self) -> Option<&Redoable> {
        self.redoable.last()
    }

    /// Whether a rewind was cut off before all its files were in place.
    pub(crate) fn is_restoring(&self) -> bool {
        self.is_restoring
    }

    /// How much each snapshot is worth keeping. `keeps_undo` if the last work must stay ready to be taken back.
    pub(crate) fn worths(&self, keeps_latest: bool, keeps_undo: bool) -> BTreeMap<SnapshotId, Worth> {
        let work = self.work_after(0);
        let last_run = work.last().map(|work| work.run);
        let for_undo = if keeps_undo { Worth::Needed } else { Worth::Milestone };
        let mut all = Vec::from_iter(self.named().map(|files| (files, Worth::Moment)));
        for run in self.moments.chunk_by(|one, next| one.run == next.run) {
            let ends = [&run[0].start, &run[run.len() - 1].files];
            all.extend(ends.into_iter().filter_map(FilesAt::saved).map(|files| (files, Worth::Milestone)));
        }
        // It says which files must stay out of a fork or an export.
        all.extend(self.named().next().map(|files| (files, for_undo)));
        for work in &work {
            let worth = if Some(work.run) == last_run { for_undo } else { Worth::Milestone };
            all.extend([(&work.before, worth), (&work.after, worth)]);
        }
        let rewinds =
            self.redoable.iter().flat_map(|rewind| &rewind.files).flat_map(|(found, left)| [found, left]);
        all.extend(rewinds.chain(&self.kept).map(|files| (files, for_undo)));
        all.extend(self.last_saved().filter(|_| keeps_latest).map(|(_, files)| (files, Worth::Needed)));
        let named =
            all.into_iter().flat_map(|(files, worth)| files.folders().map(move |(_, id)| (id, worth)));
        // Whatever looks like a snapshot in a damaged row is kept, in case the row is mended.
        let remains = self.damaged.iter().flat_map(|entry| &entry.remains).flat_map(|it| it.text.split('"'));
        let mut worths = BTreeMap::new();
        for (id, worth) in named.chain(remains.map(|word| (word, Worth::Needed))) {
            if let Ok(id) = id.parse() {
                worths.entry(id).and_modify(|known| *known = worth.max(*known)).or_insert(worth);
            }
        }
        worths
    }
}

/// The snapshots of a session's files as of `event`, or else of the end. `None` if it has no files.
pub async fn files_at(session: &SessionHandle, event: Option<EventId>) -> Result<Option<Files>> {
    let length = match event {
        Some(event) => entry(session, event).await?.position + 1,
        None => u64::MAX,
    };
    files_as_of(session, &session.fold(length).await?).await?.files()
}

pub(crate) async fn files_as_of(session: &SessionHandle, then: &Harness) -> Result<FilesAt> {
    if !then.session().agent.harness.snapshots {
        return Err(HistoryError::SnapshotsOff);
    }
    if then.session().self_hosted.is_some() {
        return Ok(FilesAt::Lost("a worker has them; leave the files out".into()));
    }
    let logged = async || Timeline::of(session.store(), session.id()).await?.at(then);
    if let Some(files) = logged().await? {
        return Ok(files);
    }
    // It is still being taken, or its brain died. No call changes files before it is logged, so unless it is logged
    // by the time that we have our own, ours is right.
    let present = session.sessions().effects().snapshot(then.session()).await;
    Ok(logged()
        .await?
        .unwrap_or_else(|| present.map_or_else(|why| FilesAt::Lost(why.to_string()), FilesAt::Saved)))
}

/// The last files that were saved of a session, and whether that was after its log's last snapshot.
pub async fn latest_files(
    store: &dyn Store,
    session: SessionId,
) -> Result<Option<(Files, bool)>, store::Error> {
    let timeline = Timeline::of(store, session).await?;
    let last_moment = timeline.moments.last().map(|moment| moment.covers);
    let late = LateFiles::of(store, session).await?.filter(|late| last_moment < Some(late.length));
    Ok(late
        .map(|late| (late.files, true))
        .or_else(|| timeline.last_saved().map(|(_, it)| (it.clone(), false))))
}
