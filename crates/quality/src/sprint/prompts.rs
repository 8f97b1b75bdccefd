//! What each role of a sprint is told.

use super::{
    Attempt, EditedChecks, Sprint,
    changes::{Changes, is_patch_of, line},
};
use crate::{Check, planner::section};

/// The most paths that are named in one place.
const MAX_NAMED: usize = 100;

impl Sprint {
    pub(super) fn for_planner(&self) -> String {
        format!(
            "## Goal\n{}\n{}{}",
            self.terms.goal,
            section("Commands that must succeed", &self.terms.checks),
            section("Files that must not change", &self.terms.protect)
        )
    }

    pub(super) fn for_generator(&self, attempt: &Attempt) -> String {
        let (steps, criteria) =
            self.contract.as_ref().map_or((&[][..], &[][..]), |it| (&it.steps, &it.criteria));
        let mut prompt = format!(
            "{}{}{}\nYou are the generator. Do the work in the working directory. It is judged from the files \
             alone, by an evaluator who reads none of your messages.\n",
            self.for_planner(),
            section("Plan", steps),
            section("Acceptance criteria", criteria),
        );
        if !self.terms.checks.is_empty() {
            prompt.push_str(
                "Change the commands' own tests, scripts and settings only if the goal needs that.\n",
            );
        }
        if let Some(last) = attempt.improves.map(|number| &self.attempts[number - 1]) {
            prompt.push_str(
                "\n## The last attempt\nIts work is in the directory, and did not pass. Improve it.\n",
            );
            prompt.extend(last.checks.iter().map(Check::describe));
            prompt.extend(last.edited_checks.iter().map(EditedChecks::describe));
            prompt.extend(
                last.verdict.iter().map(|verdict| format!("The evaluator said:\n{}\n", verdict.explain())),
            );
        }
        prompt
    }

    /// Nothing that the generator said is in it, nor any earlier verdict. The instructions and the diff each get
    /// `room` bytes.
    pub(super) fn for_evaluator(
        &self,
        attempt: &Attempt,
        changes: Option<&Changes>,
        instructions: &[String],
        room: usize,
    ) -> String {
        let mut prompt = format!("## Goal\n{}\n\n## Acceptance criteria\n", self.terms.goal);
        prompt.extend((1..).zip(self.criteria(attempt)).map(|(number, text)| format!("{number}. {text}\n")));
        if !instructions.is_empty() {
            prompt.push_str(
                "\n## The project's instructions, from before the work\nThe work must keep to them.\n",
            );
        }
        for text in instructions {
            let shown = &text[..text.floor_char_boundary(room / instructions.len())];
            prompt += &format!("\n{shown}{}\n", if shown.len() < text.len() { "\n[Cut here.]" } else { "" });
        }
        prompt += &section(
            "Commands that were run on it",
            &Vec::from_iter(attempt.checks.iter().map(Check::describe)),
        );
        prompt.extend(attempt.edited_checks.iter().map(|edited| format!("\n{}", edited.describe())));
        prompt.push_str("\n## What was changed\n");
        prompt
            + &changes
                .map_or("There is no snapshot to compare it with.\n".into(), |it| diff(it, attempt, room))
    }

    /// The contract's, and one more where the checks may have been made to pass.
    pub(super) fn criteria(&self, attempt: &Attempt) -> Vec<String> {
        let doubtful = attempt.edited_checks.iter().filter(|edited| !edited.is_harmless());
        let agreed = self.contract.iter().flat_map(|contract| contract.criteria.clone());
        agreed.chain(doubtful.map(|_| EditedChecks::CRITERION.into())).collect()
    }
}

/// The checks' own files come first and then the smallest, so that no large file crowds another out.
fn diff(changes: &Changes, attempt: &Attempt, mut room: usize) -> String {
    let edited =
        Vec::from_iter(attempt.edited_checks.iter().flat_map(|edited| &edited.files).take(MAX_NAMED));
    let mut patches = Vec::from_iter(changes.patches.iter().map(String::as_str));
    patches
        .sort_by_cached_key(|patch| (!edited.iter().any(|it| is_patch_of(patch, it.as_ref())), patch.len()));
    patches.retain(|patch| room.checked_sub(patch.len()).map(|left| room = left).is_some());
    let mut others = changes.all.iter().filter(|change| {
        (!change.is_folder || change.files.is_some())
            && !patches.iter().any(|it| is_patch_of(it, &change.path))
    });
    let mut named = String::from_iter(others.by_ref().take(MAX_NAMED).map(line));
    named.extend(others.next().map(|_| "There are more.\n"));
    let patch = patches.concat();
    // No line of the work can end this block.
    let fence = "`".repeat(patch.split(|letter| letter != '`').map(str::len).fold(2, usize::max) + 1);
    let mut text = if patch.is_empty() { patch } else { format!("{fence}diff\n{patch}{fence}\n") };
    text.extend(
        (!named.is_empty()).then(|| format!("These are not shown, so read those that matter:\n{named}")),
    );
    if text.is_empty() { "Nothing.\n".into() } else { text }
}
