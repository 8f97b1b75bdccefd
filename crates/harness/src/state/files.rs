//! Whether the workspace has been snapshotted since it last changed.

use reinsman_protocol::{Entry, Event, Files};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileState {
    /// The position that the next snapshot covers, if one is due.
    pub unsaved: Option<u64>,
    /// Whether that snapshot is the last of a turn in someone's directory.
    pub is_last: bool,
    /// What a rewind has yet to make the workspace equal to, and the files that it found.
    pub to_restore: Option<(Files, Option<Files>)>,
    /// The start of this run or its last change: from there on, the files are as a snapshot would find them.
    steady_since: u64,
    /// Whether the turn has made a call that may change files.
    has_worked: bool,
    /// A workspace that is too large is not walked again after each call.
    has_failed: bool,
    /// No call has started since a rewind, so those that it closes have changed nothing.
    is_rewound: bool,
}

/// What an entry means for the files.
#[derive(PartialEq)]
pub(super) enum Sign {
    None,
    RunStarts,
    /// It is the result of a call that may have changed them.
    Change,
    /// A turn in someone's directory is over. What it started may have written since its last call.
    TurnEnds,
}

impl FileState {
    pub(super) fn apply(&mut self, entry: &Entry, sign: Sign) {
        self.is_rewound &= !matches!(entry.event, Event::SandboxReady { .. } | Event::ToolStarted { .. });
        match (sign, &entry.event) {
            (Sign::RunStarts, _) => self.steady_since = entry.position,
            (Sign::Change, _) if !self.is_rewound => {
                self.steady_since = entry.position;
                self.unsaved = Some(entry.position);
                self.has_worked = true;
            }
            (Sign::TurnEnds, _) if std::mem::take(&mut self.has_worked) => {
                self.unsaved.get_or_insert(entry.position);
                self.is_last = true;
            }
            // The user, or a process left running, may have changed them between runs.
            (_, Event::SandboxReady { .. } | Event::ExtraReady { .. }) => {
                self.unsaved = Some(self.steady_since)
            }
            (_, Event::SnapshotTaken { covers, files, .. }) => {
                self.unsaved.take_if(|due| *due <= *covers);
                self.is_last &= self.unsaved.is_some();
                self.has_failed = files.is_err();
            }
            // Release 0.1 went idle with no snapshot for the end of the turn. One taken now would be of a later day.
            (_, Event::SessionIdle(_)) if self.unsaved > Some(self.steady_since) => {
                (self.unsaved, self.is_last) = (None, false)
            }
            (_, Event::UserMessage { .. }) => self.has_failed = false,
            (_, Event::Rewound(rewind)) => {
                let to_restore = rewind.files.clone().map(|files| (files, rewind.found.clone()));
                *self = Self { to_restore, is_rewound: true, ..Self::default() }
            }
            (_, Event::FilesRestored) => self.to_restore = None,
            _ => {}
        }
        self.unsaved.take_if(|_| self.has_failed);
    }
}
