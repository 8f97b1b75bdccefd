//! What an evaluation is asked to do.

use std::num::{NonZeroU64, NonZeroUsize};

use reinsman_protocol::{Agent, HarnessKind};
use reinsman_runtime::Sessions;
use serde_json::json;

use crate::{Ablation, Error, MAX_REPEATS, PartName, Report, Result, Settings, Suite};

/// All runs are held in memory.
const MAX_RUNS: usize = 200_000;

/// A model that goes round in circles must not spend until its time is up.
const USUAL_TURNS: Option<NonZeroU64> = NonZeroU64::new(50);

pub struct Plan {
    pub suite: Suite,
    /// It is run with each of `models` in place of its own.
    pub agent: Agent,
    pub models: Vec<String>,
    /// The one model that grades every rubric.
    pub grader: String,
    pub repeats: u32,
    pub jobs: NonZeroUsize,
    /// In US dollars, over all sittings.
    pub budget: Option<f64>,
    pub ablation: Option<Ablation>,
    pub baseline: Option<Report>,
    /// The engine's network for the Harbor tasks that want one.
    pub task_network: Option<String>,
}

impl Plan {
    /// The agent with another model.
    pub fn agent_with(&self, model: &str) -> Agent {
        let mut agent = self.agent.clone();
        agent.model.id = model.into();
        agent
    }

    /// Those that are measured, and the grader if a task calls for one.
    pub fn models_used(&self) -> Vec<String> {
        self.models.iter().chain(self.needed_grader()).cloned().collect()
    }

    fn needed_grader(&self) -> Option<&String> {
        self.suite.tasks.iter().any(|task| task.manifest.rubric.is_some()).then_some(&self.grader)
    }

    pub(super) fn contestant(&self, model: &str, off: &[PartName]) -> Agent {
        let mut agent = self.agent_with(model);
        agent.harness = PartName::all_off(off, &agent.harness);
        agent.harness.limits.turns = agent.harness.limits.turns.or(USUAL_TURNS);
        agent
    }

    /// Each model with no part off, and with each part off.
    pub(super) fn arms(&self) -> Vec<(String, Vec<PartName>)> {
        let parts = self.ablation.iter().flat_map(|ablation| &ablation.parts);
        let offs = Vec::from_iter([Vec::new()].into_iter().chain(parts.map(|part| vec![*part])));
        self.models.iter().flat_map(|model| offs.iter().map(|off| (model.clone(), off.clone()))).collect()
    }

    pub(super) fn runs_per_arm(&self) -> usize {
        self.suite.tasks.len() * self.repeats as usize
    }

    pub(super) fn check(&self, sessions: &Sessions) -> Result<()> {
        for model in self.models.iter().chain([&self.grader]) {
            sessions.check(&self.contestant(model, &[])).map_err(|why| Error::Invalid(why.to_string()))?;
            if self.budget.is_some() && !sessions.facts(model).priced {
                return Err(Error::Invalid(format!(
                    "a budget needs the price of {model}; give it with --price"
                )));
            }
        }
        let harness = &self.agent.harness;
        let parts = self.ablation.as_ref().map(|ablation| &ablation.parts);
        let fault = match parts.into_iter().flatten().find(|part| !part.is_switched_on(harness)) {
            _ if parts.is_some() && harness.kind != HarnessKind::Native => {
                "only the native harness has parts to switch off".into()
            }
            Some(part) => format!("the part `{part}` is off already"),
            None if parts.is_some_and(Vec::is_empty) => "every part is off already".into(),
            None if !(1..=MAX_REPEATS).contains(&self.repeats) => {
                format!("the repeats must be 1 to {MAX_REPEATS}")
            }
            None if self.arms().len() * self.runs_per_arm() > MAX_RUNS => {
                format!("that is over {MAX_RUNS} runs")
            }
            None => return Ok(()),
        };
        Err(Error::Invalid(fault))
    }

    /// Runs made under other conditions must not be mixed in. More repeats may be added.
    pub(super) fn continue_from(&mut self, earlier: &Report) -> Result<()> {
        let now = self.outline(&earlier.id);
        let [settings, before] = [&now, earlier].map(|report| json!(report.settings));
        let setting = settings.as_object().into_iter().flatten().find(|(key, value)| before[key] != **value);
        let mut tasks = now.tasks.keys().chain(earlier.tasks.keys());
        let change = match (setting, tasks.find(|task| now.tasks.get(*task) != earlier.tasks.get(*task))) {
            _ if !self.models.iter().eq(earlier.models.iter().map(|it| &it.model)) => "the model".into(),
            _ if now.ablation != earlier.ablation => "the command, the parts or the margin".into(),
            (Some((key, _)), _) => format!("the setting `{key}`"),
            (_, Some(task)) => format!("the task {task}"),
            (None, None) => {
                self.repeats = self.repeats.max(earlier.repeats);
                return Ok(());
            }
        };
        Err(Error::Invalid(format!(
            "{} cannot go on, because {change} is not what it began with",
            earlier.id
        )))
    }

    pub(super) fn outline(&self, id: &str) -> Report {
        let Agent { model, system, mcp_servers, harness, .. } = self.agent.clone();
        let effort = model.effort.map(|effort| effort.level);
        let grader_model = self.needed_grader().map(Into::into);
        Report {
            id: id.into(),
            suite: self.suite.name.clone(),
            tasks: self
                .suite
                .tasks
                .iter()
                .map(|task| (task.name.clone(), task.fingerprint.clone()))
                .collect(),
            repeats: self.repeats,
            settings: Settings {
                effort,
                system,
                mcp_servers,
                harness,
                grader_model,
                task_network: self.task_network.clone(),
            },
            ablation: self.ablation.clone(),
            ..Report::default()
        }
    }
}
