//! Which node has a session's files, and whether a snapshot has them too. No rewind undoes either.

use reinsman_protocol::{Entry, Event, HandId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileLocation {
    /// The last node of a cluster that drove the session.
    pub node: Option<String>,
    /// The last sandbox, unless the files were put back or lost since. While it lives it has them all.
    pub hand: Option<HandId>,
    pub has_snapshot: bool,
    /// How many calls since the last snapshot may have changed files.
    pub unsaved_calls: u32,
    /// Whether files were put back since `node` came to have them. Any node may have done that, to its own copy.
    pub is_rewound: bool,
    has_files: bool,
    last_change: u64,
}

impl FileLocation {
    /// Where the session had best go on.
    pub(crate) fn home(&self) -> Option<String> {
        self.node.clone().filter(|_| self.has_files)
    }

    pub(super) fn changed_at(&mut self, position: u64) {
        self.unsaved_calls = self.unsaved_calls.saturating_add(1);
        self.last_change = position;
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        match &entry.event {
            Event::SandboxReady { hand } => (self.hand, self.has_files) = (Some(*hand), true),
            Event::ExtraReady { .. } => self.has_files = true,
            Event::SnapshotTaken { covers, files: Ok(_), .. } => {
                self.has_snapshot = true;
                if *covers >= self.last_change {
                    self.unsaved_calls = 0;
                }
            }
            Event::Rewound(rewind) if rewind.files.is_some() => {
                self.has_snapshot = true;
                self.hand = None;
                self.unsaved_calls = 0;
                self.is_rewound = true;
                self.has_files = true;
            }
            Event::FilesDropped => *self = Self::default(),
            Event::FilesMoved(moved) => {
                self.node = moved.node.clone();
                self.is_rewound = false;
                if moved.loss.is_some() {
                    self.unsaved_calls = 0;
                    self.hand = None;
                }
            }
            _ => {}
        }
    }
}
