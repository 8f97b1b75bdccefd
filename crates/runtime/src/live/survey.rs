//! Reads what the harness shows of a workspace: its notes, skills and memories.

use std::{
    collections::{BTreeSet, HashSet},
    env::consts::{ARCH, OS},
    io,
    path::{Path, PathBuf},
};

use reinsman_harness::{Host, SkillCard, Surroundings, Wanted};
use reinsman_protocol::{ResourceSource, Session, SkillRef};

use super::{
    Live, skill_header,
    stored::skills::{SHELF, Version},
    workspace::Files,
};

const MAX_NOTES: usize = 16 * 1024;
const MAX_SKILLS: usize = 200;

impl Live {
    pub(super) async fn survey(&self, session: &Session, wanted: Wanted) -> Surroundings {
        let mut found = Surroundings { platform: format!("{OS} {ARCH}"), ..Surroundings::default() };
        if let Some(request) = &wanted.memories_for {
            let recalled = self.memory(session).recall(request).await;
            found.memories =
                recalled.inspect_err(|why| tracing::warn!("memory was not read: {why}")).unwrap_or_default();
        }
        let stored = self.stored_skills(&wanted.stored_skills).await;
        let (root, workdir) = (self.workspace(session), PathBuf::from(self.workdir(session)));
        let projects = projects(session, &workdir);
        let read = tokio::task::spawn_blocking(move || {
            // A workspace that has no sandbox yet does not exist.
            let files = Files::at(&root).ok()?;
            let notes =
                projects.iter().filter(|_| wanted.project_notes).find_map(|project| notes(&files, project));
            let with_skills = projects.iter().filter(|_| wanted.workspace_skills);
            Some((notes, Vec::from_iter(with_skills.flat_map(|project| skills(&files, project, &workdir)))))
        });
        (found.project_notes, found.skills) = read.await.ok().flatten().unwrap_or_default();
        let mut names = HashSet::new();
        found.skills.retain(|skill| names.len() < MAX_SKILLS && names.insert(skill.name.clone()));
        found.skills.splice(..0, stored);
        found
    }

    /// A skill that is gone is left out here, and reported when the sandbox starts.
    async fn stored_skills(&self, skills: &[SkillRef]) -> Vec<SkillCard> {
        let mut cards = Vec::new();
        for id in BTreeSet::from_iter(skills.iter().map(|skill| &skill.version)) {
            let found = Version::find(&*self.services.store, id).await;
            let found = found.inspect_err(|error| tracing::warn!("{id} is left out: {error}"));
            cards.extend(found.ok().flatten().map(|Version { skill_id, name, description, .. }| {
                let path = format!("{SHELF}/{name}/SKILL.md");
                SkillCard { name, description, path, skill_id: Some(skill_id) }
            }));
        }
        cards
    }
}

/// The working directory and the repositories in it, as paths from it.
fn projects(session: &Session, workdir: &Path) -> Vec<PathBuf> {
    let resources = session.resources.iter();
    let repositories =
        resources.filter(|resource| matches!(resource.source, ResourceSource::GithubRepository { .. }));
    let inside =
        repositories.filter_map(|repository| Path::new(&repository.mount_path).strip_prefix(workdir).ok());
    [Path::new("")].into_iter().chain(inside).map(Path::to_owned).collect()
}

fn notes(files: &Files, project: &Path) -> Option<String> {
    let path = project.join("AGENTS.md");
    let (text, is_cut) = files.text(&path, MAX_NOTES).inspect_err(|error| warn(&path, error)).ok()?;
    Some(if is_cut { format!("{text}\n[Cut here: read the file for the rest.]") } else { text })
}

fn skills(files: &Files, project: &Path, workdir: &Path) -> Vec<SkillCard> {
    let card = |directory: PathBuf| {
        let path = directory.join("SKILL.md");
        let header = files
            .text(&path, 2 * MAX_NOTES)
            .and_then(|(text, _)| skill_header(&text).map_err(io::Error::other));
        let header = header.inspect_err(|error| warn(&path, error)).ok()?;
        Some(SkillCard {
            name: header.name.or_else(|| Some(directory.file_name()?.to_string_lossy().into_owned()))?,
            description: header.description,
            path: workdir.join(path).display().to_string(),
            skill_id: None,
        })
    };
    let shelves = [".agent/skills", ".claude/skills"].into_iter();
    shelves.flat_map(|shelf| files.entries(&project.join(shelf), MAX_SKILLS)).filter_map(card).collect()
}

fn warn(path: &Path, error: &io::Error) {
    if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
        tracing::warn!("{path:?} is left out: {error}");
    }
}
