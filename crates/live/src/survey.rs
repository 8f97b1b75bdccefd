//! Finds out what the harness tells a model of its place: the sandbox, git, instructions, skills and memories.

mod instructions;
mod personal;
mod skills;
mod visible;

use std::{
    collections::BTreeSet,
    env::consts::{ARCH, OS},
    path::{Path, PathBuf},
};

use reinsman_egress::REGISTRIES;
use reinsman_harness::{Confinement, GitState, Host, Scope, SkillCard, Starter, Surroundings, Wanted};
use reinsman_protocol::{MAIN_ENVIRONMENT, Networking, Place, ResourceSource, Session, SkillRef};
use reinsman_resources::skills::{SKILLS_DIRECTORY, Version};
use reinsman_sandbox::{Backend, GitReport, Mount, repository_top};
use reinsman_task::spawn_blocking;

pub use self::personal::PersonalFolders;
use self::visible::Visible;
use super::{Live, performer::SessionPerformer};

/// Where a session's instructions and skills may be. Paths are as its sandbox sees them.
struct Locations {
    visible: Visible,
    workdir: PathBuf,
    /// From the top of the repository down to the working directory, and then the repositories in that.
    folders: Vec<PathBuf>,
    personal: Option<PersonalFolders>,
}

impl SessionPerformer {
    pub(super) async fn survey(&self, session: &Session, wanted: Wanted) -> Surroundings {
        let live = &self.live;
        let (repositories, mut found, memories, stored) = tokio::join!(
            async { if wanted.project { self.repositories(session).await } else { Vec::new() } },
            live.read_files(session, wanted.clone()),
            live.recall(session, wanted.memories_for.as_deref()),
            live.stored_skills(&wanted.stored_skills),
        );
        found.skills.splice(..0, stored);
        // What is true of our sandbox need not be of another's.
        if wanted.place && session.self_hosted.is_none() && live.owner.sandbox.is_none() {
            found.platform = Some(format!("{OS} {ARCH}"));
            let is_ours = live.services.sandboxes.lent_to(session.id).is_none();
            found.confinement = live.confinement(session).await.filter(|_| is_ours);
        }
        if let Some(hand) = wanted.hand.filter(|_| live.owner.sandbox.is_none()) {
            let present = match self.main_hand() {
                None => self.find_hand(session, MAIN_ENVIRONMENT).await,
                held => held,
            };
            found.ended_hand = present.is_none_or(|present| present.id() != hand).then_some(hand);
        }
        Surroundings { repositories, memories, ..found }
    }

    async fn repositories(&self, session: &Session) -> Vec<GitState> {
        let state = |path: &Path, GitReport { branch, commits, changes }| GitState {
            path: path.display().to_string(),
            branch,
            commits,
            changes,
        };
        if let Place::Directory(directory) = &session.place {
            let Some(top) = repository_top(directory) else { return Vec::new() };
            let report = self.live.services.sandboxes.git_report(directory).await;
            return Vec::from_iter(report.map(|report| state(&top, report)));
        }
        // A tenant's repository is only ever opened in its own sandbox, and none is started for this.
        let hand = match self.main_hand() {
            None if cloned_repositories(session).next().is_some() => {
                self.find_hand(session, MAIN_ENVIRONMENT).await
            }
            held => held,
        };
        let Some(hand) = &hand else { return Vec::new() };
        let mut asked = Vec::new();
        for path in cloned_repositories(session) {
            asked.push(async move { Some(state(path, hand.git_report(path).await?)) });
        }
        futures::future::join_all(asked).await.into_iter().flatten().collect()
    }
}

impl Live {
    /// The names by which the user can call skills in a session.
    pub async fn skill_names(&self, session: &Session) -> Vec<String> {
        let wanted = Wanted { workspace_skills: session.agent.harness.skills, ..Wanted::default() };
        self.read_files(session, wanted).await.skills.into_iter().map(|card| card.name).collect()
    }

    /// The path and the text of each file of the project's instructions: those for the working directory, or else
    /// those that only the folders of `paths` have.
    pub async fn instructions(&self, session: &Session, paths: Option<&[PathBuf]>) -> Vec<(String, String)> {
        let folders = BTreeSet::from_iter(paths.into_iter().flatten().filter_map(|path| path.parent()));
        let touched =
            folders.iter().map(|folder| (session.id.primary_thread(), folder.display().to_string()));
        let wanted = Wanted { project: paths.is_none(), touched: touched.collect(), ..Wanted::default() };
        let files = self.read_files(session, wanted).await.instructions.into_iter();
        files.filter(|file| file.scope != Scope::User).map(|file| (file.path, file.text)).collect()
    }

