//! A git command that would have to change a file which the sandbox may not, as from a subdirectory, changes nothing.
//!
//! Git itself would skip such files, succeed, and leave a branch whose next commit reverts them. So while it holds
//! the index's lock, what it does to the working directory is noted. At its first forbidden write, all that is taken
//! back, and it is refused the new index.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use reinsman_hand::Checkout;
use rustix::{
    fs::{Mode, OFlags},
    io::{Errno, Result},
};

use super::{caller::Caller, errno, notice, rules::Rules};

const STASHED: &str = "changed no tracked file. The stash was made all the same. If it took untracked files, bring them \
    back with `git restore --overlay --source stash^3 -- .`";

pub(super) struct Checkouts {
    checkout: Checkout,
    scratch: PathBuf,
    current: Option<Attempt>,
}

struct Attempt {
    git: Caller,
    has_failed: bool,
    /// What stood at each path before a change, in the order of the changes.
    before: Vec<(PathBuf, Before)>,
    /// The contents of those files, one after the other.
    contents: Option<File>,
}

enum Before {
    Nothing,
    Link(PathBuf),
    File { start: u64, metadata: fs::Metadata },
}

impl Checkouts {
    pub(super) fn new(checkout: Checkout, scratch: &Path) -> Self {
        Self { checkout, scratch: scratch.into(), current: None }
    }

    pub(super) fn note_created(&mut self, git: Caller, path: &Path) {
        if path == self.checkout.git_directory.join("index.lock") {
            self.current = Some(Attempt { git, has_failed: false, before: Vec::new(), contents: None });
        }
    }

    /// Call it before a path is made, replaced or removed.
    pub(super) fn before_change(&mut self, rules: &Rules, caller: Caller, path: &Path) -> Result<()> {
        let Checkout { top, writable, git_directory } = &self.checkout;
        let Some(attempt) = self.current.as_mut().filter(|attempt| attempt.git == caller) else {
            return Ok(());
        };
        let is_in_tree =
            path.starts_with(top) && !path.starts_with(top.join(".git")) && !path.starts_with(git_directory);
        // Removing the lock ends the attempt. So does renaming it, which is asked about after the index.
        if path == git_directory.join("index.lock") {
            self.current = None;
            return Ok(());
        } else if attempt.has_failed && (is_in_tree || path == git_directory.join("index")) {
            return Err(Errno::ROFS);
        } else if !is_in_tree {
            return Ok(());
        } else if path.starts_with(writable) && !rules.is_frozen(path) {
            return attempt.note(path, &self.scratch).map_err(errno);
        }
        attempt.has_failed = true;
        let outcome = match attempt.take_back(rules) {
            Ok(()) if is_part_of_stash(caller) => STASHED.into(),
            Ok(()) => "changed no file".into(),
            Err(error) => format!("was stopped half-way ({error})"),
        };
        notice(format!(
            "git would have had to change {}, which you cannot, so it {outcome}. Ask the user to run that command",
            path.display()
        ));
        Err(Errno::ROFS)
    }
}

/// `git stash` has other gits remove the untracked files, and only then reset the rest.
fn is_part_of_stash(git: Caller) -> bool {
    let parent = git.status("PPid:", 10).unwrap_or_default();
    let command = fs::read(format!("/proc/{parent}/cmdline")).unwrap_or_default();
    command.split(|byte| *byte == 0).any(|word| word == b"stash")
}

impl Attempt {
    fn note(&mut self, path: &Path, scratch: &Path) -> io::Result<()> {
        let before = match fs::symlink_metadata(path) {
            Ok(metadata) if metadata.is_symlink() => Before::Link(fs::read_link(path)?),
            Ok(metadata) if metadata.is_file() => {
                let unnamed = || {
                    rustix::fs::open(scratch, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR)
                };
                let contents = match &mut self.contents {
                    Some(contents) => contents,
                    none => none.insert(unnamed()?.into()),
                };
                let start = contents.stream_position()?;
                io::copy(&mut File::open(path)?, contents)?;
                Before::File { start, metadata }
            }
            Ok(_) => return Ok(()),
            Err(_) => Before::Nothing,
        };
        self.before.push((path.into(), before));
        Ok(())
    }

    fn take_back(&mut self, rules: &Rules) -> io::Result<()> {
        for (path, before) in self.before.drain(..).rev() {
            // Something else may have changed the way there.
            if !rules.leave_alone(&path) {
                return Err(io::Error::other(format!("{} is guarded", path.display())));
            }
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
            if !matches!(before, Before::Nothing) {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
            }
            match (before, &self.contents) {
                (Before::Link(target), _) => symlink(target, path)?,
                (Before::File { start, metadata }, Some(contents)) => {
                    let mut file = File::create_new(path)?;
                    (&*contents).seek(SeekFrom::Start(start))?;
                    io::copy(&mut contents.take(metadata.len()), &mut file)?;
                    file.set_permissions(metadata.permissions())?;
                    file.set_modified(metadata.modified()?)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
