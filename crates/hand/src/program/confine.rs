//! Keeps commands away from the hand, and from parts of the kernel that no ordinary program needs.

use std::{collections::BTreeMap, error::Error, io};

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
};
use rustix::process::{self, DumpableBehavior, Signal};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Whether the hand has a process namespace to itself. There, no command can signal it.
pub(crate) fn is_isolated() -> bool {
    process::getpid().is_init()
}

/// Nothing else can kill the first process of a namespace, from where its launcher's parent stands.
pub(crate) fn end_with_launcher() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(is_isolated().then_some(Signal::KILL))?)
}

/// Whether the kernel counts the sandbox's processes apart from others of its user's.
pub(crate) fn has_own_user() -> bool {
    let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    is_isolated() && map.split_whitespace().skip(2).eq(["1"])
}

pub(crate) fn protect_self() -> io::Result<()> {
    // Before Linux 6.4, the first such call reads /proc/self/auxv, which the next line closes to the hand too.
    let _ = rustix::param::page_size();
    // Commands run as the same user. This denies them the hand's memory and descriptors.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    // This leaves the user's terminal. It fails only if the launcher has done so already.
    let _ = process::setsid();
    if is_isolated() {
        filter_system_calls().map_err(|error| io::Error::other(format!("seccomp: {error}")))?;
    }
    Ok(())
}

/// From Linux 7.1, this thread and all that it starts can then reach no named socket that was made outside.
pub(crate) fn keep_to_own_sockets() -> Result<(), Box<dyn Error>> {
    // Any ruleset forbids moving a file to another directory, unless it allows that by name.
    let moves = PathBeneath::new(PathFd::new("/")?, AccessFs::Refer);
    let rules = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    rules
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .create()?
        .add_rule(moves)?
        .restrict_self()?;
    Ok(())
}

fn filter_system_calls() -> Result<(), seccompiler::Error> {
    let absent = [
        // The kernel's keyrings belong to the user, not to a namespace.
        libc::SYS_add_key,
        libc::SYS_keyctl,
        libc::SYS_request_key,
        libc::SYS_bpf,
        libc::SYS_io_uring_setup,
        libc::SYS_perf_event_open,
        libc::SYS_syslog,
        libc::SYS_userfaultfd,
        // A filter cannot read its flags. Programs fall back to `clone`.
        libc::SYS_clone3,
    ];
    let first_argument = |test, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64)?])
    };
    let new_user = first_argument(SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)?;
    let mut rules: BTreeMap<_, _> = absent.into_iter().map(|call| (call, Vec::new())).collect();
    rules.extend([libc::SYS_clone, libc::SYS_unshare].map(|call| (call, vec![new_user.clone()])));
    // A virtual machine's sockets to its host ignore network namespaces.
    rules.insert(libc::SYS_socket, vec![first_argument(SeccompCmpOp::Eq, libc::AF_VSOCK)?]);
    refuse(rules, libc::ENOSYS)?;
    // One such call would take a disk's last room before the watchdog could look. The C library then writes instead.
    const MOST_CLAIMED: u64 = 256 << 20;
    let frees = (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_COLLAPSE_RANGE) as u64;
    let claims_much = SeccompRule::new(vec![
        SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(frees), 0)?,
        SeccompCondition::new(3, SeccompCmpArgLen::Qword, SeccompCmpOp::Gt, MOST_CLAIMED)?,
    ])?;
    refuse([(libc::SYS_fallocate, vec![claims_much])].into(), libc::EOPNOTSUPP)
}

/// Has this process and its children take themselves for root. They gain no power: each of these calls does nothing,
/// and returns zero.
pub(crate) fn pretend_to_be_root() -> io::Result<()> {
    let calls = [
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown,
        libc::SYS_fchown,
        libc::SYS_fchownat,
        libc::SYS_getegid,
        libc::SYS_geteuid,
        libc::SYS_getgid,
        libc::SYS_getuid,
        libc::SYS_setgid,
        libc::SYS_setgroups,
        libc::SYS_setregid,
        libc::SYS_setresgid,
        libc::SYS_setresuid,
        libc::SYS_setreuid,
        libc::SYS_setuid,
    ];
    refuse(calls.map(|call| (call, Vec::new())).into(), 0)
        .map_err(|error| io::Error::other(format!("seccomp: {error}")))
}

pub(crate) fn refuse(rules: BTreeMap<i64, Vec<SeccompRule>>, error: i32) -> Result<(), seccompiler::Error> {
    seccompiler::apply_filter(&compile(rules, SeccompAction::Errno(error as u32))?)
}

pub(crate) fn compile(
    mut rules: BTreeMap<i64, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram, seccompiler::Error> {
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        rules.extend(rules.clone().into_iter().map(|(call, rule)| (call | X32, rule)));
    }
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?;
    Ok(BpfProgram::try_from(filter)?)
}
