//! Where, when and in what role the model works, and what the project and the user ask of it.
//!
//! Each thing that can change by itself is a topic of its own, so that only it is sent again.

mod confinement;
mod instructions;

use reinsman_protocol::{Agent, MAIN_ENVIRONMENT, Nudge, Preset};
use serde::{Deserialize, Serialize};

use crate::{
    GitState,
    decide::Next,
    part::{At, Briefing, Part},
    surroundings::sees_project,
    tell,
};

const MAX_CHANGES: usize = 15;

#[derive(Serialize, Deserialize)]
pub(super) struct Environment;

impl Part for Environment {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.environment
    }

    fn briefings(&self, at: At<'_>) -> Vec<Briefing> {
        let now = at.now.to_string();
        let date = format!("{} (UTC)", now.split('T').next().unwrap_or_default());
        let mut briefings = vec![briefing("Today's date", date), place(at)];
        briefings.extend(confinement::network(at).map(|text| briefing("Your network", text)));
        briefings.extend(role(at).map(|text| briefing("Your role", text)));
        if is_shown_project(at) {
            briefings.extend(at.inbox.surroundings.repositories.iter().flat_map(git));
            briefings.extend(instructions::briefings(at));
        }
        briefings
    }

    /// A command that counts on an earlier `cd` must not run before the model knows.
    fn before_model(&self, at: At<'_>) -> Option<Next> {
        let shell = at.thread.shells.get(MAIN_ENVIRONMENT).copied()?;
        let news =
            "The sandbox was replaced. Files are kept, but not the shell's directory, variables or jobs.";
        (at.inbox.surroundings.ended_hand == Some(shell))
            .then(|| at.log([tell::nudge(Nudge::ShellEnded, news)]))
    }

    fn warnings(&self, at: At<'_>) -> Vec<String> {
        if is_shown_project(at) { instructions::warnings(at) } else { Vec::new() }
    }
}

fn is_shown_project(at: At<'_>) -> bool {
    sees_project(&at.thread.agent, &at.state.session.place)
}

fn briefing(topic: impl Into<String>, text: String) -> Briefing {
    Briefing { topic: topic.into(), text }
}

fn place(at: At<'_>) -> Briefing {
    let mut lines = vec![format!("Working directory: {}", at.host.workdir(&at.state.session))];
    lines.extend(at.inbox.surroundings.platform.iter().map(|platform| format!("Platform: {platform}")));
    lines.extend(confinement::sandbox(at));
    briefing("Your surroundings", lines.join("\n"))
}

fn role(at: At<'_>) -> Option<String> {
    let subagent = at.thread.parent.map(|parent| match parent.answers_by_message() {
        false => {
            "You are a subagent. Your task comes from another agent, which gets only your last message: put all \
             that it needs there. Nobody can answer a question, and other agents may be changing the same files."
        }
        true => "You are a member of a team. Your messages come from its coordinator, not from the user.",
    });
    let preset = at.config().preset.and_then(|preset| match preset {
        Preset::Planner => {
            Some("You are a planner: you read and plan, and cannot run commands or change files.")
        }
        Preset::Generator => Some("You are a generator: you do the work, inside the working directory."),
        Preset::Evaluator => Some("You are an evaluator: you check work, and do not mend it."),
        _ => None,
    });
    let sentences = Vec::from_iter(subagent.into_iter().chain(preset));
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn git(state: &GitState) -> [Briefing; 2] {
    let mut history = match &state.branch {
        Some(branch) => format!("On branch {branch}."),
        None => "On no known branch.".into(),
    };
    if !state.commits.is_empty() {
        history += &format!(" Latest commits:\n{}", state.commits.join("\n"));
    }
    let changes = match state.changes.as_deref() {
        None => "Not checked.".into(),
        Some([]) => "None.".into(),
        Some(lines) if lines.len() > MAX_CHANGES => {
            format!("{}\nThere are more: `git status` lists them.", lines[..MAX_CHANGES].join("\n"))
        }
        Some(lines) => lines.join("\n"),
    };
    [
        briefing(format!("The git repository {}", state.path), history),
        briefing(format!("Uncommitted changes in {} when this turn began", state.path), changes),
    ]
}
