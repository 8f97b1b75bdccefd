//! Makes each stopped call in its caller's place, as far as the rules allow.

use std::{
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    time::Duration,
};

use rustix::{
    fs::{
        AtFlags, CWD, FileType, MemfdFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps, chmodat, fchmod,
        fstat, ftruncate, linkat, makedev, memfd_create, mkdirat, mknodat, openat, renameat_with, symlinkat,
        unlinkat, utimensat,
    },
    io::{Errno, Result},
    process::chdir,
};

use super::{
    Answer, HERE,
    caller::{Caller, Place, Target, kind_of, path_of},
    checkout::Checkouts,
    content::{self, Verdict},
    drafts::Drafts,
    listener, notice, refuse,
    rules::{Kind, Rules, is_git_directory, is_inside_git_directory, is_named, refuse_link},
    sockets::{self, Address, Sockets},
    touches,
};

const NO_LINKS: &str =
    "git would act on it outside the sandbox, so it can only be a plain file with one name";

pub(super) struct Files {
    rules: Rules,
    drafts: Drafts,
    pub(super) sockets: Sockets,
    checkouts: Option<Checkouts>,
    own_umask: Mode,
    /// Whether this thread can change its directory without changing the hand's.
    has_own_directory: bool,
}

impl Files {
    pub(super) fn new(rules: Rules, scratch: &Path, own_umask: Mode) -> Self {
        let checkouts = rules.guard.checkout.clone().map(|checkout| Checkouts::new(checkout, scratch));
        let sockets = Sockets::new(&rules.guard);
        Self { rules, drafts: Drafts::default(), sockets, checkouts, own_umask, has_own_directory: false }
    }

    pub(super) fn on_this_thread(self) -> Self {
        Self { has_own_directory: listener::take_own_directory(), ..self }
    }

    pub(super) fn land_drafts(&mut self) {
        self.drafts.land(&self.rules);
    }

    pub(super) fn patience(&self) -> Option<Duration> {
        self.drafts.patience()
    }

    pub(super) fn open(
        &mut self,
        caller: Caller,
        directory: u64,
        path: u64,
        flags: OFlags,
        mode: Mode,
    ) -> Result<Answer> {
        if flags.contains(OFlags::PATH) {
            return Ok(Answer::Continue);
        }
        let place = caller.place(directory, path)?;
        if flags.contains(OFlags::CREATE) && place.name.as_bytes().ends_with(b"/") {
            return Err(Errno::ISDIR);
        }
        let target = match flags.contains(OFlags::NOFOLLOW) || flags.contains(OFlags::CREATE | OFlags::EXCL) {
            true => {
                let found = place.kind().ok();
                Target::Named(place, found)
            }
            false => caller.follow(place)?,
        };
        let (place, found) = match target {
            Target::Named(place, found) => (place, found),
            Target::Unnamed(file) => return reopen(caller, file, flags),
        };
        match found {
            Some(_) if flags.contains(OFlags::CREATE | OFlags::EXCL) => Err(Errno::EXIST),
            Some(FileType::Symlink) => Err(Errno::LOOP),
            Some(FileType::Directory) if flags.contains(OFlags::TMPFILE) => {
                self.open_plain(caller, &place, flags, Some(mode))
            }
            Some(FileType::Directory) => Err(Errno::ISDIR),
            Some(FileType::RegularFile) => self.open_regular(caller, place, flags, None),
            None if flags.contains(OFlags::CREATE) => self.open_regular(caller, place, flags, Some(mode)),
            None => Err(place.stat().err().unwrap_or(Errno::NOENT)),
            Some(_) => reopen(caller, place.hold()?, flags),
        }
    }

