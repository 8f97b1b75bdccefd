//! Git's ignore rules.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use serde::{Deserialize, Serialize};

use crate::{Repository, read};

pub const MAX_RULES_BYTES: u64 = 1 << 20;

/// The rules that apply to a directory besides its own `.gitignore` files, the weakest first. Each text comes with
/// the number of levels above the directory at which it stands.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OuterRules(Vec<(usize, String)>);

/// The rules in force in some folder. All paths are absolute.
#[derive(Default)]
pub struct Rules(Vec<Gitignore>);

impl OuterRules {
    pub fn around(directory: &Path) -> Self {
        let repository = Repository::around(directory);
        let top = repository.as_ref().map_or(directory, |repository| &repository.top);
        let height = directory.ancestors().position(|folder| folder == top).unwrap_or(0);
        let local = repository.as_ref().map(|repository| repository.common.join("info/exclude"));
        let mut files =
            Vec::from_iter(gitconfig_excludes_path().into_iter().chain(local).map(|it| (height, it)));
        let above = Vec::from_iter(directory.ancestors().enumerate().take(height + 1).skip(1));
        files.extend(above.into_iter().rev().map(|(levels, folder)| (levels, folder.join(".gitignore"))));
        let text = |(levels, file): (usize, PathBuf)| {
            Some((levels, String::from_utf8_lossy(&read(&file, MAX_RULES_BYTES)?).into_owned()))
        };
        Self(files.into_iter().filter_map(text).collect())
    }

    pub fn in_force_in(&self, directory: &Path) -> Rules {
        let mut rules = Rules::default();
        for (levels, text) in &self.0 {
            rules.push(directory.ancestors().nth(*levels).unwrap_or(directory), text);
        }
        rules
    }
}

impl Rules {
    /// Adds the text of a folder's `.gitignore`.
    pub fn push(&mut self, folder: &Path, text: &str) {
        let mut rules = GitignoreBuilder::new(folder);
        for line in text.trim_start_matches('\u{feff}').lines() {
            // Git too passes over a line that it cannot use.
            rules.add_line(None, line).ok();
        }
        self.0.push(rules.build().unwrap_or_else(|_| Gitignore::empty()));
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    /// Whether a rule names this very path. One may also name a folder above it.
    pub fn name(&self, path: &Path, is_folder: bool) -> bool {
        let mut rulings = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        rulings.find(|ruling| !ruling.is_none()).is_some_and(|ruling| ruling.is_ignore())
    }
}
