//! What the parts show of the place where a session works. It is read afresh each turn, and only what
//! a model is told of it is logged.

use reinsman_protocol::{
    Agent, Builtin, HandId, MAIN_ENVIRONMENT, Place, Preset, ResourceSource, SkillRef, ThreadId,
};

use crate::{
    state::{State, Thread},
    transcript,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// Such as `linux x86_64`.
    pub platform: Option<String>,
    /// `None` where someone else runs the tools, so that nothing is known of it.
    pub confinement: Option<Confinement>,
    pub repositories: Vec<GitState>,
    /// The most general first.
    pub instructions: Vec<InstructionFile>,
    /// A sentence for each file of instructions that could not be read as it is.
    pub instruction_faults: Vec<String>,
    pub skills: Vec<SkillCard>,
    /// The same for skills.
    pub skill_faults: Vec<String>,
    /// The notes in memory that bear on the user's message.
    pub memories: Vec<String>,
    /// The hand that was asked after, if it has ended.
    pub ended_hand: Option<HandId>,
}

/// What a session's commands can see and reach.
#[derive(Clone, Debug, PartialEq)]
pub struct Confinement {
    pub is_sandboxed: bool,
    pub started_by: Starter,
    /// The repository around the working directory, which can be read and not written.
    pub outer_repository: Option<String>,
    /// `None` if every public host is allowed.
    pub allowed_hosts: Option<Vec<String>>,
    pub allows_registries: bool,
    /// Whether a client that knows nothing of proxies reaches the allowed hosts too.
    pub carries_any_tcp: bool,
    pub doors: OpenDoors,
}

/// What the user has opened to a sandbox in their directory, besides hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenDoors {
    /// The names of the variables that they passed.
    pub variables: Vec<String>,
    /// Each with whether it is writable.
    pub directories: Vec<(String, bool)>,
    /// The sandbox's port, and the user's.
    pub ports: Vec<(u16, u16)>,
}

/// What runs a session, which decides how its user can allow more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Starter {
    CommandLine,
    Library,
    Server,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GitState {
    /// The top of the repository.
    pub path: String,
    pub branch: Option<String>,
    /// The newest first.
    pub commits: Vec<String>,
    /// The lines of a short status; `None` if it could not be had quickly and safely.
    pub changes: Option<Vec<String>>,
}

/// An `AGENTS.md`, a file that stands in for one, or a file that such a one imports.
#[derive(Clone, Debug, PartialEq)]
pub struct InstructionFile {
    /// Where its links lead, as the sandbox sees it.
    pub path: String,
    pub scope: Scope,
    pub text: String,
    /// Whether the file has more than `text`.
    pub has_more: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The user's own, for every project. The sandbox does not see it.
    User,
    /// For the working directory, from it or from a folder above it.
    Project,
    /// For a folder in which a thread has touched a file.
    Folder { folder: String, thread: ThreadId },
}

/// All that the model is told of a skill until it opens it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SkillCard {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`, as the sandbox sees it.
    pub path: String,
    /// Its id, if it is one of the Skills API and not of the workspace.
    pub skill_id: Option<String>,
    /// The model hears of it only when the user calls it.
    pub is_for_user_only: bool,
    /// What follows its header, if the user has called it.
    pub body: Option<String>,
}

/// The parts of [`Surroundings`] that a session uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// The platform and the confinement.
    pub place: bool,
    /// The hand that has the primary thread's shell, which may have ended since the last turn.
    pub hand: Option<HandId>,
    /// The git state, and the instructions of the user and for the working directory.
    pub project: bool,
    /// The paths whose folders' instructions are wanted, as each thread's calls named them.
    pub touched: Vec<(ThreadId, String)>,
    pub workspace_skills: bool,
    pub stored_skills: Vec<SkillRef>,
    /// The names that the user may have called skills by.
    pub called_skills: Vec<String>,
    /// The user's message, if memories are to be recalled for it.
    pub memories_for: Option<String>,
}