    /// `mode` is that of a new file.
    fn open_regular(
        &mut self,
        caller: Caller,
        place: Place,
        flags: OFlags,
        mode: Option<Mode>,
    ) -> Result<Answer> {
        if self.rules.is_regenerated(&place.path) {
            return Ok(Answer::Opened(memfd_create("unused", MemfdFlags::CLOEXEC)?, flags));
        }
        if mode.is_some()
            && content::has_lfs_hooks_name(&place.path)
            && self.rules.kind(&place.path) == Some(Kind::Hook)
        {
            let mode = mode.unwrap_or(Mode::empty()) - caller.umask()?;
            return Ok(Answer::Opened(self.drafts.open(place, Kind::Hook, flags, mode)?, flags));
        }
        if mode.is_some() {
            touches::add(&place.path)
        } else {
            touches::add_reopened(&place.path)
        }
        self.check_change(caller, &place)?;
        let Some(kind) = self.rules.kind(&place.path) else {
            let opened = self.open_plain(caller, &place, flags, mode)?;
            self.checkouts.iter_mut().for_each(|checkouts| checkouts.note_created(caller, &place.path));
            return Ok(opened);
        };
        let masked = mode.unwrap_or(Mode::from_raw_mode(0o777)) - caller.umask()?;
        // Even an empty one would make its repository useless.
        if kind == Kind::CommonDirectory
            && let Some(why) = self.rules.judge(kind, &place.path, &[], b"../..").objection
        {
            return refuse(&place.path, &why);
        }
        if kind == Kind::Hook {
            let disabled = self.disable_hook(&place, masked)?;
            touches::add(&disabled.path);
            return self.open_plain(caller, &disabled, (flags | OFlags::CREATE) - OFlags::EXCL, Some(masked));
        }
        Ok(Answer::Opened(self.drafts.open(place, kind, flags, masked)?, flags))
    }

    fn open_plain(&self, caller: Caller, place: &Place, flags: OFlags, mode: Option<Mode>) -> Result<Answer> {
        let (mode, mended) =
            mode.map_or(Ok((Mode::from_raw_mode(0o666), None)), |mode| self.modes(caller, mode))?;
        let file = openat(
            &place.directory,
            &place.name,
            flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC,
            mode,
        )?;
        mended.into_iter().for_each(|mode| _ = fchmod(&file, mode));
        Ok(Answer::Opened(file, flags))
    }

    pub(super) fn truncate(&mut self, caller: Caller, path: u64, length: u64) -> Result<()> {
        match self.open(caller, HERE, path, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())? {
            Answer::Opened(file, _) => ftruncate(file, length),
            _ => Err(Errno::INVAL),
        }
    }

    pub(super) fn make_directory(&mut self, caller: Caller, place: Place, mode: Mode) -> Result<()> {
        if place.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        touches::add(&place.path);
        self.note(caller, &place)?;
        self.rules.before_coming(&place.path)?;
        let (mode, mended) = self.modes(caller, mode)?;
        mkdirat(&place.directory, &place.name, mode)?;
        mend(&place, mended)
    }

    pub(super) fn make_node(&mut self, caller: Caller, place: Place, kind_and_mode: u32) -> Result<()> {
        self.before_making(caller, &place)?;
        let kind = match FileType::from_raw_mode(kind_and_mode) {
            FileType::Unknown => FileType::RegularFile,
            FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
            kind => kind,
        };
        let (mode, mended) = self.modes(caller, Mode::from_raw_mode(kind_and_mode))?;
        mknodat(&place.directory, &place.name, kind, mode, 0)?;
        mend(&place, mended)
    }

    /// A socket can pass for a repository's `refs` or `objects`.
    pub(super) fn bind(&mut self, caller: Caller, descriptor: u64, address: &Address) -> Result<Answer> {
        let path = address.path();
        let place = path.map(|path| caller.place_of(HERE, path)).transpose()?;
        if let Some(place) = &place {
            self.before_making(caller, place)
                .map_err(|error| if error == Errno::EXIST { Errno::ADDRINUSE } else { error })?;
        }
        let socket = match caller.socket(descriptor) {
            Err(Errno::PERM | Errno::NOSYS) if !sockets::can_be_taken() => return Ok(Answer::Continue),
            socket => socket?,
        };
        let (Some(place), Some(path)) = (&place, path) else {
            return listener::bind(&socket, &address.0).map(|()| Answer::Done);
        };
        // A socket tells its path as it was given, so that is kept if it means the same to this thread.
        let is_reached =
            path.is_absolute() || self.has_own_directory && chdir(format!("/proc/{}/cwd", caller.0)).is_ok();
        let parent = Path::new(".").join(path).parent().and_then(|up| up.canonicalize().ok());
        let is_same = is_reached && parent.as_deref() == place.path.parent();
        let path = if is_same { path.to_owned() } else { path_of(&place.directory).join(&place.name) };
        let (mode, mended) = self.modes(caller, Mode::from_raw_mode(fstat(&socket)?.st_mode))?;
        fchmod(&socket, mode)?;
        listener::bind(&socket, &Address::of(&path).0)?;
        self.sockets.note_bound(place)?;
        mend(place, mended).map(|()| Answer::Done)
    }

