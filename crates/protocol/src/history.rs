//! Going back: the files of a moment, and the entries that lead to it.

use std::{collections::BTreeMap, ops::Range, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Spend;

/// The snapshots of a session's folders at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    pub workspace: String,
    /// Only a served session has outputs.
    pub outputs: Option<String>,
    /// Its other folders, by the paths under which they are shown. They never leave the installation.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub others: BTreeMap<String, String>,
}

impl Files {
    /// The path under which the outputs are shown. That of the workspace is empty.
    pub const OUTPUTS: &str = "/mnt/session/outputs";
    /// The same for a repository that lies outside someone's directory.
    pub const GIT: &str = ".git";

    /// Each snapshot, after the path under which its folder is shown.
    pub fn folders(&self) -> impl Iterator<Item = (&str, &str)> {
        let outputs = self.outputs.iter().map(|id| (Self::OUTPUTS, id.as_str()));
        let others = self.others.iter().map(|(path, id)| (path.as_str(), id.as_str()));
        [("", self.workspace.as_str())].into_iter().chain(outputs).chain(others)
    }
}

impl<P: AsRef<str>, I: ToString> FromIterator<(P, I)> for Files {
    fn from_iter<T: IntoIterator<Item = (P, I)>>(folders: T) -> Self {
        let mut files = Self::default();
        for (path, id) in folders {
            match path.as_ref() {
                "" => files.workspace = id.to_string(),
                Self::OUTPUTS => files.outputs = Some(id.to_string()),
                path => _ = files.others.insert(path.to_owned(), id.to_string()),
            }
        }
        files
    }
}

/// The session goes on as it was just after position `to`. What lies between stays in the log, undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rewind {
    pub to: u64,
    /// What the workspace is to be made equal to; `None` leaves it as it is.
    pub files: Option<Files>,
    /// In someone's directory, the files that were there. Only what differs between the two is touched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Files>,
    /// All that has been spent, on the undone work too.
    pub spend: Spend,
    /// What the undone work did outside the sandbox, which nothing can undo.
    pub outside_effects: Vec<String>,
}

/// A path that going back left as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unrestored {
    pub path: PathBuf,
    pub why: String,
    /// Whether something went wrong. Otherwise no snapshot was meant to have it.
    pub is_failure: bool,
}

impl Unrestored {
    /// One sentence about them all, if there are any.
    pub fn summary(all: &[Self]) -> Option<String> {
        const MOST: usize = 5;
        let named = Vec::from_iter(all.iter().take(MOST).map(|it| format!("{:?}: {}", it.path, it.why)));
        let more = if all.len() > MOST { format!("; and {} more", all.len() - MOST) } else { String::new() };
        (!all.is_empty()).then(|| named.join("; ") + &more)
    }
}

/// The stretches of a log that are undone as of some position.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Undone(Vec<Range<u64>>);

impl Undone {
    /// What the rewinds among `entries` have undone by their end.
    pub fn in_log<'a>(entries: impl IntoIterator<Item = &'a crate::Entry>) -> Self {
        Self::as_of(u64::MAX, &Vec::from_iter(entries.into_iter().filter_map(crate::Entry::as_rewind)))
    }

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

    /// What of it lies among the log's first `length` entries.
    pub fn within(&self, length: u64) -> Self {
        let clipped = self.0.iter().map(|stretch| stretch.start..stretch.end.min(length));
        Self(clipped.filter(|stretch| !stretch.is_empty()).collect())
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
