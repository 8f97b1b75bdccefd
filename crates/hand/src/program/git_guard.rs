//! Keeps a sandbox from writing anything that git would run outside it.
//!
//! No mount can do that: git replaces its config to change it, and a repository can be made anywhere. So the kernel
//! passes each system call that makes, replaces or removes a file to one thread of the hand. That thread works out the
//! path, applies the [rules], and makes the call itself, so that nothing can change between the check and the deed.

mod caller;
mod checkout;
mod content;
mod drafts;
mod files;
mod index;
mod inner;
mod listener;
mod rules;
mod settings;
mod sockets;
mod staging;
mod touches;
mod tree_hooks;

use std::{
    collections::BTreeSet,
    fs, io,
    os::fd::OwnedFd,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use reinsman_hand::{GitGuard, lock};
use rustix::{
    fs::{AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, StatxAttributes, StatxFlags, statx, utimensat},
    io::{Errno, Result},
    process::umask,
};

use self::{
    caller::{Caller, Target},
    files::Files,
    listener::{Extras, Listener, Request},
    rules::Rules,
    sockets::{Address, Connection},
};
use crate::{background, children, confine};

/// The most refusals that one result names.
const MAX_NOTICES: usize = 5;

/// In the place of a directory's descriptor, the working directory.
const HERE: u64 = libc::AT_FDCWD as u64;

static HAS_DRAFTS: AtomicBool = AtomicBool::new(false);
static NOTICES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

enum Answer {
    Done,
    Opened(OwnedFd, OFlags),
    /// A named pipe, to be opened once it has a reader.
    Pipe(OwnedFd, OFlags),
    /// It has yet to be made, which may take a while.
    Connection(Connection),
    /// The kernel makes the call. That is safe only if nothing in the caller's memory could make it harmful.
    Continue,
}

/// Guards this thread, and all threads and processes that it starts from now on.
pub(crate) fn start(guard: &GitGuard, scratch: &Path) -> io::Result<()> {
    // No rule would match the paths in it.
    if let Some(tree) = guard.trees.iter().find(|tree| tree.canonicalize().is_ok_and(|real| real != **tree)) {
        let why =
            format!("{} cannot be guarded, since the sandbox has a link on the way to it", tree.display());
        return Err(io::Error::other(why));
    }
    let own_umask = umask(Mode::empty());
    umask(own_umask);
    let connections = confine::keep_to_own_sockets().is_err() && sockets::can_be_taken();
    if guard.lists_touches {
        touches::start(&guard.trees)?;
    }
    let files = Files::new(Rules { guard: guard.clone(), ..Rules::default() }, scratch, own_umask);
    if !guard.covered.is_empty() {
        // For a sandbox that gets no calls, such as an MCP server's.
        let guard = guard.clone();
        background(move || {
            loop {
                thread::sleep(Duration::from_millis(50));
                end_if_uncovered(&guard);
            }
        })?;
    }
    let (give, take) = mpsc::channel();
    background(move || _ = take.recv().map(|listener| serve(listener, files.on_this_thread())))?;
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let listener = match scope.trim() {
        "2" | "3" => Err(io::Error::other("kernel.yama.ptrace_scope is over 1")),
        _ => Listener::install(Extras { touches: guard.lists_touches, connections }),
    };
    let listener = listener.map_err(|error| {
        io::Error::other(format!(
            "git cannot be guarded here ({error}). That needs Linux 5.14, and nothing else that intercepts system \
             calls. To work without it, pass --unguarded-git"
        ))
    })?;
    give.send(listener).map_err(io::Error::other)
}

/// The mount that covers a credential goes when the user replaces its file. The next sandbox covers it again.
pub(crate) fn end_if_uncovered(guard: &GitGuard) {
    let mut found =
        guard.covered.iter().flat_map(|path| statx(CWD, path, AtFlags::empty(), StatxFlags::empty()));
    if found.any(|found| !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
        children::exit();
    }
}

/// What was kept from git since the last result.
pub(crate) fn take_notices() -> BTreeSet<String> {
    if HAS_DRAFTS.load(Ordering::SeqCst) {
        // Any call that is stopped lets them land first.
        let _ = fs::remove_file("");
    }
    std::mem::take(&mut lock(&NOTICES))
}

fn notice(text: String) {
    let mut notices = lock(&NOTICES);
    if notices.len() < MAX_NOTICES {
        notices.insert(text);
    }
}

fn refuse<T>(path: &Path, why: &str) -> Result<T> {
    notice(format!("{} was not changed: {why}", path.display()));
    Err(Errno::ACCESS)
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

fn serve(mut listener: Listener, mut files: Files) {
    loop {
        let request = listener.next(files.patience().into_iter().chain(touches::patience()).min());
        // Whatever starts after a file was written, such as git, finds it in place.
        files.land_drafts();
        touches::end_closed(request.as_ref().is_some_and(|request| request.call == libc::SYS_execve));
        let answer = request.map(|request| (perform(&mut files, &request), request));
        touches::repeat();
        if let Some((answer, request)) = answer {
            HAS_DRAFTS.store(files.patience().is_some(), Ordering::SeqCst);
            listener.answer(request, answer);
        }
    }
}

fn perform(files: &mut Files, request: &Request) -> Result<Answer> {
    let caller = Caller(request.thread);
    let (call, [a, b, c, d, e, _]) = with_directories(request);
    let mode = |bits| Mode::from_raw_mode(bits as u32);
    let done = match call {
        // They only wait for drafts to land, and for this thread to close its copy of a new program.
        libc::SYS_execve | libc::SYS_execveat | libc::SYS_exit_group => return Ok(Answer::Continue),
        libc::SYS_openat => return files.open(caller, a, b, OFlags::from_bits_retain(c as u32), mode(d)),
        libc::SYS_bind => return files.bind(caller, a, &Address::read(caller, b, c)?),
        libc::SYS_connect => return files.sockets.connect(caller, a, Address::read(caller, b, c)?),
        libc::SYS_truncate => files.truncate(caller, a, b),
        libc::SYS_mkdirat => files.make_directory(caller, caller.place(a, b)?, mode(c)),
        libc::SYS_mknodat => files.make_node(caller, caller.place(a, b)?, c as u32),
        libc::SYS_symlinkat => files.symlink(caller, &caller.path(a)?, caller.place(b, c)?),
        libc::SYS_unlinkat if c as i32 == libc::AT_REMOVEDIR => {
            // Removing an empty directory does no harm.
            caller.place(a, b).iter().for_each(|place| touches::add(&place.path));
            return Ok(Answer::Continue);
        }
        libc::SYS_unlinkat => files.unlink(caller, caller.place(a, b)?),
        libc::SYS_fchmodat | listener::FCHMODAT2 | listener::SETXATTRAT => {
            return Ok(list_mode(caller, a, b));
        }
        libc::SYS_utimensat => return set_times(caller, a, b, c, AtFlags::from_bits_retain(d as u32)),
        libc::SYS_linkat => {
            let from = caller.source_of_link(a, b, AtFlags::from_bits_retain(e as u32))?;
            files.link(caller, from, caller.place(c, d)?)
        }
        libc::SYS_renameat2 => {
            let flags = RenameFlags::from_bits_retain(e as u32);
            files.rename(caller, caller.place(a, b)?, caller.place(c, d)?, flags)
        }
        _ => Err(Errno::NOSYS),
    };
    done.map(|()| Answer::Done)
}

/// With no path, the call concerns the descriptor itself.
fn list_mode(caller: Caller, directory: u64, path: u64) -> Answer {
    let path = Some(path).filter(|path| *path != 0).and_then(|path| caller.path(path).ok());
    let path = path.filter(|path| !path.as_os_str().is_empty());
    let path = path.unwrap_or_else(|| format!("/proc/{}/fd/{}", caller.0, directory as i32).into());
    if let Ok(place) = caller.place_of(directory, &path) {
        // Whether it follows a link or not, one of these is meant.
        touches::add_mode(&place.path);
        if place.kind() == Ok(FileType::Symlink)
            && let Ok(Target::Named(place, _)) = caller.follow(place)
        {
            touches::add_mode(&place.path);
        }
    }
    Answer::Continue
}

/// What has no name is left to the kernel.
fn set_times(caller: Caller, directory: u64, path: u64, times: u64, flags: AtFlags) -> Result<Answer> {
    let target = match caller.place(directory, path) {
        Ok(place) if flags == AtFlags::SYMLINK_NOFOLLOW => Target::Named(place, None),
        Ok(place) if flags.is_empty() => caller.follow(place)?,
        _ => return Ok(Answer::Continue),
    };
    let Target::Named(place, _) = target else { return Ok(Answer::Continue) };
    let times = caller.times(times)?;
    let set = || utimensat(&place.directory, &place.name, &times, AtFlags::SYMLINK_NOFOLLOW);
    touches::setting_times(&place.path, set).map(|()| Answer::Done)
}

/// A call as the newest one that does the same, as far as it matters here.
fn with_directories(&Request { call, arguments, .. }: &Request) -> (i64, [u64; 6]) {
    #[cfg(target_arch = "x86_64")]
    {
        const CREATE: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
        let [a, b, c, ..] = arguments;
        match call {
            libc::SYS_open => return (libc::SYS_openat, [HERE, a, b, c, 0, 0]),
            libc::SYS_creat => return (libc::SYS_openat, [HERE, a, CREATE, b, 0, 0]),
            libc::SYS_mkdir => return (libc::SYS_mkdirat, [HERE, a, b, 0, 0, 0]),
            libc::SYS_mknod => return (libc::SYS_mknodat, [HERE, a, b, c, 0, 0]),
            libc::SYS_symlink => return (libc::SYS_symlinkat, [a, HERE, b, 0, 0, 0]),
            libc::SYS_unlink => return (libc::SYS_unlinkat, [HERE, a, 0, 0, 0, 0]),
            libc::SYS_rmdir => return (libc::SYS_unlinkat, [HERE, a, libc::AT_REMOVEDIR as u64, 0, 0, 0]),
            libc::SYS_chmod => return (libc::SYS_fchmodat, [HERE, a, 0, 0, 0, 0]),
            libc::SYS_link => return (libc::SYS_linkat, [HERE, a, HERE, b, 0, 0]),
            libc::SYS_rename => return (libc::SYS_renameat2, [HERE, a, HERE, b, 0, 0]),
            _ => {}
        }
    }
    let [a, b, c, d, ..] = arguments;
    match call {
        listener::RENAMEAT => (libc::SYS_renameat2, [a, b, c, d, 0, 0]),
        // An access control list is an attribute, and sets the mode too.
        libc::SYS_setxattr | libc::SYS_lsetxattr => (libc::SYS_fchmodat, [HERE, a, 0, 0, 0, 0]),
        libc::SYS_fchmod | libc::SYS_fsetxattr => (libc::SYS_fchmodat, [a, 0, 0, 0, 0, 0]),
        _ => (call, arguments),
    }
}