    pub(super) fn symlink(&mut self, caller: Caller, target: &Path, place: Place) -> Result<()> {
        // So `git init` finds out that links work.
        let is_test = target == "testing" && place.name.len() == 7 && place.name.as_bytes().starts_with(b"t");
        self.before_making(caller, &place)?;
        if !is_test {
            check_link(&place)?;
        }
        symlinkat(target, &place.directory, &place.name)
    }

    pub(super) fn link(&mut self, caller: Caller, from: Target, to: Place) -> Result<()> {
        let found = match &from {
            // Programs then copy it.
            Target::Named(from, _)
                if self.rules.kind(&from.path).is_some() || self.rules.is_frozen(&from.path) =>
            {
                return Err(Errno::PERM);
            }
            Target::Named(_, found) => found.ok_or(Errno::NOENT)?,
            Target::Unnamed(file) => kind_of(&fstat(file)?),
        };
        self.before_making(caller, &to)?;
        if found == FileType::Symlink {
            check_link(&to)?;
        }
        match from {
            Target::Named(from, _) => {
                linkat(from.directory, from.name, to.directory, to.name, AtFlags::empty())
            }
            Target::Unnamed(file) => {
                linkat(CWD, path_of(&file), to.directory, to.name, AtFlags::SYMLINK_FOLLOW)
            }
        }
    }

    pub(super) fn unlink(&mut self, caller: Caller, place: Place) -> Result<()> {
        if place.kind()? == FileType::Directory {
            return Err(Errno::ISDIR);
        }
        if self.rules.is_regenerated(&place.path) {
            return Ok(());
        }
        self.before_removal(caller, &place)?;
        self.drafts.take(&place);
        unlinkat(&place.directory, &place.name, AtFlags::empty())
    }

