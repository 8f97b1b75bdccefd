//! Lists a directory without reading its files.

use std::{
    cell::OnceCell,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::{
    fs::{AtFlags, FileType, RawDir, Stat, readlinkat, stat, statat},
    io::Errno,
};

use crate::{
    Content, Entry, Error, MAX_BYTES, MAX_ENTRIES, MAX_FILE_BYTES, Reason, Result, Scope, about,
    folder::Folder, tracked::Tracked,
};

/// Differs if a file may have changed. Zero is the stamp of one that could change without a sign.
pub(crate) type Stamp = u64;

pub(crate) struct Scan<'a> {
    root: &'a Folder,
    scope: Scope,
    /// The device and inode of the data directory, which may lie inside.
    data_dir: Option<(u64, u64)>,
    began_ms: i64,
    /// The rules of each folder above the one being listed that has any.
    rules: Vec<Gitignore>,
    tracked: OnceCell<Tracked>,
    bytes: u64,
    /// Files have no chunks yet.
    found: Vec<(Entry, Stamp)>,
}

impl<'a> Scan<'a> {
    pub(crate) fn run(root: &'a Folder, scope: Scope, data_dir: &Path) -> Result<Vec<(Entry, Stamp)>> {
        let data_dir = stat(data_dir).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let began_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut scan = Self {
            root,
            scope,
            data_dir,
            began_ms,
            rules: Default::default(),
            tracked: Default::default(),
            bytes: 0,
            found: Default::default(),
        };
        let top = Path::new("");
        if scope == Scope::Users {
            scan.rules.extend(scan.read_rules(top, ".git/info/exclude"));
        }
        let children = scan.children(top).map_err(about(top))?;
        scan.descend(children, 0)?;
        Ok(scan.found)
    }

    fn descend(&mut self, children: Vec<(Entry, Stamp)>, depth: usize) -> Result<()> {
        const DEEPEST: usize = 256;
        for (mut entry, stamp) in children {
            let rules = self.rules.len();
            let mut inside = Vec::new();
            if let Content::Folder { .. } = entry.content {
                match self.children(entry.path()) {
                    Ok(children) if depth < DEEPEST => inside = children,
                    _ => entry.content = Content::LeftOut(Reason::Unreadable),
                }
            }
            self.bytes += entry.size();
            self.found.push((entry, stamp));
            if self.bytes > MAX_BYTES || self.found.len() > MAX_ENTRIES {
                return Err(Error::TooLarge);
            }
            self.descend(inside, depth + 1)?;
            self.rules.truncate(rules);
        }
        Ok(())
    }

    /// Also takes up the folder's rules.
    fn children(&mut self, path: &Path) -> io::Result<Vec<(Entry, Stamp)>> {
        let folder = self.root.folder(path)?;
        let names = names(&folder)?;
        // A folder that the rules name is listed only for what is tracked in it.
        if !path.as_os_str().is_empty() && self.rules_name(path, true) {
            self.rules.extend(rules_of(path, "*"));
        } else if self.scope == Scope::Users && names.iter().any(|name| name == b".gitignore") {
            self.rules.extend(self.read_rules(path, ".gitignore"));
        }
        let prefix = path.as_os_str().as_bytes();
        let mut children = Vec::with_capacity(names.len());
        for name in names {
            let path = [prefix, if prefix.is_empty() { b"" } else { b"/" }, &name].concat();
            let mut entry = Entry { path, content: Content::LeftOut(Reason::Unreadable) };
            match statat(&folder, &*name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(stat) => {
                    let is_ignored = self.ignores(entry.path(), &name, &stat);
                    entry.content = if is_ignored {
                        Content::LeftOut(Reason::Ignored)
                    } else {
                        content(&folder, &name, &stat)
                    };
                    children.push((entry, self.stamp(&stat)));
                }
                Err(Errno::NOENT) => {}
                Err(_) => children.push((entry, 0)),
            }
        }
        Ok(children)
    }

    fn read_rules(&self, folder: &Path, file: &str) -> Option<Gitignore> {
        const MOST_BYTES: u64 = 1 << 20;
        let mut bytes = Vec::new();
        self.root.file(&folder.join(file)).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        rules_of(folder, &String::from_utf8_lossy(&bytes))
    }

    fn rules_name(&self, path: &Path, is_folder: bool) -> bool {
        let mut rulings = self.rules.iter().rev().map(|rules| rules.matched(path, is_folder));
        rulings.find(|ruling| !ruling.is_none()).is_some_and(|ruling| ruling.is_ignore())
    }

    fn ignores(&self, path: &Path, name: &[u8], stat: &Stat) -> bool {
        let is_folder = FileType::from_raw_mode(stat.st_mode).is_dir();
        let tracked = || self.tracked.get_or_init(|| Tracked::read(self.root));
        match name {
            _ if self.data_dir == Some((stat.st_dev, stat.st_ino)) => true,
            _ if is_git(name) => self.scope == Scope::Users,
            // Or rules that name themselves could never be undone.
            b".gitignore" => false,
            _ => self.rules_name(path, is_folder) && !tracked().holds(path.as_os_str().as_bytes()),
        }
    }

    fn stamp(&self, stat: &Stat) -> Stamp {
        // A second write within one tick of the file system's clock would leave the same times.
        let tick_ms = if stat.st_ctime_nsec == 0 { 2000 } else { 20 };
        let changed_ms =
            stat.st_ctime.saturating_mul(1000).saturating_add((stat.st_ctime_nsec / 1_000_000) as i64);
        let mut hasher = DefaultHasher::new();
        (stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec)
            .hash(&mut hasher);
        if changed_ms > self.began_ms - tick_ms { 0 } else { hasher.finish() }
    }
}

fn rules_of(folder: &Path, text: &str) -> Option<Gitignore> {
    let mut rules = GitignoreBuilder::new(folder);
    for line in text.trim_start_matches('\u{feff}').lines() {
        // Git too passes over a line that it cannot use.
        rules.add_line(None, line).ok();
    }
    rules.build().ok()
}

fn names(folder: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut buffer = vec![MaybeUninit::uninit(); 32 << 10];
    let mut names = Vec::new();
    let mut listing = RawDir::new(folder, &mut buffer);
    // One more than fits is enough to refuse.
    while names.len() <= MAX_ENTRIES
        && let Some(item) = listing.next()
    {
        let name = item?.file_name().to_bytes().to_vec();
        if !matches!(&*name, b"." | b"..") {
            names.push(name);
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

fn content(folder: &OwnedFd, name: &[u8], stat: &Stat) -> Content {
    let size = stat.st_size.cast_unsigned();
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Content::Folder { mode: stat.st_mode & FOLDER_MODE },
        FileType::RegularFile if size > MAX_FILE_BYTES => Content::LeftOut(Reason::TooLarge),
        FileType::RegularFile => Content::File { mode: stat.st_mode & FILE_MODE, size, chunks: Vec::new() },
        FileType::Symlink => readlinkat(folder, name, Vec::new())
            .map_or(Content::LeftOut(Reason::Unreadable), |target| Content::Link(target.into_bytes())),
        _ => Content::LeftOut(Reason::Special),
    }
}

/// A restored program must not run as whoever restored it.
pub(crate) const FILE_MODE: u32 = 0o777;
pub(crate) const FOLDER_MODE: u32 = 0o3777;

/// In any case of letters, since some file systems do not tell them apart.
pub(crate) fn is_git(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git")
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
pub(crate) fn digest(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    // The last bytes reach the high bits only by one more multiplication.
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
