//! The kernel's side: the filter that stops a call, and the descriptor on which calls arrive and are answered.
#![allow(unsafe_code)] // No library here wraps seccomp's notifications.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io, mem,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{MemfdFlags, Mode, OFlags, fcntl_setfl, memfd_create},
    io::{Errno, Result},
};
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use super::{Answer, caller::path_of, errno};
use crate::{background, confine};

// The C library's bindings lack these on some processors that have them.
pub(super) const RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
pub(super) const FCHMODAT2: i64 = 452;
pub(super) const SETXATTRAT: i64 = 463;

/// Linux 6.6 then runs this thread on the caller's processor, which saves waking another.
const SYNC_WAKE_UP: usize = 1;

/// `ERESTARTSYS`, on which the kernel runs the signal's handler, and then repeats the call or fails it.
const RESTART: i32 = 512;

const PIPE_PERIOD: Duration = Duration::from_millis(5);

pub(super) struct Listener {
    descriptor: Arc<OwnedFd>,
    /// Before Linux 5.19 a signal can cancel a call that was made already. Its thread then repeats it.
    undelivered: HashMap<u32, (Request, Result<Answer>)>,
}

/// Which calls are stopped beyond those that could leave something for git.
#[derive(Clone, Copy)]
pub(super) struct Extras {
    pub(super) touches: bool,
    pub(super) connections: bool,
}

pub(super) struct Request {
    id: u64,
    pub(super) thread: u32,
    pub(super) call: i64,
    pub(super) arguments: [u64; 6],
}

impl Listener {
    pub(super) fn install(extras: Extras) -> io::Result<Self> {
        let program = filters(extras).map_err(io::Error::other)?;
        let program =
            libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: `program` points at instructions that outlive the call, and the result is a new descriptor.
            unsafe {
                match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
                    -1 => Err(io::Error::last_os_error()),
                    descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
                }
            }
        };
        let descriptor = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        // No call has this id, which only a kernel that can pass descriptors gets as far as noticing.
        match deliver(&descriptor, 0, &Ok(Answer::Opened(descriptor.try_clone()?, OFlags::empty()))) {
            Err(Errno::NOENT) => Ok(Self { descriptor: Arc::new(descriptor), undelivered: HashMap::new() }),
            _ => Err(io::Error::other("the kernel is too old")),
        }
    }

    /// The next call, if one comes in time.
    pub(super) fn next(&mut self, patience: Option<Duration>) -> Option<Request> {
        if let Some(patience) = patience.and_then(|patience| Timespec::try_from(patience).ok())
            && poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], Some(&patience)) != Ok(1)
        {
            return None;
        }
        // SAFETY: it holds only numbers.
        let mut stopped: libc::seccomp_notif = unsafe { mem::zeroed() };
        control(&self.descriptor, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stopped).ok()?;
        let libc::seccomp_notif { id, pid, data, .. } = stopped;
        let request = Request { id, thread: pid, call: data.nr.into(), arguments: data.args };
        match self.undelivered.remove(&pid) {
            Some((first, answer)) if (first.call, first.arguments) == (request.call, request.arguments) => {
                self.answer(request, answer);
                None
            }
            _ => Some(request),
        }
    }

    pub(super) fn answer(&mut self, request: Request, answer: Result<Answer>) {
        let descriptor = self.descriptor.clone();
        let Request { id, thread, .. } = request;
        let answer = match answer {
            Ok(Answer::Pipe(pipe, flags)) => {
                if background(move || open_when_read(&descriptor, id, thread, &pipe, flags)).is_ok() {
                    return;
                }
                Err(Errno::AGAIN)
            }
            Ok(Answer::Connection(connection)) if connection.may_wait() => {
                if background(move || _ = deliver(&descriptor, id, &connection.make())).is_ok() {
                    return;
                }
                Err(Errno::AGAIN)
            }
            Ok(Answer::Connection(connection)) => connection.make(),
            answer => answer,
        };
        match deliver(&self.descriptor, request.id, &answer) {
            Ok(()) => {}
            Err(Errno::NOENT | Errno::SRCH) => {
                self.undelivered.retain(|thread, _| is_alive(*thread));
                self.undelivered
                    .extend(is_alive(request.thread).then_some((request.thread, (request, answer))));
            }
            // The caller has no room for another descriptor.
            Err(error) => _ = deliver(&self.descriptor, request.id, &Err(error)),
        }
    }
}

