//! Going back: the files of a moment, and the entries that lead to it.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Spend;

/// The snapshots of a session's files at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    pub workspace: String,
    /// Only a served session has outputs.
    pub outputs: Option<String>,
}

/// The session goes on as it was just after position `to`. What lies between stays in the log, undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rewind {
    pub to: u64,
    /// What the workspace is to be made equal to; `None` leaves it as it is.
    pub files: Option<Files>,
    /// All that has been spent, on the undone work too.
    pub spend: Spend,
    /// What the undone work did outside the sandbox, which nothing can undo.
    pub outside_effects: Vec<String>,
}

/// The stretches of a log that are undone as of some position.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Undone(Vec<Range<u64>>);

impl Undone {
    /// `rewinds` has the position of each rewind and the position that it went to, in the log's order. A
    /// rewind may itself be undone, which brings back what it undid.
    pub fn as_of(mut position: u64, rewinds: &[(u64, u64)]) -> Self {
        let mut stretches = Vec::new();
        for &(at, to) in rewinds.iter().rev() {
            if at <= position {
                stretches.push(to.saturating_add(1)..at);
                position = to;
            }
        }
        stretches.retain(|stretch| !stretch.is_empty());
        Self(stretches)
    }

    pub fn contains(&self, position: u64) -> bool {
        self.0.iter().any(|stretch| stretch.contains(&position))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A machine has taken a session's files over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    /// `None` outside a cluster.
    pub node: Option<String>,
    /// What did not come along, in words for the model.
    pub loss: Option<String>,
}
