//! What the kernel holds this process to, whatever becomes of the interpreter.

use std::{collections::BTreeMap, env::consts::ARCH, error::Error, fs};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// For the program, its stack, and the lines that it reads and writes.
const OVERHEAD_MIB: u64 = 128;

pub(crate) fn this_process(seconds: u64, mebibytes: u64) -> Result<(), Box<dyn Error>> {
    // A machine that runs out of memory ends a script sooner than the brain. Some containers forbid this.
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    limit(Resource::Core, 0, 0)?;
    limit(Resource::Cpu, seconds, seconds + 1)?;
    let bytes = (mebibytes + OVERHEAD_MIB) << 20;
    limit(Resource::As, bytes, bytes)?;

    let when = |argument, comparison, value| {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?;
        SeccompRule::new(vec![condition]).map(|rule| vec![rule])
    };
    let anonymous = libc::MAP_ANONYMOUS as u64;
    let mut allowed = BTreeMap::from([
        (libc::SYS_read, when(0, SeccompCmpOp::Eq, 0)?),
        (libc::SYS_write, when(0, SeccompCmpOp::Eq, 1)?),
        (libc::SYS_mmap, when(3, SeccompCmpOp::MaskedEq(anonymous), anonymous)?),
    ]);
    let always = [libc::SYS_brk, libc::SYS_mremap, libc::SYS_munmap, libc::SYS_exit_group];
    allowed.extend(always.map(|call| (call, Vec::new())));
    let refused = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(allowed, refused, SeccompAction::Allow, ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// A limit that is lower already stays.
fn limit(resource: Resource, soft: u64, hard: u64) -> rustix::io::Result<()> {
    let most = getrlimit(resource).maximum.unwrap_or(u64::MAX);
    setrlimit(resource, Rlimit { current: Some(soft.min(most)), maximum: Some(hard.min(most)) })
}
