//! Tells the model what the session has mounted.

use reinsman_protocol::{Agent, Resource, ResourceSource};

use crate::{
    part::{At, Part},
    text::abridged,
};

pub(super) struct Mounts;

impl Part for Mounts {
    fn is_on(&self, _: &Agent) -> bool {
        true
    }

    fn instructions(&self, at: At<'_>) -> Option<String> {
        let lines = Vec::from_iter(at.state.session.resources.iter().map(describe));
        let text = format!(
            "In your sandbox:\n{}\nFiles that you leave in /mnt/session/outputs go to the user.",
            abridged(&lines.join("\n"), 50_000)
        );
        (!lines.is_empty()).then_some(text)
    }
}

fn describe(resource: &Resource) -> String {
    let path = &resource.mount_path;
    match &resource.source {
        ResourceSource::File { .. } => format!("- {path}: a file from the user, read-only."),
        ResourceSource::GithubRepository { url, .. } => format!("- {path}: a clone of {url}."),
    }
}
