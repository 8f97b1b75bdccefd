//! A sprint: a planner's contract, then attempts at it until one passes.
//!
//! A [`Sprint`] is one record, saved after each stage. It names a role's session before that exists, so going on
//! after a crash is only doing the next stage that is not done.
//!
//! A sprint also has a session of its own, with the same digits in its id, which never has a turn. That keeps
//! its settings and its snapshots.

mod attempt;
mod changes;
mod check_files;
mod escalation;
mod files;
mod ledger;
mod prompts;
mod run;

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use reinsman_protocol::{SessionId, SprintId};
use reinsman_store::{Document, Kind, Order, Page, Record, RecordQuery, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    attempt::{Attempt, EditedChecks, SprintStage},
    escalation::Tier,
    files::{Moment, Restored},
};
use crate::{Contract, Error, PASS_THRESHOLD, Result};

pub const SPRINT: Kind = "sprint";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sprint {
    #[schemars(with = "String")]
    pub id: SprintId,
    pub directory: PathBuf,
    pub trace_id: String,
    #[serde(flatten)]
    pub terms: Terms,
    pub generator_model: String,
    pub max_cost: Option<f64>,
    pub status: Status,
    /// Why it stopped short, if it did.
    pub reason: Option<String>,
    /// US dollars at list price, as of the last stage.
    pub cost: f64,
    /// One that gave no contract is followed by another.
    pub planners: Vec<SessionId>,
    pub contract: Option<Contract>,
    pub attempts: Vec<Attempt>,
    /// The snapshot of the directory before the first attempt.
    pub start: Option<String>,
    /// The project's instructions at that time, each under its path. A generator may rewrite the files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    instructions: Vec<String>,
    /// The snapshots of what was there before each restore.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    replaced: Vec<String>,
    /// Set while candidates work in copies, until the best one's files are in the directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    contest: Option<files::Contest>,
}

/// A sprint as `--json` and the API show it.
#[derive(Serialize, JsonSchema)]
pub struct PublicSprint {
    r#type: Kind,
    passed: bool,
    /// That of the best attempt.
    score: Option<f64>,
    iterations: u32,
    best_attempt: Option<usize>,
    #[serde(flatten)]
    sprint: Sprint,
}

impl Document for Sprint {
    const KIND: Kind = SPRINT;
}

/// What is asked of a sprint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub goal: String,
    pub checks: Vec<String>,
    /// Patterns as in `.gitignore`. An attempt that changes such a file has failed.
    #[serde(default)]
    pub protect: Vec<String>,
    pub pass_threshold: f64,
    pub check_timeout: NonZeroU32,
    pub max_iterations: NonZeroU32,
    pub candidates: NonZeroU32,
    /// By default the generator's.
    pub planner_model: Option<String>,
    pub evaluator_model: Option<String>,
    /// The generators that come before the sprint's own. Each gives way to the next once it has failed.
    #[serde(default)]
    pub escalate: Vec<Tier>,
    /// Whether it stops once it has a contract.
    #[serde(default)]
    pub review: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SprintStatus")]
pub enum Status {
    /// Or its process was killed.
    Running,
    /// Its contract waits for the user.
    Planned,
    Passed,
    NotPassed,
    OverBudget,
    Interrupted,
    Failed,
}

/// What a watcher is told, each when it is on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Progress {
    #[serde(rename = "sprint.started")]
    Started { id: SprintId, trace_id: String },
    #[serde(rename = "sprint.planning")]
    Planning { session_id: SessionId },
    #[serde(rename = "sprint.contract")]
    Planned(Contract),
    /// An attempt is at this stage, or is done.
    #[serde(rename = "sprint.attempt")]
    Attempt(Box<Attempt>),
    /// The directory has the files of the best candidate.
    #[serde(rename = "sprint.adopted")]
    Adopted { attempt: usize },
}

impl Terms {
    pub fn new(goal: String) -> Self {
        Self {
            goal,
            checks: Vec::new(),
            pass_threshold: PASS_THRESHOLD,
            check_timeout: const { NonZeroU32::new(600).unwrap() },
            max_iterations: const { NonZeroU32::new(5).unwrap() },
            candidates: NonZeroU32::MIN,
            planner_model: None,
            evaluator_model: None,
            protect: Vec::new(),
            escalate: Vec::new(),
            review: false,
        }
    }

    /// `earlier` are those that the sprint has had so far.
    fn check(&self, earlier: Option<&Self>) -> Result<()> {
        let aim = |terms: &Self| {
            (terms.goal.clone(), terms.checks.clone(), terms.protect.clone(), terms.pass_threshold)
        };
        let fault = match () {
            () if self.goal.trim().is_empty() => "the goal is empty",
            () if self.checks.iter().any(|check| check.trim().is_empty()) => "a check is empty",
            () if self
                .protect
                .iter()
                .any(|it| it.trim().is_empty() || it.starts_with(['/', '!', '#']) || it.contains("..")) =>
            {
                "--protect takes a path or a pattern within the directory, such as tests or '*.snap'"
            }
            () if !(0.0..=10.0).contains(&self.pass_threshold) => "the pass threshold must be from 0 to 10",
            () if self.max_iterations.get() > 100 => "a sprint has at most 100 iterations",
            () if self.candidates.get() > 16 => "a sprint has at most 16 candidates",
            () if earlier.is_some_and(|earlier| aim(earlier) != aim(self)) => {
                "a sprint keeps its goal, its checks, what it protects and its pass threshold; start a new one to change them"
            }
            () => return Ok(()),
        };
        Err(Error::Invalid(fault.into()))
    }
}

impl Sprint {
    pub async fn find(store: &dyn Store, id: SprintId) -> Result<Option<Self>> {
        Ok(store.record(SPRINT, &id.to_string()).await?.as_ref().map(Record::parse).transpose()?)
    }

    pub async fn latest_in(store: &dyn Store, directory: &Path) -> Result<Option<Self>> {
        let page = Page { order: Order::NewestFirst, limit: 1, ..Page::default() };
        let key = Some(directory.to_string_lossy().into_owned());
        let records =
            store.records(RecordQuery { kind: SPRINT, key, page, ..RecordQuery::default() }).await?;
        Ok(records.first().map(Record::parse).transpose()?)
    }

    /// The session that keeps its settings.
    pub fn session(&self) -> SessionId {
        SessionId::from_bits(self.id.bits())
    }

    /// The iterations that have begun.
    pub fn iterations(&self) -> u32 {
        self.attempts.last().map_or(0, |attempt| attempt.iteration)
    }

    pub fn best(&self) -> Option<&Attempt> {
        Attempt::best(self.attempts.iter())
    }

    pub fn to_public(&self) -> PublicSprint {
        PublicSprint {
            r#type: SPRINT,
            passed: self.status == Status::Passed,
            score: self.best().map(|best| best.score),
            iterations: self.iterations(),
            best_attempt: self.best().map(|best| best.number),
            sprint: Self { instructions: Vec::new(), replaced: Vec::new(), contest: None, ..self.clone() },
        }
    }

    /// The attempts of one iteration.
    fn round(&self, iteration: u32) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(move |attempt| attempt.iteration == iteration)
    }

    fn sessions(&self) -> impl Iterator<Item = SessionId> {
        let of_attempts = self.attempts.iter().flat_map(|attempt| [attempt.generator, attempt.evaluator]);
        self.planners.iter().copied().chain(of_attempts)
    }
}