    /// What a session's sandbox needs in order to read the user's own skills.
    pub(super) async fn personal_skill_mounts(&self, session: &Session) -> Vec<Mount> {
        if self.owner.personal.is_none() || !session.agent.harness.skills {
            return Vec::new();
        }
        let locations = self.locations(session);
        let lent = spawn_blocking(move || skills::personal(&locations, &[]).lent).await.unwrap_or_default();
        lent.into_iter().map(|path| Mount { host: path.clone(), inside: path, writable: false }).collect()
    }

    async fn read_files(&self, session: &Session, wanted: Wanted) -> Surroundings {
        if !wanted.project && !wanted.workspace_skills && wanted.touched.is_empty() {
            return Surroundings::default();
        }
        let mut locations = self.locations(session);
        let read = spawn_blocking(move || {
            let mut found = Surroundings::default();
            (found.instructions, found.instruction_faults) = instructions::find(&locations, &wanted);
            if wanted.workspace_skills {
                (found.skills, found.skill_faults) = skills::find(&mut locations, &wanted.called_skills);
            }
            found
        });
        read.await.unwrap_or_default()
    }

    fn locations(&self, session: &Session) -> Locations {
        let workdir = PathBuf::from(self.workdir(session));
        let mut visible = Visible::new(workdir.clone(), self.workspace(session));
        let mut folders = vec![workdir.clone()];
        let Some(directory) = users_directory(session) else {
            let inside = cloned_repositories(session).filter(|path| path.starts_with(&workdir));
            folders.extend(inside.map(Path::to_owned));
            return Locations { visible, workdir, folders, personal: None };
        };
        if let Some(top) = repository_top(directory).filter(|top| workdir.starts_with(top)) {
            folders = workdir.ancestors().take_while(|up| up.starts_with(&top)).map(Path::to_owned).collect();
            folders.reverse();
            visible.add_repository(top);
        }
        if let Ok(data_dir) = self.services.sandboxes.data_dir().canonicalize() {
            visible.hide(data_dir);
        }
        Locations { visible, workdir, folders, personal: self.owner.personal.clone() }
    }

    async fn confinement(&self, session: &Session) -> Option<Confinement> {
        let (allowed_hosts, allows_registries) = match self.sandbox_networking(session).await.ok()? {
            Networking::Unrestricted => (None, true),
            Networking::Limited { mut allowed_hosts, allow_package_managers, .. } => {
                let has_all =
                    REGISTRIES.iter().all(|registry| allowed_hosts.iter().any(|host| host == registry));
                allowed_hosts.retain(|host| !(has_all && REGISTRIES.contains(&host.as_str())));
                (Some(Vec::from_iter(BTreeSet::from_iter(allowed_hosts))), allow_package_managers || has_all)
            }
        };
        let directory = users_directory(session);
        let outer = directory.and_then(|directory| repository_top(directory).filter(|top| top != directory));
        Some(Confinement {
            is_sandboxed: self.services.sandboxes.backend() != Backend::None,
            started_by: match directory {
                None => Starter::Server,
                Some(_) if self.owner.is_command_line => Starter::CommandLine,
                Some(_) => Starter::Library,
            },
            outer_repository: outer.map(|top| top.display().to_string()),
            allowed_hosts,
            allows_registries,
            doors: directory.map(|_| self.doors_of(session)).unwrap_or_default(),
            carries_any_tcp: matches!(self.services.sandboxes.backend(), Backend::Bwrap | Backend::Ssh),
        })
    }

    async fn recall(&self, session: &Session, request: Option<&str>) -> Vec<String> {
        let Some(request) = request else { return Vec::new() };
        let recalled = self.memory(session).recall(request).await;
        recalled.inspect_err(|why| tracing::warn!("memory was not read: {why}")).unwrap_or_default()
    }

    /// A skill that is gone is left out here, and reported when the sandbox starts.
    async fn stored_skills(&self, skills: &[SkillRef]) -> Vec<SkillCard> {
        let mut cards = Vec::new();
        for id in BTreeSet::from_iter(skills.iter().map(|skill| &skill.version)) {
            let found = self.services.store.document::<Version>(id).await;
            let found = found.inspect_err(|error| tracing::warn!("{id} is left out: {error}"));
            cards.extend(found.ok().flatten().map(|Version { skill_id, name, description, .. }| {
                let path = format!("{SKILLS_DIRECTORY}/{name}/SKILL.md");
                SkillCard { name, description, path, skill_id: Some(skill_id), ..SkillCard::default() }
            }));
        }
        cards
    }
}

/// The directory of the user's that a session works in, or in a copy of.
fn users_directory(session: &Session) -> Option<&Path> {
    match &session.place {
        Place::Directory(directory) | Place::DirectoryCopy(directory) => Some(directory),
        Place::Environment(_) | Place::Copy { .. } => None,
    }
}

fn cloned_repositories(session: &Session) -> impl Iterator<Item = &Path> {
    let resources = session.resources.iter();
    let repositories =
        resources.filter(|resource| matches!(resource.source, ResourceSource::GithubRepository { .. }));
    repositories.map(|repository| Path::new(&repository.mount_path))
}
