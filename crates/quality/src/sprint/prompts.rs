//! What each role of a sprint is told.

use super::{Attempt, Sprint};
use crate::{Check, planner::section};

impl Sprint {
    pub(super) fn for_planner(&self) -> String {
        format!("## Goal\n{}\n{}", self.terms.goal, section("Commands that must succeed", &self.terms.checks))
    }

    pub(super) fn for_generator(&self, attempt: &Attempt) -> String {
        let steps = self.contract.as_ref().map_or(&[][..], |contract| &contract.steps);
        let mut prompt = format!(
            "{}{}{}\nYou are the generator. Do the work in the working directory. It is judged from the files \
             alone, by an evaluator who reads none of your messages.\n",
            self.for_planner(),
            section("Plan", steps),
            self.criteria(),
        );
        if let Some(last) = attempt.improves.map(|number| &self.attempts[number - 1]) {
            prompt.push_str(
                "\n## The last attempt\nIts work is in the directory, and did not pass. Improve it.\n",
            );
            prompt.extend(last.checks.iter().map(Check::describe));
            prompt.extend(
                last.verdict.iter().map(|verdict| format!("The evaluator said:\n{}\n", verdict.explain())),
            );
        }
        prompt
    }

    /// Nothing that the generator said is in it, nor any earlier verdict.
    pub(super) fn for_evaluator(&self, attempt: &Attempt) -> String {
        let checks = Vec::from_iter(attempt.checks.iter().map(Check::describe));
        format!(
            "## Goal\n{}\n{}{}",
            self.terms.goal,
            self.criteria(),
            section("Commands that were run on it", &checks)
        )
    }

    fn criteria(&self) -> String {
        section("Acceptance criteria", self.contract.as_ref().map_or(&[], |contract| &contract.criteria))
    }
}
