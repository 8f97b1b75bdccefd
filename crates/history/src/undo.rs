//! Going back in someone's directory, where the agent is not the only one who changes files.

use std::path::{Path, PathBuf};

use reinsman_harness::Harness;
use reinsman_protocol::{EventId, Files, Refusal, Status, Timestamp, Unrestored};
use reinsman_runtime::{LogWriter, SessionHandle};
use reinsman_snapshot::{Branch, Change, Manner, SnapshotId, Snapshots, Span};

use crate::{
    Extent, FilesAt, HistoryError, PastTurn, Result, SnapshotStore, Timeline, entry, last_event, off_thread,
    outside_effects,
    rewind::{PreparedRewind, Step, check_restored, put_in_place, refused},
    roots,
    timeline::files_as_of,
    turns, unrestored,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    /// Take back the conversation since the event, and what the agent has done to the files.
    Undo(EventId),
    /// Take back the last rewind.
    Redo,
    /// Go to the event exactly, whoever has changed the files since.
    Rewind(EventId, Extent),
}

/// What to do about a file whose later changes cannot be merged with taking back the earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnClash {
    /// Change nothing at all.
    #[default]
    Refuse,
    /// Leave that file as it is.
    KeepMine,
    /// Take back its later changes too. A redo brings them back.
    Overwrite,
}

#[derive(Default)]
pub struct TakenBack {
    /// Rewinding to this event undoes it. A dry run has none.
    pub undo: Option<EventId>,
    pub changes: Vec<Change>,
    pub not_restored: Vec<Unrestored>,
    pub branches: Vec<Branch>,
    pub outside_effects: Vec<String>,
}

/// Changes to take back, from the first files to the second.
type Spans = Vec<(Files, Files)>;

impl SnapshotStore {
    pub async fn take_back(
        &self,
        session: &SessionHandle,
        wish: Wish,
        on_clash: OnClash,
        is_dry: bool,
    ) -> Result<TakenBack> {
        if session.stored().await?.status == Status::Terminated {
            return Err(refused(Refusal::Terminated));
        }
        let snapshots = self.clone();
        let handle = session.clone();
        let work = move |writer| async move {
            snapshots.go_back(&handle, (!is_dry).then_some(&writer), wish, on_clash).await
        };
        session.command(work).await?
    }

    /// Without a writer, it only says what it would do.
    async fn go_back(
        &self,
        handle: &SessionHandle,
        writer: Option<&LogWriter>,
        wish: Wish,
        on_clash: OnClash,
    ) -> Result<TakenBack> {
        let effects = handle.sessions().effects();
        let mut head = handle.fold(u64::MAX).await?;
        if writer.is_some() {
            // No process may go on writing, and a shell's state would be that of the undone future.
            effects.retire(handle.id()).await;
        }
        if let Some((files, Some(found))) = head.files_to_restore() {
            // The last one failed or was killed half-way. Asking again means finishing it.
            let changes = self.difference(found.clone(), files.clone(), false).await?.changes;
            let mut finished = TakenBack { changes, ..TakenBack::default() };
            if let Some(writer) = writer {
                finished.not_restored = put_in_place(handle, writer, &mut head, true).await?;
                finished
                    .changes
                    .retain(|change| finished.not_restored.iter().all(|it| it.path != change.path));
                finished.undo = Some(self.redo_point(handle).await?);
            }
            if !matches!(wish, Wish::Rewind(..)) {
                finished.undo.iter().try_for_each(|&undo| check_restored(&finished.not_restored, undo))?;
                return Ok(finished);
            }
        }
        let timeline = Timeline::of(handle.store(), handle.id()).await?;
        let to = match wish {
            Wish::Undo(event) | Wish::Rewind(event, _) => entry(handle, event).await?.position,
            Wish::Redo => timeline.redoable().ok_or(HistoryError::NothingTo("redo"))?.to,
        };
        if matches!(wish, Wish::Undo(_)) && head.undone().contains(to + 1) {
            return Err(HistoryError::NothingTo("undo: that turn has been taken back already"));
        }
        let then = handle.fold(to + 1).await?;
        let (step, mut taken_back) = self.step(handle, &head, &then, &timeline, wish, on_clash).await?;
        let Some(writer) = writer else {
            return Ok(TakenBack { outside_effects: outside_effects(handle, to).await?, ..taken_back });
        };
        let found = step.found.clone();
        let (mut harness, rewound) =
            PreparedRewind::new(handle, head, then, step).await?.commit(writer, Vec::new()).await?;
        for (_, id) in found.iter().flat_map(roots).flatten() {
            self.local.forget_killed_work(&handle.id().to_string(), id);
        }
        let unrestored = put_in_place(handle, writer, &mut harness, false).await?;
        check_restored(&unrestored, rewound.undo)?;
        taken_back.changes.retain(|change| unrestored.iter().all(|it| it.path != change.path));
        taken_back.not_restored.extend(unrestored);
        Ok(TakenBack { undo: Some(rewound.undo), outside_effects: rewound.outside_effects, ..taken_back })
    }

