//! Tells one worker's changes to a directory from everyone else's: they are those made while it was at work, to
//! the paths that it [touched](crate::Touches) if those are known.

use std::{fs::File, io::Write, os::unix::fs::FileExt, sync::Arc, time::SystemTime};

use crate::{
    Directory, Look, ObjectId, Result, Scope, Since, SnapshotId, Snapshots, Span, about, lock, mark::Mark,
    take::open_small,
};

/// A claim is the hash of a worker's name, and a span.
type Claim = [[u8; 32]; 3];

pub struct Recorder {
    snapshots: Snapshots,
    directory: Directory,
    mark: Mark,
    /// Where the workers in the directory say what they have changed, and how much of that has been read.
    claims: Option<(File, u64)>,
    last: Option<SnapshotId>,
    /// Where the paths that were touched after the last snapshot begin.
    since_last: Option<Since>,
    by_others: Option<SnapshotId>,
    work: Option<Work>,
}

/// The worker's changes.
pub struct Recorded {
    pub before: SnapshotId,
    pub after: SnapshotId,
    /// Whether `before` has someone else's changes since the last snapshot that was [logged](Recorder::logged).
    pub by_others: bool,
}

#[derive(Clone)]
struct Work {
    start: SnapshotId,
    since: Option<Since>,
    clock: Arc<File>,
}

impl Snapshots {
    /// The directory's owner is the worker.
    pub fn recorder(&self, directory: Directory) -> Recorder {
        Recorder {
            snapshots: self.clone(),
            mark: Mark::new(&self.0, &directory.owner, &directory.path),
            directory,
            claims: None,
            last: None,
            since_last: None,
            by_others: None,
            work: None,
        }
    }

    /// Tells those who are at work in the directory that these changes are its owner's.
    pub(crate) fn claim(&self, directory: &Directory, Span { before, after }: Span) {
        if before != after && directory.scope == Scope::Users {
            let claim: Claim = [ObjectId::of(directory.owner.as_bytes()).0, before.0, after.0];
            let claims = open_small(&self.0.file_about("claims", &directory.path), true);
            claims.and_then(|mut claims| claims.write_all(claim.as_flattened())).ok();
        }
    }
}

impl Recorder {
    /// The worker is about to make changes. `was_at_work` is asked if there are any since its last snapshot.
    /// Gives the snapshot that it took, unless the worker is at work already.
    pub fn begin(
        &mut self,
        now: Option<Since>,
        was_at_work: impl FnOnce() -> bool,
    ) -> Result<Option<SnapshotId>> {
        if self.work.is_some() {
            return Ok(None);
        }
        let found = self.snapshots.take(&self.directory, Look::Quick)?;
        let (start, since) = match self.last {
            Some(last) if last == found => (last, now),
            Some(last) if was_at_work() => (last, self.since_last.clone()),
            last => {
                let killed = || self.snapshots.killed_work(&self.directory.owner, found, false);
                let (start, since) = match last.is_none().then(killed).transpose()?.flatten() {
                    Some(killed) => (killed.before, now.and(Some(killed.since))),
                    None => (found, now),
                };
                self.by_others.get_or_insert(start);
                self.unread_claims();
                (start, since)
            }
        };
        let clock = self
            .mark
            .set(Some([start, self.last.unwrap_or(start)]), since.as_ref())
            .and_then(File::try_clone);
        let clock = Arc::new(clock.map_err(about(&self.mark.path))?);
        let watch = self.snapshots.0.watches.find(&self.directory.path).unwrap_or_default();
        match &lock(&watch).journal {
            Some(journal) => journal.keep_time_in(&clock),
            // Then any file that is found changed after a kill may be the worker's.
            None => (&*clock).write_all(&[0]).unwrap_or(()),
        }
        self.work = Some(Work { start, since, clock });
        Ok(Some(found))
    }

    /// Takes a snapshot. `goes_on` is asked whether the worker is still at work.
    pub fn end(
        &mut self,
        look: Look,
        now: Option<Since>,
        was_at_work: impl FnOnce() -> bool,
        goes_on: impl FnOnce() -> bool,
    ) -> Result<Recorded> {
        let found = self.begin(now.clone(), was_at_work)?;
        let mut work = self.work.clone().expect("it has begun");
        let goes_on = goes_on();
        let after = match look {
            Look::Quick if work.since.as_ref().is_some_and(Since::has_linked) => {
                self.snapshots.take(&self.directory, Look::Thorough)?
            }
            Look::Quick if let Some(found) = found => found,
            _ => self.snapshots.take(&self.directory, look)?,
        };
        work.clock.set_modified(SystemTime::now()).ok();
        // Where two were at work at once, a change is that of the one who finished first.
        let me = ObjectId::of(self.directory.owner.as_bytes());
        let start = work.start;
        for [worker, before, after] in self.unread_claims().into_iter().map(|claim| claim.map(ObjectId)) {
            if worker != me {
                let replayed = self.snapshots.replay(Span { before, after }, work.start);
                work.start = replayed.map_or(work.start, |plan| plan.target);
            }
        }
        if let Some(since) = &work.since {
            let span = Span { before: work.start, after };
            work.start = self.snapshots.with_untouched(&self.directory.path, span, since)?;
        }
        if work.start != start {
            self.by_others = Some(work.start);
        }
        self.snapshots.claim(&self.directory, Span { before: work.start, after });
        self.last = Some(after);
        self.since_last.clone_from(&now);
        let before = self.by_others.unwrap_or(work.start);
        self.work = goes_on.then_some(Work { start: after, since: now, ..work });
        Ok(Recorded { before, after, by_others: self.by_others.is_some() })
    }

    /// The last snapshot is in a log.
    pub fn logged(&mut self) {
        self.by_others = None;
        let work = self.work.as_ref();
        self.mark.set(work.map(|work| [work.start; 2]), work.and_then(|work| work.since.as_ref())).ok();
    }

    fn unread_claims(&mut self) -> Vec<Claim> {
        const MOST_BYTES: u64 = 1 << 20;
        if self.claims.is_none() {
            let file = open_small(&self.snapshots.0.file_about("claims", &self.directory.path), true).ok();
            let oversized = file.iter().filter(|file| file.metadata().is_ok_and(|it| it.len() > MOST_BYTES));
            oversized.for_each(|file| file.set_len(0).unwrap_or(()));
            self.claims = file.map(|file| (file, u64::MAX));
        }
        let Some((file, read)) = &mut self.claims else { return Vec::new() };
        let length = file.metadata().map_or(0, |it| it.len());
        let start = std::mem::replace(read, length).min(length);
        let mut claims = vec![Claim::default(); (length - start) as usize / size_of::<Claim>()];
        let bytes = claims.as_flattened_mut().as_flattened_mut();
        if file.read_exact_at(bytes, start).is_ok() { claims } else { Vec::new() }
    }
}
