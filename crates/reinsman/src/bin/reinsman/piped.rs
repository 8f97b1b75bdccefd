//! Text that comes on standard input.

use std::{
    fs,
    io::{self, IsTerminal, Read},
};

use anyhow::{Result, bail};
use reinsman::Error;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::terminal::hint;

const MAX_BYTES: u64 = 16 << 20;

/// A program that starts us may leave the input open and never write to it.
const PATIENCE: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

/// The prompt that was given as `-`, or else with any piped text after it.
pub(crate) fn into_prompt(given: String) -> Result<String> {
    if given == "-" {
        return read();
    }
    if io::stdin().is_terminal() {
        return Ok(given);
    }
    if poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&PATIENCE))? == 0 && !is_in_pipeline() {
        hint("Nothing came on standard input, so the prompt stands alone. To skip the wait, add </dev/null.");
        return Ok(given);
    }
    let piped = read()?;
    Ok(if piped.trim().is_empty() {
        given
    } else {
        format!("{given}\n\n<stdin>\n{}\n</stdin>", piped.trim_end())
    })
}

pub(crate) fn read() -> Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        bail!(Error::Invalid("the prompt is larger than 16 MiB".into()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Whether another command that our shell started prints to us, however slowly.
fn is_in_pipeline() -> bool {
    let parent = crate::detach::starter();
    let siblings = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    let Ok(input) = fs::read_link("/proc/self/fd/0") else { return false };
    let others = siblings.split_whitespace().filter(|sibling| sibling.parse() != Ok(std::process::id()));
    others.flat_map(|sibling| fs::read_link(format!("/proc/{sibling}/fd/1"))).any(|output| output == input)
}
