//! One generator's work, and how it was judged.

use reinsman_protocol::SessionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub evaluator: SessionId,
    /// The snapshot of the work, unless it is too large for one.
    pub files: Option<String>,
    pub checks: Vec<Check>,
    pub verdict: Option<Verdict>,
    /// Why the evaluator gave no verdict.
    pub fault: Option<String>,
    /// The verdict's, or 0 if there is none or a check failed.
    pub score: f64,
    pub passed: bool,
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
        self.passed = standing.is_some_and(|verdict| verdict.passes(threshold));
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
