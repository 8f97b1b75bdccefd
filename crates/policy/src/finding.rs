//! What a guardrail can object to, and how the model is told.

use std::fmt;

use crate::{redact_secrets, shell};

/// One objection to a call. It displays as one sentence, which never repeats a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    BlockedTool(String),
    Dangerous(Danger),
    /// The kind of secret.
    Secret(&'static str),
    OutsidePaths(String),
    /// Why the command could not be judged in full.
    Unreadable(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Danger {
    DeletesRoot,
    DeletesHome,
    RunsUnseenCode,
    ForkBomb,
    WritesDevice,
    FormatsDisk,
    ForcedPush,
    ChangesSystemPermissions,
    ShutsDown,
    KillsEverything,
    ReverseShell,
    OverwritesAccounts,
    RemovesCrontab,
}

impl Finding {
    /// Whether nothing is known to be wrong, but the call could not be judged, so a person should be asked.
    pub fn is_doubt(&self) -> bool {
        matches!(self, Self::Unreadable(_))
    }

    pub(crate) fn outside(path: impl AsRef<str>) -> Self {
        let path = shell::spell(path.as_ref());
        let path = redact_secrets(&path).map_or(path, |redacted| redacted.text);
        Self::OutsidePaths(path.chars().take(200).collect())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BlockedTool(tool) => write!(f, "The tool {tool:?} is blocked for this agent."),
            Self::Dangerous(danger) => write!(f, "The command {}.", danger.effect()),
            Self::Secret(kind) => write!(f, "The input holds what looks like a secret ({kind})."),
            Self::OutsidePaths(path) => write!(f, "The path {path:?} is outside the allowed directories."),
            Self::Unreadable(why) => write!(f, "The command could not be checked, because {why}."),
        }
    }
}

impl Danger {
    fn effect(self) -> &'static str {
        match self {
            Self::DeletesRoot => "deletes or moves the root or a system directory",
            Self::DeletesHome => "deletes or moves a home directory",
            Self::RunsUnseenCode => "feeds another command's output to a shell or interpreter as code",
            Self::ForkBomb => "defines a fork bomb",
            Self::WritesDevice => "writes directly to a device",
            Self::FormatsDisk => "formats, wipes or partitions a disk",
            Self::ForcedPush => "forces a git push, which can discard commits on the remote",
            Self::ChangesSystemPermissions => "changes the owners or modes of a system or home directory",
            Self::ShutsDown => "shuts down or restarts the machine",
            Self::KillsEverything => "kills every process, or the first one",
            Self::ReverseShell => "connects a shell to the network",
            Self::OverwritesAccounts => "changes the system's account or sudo files",
            Self::RemovesCrontab => "removes every scheduled job",
        }
    }
}