/// A thread that is being killed has given up its directory, or soon will.
fn is_alive(thread: u32) -> bool {
    let status = status_of(thread);
    status.contains("Umask:") && signals(&status, "SigPnd:") & 1 << (libc::SIGKILL - 1) == 0
}

fn has_signal(thread: u32) -> bool {
    let status = status_of(thread);
    (signals(&status, "SigPnd:") | signals(&status, "ShdPnd:")) & !signals(&status, "SigBlk:") != 0
}

fn status_of(thread: u32) -> String {
    std::fs::read_to_string(format!("/proc/{thread}/status")).unwrap_or_default()
}

fn signals(status: &str, field: &str) -> u64 {
    status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix(field)?.trim(), 16).ok())
        .unwrap_or(0)
}

/// A container's own filter refuses this.
pub(super) fn take_own_directory() -> bool {
    // SAFETY: no descriptor or memory stops being shared.
    unsafe { libc::unshare(libc::CLONE_FS) == 0 }
}

/// Opening it in the usual way would go on waiting after its caller was killed.
fn open_when_read(listener: &OwnedFd, mut id: u64, caller: u32, pipe: &OwnedFd, flags: OFlags) {
    let mut had_signal = false;
    while control(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).is_ok() {
        let wanted = (flags | OFlags::NONBLOCK | OFlags::CLOEXEC) - OFlags::NOFOLLOW;
        match rustix::fs::open(path_of(pipe), wanted, Mode::empty()) {
            // A signal that no other thread has taken meanwhile is the caller's.
            Err(Errno::NXIO) if had_signal && has_signal(caller) => {
                let _ = deliver(listener, id, &Err(Errno::from_raw_os_error(RESTART)));
                return;
            }
            Err(Errno::NXIO) => {
                had_signal = has_signal(caller);
                thread::sleep(PIPE_PERIOD);
            }
            opened => {
                let answer =
                    opened.and_then(|file| fcntl_setfl(&file, flags).map(|()| Answer::Opened(file, flags)));
                let _ = deliver(listener, id, &answer).or_else(|error| deliver(listener, id, &Err(error)));
                return;
            }
        }
    }
}

fn deliver(listener: &OwnedFd, id: u64, answer: &Result<Answer>) -> Result<()> {
    let (error, flags) = match answer {
        Ok(Answer::Opened(file, flags) | Answer::Pipe(file, flags)) => {
            let mut descriptor = libc::seccomp_notif_addfd {
                id,
                flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                srcfd: file.as_raw_fd().cast_unsigned(),
                newfd: 0,
                newfd_flags: (*flags & OFlags::CLOEXEC).bits(),
            };
            return control(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut descriptor);
        }
        Ok(Answer::Done | Answer::Connection(_)) => (0, 0),
        Ok(Answer::Continue) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Err(error) => (-error.raw_os_error(), 0),
    };
    control(
        listener,
        libc::SECCOMP_IOCTL_NOTIF_SEND,
        &mut libc::seccomp_notif_resp { id, val: 0, error, flags },
    )
}

fn control<T>(listener: &OwnedFd, request: libc::Ioctl, argument: &mut T) -> Result<()> {
    // SAFETY: each caller passes the type that its request takes.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, argument as *mut T) } {
        -1 => Err(errno(io::Error::last_os_error())),
        _ => Ok(()),
    }
}

/// Reads the memory of a thread, as far as it has any.
pub(super) fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let here = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let there = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only `buffer` is written, and the kernel checks the other address.
    let count = unsafe { libc::process_vm_readv(thread.cast_signed(), &here, 1, &there, 1, 0) };
    match usize::try_from(count).map_err(|_| errno(io::Error::last_os_error())) {
        // The filter of Docker before 23 refuses that call.
        Err(Errno::PERM) => read_memory_as_file(thread, address, buffer).map_err(errno),
        read => read,
    }
}

fn read_memory_as_file(thread: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    if !Path::new(&format!("/proc/self/task/{thread}")).exists() {
        return File::open(format!("/proc/{thread}/mem"))?.read_at(buffer, address);
    }
    // Not even the hand can open its own.
    let copy = File::from(memfd_create("memory", MemfdFlags::CLOEXEC)?);
    // SAFETY: the kernel checks the address, and only reads there.
    let count = unsafe { libc::write(copy.as_raw_fd(), address as *const _, buffer.len()) };
    if count < 0 { Err(io::Error::last_os_error()) } else { copy.read_at(buffer, 0) }
}

