//! What Tab offers: commands, skills, models, and files after `@`.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use super::{attachments, commands::COMMANDS, editor::Editor};
use crate::terminal::{Tone, paint};

/// How long a key may wait for a search of the directory.
const SEARCH_TIME: Duration = Duration::from_millis(300);

/// The choices for the word that begins at `start` and ends at the cursor.
pub(super) struct Completion {
    start: usize,
    /// Each with a few words about it.
    choices: Vec<(String, &'static str)>,
    /// The one that repeated Tabs have come to.
    chosen: Option<usize>,
}

impl Completion {
    /// If a command's name is being typed.
    pub(super) fn of_command(before: &str, skills: &[String]) -> Option<Self> {
        let start = before.strip_prefix('/').filter(|start| !start.contains(char::is_whitespace))?;
        let commands = COMMANDS.iter().map(|command| (command.name, command.about));
        let all = commands.chain(skills.iter().map(|skill| (skill.as_str(), "A skill")));
        let found = all.filter(|(name, _)| name.starts_with(start));
        Self::new(0, found.map(|(name, about)| (format!("/{name}"), about)).collect())
    }

    pub(super) fn of_model(before: &str, models: &[String]) -> Option<Self> {
        let start = before.strip_prefix("/model ")?;
        let found = models.iter().filter(|name| name.contains(start)).map(|name| (name.clone(), ""));
        Self::new(before.len() - start.len(), found.collect())
    }

    /// What begins so in the folder that is named, or else whatever has this in its path.
    pub(super) fn of_file(before: &str, directory: &Path) -> Option<Self> {
        let start = before.rfind('@').filter(|&at| attachments::may_begin_mention(&before[..at]))?;
        let typed = match before[start + 1..].strip_prefix('"') {
            Some(quoted) => quoted.replace('"', ""),
            None => Some(&before[start + 1..]).filter(|it| !it.contains(char::is_whitespace))?.to_owned(),
        };
        let mut paths = in_folder(&typed, directory);
        if paths.is_empty() {
            paths = anywhere(&typed.to_lowercase(), directory);
        }
        Self::new(start, paths.iter().map(|path| (attachments::mention(path), "")).collect())
    }

    fn new(start: usize, choices: Vec<(String, &'static str)>) -> Option<Self> {
        (!choices.is_empty()).then_some(Self { start, choices, chosen: None })
    }

    /// Puts in the only choice, or what all have in common. It is given back if there is more to choose.
    pub(super) fn begin(self, editor: &mut Editor) -> Option<Self> {
        let (first, _) = &self.choices[0];
        if self.choices.len() == 1 {
            let is_folder = first.trim_end_matches('"').ends_with('/');
            editor.replace_from(self.start, &format!("{first}{}", if is_folder { "" } else { " " }));
            return None;
        }
        let mut common = first.clone();
        while !self.choices.iter().all(|(choice, _)| choice.starts_with(&common)) {
            common.pop();
        }
        if common.starts_with(&editor.before_cursor()[self.start..]) {
            editor.replace_from(self.start, &common);
        }
        Some(self)
    }

    pub(super) fn next(&mut self, editor: &mut Editor) {
        let next = self.chosen.map_or(0, |chosen| (chosen + 1) % self.choices.len());
        editor.replace_from(self.start, &self.choices[next].0);
        self.chosen = Some(next);
    }

    pub(super) fn rows(&self, most: usize) -> Vec<String> {
        let hidden = self.chosen.map_or(0, |chosen| (chosen + 1).saturating_sub(most));
        let shown = self.choices.iter().enumerate().skip(hidden).take(most);
        let mut rows = Vec::from_iter(shown.map(|(index, (choice, about))| {
            let (tone, mark) =
                if self.chosen == Some(index) { (Tone::Strong, '›') } else { (Tone::Faint, ' ') };
            paint(tone, format!("{mark} {choice:10}  {about}").trim_end())
        }));
        let more = self.choices.len() - hidden - rows.len();
        rows.extend((more > 0).then(|| paint(Tone::Faint, &format!("  … {more} more"))));
        rows
    }
}

fn in_folder(typed: &str, directory: &Path) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = fs::read_dir(attachments::locate(folder, directory)).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| can_be_typed(name))?;
        let is_offered = name.starts_with(start) && !(start.is_empty() && name.starts_with('.'));
        is_offered.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    }));
    paths.sort();
    paths
}

/// The files that git would not ignore, those with the shortest paths first.
fn anywhere(part: &str, directory: &Path) -> Vec<String> {
    let deadline = Instant::now() + SEARCH_TIME;
    let walk = ignore::WalkBuilder::new(directory).require_git(false).build();
    let files = walk.take_while(|_| Instant::now() < deadline).flatten();
    let mut paths = Vec::from_iter(files.filter_map(|entry| {
        let path = entry.path().strip_prefix(directory).ok()?.to_str().filter(|path| can_be_typed(path))?;
        (!entry.file_type()?.is_dir() && path.to_lowercase().contains(part)).then(|| path.to_owned())
    }));
    paths.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    paths
}

fn can_be_typed(name: &str) -> bool {
    !name.contains(|letter: char| letter.is_control() || letter == '"')
}
