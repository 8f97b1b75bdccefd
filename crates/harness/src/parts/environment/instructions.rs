//! Fits `AGENTS.md` and its like into a share of the model's window.

use std::collections::HashSet;

use super::briefing;
use crate::{
    InstructionFile, Scope,
    part::{At, Briefing},
    tell,
    text::whole_lines,
};

/// The most bytes of the files that always apply, and again of those of touched folders.
const MAX_BYTES: usize = 64 * 1024;

/// A file, and as much of its text as there is room for.
struct Excerpt<'a> {
    file: &'a InstructionFile,
    text: &'a str,
}

pub(super) fn briefings(at: At<'_>) -> Vec<Briefing> {
    let mut briefings = Vec::from_iter(excerpts(at).iter().map(Excerpt::briefing));
    let faults = tell::first_few(&at.inbox.surroundings.instruction_faults);
    briefings.extend((!faults.is_empty()).then(|| briefing("Instructions that you lack", faults.join("\n"))));
    briefings
}

pub(super) fn warnings(at: At<'_>) -> Vec<String> {
    let cuts = excerpts(at).into_iter().filter(Excerpt::is_cut).map(|excerpt| {
        format!(
            "{} is cut after line {}: instructions get {} KB of this model's window",
            excerpt.file.path,
            excerpt.whole_lines(),
            capacity(at) / 1024
        )
    });
    tell::first_few(&at.inbox.surroundings.instruction_faults).into_iter().chain(cuts).collect()
}

/// About a quarter of the window, since a token is about four bytes.
fn capacity(at: At<'_>) -> usize {
    at.own_window().min(MAX_BYTES as u64) as usize
}

fn excerpts(at: At<'_>) -> Vec<Excerpt<'_>> {
    let files = &at.inbox.surroundings.instructions;
    if files.is_empty() {
        return Vec::new();
    }
    let mut paths = HashSet::new();
    let (nested, general): (Vec<_>, Vec<_>) = files
        .iter()
        .filter(|file| !matches!(file.scope, Scope::Folder { thread, .. } if thread != at.thread.id))
        .filter(|file| paths.insert(&file.path))
        .partition(|file| matches!(file.scope, Scope::Folder { .. }));
    let mut capacity = capacity(at);
    let share = fair_share(general.iter().map(|file| file.text.len()).collect(), capacity);
    let mut excerpts = Vec::from_iter(general.into_iter().map(|file| Excerpt::of(file, share)));
    // These come one by one, and a later one must not change what was told of an earlier one.
    for file in nested {
        let excerpt = Excerpt::of(file, capacity);
        capacity -= excerpt.text.len();
        excerpts.push(excerpt);
    }
    excerpts
}

/// The most that any one may have, so that short files are whole and long ones share the rest evenly.
fn fair_share(mut lengths: Vec<usize>, mut capacity: usize) -> usize {
    lengths.sort_unstable();
    for (index, &length) in lengths.iter().enumerate() {
        let share = capacity / (lengths.len() - index);
        if length > share {
            return share;
        }
        capacity -= length;
    }
    usize::MAX
}

impl<'a> Excerpt<'a> {
    fn of(file: &'a InstructionFile, bytes: usize) -> Self {
        Self { file, text: whole_lines(&file.text, bytes) }
    }

    fn is_cut(&self) -> bool {
        self.file.has_more || self.text.len() < self.file.text.len()
    }

    fn whole_lines(&self) -> usize {
        self.text.matches('\n').count()
    }

    fn briefing(&self) -> Briefing {
        let path = &self.file.path;
        let topic = match &self.file.scope {
            Scope::User => format!("The user's instructions for all projects, from {path}"),
            Scope::Project => format!("The project's instructions, from {path}"),
            Scope::Folder { folder, .. } => format!("Instructions for the files in {folder}, from {path}"),
        };
        let mut text = self.text.trim_end().to_owned();
        if self.is_cut() {
            text += &match self.file.scope {
                Scope::User => format!("\n[Cut here. The rest is in {path}, which only the user can open.]"),
                _ => format!("\n[Cut here. Read {path} from line {} for the rest.]", self.whole_lines() + 1),
            };
        }
        briefing(topic, text)
    }
}