/// Binds a socket of any family.
pub(super) fn bind(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies that many bytes.
    match unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) } {
        -1 => Err(errno(io::Error::last_os_error())),
        _ => Ok(()),
    }
}

/// Connects a socket of any family.
pub(super) fn connect(socket: &OwnedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel copies that many bytes.
    match unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) } {
        -1 => Err(errno(io::Error::last_os_error())),
        _ => Ok(()),
    }
}

/// Installs the plain filters, and returns the one that notifies.
fn filters(extras: Extras) -> std::result::Result<seccompiler::BpfProgram, seccompiler::Error> {
    let argument =
        |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
    let has_any = |index, flags: &[i32]| {
        let has = |&flag| SeccompRule::new(vec![argument(index, SeccompCmpOp::MaskedEq(flag as u64), flag)?]);
        flags.iter().map(has).collect::<std::result::Result<Vec<_>, _>>()
    };
    // A filter cannot read its flags. Programs fall back to `openat`.
    confine::refuse([(libc::SYS_openat2, Vec::new())].into(), libc::ENOSYS)?;
    // A process that hid its memory, as ssh-agent does, could write no file. So that only seems to succeed.
    let hides = SeccompRule::new(vec![argument(0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?])?;
    confine::refuse([(libc::SYS_prctl, vec![hides])].into(), 0)?;
    if extras.connections {
        // A datagram can be sent to any socket's name, with no connection to check. A raw socket is the same here.
        let of_kind = |kind| {
            let family = argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?;
            SeccompRule::new(vec![family, argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?])
        };
        let kinds = vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?];
        confine::refuse(
            [(libc::SYS_socket, kinds.clone()), (libc::SYS_socketpair, kinds)].into(),
            libc::EACCES,
        )?;
    }

    const WRITES: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];
    let always = [
        libc::SYS_bind,
        libc::SYS_execve,
        libc::SYS_execveat,
        libc::SYS_exit_group,
        libc::SYS_linkat,
        libc::SYS_mkdirat,
        libc::SYS_mknodat,
        libc::SYS_renameat2,
        libc::SYS_symlinkat,
        libc::SYS_truncate,
        RENAMEAT,
    ];
    let mut rules = BTreeMap::from(always.map(|call| (call, Vec::new())));
    rules.insert(libc::SYS_openat, has_any(2, &WRITES)?);
    rules.insert(libc::SYS_unlinkat, vec![SeccompRule::new(vec![argument(2, SeccompCmpOp::Eq, 0)?])?]);
    #[cfg(target_arch = "x86_64")]
    {
        use libc::{SYS_creat, SYS_link, SYS_mkdir, SYS_mknod, SYS_rename, SYS_symlink, SYS_unlink};
        let older = [SYS_creat, SYS_link, SYS_mkdir, SYS_mknod, SYS_rename, SYS_symlink, SYS_unlink];
        rules.extend(older.map(|call| (call, Vec::new())));
        rules.insert(libc::SYS_open, has_any(1, &WRITES)?);
    }
    rules.extend(extras.connections.then_some((libc::SYS_connect, Vec::new())));
    if extras.touches {
        let harmless = [
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_rmdir,
            libc::SYS_fchmod,
            libc::SYS_fchmodat,
            libc::SYS_fsetxattr,
            libc::SYS_lsetxattr,
            libc::SYS_setxattr,
            libc::SYS_unlinkat,
            FCHMODAT2,
            SETXATTRAT,
        ];
        rules.extend(harmless.map(|call| (call, Vec::new())));
        // Without a path, it is nearly always for a file that is open to write.
        let has_path = SeccompCondition::new(1, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
        rules.insert(libc::SYS_utimensat, vec![SeccompRule::new(vec![has_path])?]);
    }
    // The library has no action that notifies, so another stands in.
    let mut program = confine::compile(rules, SeccompAction::Trace(0))?;
    const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
    for step in program.iter_mut().filter(|step| (step.code, step.k) == (RETURN, libc::SECCOMP_RET_TRACE)) {
        step.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    Ok(program)
}
