//! Tells the model what the session has mounted, what could not be, where outputs go, and where else it can run
//! calls.

use reinsman_protocol::{
    Attachment, Block, Builtin, Entry, Event, MemoryAccess, Place, Resource, ResourceSource, ToolOutput,
};
use serde::{Deserialize, Serialize};

use crate::{
    extras,
    part::{At, Briefing, Part},
    state::OpenCall,
    text::abridged,
};

const OUTPUTS: &str = "Files that you leave in /mnt/session/outputs go to the user.";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mounts {
    /// The errors at the end of the log. Those just before a sandbox is ready are from filling it.
    latest_errors: Vec<String>,
    untold: Vec<String>,
}

impl Part for Mounts {
    fn is_on(&self, agent: &reinsman_protocol::Agent) -> bool {
        !agent.is_advisor()
    }

    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::SessionError { error } => return self.latest_errors.push(error.fault.message.clone()),
            Event::SandboxReady { .. } => self.untold = std::mem::take(&mut self.latest_errors),
            Event::AgentToolResult { .. } => self.untold.clear(),
            _ => {}
        }
        self.latest_errors.clear();
    }

    fn after_tool(&self, _: At<'_>, call: &OpenCall, output: &mut ToolOutput) {
        if call.hand().is_some() && !self.untold.is_empty() {
            let errors = abridged(&self.untold.join("\n"), 2000).to_string();
            output.content.push(Block::text(format!("\n[Not all was put in your sandbox. {errors}]")));
        }
    }

    fn instructions(&self, at: At<'_>) -> Option<Briefing> {
        let mut resources = Vec::from_iter(&at.state.session.resources);
        // Files come last, since there may be too many to name.
        resources.sort_by_key(|resource| matches!(resource.source, ResourceSource::File { .. }));
        let lines = Vec::from_iter(resources.into_iter().map(describe));
        let has_mounts = !lines.is_empty();
        let mounts =
            has_mounts.then(|| format!("In your sandbox:\n{}", abridged(&lines.join("\n"), 100_000)));
        let has_outputs = at.state.session.self_hosted.is_none()
            && at.host.can_mount()
            && (has_mounts || delivers_files(at));
        let main = mounts.into_iter().chain(has_outputs.then(|| OUTPUTS.to_owned()));
        let main = main.reduce(|first, second| format!("{first}\n{second}"));
        let sections = main.into_iter().chain(extras::describe(&at.state.session));
        let text = sections.reduce(|first, second| format!("{first}\n\n{second}"))?;
        Some(Briefing { topic: "What is mounted".into(), text })
    }
}

/// Whether the thread can make files for a client of the API. A subagent hears from its parent where they go.
fn delivers_files(at: At<'_>) -> bool {
    matches!(at.state.session.place, Place::Environment(_))
        && at.thread.parent.is_none_or(|parent| parent.call.is_none())
        && Builtin::ALL.into_iter().any(|tool| tool.changes_files() && at.thread.agent.may_use(tool))
}

fn describe(resource: &Resource) -> String {
    let path = &resource.mount_path;
    match &resource.source {
        ResourceSource::File { .. } => format!("- {path}: a file from the user, read-only."),
        ResourceSource::GithubRepository { url, .. } => format!("- {path}: a clone of {url}."),
        ResourceSource::MemoryStore(store) => describe_memory(path, store),
    }
}

fn describe_memory(path: &str, store: &Attachment) -> String {
    let access = match store.access {
        MemoryAccess::ReadWrite => {
            "Text files that you keep there, up to 100 kB each, last into later sessions"
        }
        MemoryAccess::ReadOnly => "It is read-only",
    };
    let mut text =
        format!("- {path}: the memory store {:?}. Look there before you start. {access}.", store.name);
    let notes = [("Description", Some(&store.description)), ("Instructions", store.instructions.as_ref())];
    for (label, note) in notes {
        text.extend(note.filter(|note| !note.is_empty()).map(|note| format!("\n  {label}: {note}")));
    }
    text
}