    async fn step(
        &self,
        handle: &SessionHandle,
        head: &Harness,
        then: &Harness,
        timeline: &Timeline,
        wish: Wish,
        on_clash: OnClash,
    ) -> Result<(Step, TakenBack)> {
        let exact = match wish {
            Wish::Rewind(_, Extent::Everything) => match files_as_of(handle, then).await? {
                FilesAt::Untouched(_) => None,
                files => files.files()?,
            },
            _ => None,
        };
        let is_seen = timeline.last_saved().is_some() || head.is_running() || exact.is_some();
        let found = match is_seen && head.session().agent.harness.snapshots {
            true => handle.sessions().effects().snapshot(head.session()).await.map_err(HistoryError::Unsaved),
            false => return Ok((Step::unseen(), TakenBack::default())),
        };
        let found = match found {
            Err(_) if matches!(wish, Wish::Rewind(_, Extent::Conversation)) => {
                return Ok((Step::unseen(), TakenBack::default()));
            }
            found => found?,
        };
        let (by_others, mut contested) = self.without_killed_work(handle, &found, on_clash).await?;
        contested.retain(|_| matches!(wish, Wish::Undo(_)));
        let spans = match wish {
            Wish::Undo(_) => {
                let work = timeline.work_after(then.length() - 1).into_iter().map(|it| (it.before, it.after));
                work.chain(by_others.clone().map(|before| (before, found.clone()))).collect()
            }
            Wish::Redo => Vec::from_iter(timeline.redoable().and_then(|rewind| rewind.files.clone())),
            Wish::Rewind(..) => Vec::from_iter(exact.map(|files| (files, found.clone()))),
        };
        let manner = match (wish, on_clash) {
            (Wish::Rewind(..), _) => Manner::Exact,
            (_, OnClash::Overwrite) => Manner::Forced,
            (_, OnClash::Refuse | OnClash::KeepMine) => Manner::Gentle,
        };
        let snapshots = self.local.clone();
        let present = found.clone();
        let (files, mut taken_back) =
            off_thread(move || plan(&snapshots, &spans, &present, manner, on_clash, contested)).await?;
        taken_back.changes = self.difference(found.clone(), files.clone(), false).await?.changes;
        let is_in_place = files == found;
        Ok((
            Step { found: Some(found), by_others, files: Some(files), is_partial: true, is_in_place },
            taken_back,
        ))
    }

    /// With them come the files that were changed again after the kill.
    async fn without_killed_work(
        &self,
        handle: &SessionHandle,
        found: &Files,
        on_clash: OnClash,
    ) -> Result<(Option<Files>, Vec<PathBuf>)> {
        let snapshots = self.local.clone();
        let worker = handle.id().to_string();
        let found = found.clone();
        off_thread(move || {
            let mut contested = Vec::new();
            let mut without = roots(&found)?;
            for (root, id) in &mut without {
                if let Some(work) = snapshots.killed_work(&worker, *id, on_clash == OnClash::Overwrite)? {
                    contested.extend(work.contested.iter().map(|path| beneath(root, path)));
                    *id = work.before;
                }
            }
            Ok((Some(Files::from_iter(without)).filter(|without| *without != found), contested))
        })
        .await
    }

    /// The event to rewind to in order to undo the last rewind.
    async fn redo_point(&self, handle: &SessionHandle) -> Result<EventId> {
        let rewinds =
            handle.store().entries_of_kinds(handle.id(), &["session.rewound"], 0, usize::MAX).await?;
        let position = rewinds.last().map_or(1, |rewind| rewind.position) - 1;
        match handle.store().slice(handle.id(), position, position + 1).await?.pop() {
            Some(entry) => Ok(entry.id),
            None => last_event(handle).await,
        }
    }

    /// What the agent has changed since the event, without anyone else's changes.
    pub async fn work_since(&self, session: &SessionHandle, event: EventId) -> Result<Vec<Change>> {
        let timeline = Timeline::of(session.store(), session.id()).await?;
        let work = timeline.work_after(entry(session, event).await?.position);
        self.changes_in(work.into_iter().map(|work| (work.before, work.after)).collect()).await
    }

