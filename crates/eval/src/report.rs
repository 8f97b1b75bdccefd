//! What an evaluation found. This is the JSON that is printed, stored, served and used as a baseline.

use std::{collections::BTreeMap, path::Path};

use reinsman_protocol::{Effort, HarnessConfig, McpServer};
use reinsman_store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Ablation, Change, Error, Finding, PartName, Result, Score, Suite, Trial,
    run::ledger::{find, stored_report},
    stats::ALPHA,
    suite::{about, read_text},
    trial::{by_task, tally},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub id: String,
    pub suite: String,
    pub status: Status,
    /// Each one's fingerprint.
    pub tasks: BTreeMap<String, String>,
    pub repeats: u32,
    pub settings: Settings,
    /// In US dollars, with grading and the runs that were not counted.
    pub spent: f64,
    pub models: Vec<ModelReport>,
    pub ablation: Option<Ablation>,
    pub baseline: Option<Comparison>,
    /// Stored apart, and left out of lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<Trial>,
}

/// The agent's, apart from its model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "ReportSettings")]
pub struct Settings {
    pub effort: Option<Effort>,
    pub system: Option<String>,
    pub mcp_servers: Vec<McpServer>,
    pub harness: HarnessConfig,
    /// `None` if no task has a rubric.
    pub grader_model: Option<String>,
    /// That of the containers of Harbor's tasks.
    pub task_network: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ReportStatus")]
pub enum Status {
    /// Under way, interrupted or killed.
    #[default]
    Unfinished,
    OverBudget,
    /// Some runs could not be judged.
    Errors,
    Finished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelReport {
    pub model: String,
    /// With no part off.
    #[serde(flatten)]
    pub score: Score,
    pub findings: Vec<Finding>,
    /// The parts that the leaner configuration switches off.
    pub leaner: Vec<PartName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The baseline's.
    pub id: String,
    #[serde(flatten)]
    pub change: Change,
    /// The tasks whose pass rate is another, by chance or not.
    pub moved: Vec<Moved>,
    /// The tasks that the baseline lacks, or has in another form.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moved {
    pub task: String,
    /// Passes and judged runs.
    pub before: (u32, u32),
    pub after: (u32, u32),
}

impl Report {
    /// An earlier evaluation that `suite` can be compared with: a file of its JSON, or else its id.
    pub async fn baseline(name: &Path, suite: &Suite, store: &dyn Store) -> Result<Self> {
        let report = match name.to_str().filter(|id| id.starts_with("eval_") && !name.exists()) {
            Some(id) => stored_report(store, &find(store, id).await?).await?,
            None => serde_json::from_str(&read_text(name).map_err(about(name))?)
                .map_err(|why| about(name)(format!("this is not what `eval --json` prints: {why}")))?,
        };
        report.into_baseline(suite)
    }

    fn into_baseline(self, suite: &Suite) -> Result<Self> {
        let judged = by_task(self.trials.iter().filter(|trial| trial.is_judged()));
        let mut shared = suite.tasks.iter().filter(|it| self.tasks.get(&it.name) == Some(&it.fingerprint));
        let fault = match self.ablation {
            Some(_) => "is an ablation",
            None if !shared.any(|task| judged.contains_key(&*task.name)) => {
                "has no result for any of these tasks as they are now"
            }
            None => return Ok(self),
        };
        Err(Error::Invalid(format!("the baseline {} {fault}", self.id)))
    }

    pub fn compare_with(&mut self, baseline: &Self) {
        let is_shared = |task: &str| baseline.tasks.get(task) == self.tasks.get(task);
        let before = Vec::from_iter(baseline.trials.iter().filter(|trial| is_shared(&trial.task)));
        let earlier = by_task(before.iter().copied());
        let moved = by_task(&self.trials).into_iter().filter_map(|(task, trials)| {
            let before = tally(earlier.get(task)?);
            let after = tally(&trials);
            (before.0 * after.1 != after.0 * before.1).then(|| Moved { task: task.into(), before, after })
        });
        self.baseline = Some(Comparison {
            id: baseline.id.clone(),
            change: Change::between(&before, &Vec::from_iter(&self.trials), ALPHA),
            moved: moved.collect(),
            left_out: self.tasks.keys().filter(|task| !is_shared(task)).cloned().collect(),
        });
    }

    /// Why CI should fail, if it should. With no baseline and no `min_pass_rate`, every run must pass.
    pub fn shortfall(&self, min_pass_rate: Option<f64>) -> Option<String> {
        if self.baseline.as_ref().is_some_and(|baseline| baseline.change.pass_rate.high < 0.0) {
            return Some("the pass rate is below the baseline's by more than chance".into());
        }
        let least = min_pass_rate.or(self.baseline.is_none().then_some(1.0))?;
        let mut rates = self.models.iter().filter_map(|model| model.score.pass_rate);
        // A mean of thirds that equals the threshold may be a rounding below it.
        rates
            .any(|rate| rate.value < least - 1e-9)
            .then(|| format!("the pass rate is below {}%", least as f32 * 100.0))
    }

    /// The runs of one model with just these parts off.
    pub(crate) fn arm(&self, model: &str, without: &[PartName]) -> Vec<&Trial> {
        self.trials.iter().filter(|trial| trial.model == model && trial.without == without).collect()
    }
}
