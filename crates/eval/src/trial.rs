//! One run of one task, and what sets of them add up to.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use reinsman_protocol::SessionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    PartName,
    stats::{self, Interval, Pairs},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub model: String,
    /// The parts that were switched off.
    pub without: Vec<PartName>,
    pub task: String,
    /// From 1.
    pub repeat: u32,
    pub outcome: TrialResult,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// The grader's, if the task has a rubric and the checks passed. For a Harbor task, ten times its reward.
    pub score: Option<f64>,
    pub session_id: Option<SessionId>,
    /// The agent's alone, without the grader's.
    #[serde(flatten)]
    pub used: Used,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TrialResult {
    Passed,
    Failed,
    /// Something other than the agent failed, so the run says nothing about it and is in no figure.
    #[default]
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Used {
    pub tokens: f64,
    /// US dollars at list price.
    pub cost: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub passed: u32,
    pub failed: u32,
    pub errors: u32,
    /// `None` if no run could be judged.
    pub pass_rate: Option<Interval>,
    /// By a run that was judged.
    pub mean: Used,
}

/// What changed from one set of runs to another, on these tasks. Runs are paired by task and repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    #[serde(flatten)]
    pub pairs: Pairs,
    pub pass_rate: Interval,
    /// Each for one run. `None` if there are too few pairs.
    pub tokens: Option<Interval>,
    pub cost: Option<Interval>,
    pub seconds: Option<Interval>,
}

impl Trial {
    pub(crate) fn is_judged(&self) -> bool {
        self.outcome != TrialResult::Error
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.outcome == TrialResult::Passed
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.task, self.repeat)?;
        match &self.without[..] {
            [] => Ok(()),
            [part] => write!(f, " without {part}"),
            _ => write!(f, " without the dead weight"),
        }
    }
}

impl Score {
    pub fn of(trials: &[&Trial]) -> Self {
        let count = |outcome| trials.iter().filter(|trial| trial.outcome == outcome).count() as u32;
        let mean = |of: fn(Used) -> f64| {
            let judged = trials.iter().filter(|trial| trial.is_judged());
            stats::mean(&Vec::from_iter(judged.map(|trial| of(trial.used)))).unwrap_or_default()
        };
        let tallies = by_task(trials.iter().copied()).into_values().map(|trials| tally(&trials));
        Self {
            passed: count(TrialResult::Passed),
            failed: count(TrialResult::Failed),
            errors: count(TrialResult::Error),
            pass_rate: stats::pass_rate(&Vec::from_iter(tallies)),
            mean: Used {
                tokens: mean(|it| it.tokens),
                cost: mean(|it| it.cost),
                seconds: mean(|it| it.seconds),
            },
        }
    }
}

impl Change {
    /// How many intervals one holds, which share the report's chance of error.
    pub(crate) const INTERVALS: f64 = 4.0;

    /// `alpha` is that of each interval.
    pub fn between(before: &[&Trial], after: &[&Trial], alpha: f64) -> Self {
        let judged = before.iter().filter(|trial| trial.is_judged());
        let partners = HashMap::<_, _>::from_iter(judged.map(|trial| ((&trial.task, trial.repeat), *trial)));
        let judged = after.iter().filter(|trial| trial.is_judged());
        let paired =
            Vec::from_iter(judged.filter_map(|new| Some((*partners.get(&(&new.task, new.repeat))?, *new))));
        let count = |outcomes| {
            paired.iter().filter(|(old, new)| (old.has_passed(), new.has_passed()) == outcomes).count() as u32
        };
        let pairs =
            Pairs { pairs: paired.len() as u32, gained: count((false, true)), lost: count((true, false)) };
        let difference = |of: fn(Used) -> f64| {
            let differences = paired.iter().map(|(old, new)| of(new.used) - of(old.used));
            stats::mean_difference(&Vec::from_iter(differences), alpha)
        };
        Self {
            pairs,
            pass_rate: pairs.change(alpha),
            tokens: difference(|it| it.tokens),
            cost: difference(|it| it.cost),
            seconds: difference(|it| it.seconds),
        }
    }

    /// The change in cost, or in tokens for a model that is free.
    pub(crate) fn spending(&self) -> Option<Interval> {
        self.cost.filter(|cost| cost.low != 0.0 || cost.high != 0.0).or(self.tokens)
    }
}

pub(crate) fn by_task<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> BTreeMap<&'a str, Vec<&'a Trial>> {
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    trials.into_iter().for_each(|trial| tasks.entry(&*trial.task).or_default().push(trial));
    tasks
}

/// Those that passed, and those that were judged.
pub(crate) fn tally(trials: &[&Trial]) -> (u32, u32) {
    let count =
        |is_counted: fn(&Trial) -> bool| trials.iter().filter(|trial| is_counted(trial)).count() as u32;
    (count(Trial::has_passed), count(Trial::is_judged))
}