    /// What an undo that is told nothing more would take back of this session, and when that was done.
    pub async fn last_work(&self, session: &SessionHandle) -> Result<Option<(Timestamp, PastTurn)>> {
        let stored = session.stored().await?;
        let timeline = Timeline::of(session.store(), session.id()).await?;
        let mut at = (stored.status != Status::Idle || timeline.is_restoring()).then_some(stored.updated_at);
        let mut position = u64::MAX;
        for work in timeline.work_after(0).into_iter().rev() {
            if at.is_some() {
                break;
            }
            // One whose snapshots are gone is still the last, and undoing it says so.
            if !self.changes_in(vec![(work.before, work.after)]).await.is_ok_and(|it| it.is_empty()) {
                at = Some(work.at);
                position = work.covers;
            }
        }
        let Some(at) = at else { return Ok(None) };
        let turn = turns(session).await?.into_iter().rfind(|turn| turn.start < position);
        let last = last_event(session).await?;
        // The undo that has to be finished may have taken back the only turn.
        let unfinished = || PastTurn { prompt: String::new(), before: last, after: last, start: 0 };
        Ok(turn.or_else(|| timeline.is_restoring().then(unfinished)).map(|turn| (at, turn)))
    }

    /// When the rewind was made that a redo would take back.
    pub async fn last_rewind(&self, session: &SessionHandle) -> Result<Option<Timestamp>> {
        let timeline = Timeline::of(session.store(), session.id()).await?;
        let unfinished =
            if timeline.is_restoring() { Some(session.stored().await?.updated_at) } else { None };
        Ok(unfinished.or(timeline.redoable().map(|rewind| rewind.at)))
    }

    async fn changes_in(&self, spans: Spans) -> Result<Vec<Change>> {
        let snapshots = self.local.clone();
        off_thread(move || {
            let mut all = Vec::new();
            for (root, _) in spans.last().map(|(_, last)| roots(last)).transpose()?.unwrap_or_default() {
                let changes = snapshots.changes_in(&spans_at(&spans, root)?)?;
                all.extend(changes.into_iter().map(|it| Change { path: beneath(root, &it.path), ..it }));
            }
            Ok(all)
        })
        .await
    }
}

impl Step {
    /// For a directory that the session has never looked at, or cannot.
    fn unseen() -> Self {
        Self { found: None, by_others: None, files: None, is_partial: true, is_in_place: true }
    }
}

/// The files that are left of `present` once the spans are taken back. `clashes` has those that are known already.
fn plan(
    snapshots: &Snapshots,
    spans: &Spans,
    present: &Files,
    manner: Manner,
    on_clash: OnClash,
    mut clashes: Vec<PathBuf>,
) -> Result<(Files, TakenBack)> {
    let mut targets = Vec::new();
    let mut taken_back = TakenBack::default();
    for (root, id) in roots(present)? {
        let mut spans = spans_at(spans, root)?;
        if root == Files::GIT {
            // A fork has its parent's log, but may lie in another repository.
            let here = snapshots.directory_of(id)?;
            spans.retain(|span| snapshots.directory_of(span.before).is_ok_and(|there| there == here));
        }
        let plan = snapshots.plan(&spans, id, manner)?;
        targets.push((root, plan.target));
        clashes.extend(plan.clashes.iter().map(|path| beneath(root, path)));
        taken_back.not_restored.extend(plan.unrestored.into_iter().map(|it| unrestored(root, it)));
        taken_back.branches.extend(plan.branches);
    }
    match on_clash {
        OnClash::Refuse if !clashes.is_empty() => return Err(HistoryError::Clash(clashes)),
        OnClash::KeepMine => taken_back.not_restored.extend(clashes.into_iter().map(|path| Unrestored {
            path,
            why: "it was changed by others too".into(),
            is_failure: false,
        })),
        OnClash::Refuse | OnClash::Overwrite => {}
    }
    Ok((targets.into_iter().collect(), taken_back))
}

fn spans_at(spans: &Spans, root: &str) -> Result<Vec<Span>> {
    let at = |files: &Files| -> Result<Option<SnapshotId>> {
        Ok(roots(files)?.into_iter().find(|(known, _)| *known == root).map(|(_, id)| id))
    };
    let span = |(before, after): &(Files, Files)| {
        Ok(at(before)?.zip(at(after)?).map(|(before, after)| Span { before, after }))
    };
    spans.iter().map(span).filter_map(Result::transpose).collect()
}

/// A path of a snapshot, as it is shown.
pub(crate) fn beneath(root: &str, path: &Path) -> PathBuf {
    Path::new(root).iter().chain(path).collect()
}
