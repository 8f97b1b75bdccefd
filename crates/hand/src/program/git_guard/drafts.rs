//! A program that opens a guarded file to write gets a draft in memory. What it writes there is judged, and then lands.

use std::{
    fs::{self, File},
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use rustix::{
    fs::{AtFlags, FlockOperation, MemfdFlags, Mode, OFlags, flock, memfd_create, unlinkat},
    io::{Errno, Result},
};

use super::{
    caller::{Place, path_of},
    content::{self, Verdict},
    errno, notice,
    rules::{Kind, Rules},
    touches,
};

const MOST: usize = 256;

#[derive(Default)]
pub(super) struct Drafts(Vec<Draft>);

struct Draft {
    place: Place,
    kind: Kind,
    file: OwnedFd,
    opened: Instant,
    /// Only then does the harmless part land alone, as when a repository is copied.
    was_empty: bool,
    /// What was last judged, and why not all of that landed.
    judged: (Vec<u8>, Option<String>),
}

impl Drafts {
    /// The file itself is made at once, so that it can be looked at and its mode be set.
    pub(super) fn open(&mut self, place: Place, kind: Kind, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let old = match content::read_if_there(&place)? {
            Some(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => return Err(Errno::EXIST),
            Some(_) if kind == Kind::Lock => return Err(Errno::ACCESS),
            Some((old, _)) => old,
            None if flags.contains(OFlags::CREATE) => content::create(&place, mode).map(|()| Vec::new())?,
            None => return Err(Errno::NOENT),
        };
        self.0.retain(|draft| draft.place.path != place.path);
        if self.0.len() == MOST {
            return Err(Errno::NFILE);
        }
        let file = memfd_create("draft", MemfdFlags::CLOEXEC)?;
        fs::write(path_of(&file), &old).map_err(errno)?;
        let passed = flags & (OFlags::RWMODE | OFlags::APPEND | OFlags::TRUNC);
        let theirs = rustix::fs::open(path_of(&file), passed | OFlags::CLOEXEC, Mode::empty())?;
        // The lock is freed when the last copy of that descriptor is closed.
        flock(&theirs, FlockOperation::NonBlockingLockExclusive)?;
        self.0.push(Draft {
            place,
            kind,
            file,
            opened: Instant::now(),
            was_empty: old.is_empty(),
            judged: (old, None),
        });
        Ok(theirs)
    }

    /// What was written to a file that is now renamed or removed.
    pub(super) fn take(&mut self, place: &Place) -> Option<Result<Vec<u8>>> {
        let index = self.0.iter().position(|draft| draft.place.path == place.path)?;
        Some(self.0.remove(index).content())
    }

    pub(super) fn land(&mut self, rules: &Rules) {
        self.0.retain_mut(|draft| {
            if draft.kind == Kind::Lock {
                return draft.place.stat().is_ok();
            }
            let is_closed = flock(&draft.file, FlockOperation::NonBlockingLockExclusive).is_ok();
            if let Err(error) = draft.land(rules, is_closed) {
                draft.judged.1 = Some(error.to_string());
            }
            if is_closed && let Some(why) = &draft.judged.1 {
                notice(format!("{} was not written as it was given: {why}", draft.place.path.display()));
                if draft.was_empty && draft.place.stat().is_ok_and(|found| found.st_size == 0) {
                    touches::add(&draft.place.path);
                    let _ = unlinkat(&draft.place.directory, &draft.place.name, AtFlags::empty());
                }
            }
            !is_closed
        });
    }

    /// How long the drafts may go without a look. A program may read back what it has just written.
    pub(super) fn patience(&self) -> Option<Duration> {
        let waiting = self.0.iter().filter(|draft| draft.kind != Kind::Lock);
        waiting
            .map(|draft| draft.opened.elapsed().clamp(Duration::from_micros(100), Duration::from_secs(1)))
            .min()
    }
}

impl Draft {
    fn content(&self) -> Result<Vec<u8>> {
        content::read_all(File::open(path_of(&self.file)).map_err(errno)?)
    }

    fn land(&mut self, rules: &Rules, is_closed: bool) -> Result<()> {
        let new = self.content()?;
        // An open file is empty until its new content comes, which may yet be refused.
        if new == self.judged.0 || new.is_empty() && !is_closed {
            return Ok(());
        }
        let (old, mode) = content::read(&self.place)?;
        let Verdict { allowed, objection } = rules.judge(self.kind, &self.place.path, &old, &new);
        let allowed = allowed.filter(|_| objection.is_none() || self.was_empty);
        self.judged = (new, objection);
        allowed.map_or(Ok(()), |allowed| content::write(&self.place, &allowed, mode))
    }
}
