//! Whether the workspace has been snapshotted since it last changed.

use reinsman_protocol::{Entry, Event, Files};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileState {
    /// The position that the next snapshot covers, if one is due.
    pub unsaved: Option<u64>,
    /// What a rewind has yet to make the workspace equal to.
    pub to_restore: Option<Files>,
    /// The start of this run or its last change: from there on, the files are as a snapshot would find them.
    steady_since: u64,
    /// A workspace that is too large is not walked again after each call.
    has_failed: bool,
    /// No sandbox has been used since a rewind, so the calls that it closes have changed nothing.
    is_rewound: bool,
}

impl FileState {
    /// `changes` if the entry is the result of a call that may have changed files.
    pub(super) fn apply(&mut self, entry: &Entry, starts_run: bool, changes: bool) {
        self.is_rewound &= !matches!(entry.event, Event::SandboxReady { .. });
        let changes = changes && !self.is_rewound;
        if starts_run || changes {
            self.steady_since = entry.position;
        }
        match &entry.event {
            _ if changes => self.unsaved = Some(entry.position),
            // The user, or a process left running, may have changed them between runs.
            Event::SandboxReady { .. } => self.unsaved = Some(self.steady_since),
            Event::SnapshotTaken { covers, files } => {
                self.unsaved.take_if(|due| *due <= *covers);
                self.has_failed = files.is_err();
            }
            Event::UserMessage { .. } => self.has_failed = false,
            Event::Rewound(rewind) => {
                *self = Self { to_restore: rewind.files.clone(), is_rewound: true, ..Self::default() }
            }
            Event::FilesRestored => self.to_restore = None,
            _ => {}
        }
        self.unsaved.take_if(|_| self.has_failed);
    }
}
