//! The folders that calls have named, and the skills that the user has. Each may bring instructions.

use reinsman_protocol::{Action, Builtin, Event, Permission, ThreadId, ToolUse, text_of};
use serde::{Deserialize, Serialize};

const MAX_PATHS: usize = 4096;
const MAX_PATH_BYTES: usize = 512;
const MAX_SKILLS: usize = 64;
/// Further on, a command is more likely the text of a file or a script.
const MAX_COMMAND_WORDS: usize = 40;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Named {
    /// In the order in which they were first named. They need not exist, nor be folders.
    pub paths: Vec<(ThreadId, String)>,
    /// The words after the `/` that a message of the user's began with, the latest last.
    pub skills: Vec<String>,
}

impl Named {
    pub(super) fn note_message(&mut self, event: &Event) {
        let Event::UserMessage { content, .. } = event else { return };
        let text = text_of(content);
        let word = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
        let is_name = |name: &&str| name.len() <= MAX_PATH_BYTES && !name.contains('/');
        if let Some(name) = word.filter(is_name) {
            self.skills.retain(|known| known != name);
            self.skills.drain(..self.skills.len().saturating_sub(MAX_SKILLS - 1));
            self.skills.push(name.to_owned());
        }
    }

    pub(super) fn note_call(&mut self, thread: ThreadId, call: &ToolUse) {
        if call.evaluated_permission == Permission::Deny || call.raw.extra.is_some() {
            return;
        }
        for path in folders_of(call) {
            let is_known = self.paths.iter().rev().any(|(by, known)| *by == thread && known == path);
            if !is_known && self.paths.len() < MAX_PATHS && (1..=MAX_PATH_BYTES).contains(&path.len()) {
                self.paths.push((thread, path.to_owned()));
            }
        }
    }
}

fn folders_of(call: &ToolUse) -> Vec<&str> {
    let argument = |name| call.input.get(name).and_then(|value| value.as_str());
    match Builtin::named(&call.name).filter(|_| call.mcp_server_name.is_none()) {
        Some(Builtin::Bash) => argument("command").map(folders_in_command).unwrap_or_default(),
        Some(tool) => {
            let parent = argument("file_path").and_then(|path| Some(path.rsplit_once('/')?.0));
            let pattern = argument("pattern").filter(|_| tool.action() == Action::ListsFiles);
            let above_pattern =
                pattern.and_then(|pattern| Some(pattern.split('*').next()?.rsplit_once('/')?.0));
            parent.into_iter().chain(argument("path").or(above_pattern)).collect()
        }
        None => Vec::new(),
    }
}

/// A guess, from the words that have a `/` or follow `cd` or `ls`. A wrong one names a folder that does not exist.
fn folders_in_command(command: &str) -> Vec<&str> {
    let words = command.split(|letter: char| letter.is_whitespace() || ";&|<>()=\"'`".contains(letter));
    let mut folders = Vec::new();
    let mut previous = "";
    for word in words.filter(|word| !word.is_empty()).take(MAX_COMMAND_WORDS) {
        match word.rsplit_once('/') {
            _ if ["cd", "ls"].contains(&previous) && !word.starts_with('-') => folders.push(word),
            _ if word.contains("://") || word.starts_with("/dev/") => {}
            Some((parent, name)) if name.contains(['.', '*']) => folders.push(parent),
            Some(_) => folders.push(word),
            None => {}
        }
        previous = word;
    }
    folders
}
