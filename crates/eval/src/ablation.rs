//! From the runs with and without each part to verdicts, and to the leaner harness that they support.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Change, PartName, Score, Trial,
    stats::{ALPHA, Interval, Pairs},
};

/// The most repeats of a task.
pub const MAX_REPEATS: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ablation {
    pub parts: Vec<PartName>,
    /// The loss in pass rate that does not matter.
    pub margin: f64,
    /// That of each interval: the report's, shared out among them all.
    pub alpha: f64,
}

/// What happens to one model when one part is off, or all the dead weight together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub without: Vec<PartName>,
    pub score: Score,
    pub change: Change,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    EarnsItsKeep {
        by: Benefit,
    },
    DeadWeight,
    TooFewRuns {
        repeats_needed: Option<u32>,
    },
    /// The whole harness passes no more than the margin, so no part could be missed.
    SuiteTooHard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Benefit {
    PassRate,
    Spending,
}

impl Ablation {
    pub fn new(parts: Vec<PartName>, margin: f64, models: usize) -> Self {
        let mut ablation = Self { parts, margin, alpha: ALPHA };
        // Bonferroni's correction needs no independence, and all findings share the whole harness's runs.
        ablation.alpha /= (models * ablation.most_findings()) as f64 * Change::INTERVALS;
        ablation
    }

    /// For one model.
    pub(crate) fn most_findings(&self) -> usize {
        self.parts.len() + usize::from(self.parts.len() > 1)
    }

    /// The fewest repeats with which a part that changes no outcome is found to be dead weight.
    pub fn fewest_repeats(&self, tasks: usize) -> Option<u32> {
        self.repeats_needed(Pairs { pairs: 1, ..Pairs::default() }, tasks)
    }

    /// One for each part, from the runs of one model. If several are dead weight, a last one is for them all.
    pub fn findings(&self, trials: &[&Trial], tasks: usize) -> Vec<Finding> {
        let arm = |off: &[PartName]| Vec::from_iter(trials.iter().copied().filter(|it| it.without == off));
        let whole = arm(&[]);
        let whole_rate = Score::of(&whole).pass_rate;
        let find = |off: Vec<PartName>| {
            let trials = arm(&off);
            let change = Change::between(&whole, &trials, self.alpha);
            Finding {
                without: off,
                score: Score::of(&trials),
                verdict: self.verdict(&change, whole_rate, tasks),
                change,
            }
        };
        let mut findings = Vec::from_iter(self.parts.iter().map(|part| find(vec![*part])));
        let dead = findings.iter().filter(|finding| finding.verdict == Verdict::DeadWeight);
        let dead = Vec::from_iter(dead.flat_map(|finding| finding.without.clone()));
        // Two parts may each stand in for the other.
        if dead.len() > 1 {
            findings.push(find(dead));
        }
        findings
    }

    fn verdict(&self, change: &Change, whole_rate: Option<Interval>, tasks: usize) -> Verdict {
        let pass_rate = change.pass_rate;
        let is_dearer = change.spending().is_some_and(|more| more.low > 0.0);
        if pass_rate.high < 0.0 {
            Verdict::EarnsItsKeep { by: Benefit::PassRate }
        } else if pass_rate.low > 0.0 {
            Verdict::DeadWeight
        } else if whole_rate.is_some_and(|rate| rate.value <= self.margin) {
            Verdict::SuiteTooHard
        } else if is_dearer {
            Verdict::EarnsItsKeep { by: Benefit::Spending }
        } else if pass_rate.low > -self.margin {
            Verdict::DeadWeight
        } else {
            Verdict::TooFewRuns { repeats_needed: self.repeats_needed(change.pairs, tasks) }
        }
    }

    fn repeats_needed(&self, seen: Pairs, tasks: usize) -> Option<u32> {
        let is_enough = |repeats: u32| {
            let scale = f64::from(repeats) * tasks as f64 / f64::from(seen.pairs);
            let change = seen.forecast(scale, self.alpha);
            change.high < 0.0 || change.low > -self.margin
        };
        let mut too_few = 0;
        let mut enough = Some(MAX_REPEATS).filter(|most| is_enough(*most))?;
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if is_enough(middle) { &mut enough } else { &mut too_few }) = middle;
        }
        Some(enough)
    }
}

/// The parts that were shown to be dead weight together, or else the one that it saves most to drop.
pub fn leaner(findings: &[Finding]) -> Vec<PartName> {
    let saving = |finding: &Finding| -finding.change.spending().map_or(0.0, |more| more.value);
    let dead = findings.iter().filter(|finding| finding.verdict == Verdict::DeadWeight);
    let best =
        dead.max_by(|a, b| a.without.len().cmp(&b.without.len()).then(saving(a).total_cmp(&saving(b))));
    best.map(|finding| finding.without.clone()).unwrap_or_default()
}