/// How much of the surroundings is known. All is read as a turn begins, and within it only what belongs to
/// newly touched folders.
#[derive(Default)]
pub(crate) struct Survey {
    /// Whether all was read since it may last have changed.
    pub is_fresh: bool,
    /// The main sandbox could not be started, so no request waits for it again.
    pub lacks_sandbox: bool,
    /// How many of the touched paths have been looked at.
    searched: usize,
    under_way: Option<Extent>,
}

#[derive(Clone, Copy)]
struct Extent {
    is_whole: bool,
    touched: usize,
}

impl Survey {
    /// Whether a thread's next request waits for the session's repositories, whose skills and notes it must name.
    pub(crate) fn awaits_clones(&self, state: &State, thread: &Thread) -> bool {
        let mut sources = state.session.resources.iter().map(|resource| &resource.source);
        !state.sandboxes.has_started
            && !self.lacks_sandbox
            && sources.any(|source| matches!(source, ResourceSource::GithubRepository { .. }))
            && Builtin::ALL.into_iter().any(|tool| tool.runs_in_sandbox() && thread.agent.may_use(tool))
    }

    pub(crate) fn is_due(&self, state: &State) -> bool {
        match self.is_fresh {
            true => self.searched < state.named.paths.len(),
            false => self.wanted(state) != Wanted::default(),
        }
    }

    pub(crate) fn wanted(&self, state: &State) -> Wanted {
        let unsearched = state.named.paths.iter().skip(if self.is_fresh { self.searched } else { 0 });
        let touched = unsearched.filter(|(thread, _)| state.thread(*thread).is_some()).cloned().collect();
        if self.is_fresh {
            return Wanted { touched, ..Wanted::default() };
        }
        let session = &state.session;
        let team = || session.agent.with_team();
        let workspace_skills = team().any(|agent| agent.harness.skills) || !session.resources.is_empty();
        Wanted {
            place: team().any(|agent| agent.harness.environment),
            hand: state
                .primary()
                .shells
                .get(MAIN_ENVIRONMENT)
                .copied()
                .filter(|_| session.agent.harness.environment),
            project: team().any(|agent| sees_project(agent, &session.place)),
            touched,
            workspace_skills,
            stored_skills: team().flat_map(|agent| agent.skills.clone()).collect(),
            called_skills: if workspace_skills { state.named.skills.clone() } else { Vec::new() },
            memories_for: (session.agent.harness.memory)
                .then(|| transcript::latest_request(&state.primary().view)),
        }
    }

    /// Notes what a survey that starts now will cover, since more may be touched while it runs.
    pub(crate) fn track(&mut self, state: &State, is_running: bool) {
        self.under_way = is_running.then(|| self.extent(state));
    }

    pub(crate) fn finish(&mut self, state: &State, known: &mut Surroundings, found: Surroundings) {
        let extent = self.extent(state);
        self.searched = extent.touched;
        self.under_way = None;
        if extent.is_whole {
            self.is_fresh = true;
            *known = found;
        } else {
            add_new(&mut known.instructions, found.instructions);
            add_new(&mut known.instruction_faults, found.instruction_faults);
        }
    }

    fn extent(&self, state: &State) -> Extent {
        self.under_way.unwrap_or(Extent { is_whole: !self.is_fresh, touched: state.named.paths.len() })
    }
}

/// Whether an agent is shown instruction files and the git state. One that judges a copy of some work is not,
/// because whoever did the work may have written them.
pub(crate) fn sees_project(agent: &Agent, place: &Place) -> bool {
    agent.harness.environment && !(is_copy(place) && agent.harness.preset == Some(Preset::Evaluator))
}

pub(crate) fn is_copy(place: &Place) -> bool {
    matches!(place, Place::Copy { .. } | Place::DirectoryCopy(_))
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, found: Vec<T>) {
    for item in found {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
