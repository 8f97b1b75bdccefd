//! Where a user keeps instructions and skills for all their projects.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct PersonalFolders {
    pub home: PathBuf,
    /// reinsman's own folder of settings.
    pub config: PathBuf,
}

impl PersonalFolders {
    /// The first that exists is used.
    pub(super) fn instruction_files(&self) -> Vec<PathBuf> {
        let shared = [".agents/AGENTS.md", ".codex/AGENTS.md", ".claude/CLAUDE.md"];
        [self.config.join("AGENTS.md")].into_iter().chain(shared.map(|path| self.home.join(path))).collect()
    }

    pub(super) fn skill_folders(&self) -> [PathBuf; 3] {
        [self.config.join("skills"), self.home.join(".agents/skills"), self.home.join(".claude/skills")]
    }
}
