//! The paths of a directory that have changed, as inotify tells them, so that a snapshot need not walk it.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, SystemTime},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{
        inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        statfs,
    },
    io::Errno,
};

use crate::{
    lock,
    tree::{as_bytes, as_path},
};

/// Past this many paths, a walk is no slower.
const MOST_PATHS: usize = 100_000;

/// How often a [clock](Journal::keep_time_in) is set while nothing is heard.
pub(crate) const BEAT: Duration = Duration::from_millis(20);

/// What to look at in a folder.
pub(crate) enum Changed {
    All,
    Only(BTreeMap<Vec<u8>, Changed>),
}

pub(crate) struct Journal {
    shared: Arc<Shared>,
    /// Writing to it wakes the thread, and closing it ends that.
    alive: PipeWriter,
}

struct Shared {
    directory: PathBuf,
    inotify: OwnedFd,
    state: Mutex<State>,
}

struct State {
    /// By watch descriptor, relative to the directory.
    folders: HashMap<i32, PathBuf>,
    changed: Changed,
    paths: usize,
    /// Some changes will never be told.
    is_broken: bool,
    /// The device of the last folder whose file system was asked for.
    device: Option<u64>,
    clocks: Vec<Weak<File>>,
    /// Whether the thread waits with no limit.
    is_asleep: bool,
}

impl Journal {
    pub(crate) fn start(directory: &Path) -> io::Result<Self> {
        let state = State {
            folders: HashMap::new(),
            changed: Changed::nothing(),
            paths: 0,
            is_broken: false,
            device: None,
            clocks: Vec::new(),
            is_asleep: false,
        };
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let shared = Arc::new(Shared { directory: directory.to_owned(), inotify, state: state.into() });
        let (ended, alive) = io::pipe()?;
        let follower = shared.clone();
        thread::Builder::new().name("journal".into()).spawn(move || follower.follow(&ended))?;
        Ok(Self { shared, alive })
    }

    /// Call it before reading the folder, so that no change falls between. Says whether all changes will be told.
    pub(crate) fn watch(&self, folder: &Path, device: u64) -> bool {
        let events = WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::EXCL_UNLINK
            | WatchFlags::ONLYDIR
            | WatchFlags::DONT_FOLLOW;
        let path = self.shared.directory.join(folder);
        let mut state = lock(&self.shared.state);
        if state.device.replace(device) != Some(device) {
            state.is_broken |= !is_local(&path);
        }
        if !state.is_broken {
            match inotify::add_watch(&self.shared.inotify, &path, events) {
                Ok(watch) => _ = state.folders.insert(watch, folder.to_owned()),
                // Its parent tells of that.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(_) => state.is_broken = true,
            }
        }
        !state.is_broken
    }

    pub(crate) fn is_broken(&self) -> bool {
        lock(&self.shared.state).is_broken
    }

    /// What has changed since this was last asked.
    pub(crate) fn take(&self) -> Changed {
        let mut state = lock(&self.shared.state);
        state.read(&self.shared.inotify);
        state.paths = 0;
        std::mem::replace(&mut state.changed, Changed::nothing())
    }

    /// While the file is held, its time of modification is kept up to date, and each path that changes is added
    /// to it with a NUL. The empty path stands for any.
    pub(crate) fn keep_time_in(&self, file: &Arc<File>) {
        let mut state = lock(&self.shared.state);
        state.clocks.retain(|clock| clock.strong_count() > 0);
        state.clocks.push(Arc::downgrade(file));
        if std::mem::take(&mut state.is_asleep) {
            (&self.alive).write_all(&[0]).ok();
        }
    }
}

impl Shared {
    /// Keeps the kernel's short queue from overflowing.
    fn follow(&self, mut alive: &PipeReader) {
        let beat = Timespec { tv_sec: 0, tv_nsec: BEAT.subsec_nanos().into() };
        loop {
            let mut state = lock(&self.state);
            state.read(&self.inotify);
            state.is_asleep = state.clocks.iter().all(|clock| clock.strong_count() == 0);
            let patience = (!state.is_asleep).then_some(&beat);
            drop(state);
            thread::sleep(Duration::from_millis(2));
            let mut sources = [PollFd::new(&self.inotify, PollFlags::IN), PollFd::new(alive, PollFlags::IN)];
            let is_called = poll(&mut sources, patience).is_ok() && !sources[1].revents().is_empty();
            if is_called && matches!(alive.read(&mut [0; 8]), Ok(0)) {
                return;
            }
        }
    }
}

impl State {
    fn read(&mut self, inotify: &OwnedFd) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        let mut heard = Vec::new();
        while let Ok(event) = events.next() {
            let mut is_lost = event.events().contains(ReadFlags::QUEUE_OVERFLOW) || self.paths > MOST_PATHS;
            if event.events().contains(ReadFlags::IGNORED) {
                // No parent tells of the directory itself.
                is_lost |= self.folders.remove(&event.wd()).is_some_and(|path| path.as_os_str().is_empty());
            } else if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let names = folder.iter().map(|name| name.as_bytes()).chain([name.to_bytes()]);
                if self.changed.add(names) {
                    self.paths += 1;
                    heard.extend(as_bytes(&folder.join(as_path(name.to_bytes()))).iter().chain(&[0]));
                }
            }
            if is_lost && !matches!(self.changed, Changed::All) {
                heard.push(0);
                self.changed = Changed::All;
            }
        }
        for clock in self.clocks.iter().filter_map(Weak::upgrade) {
            (&*clock).write_all(&heard).and_then(|()| clock.set_modified(SystemTime::now())).ok();
        }
    }
}

impl Changed {
    fn nothing() -> Self {
        Self::Only(BTreeMap::new())
    }

    pub(crate) fn is_nothing(&self) -> bool {
        matches!(self, Self::Only(names) if names.is_empty())
    }

    /// Says whether the path is new here.
    fn add<'a>(&mut self, mut path: impl Iterator<Item = &'a [u8]>) -> bool {
        let Self::Only(names) = self else { return false };
        match path.next() {
            Some(name) => names.entry(name.to_vec()).or_insert_with(Self::nothing).add(path),
            None => {
                *self = Self::All;
                true
            }
        }
    }
}

/// Whether every change to this file system goes through this kernel.
fn is_local(path: &Path) -> bool {
    const EXT: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const ZFS: u32 = 0x2fc1_2fc1;
    const F2FS: u32 = 0xf2f5_2010;
    const BCACHEFS: u32 = 0xca45_1a4e;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794c_7630;
    const ECRYPTFS: u32 = 0xf15f;
    let known = [EXT, XFS, BTRFS, ZFS, F2FS, BCACHEFS, TMPFS, OVERLAY, ECRYPTFS];
    statfs(path).is_ok_and(|found| known.contains(&(found.f_type as u32)))
}
