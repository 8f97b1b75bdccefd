//! Sums runs up, and notices when the work has become too easy for its harness.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Run, Source};

/// How many of a group's latest scores are kept for a chart.
const CHARTED: usize = 20;

/// How many first attempts in a row must pass before that is taken to mean something.
const SPRINT_STREAK: usize = 5;
const EVAL_STREAK: usize = 20;

/// How many of the latest sprints show whether a cheap generator is enough.
const ESCALATIONS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "HistoryReport")]
pub struct Report {
    /// By task, then model.
    pub groups: Vec<Group>,
    /// Which assumptions to loosen.
    pub advice: Vec<String>,
}

/// The runs of one task by one model.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "HistoryGroup")]
pub struct Group {
    pub task: String,
    pub model: String,
    pub source: Source,
    pub runs: usize,
    pub pass_rate: f64,
    pub mean: f64,
    pub best: f64,
    pub worst: f64,
    /// The mean score of the later half of the runs, less that of the earlier half. One run has none.
    pub trend: Option<f64>,
    pub mean_attempts: f64,
    /// Of all the runs, in US dollars.
    pub cost: f64,
    /// The latest scores, oldest first.
    pub scores: Vec<f64>,
}

impl Report {
    /// `runs` has the oldest first.
    pub fn of(runs: &[Run]) -> Self {
        let groups = grouped(runs, |run| (&run.task, &run.model, run.source)).map(|runs| Group::of(&runs));
        let advice = grouped(runs, |run| (&run.model, run.source)).filter_map(|runs| advice(&runs));
        Self { groups: groups.collect(), advice: advice.collect() }
    }
}

impl Group {
    fn of(runs: &[&Run]) -> Self {
        let Run { task, model, source, .. } = runs[0].clone();
        let scores = Vec::from_iter(runs.iter().map(|run| run.score));
        let half = runs.len() / 2;
        Self {
            task,
            model,
            source,
            runs: runs.len(),
            pass_rate: mean(runs, |run| run.passed.into()),
            mean: mean(runs, |run| run.score),
            best: scores.iter().copied().fold(f64::MIN, f64::max),
            worst: scores.iter().copied().fold(f64::MAX, f64::min),
            trend: (half > 0).then(|| {
                mean(&runs[runs.len() - half..], |run| run.score) - mean(&runs[..half], |run| run.score)
            }),
            mean_attempts: mean(runs, |run| run.attempts.into()),
            cost: runs.iter().map(|run| run.cost).sum(),
            scores: scores[scores.len().saturating_sub(CHARTED)..].to_vec(),
        }
    }
}

fn advice(runs: &[&Run]) -> Option<String> {
    if let Some(first) = runs.last().and_then(|run| run.first_tier.as_ref()) {
        return Some(on_escalation(&first.name, &runs[runs.len().saturating_sub(ESCALATIONS)..]));
    }
    let streak = runs.iter().rev().take_while(|run| run.passed && run.attempts == 1).count();
    let model = &runs[0].model;
    match runs[0].source {
        Source::Sprint if streak >= SPRINT_STREAK => Some(format!(
            "{model} passed its last {streak} sprints at the first iteration. The assumption to loosen is that it \
             needs an evaluator's feedback: try `reinsman run` for such work, or give it larger goals."
        )),
        Source::Eval if streak >= EVAL_STREAK => Some(format!(
            "{model} passed its last {streak} eval runs. The assumption to loosen is that it needs the whole \
             harness: `reinsman ablate` shows which parts it can do without."
        )),
        _ => None,
    }
}

fn on_escalation(first: &str, runs: &[&Run]) -> String {
    let (enough, short): (Vec<&Run>, Vec<&Run>) =
        runs.iter().copied().partition(|run| run.first_tier.as_ref().is_some_and(|tier| tier.passed));
    let costs = [(&enough, "when it passed"), (&short, "when it did not")].into_iter();
    let costs = costs.filter(|(runs, _)| !runs.is_empty());
    let costs =
        Vec::from_iter(costs.map(|(runs, when)| format!("${:.4} {when}", mean(runs, |run| run.cost))));
    let conclusion = match () {
        () if runs.len() < SPRINT_STREAK => "That is too few to go by.",
        () if short.len() * 10 <= runs.len() => "It is enough for such work: make it the generator's model.",
        () if enough.len() * 5 <= runs.len() => "It is seldom enough: start higher.",
        () => "Keep --escalate for such work.",
    };
    format!(
        "{first} passed {} of the last {} sprints that began with it. A sprint cost {}. {conclusion}",
        enough.len(),
        runs.len(),
        costs.join(", and ")
    )
}

fn grouped<'a, K: Ord>(runs: &'a [Run], key: impl Fn(&'a Run) -> K) -> impl Iterator<Item = Vec<&'a Run>> {
    let mut groups = BTreeMap::<K, Vec<&Run>>::new();
    runs.iter().for_each(|run| groups.entry(key(run)).or_default().push(run));
    groups.into_values()
}

fn mean(runs: &[&Run], value: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().map(|run| value(run)).sum::<f64>() / runs.len() as f64
}
