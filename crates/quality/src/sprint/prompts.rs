//! What each role of a sprint is told.

use super::{Attempt, EditedChecks, Sprint, changes::Changes};
use crate::{Check, diff, planner::section};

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
        let edited = attempt.edited_checks.as_ref().map_or(&[][..], |edited| &edited.files);
        let diff = changes.map_or(diff::NO_SNAPSHOT.into(), |it| it.diff.describe(edited, room));
        format!("{prompt}\n{}\n{diff}", diff::HEADING)
    }

    /// The contract's, and one more where the checks may have been made to pass.
    pub(super) fn criteria(&self, attempt: &Attempt) -> Vec<String> {
        let doubtful = attempt.edited_checks.iter().filter(|edited| !edited.is_harmless());
        let agreed = self.contract.iter().flat_map(|contract| contract.criteria.clone());
        agreed.chain(doubtful.map(|_| EditedChecks::CRITERION.into())).collect()
    }
}
