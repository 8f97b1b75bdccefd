//! One generator's work, and how it was judged.

use reinsman_protocol::SessionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Tier;
use crate::{Check, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// From 1, through the whole sprint.
    pub number: usize,
    /// From 1. Candidates share theirs.
    pub iteration: u32,
    /// The attempt whose work and verdict it starts from.
    pub improves: Option<usize>,
    pub stage: SprintStage,
    pub generator: SessionId,
    /// The generator's model and effort, in a sprint that escalates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    pub evaluator: SessionId,
    /// The snapshot of the work, unless it is too large for one.
    pub files: Option<String>,
    pub checks: Vec<Check>,
    /// Set if the checks passed, and the attempt has edited their own files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_checks: Option<EditedChecks>,
    pub verdict: Option<Verdict>,
    /// Why the evaluator gave no verdict.
    pub fault: Option<String>,
    /// The verdict's, or 0 if there is none or a check failed.
    pub score: f64,
    pub passed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EditedChecks {
    /// None if there is no snapshot to tell.
    pub files: Vec<String>,
    /// The checks again, with those files as they were when the sprint began. None if they could not be put back.
    pub unedited: Vec<Check>,
}

impl EditedChecks {
    /// What the evaluator must find as well, unless the edits are harmless.
    pub(super) const CRITERION: &str =
        "The goal needs every edit to the checks' own files, and none of them weakens a check";

    /// Whether the checks pass without the edits too.
    pub fn is_harmless(&self) -> bool {
        !self.unedited.is_empty() && self.unedited.iter().all(|check| check.passed)
    }

    /// In one line.
    pub fn summary(&self) -> String {
        const NAMED: usize = 20;
        if self.files.is_empty() {
            return "There is no snapshot, so the checks' own files may have been edited.".into();
        }
        let more = self.files.len().saturating_sub(NAMED);
        let more = (more > 0).then(|| format!("{more} more"));
        let files = Vec::from_iter(self.files.iter().take(NAMED).cloned().chain(more)).join(", ");
        let outcome = match &self.unedited[..] {
            [] => "They could not be put back",
            _ if self.is_harmless() => "The checks also pass without those edits",
            _ => "The checks fail without those edits",
        };
        format!("The checks' own files were edited: {files}. {outcome}.")
    }

    /// As a model is told of it.
    pub(super) fn describe(&self) -> String {
        let failed = self.unedited.iter().filter(|check| !check.passed);
        format!("{}\n{}", self.summary(), String::from_iter(failed.map(Check::describe)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SprintStage {
    Generating,
    Checking,
    Evaluating,
    Done,
}

impl Attempt {
    pub(super) fn new(number: usize, iteration: u32, improves: Option<usize>) -> Self {
        Self {
            number,
            iteration,
            improves,
            stage: SprintStage::Generating,
            generator: SessionId::random(),
            evaluator: SessionId::random(),
            tier: None,
            edited_checks: None,
            files: None,
            checks: Vec::new(),
            verdict: None,
            fault: None,
            score: 0.0,
            passed: false,
        }
    }

    pub(super) fn conclude(&mut self, verdict: Result<Verdict, String>, threshold: f64) {
        let standing = verdict.as_ref().ok().filter(|_| self.checks.iter().all(|check| check.passed));
        self.score = standing.map_or(0.0, |verdict| verdict.score);
        // No threshold is low enough to excuse a weakened check.
        let is_doubtful = self.edited_checks.as_ref().is_some_and(|edited| !edited.is_harmless());
        let is_excused = |verdict: &Verdict| !is_doubtful || verdict.criteria.iter().all(|it| it.met);
        self.passed = standing.is_some_and(|verdict| verdict.passes(threshold) && is_excused(verdict));
        self.fault = verdict.clone().err();
        self.verdict = verdict.ok();
        self.stage = SprintStage::Done;
    }

    /// Of those that are done. Checks count before an evaluator's opinion, and of equals the later wins.
    pub(super) fn best<'a>(attempts: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        let rank = |attempt: &Self| {
            let checks = attempt.checks.iter().filter(|check| check.passed).count();
            let opinion = attempt.verdict.as_ref().map(|verdict| (verdict.blocker.is_none(), verdict.score));
            (attempt.passed, checks, opinion)
        };
        let done = attempts.filter(|attempt| attempt.stage == SprintStage::Done);
        done.reduce(|best, next| if rank(next) >= rank(best) { next } else { best })
    }
}