    pub(super) fn rename(
        &mut self,
        caller: Caller,
        from: Place,
        to: Place,
        flags: RenameFlags,
    ) -> Result<()> {
        let found = from.stat()?;
        if flags.contains(RenameFlags::NOREPLACE) && to.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        self.before_change(caller, &to)?;
        self.before_removal(caller, &from)?;
        if kind_of(&found) == FileType::Directory {
            touches::add_moved(&from.path, &to.path);
        }
        if flags.contains(RenameFlags::EXCHANGE) {
            if to.kind()? == FileType::Directory {
                touches::add_moved(&to.path, &from.path);
            }
            self.rules.check_removal(&to.path)?;
            self.check_move(&to, &from)?;
        } else if let Some(kind) =
            self.rules.kind(&to.path).filter(|_| kind_of(&found) == FileType::RegularFile)
        {
            self.replace(&from, &to, kind)?;
            // Git goes by an index's time to tell which files may have changed unseen.
            let then = Timespec { tv_sec: found.st_mtime, tv_nsec: found.st_mtime_nsec as _ };
            let times = Timestamps { last_access: then, last_modification: then };
            utimensat(&to.directory, &to.name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
            return unlinkat(&from.directory, &from.name, AtFlags::empty());
        }
        self.check_move(&from, &to)?;
        // A draft stays behind, since it was to be judged for another place.
        if let Some(written) = self.drafts.take(&from) {
            content::write(&to, &written?, Mode::from_raw_mode(found.st_mode))?;
            return unlinkat(&from.directory, &from.name, AtFlags::empty());
        }
        renameat_with(&from.directory, &from.name, &to.directory, &to.name, flags)
    }

    /// Gives a guarded file the content of another, as git does to change one.
    fn replace(&mut self, from: &Place, to: &Place, kind: Kind) -> Result<()> {
        let (stored, mode) = content::read(from)?;
        let new = self.drafts.take(from).unwrap_or(Ok(stored))?;
        if kind == Kind::Hook {
            return content::write(&self.disable_hook(to, mode)?, &new, mode);
        }
        let (old, _) = if kind == Kind::Index { None } else { content::read_if_there(to)? }.unzip();
        match self.rules.judge(kind, &to.path, &old.unwrap_or_default(), &new) {
            Verdict { allowed: Some(allowed), objection: None } => content::write(to, &allowed, mode),
            Verdict { objection, .. } => refuse(&to.path, &objection.unwrap_or_default()),
        }
    }

    /// Leaves a new hook empty, so that copying a repository works, and says where its content goes.
    fn disable_hook(&self, hook: &Place, mode: Mode) -> Result<Place> {
        let disabled = content::disabled(hook)?;
        let is_taken = content::read_if_there(hook)?.is_some_and(|(old, _)| !old.is_empty());
        if is_taken || self.rules.kind(&disabled.path).is_some() {
            return refuse(&hook.path, "the user's git would run it outside the sandbox");
        }
        notice(format!(
            "a hook would run outside the sandbox, so in {} each new one is empty, and its content is in NAME.disabled",
            hook.path.parent().unwrap_or(&hook.path).display()
        ));
        content::write(hook, &[], mode).map(|()| disabled)
    }

    fn check_move(&self, from: &Place, to: &Place) -> Result<()> {
        match from.kind()? {
            FileType::Directory if from.path.as_os_str().is_empty() => return Err(Errno::NAMETOOLONG),
            FileType::Directory => {}
            _ if self.rules.kind(&to.path).is_some() => return refuse(&to.path, NO_LINKS),
            FileType::Symlink => return check_link(to),
            _ => return Ok(()),
        }
        if is_named(&to.path, ".git") && !is_git_directory(&from.path, "".as_ref()) {
            self.rules.disarm(&from.path)?;
        }
        self.rules.check_move(&from.path, &to.path)
    }

    /// Before anything but a directory or an opened file gets a new name.
    fn before_making(&mut self, caller: Caller, place: &Place) -> Result<()> {
        if place.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        if self.rules.kind(&place.path).is_some() {
            return refuse(&place.path, NO_LINKS);
        }
        self.before_change(caller, place)
    }

    fn before_change(&mut self, caller: Caller, place: &Place) -> Result<()> {
        touches::add(&place.path);
        self.check_change(caller, place)
    }

    fn check_change(&mut self, caller: Caller, place: &Place) -> Result<()> {
        self.note(caller, place)?;
        self.rules.check_change(&place.path)?;
        self.rules.before_coming(&place.path)
    }

    fn before_removal(&mut self, caller: Caller, place: &Place) -> Result<()> {
        touches::add(&place.path);
        self.note(caller, place)?;
        self.rules.check_removal(&place.path)
    }

    fn note(&mut self, caller: Caller, place: &Place) -> Result<()> {
        self.checkouts
            .iter_mut()
            .try_for_each(|checkouts| checkouts.before_change(&self.rules, caller, &place.path))
    }

    /// The mode to make something with, and the one to give it afterwards if the hand's own umask takes too much.
    fn modes(&self, caller: Caller, mode: Mode) -> Result<(Mode, Option<Mode>)> {
        let umask = caller.umask()?;
        let wanted = mode - umask;
        Ok((mode - (umask - self.own_umask), wanted.intersects(self.own_umask).then_some(wanted)))
    }
}

fn mend(place: &Place, mode: Option<Mode>) -> Result<()> {
    mode.map_or(Ok(()), |mode| chmodat(&place.directory, &place.name, mode, AtFlags::empty()))
}

fn check_link(place: &Place) -> Result<()> {
    if is_named(&place.path, ".git") || is_inside_git_directory(&place.path) {
        refuse_link(&place.path)
    } else {
        Ok(())
    }
}

/// Opens a device, a pipe or a file that has no name.
fn reopen(caller: Caller, file: OwnedFd, flags: OFlags) -> Result<Answer> {
    let found = fstat(&file)?;
    if kind_of(&found) == FileType::RegularFile && found.st_nlink > 0 {
        touches::add_unnamed(&file);
    }
    let path = match kind_of(&found) {
        FileType::Fifo if flags & OFlags::RWMODE != OFlags::RDWR && !flags.contains(OFlags::NONBLOCK) => {
            return Ok(Answer::Pipe(file, flags));
        }
        FileType::CharacterDevice if found.st_rdev == makedev(5, 0) => caller.terminal()?,
        // Which terminals it belongs to goes by the directory that it is opened in.
        FileType::CharacterDevice if found.st_rdev == makedev(5, 2) => "/dev/ptmx".into(),
        _ => path_of(&file),
    };
    let own = (flags | OFlags::NOCTTY | OFlags::CLOEXEC) - OFlags::NOFOLLOW - OFlags::CREATE;
    Ok(Answer::Opened(rustix::fs::open(path, own, Mode::empty())?, flags))
}
