//! An evaluation under way: which runs are owed, in what order, and when to stop.

mod attempt;
mod estimate;
mod harbor;
mod judge;
pub(crate) mod ledger;
mod plan;
mod secrecy;
mod watch;

use std::{
    path::Path,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use futures::{StreamExt, TryStreamExt, stream};
use reinsman_quality::RoleRunner;
use tokio_util::sync::CancellationToken;

use self::ledger::Ledger;
pub use self::{
    estimate::Estimate,
    judge::{Proof, prove},
    plan::Plan,
};
use crate::{Error, ModelReport, PartName, Report, Result, Score, Status, Task, Trial, leaner};

/// So many runs in a row that cannot be judged mean that the rest would fare no better.
const MAX_ERRORS_IN_A_ROW: u32 = 8;

pub struct Evaluation {
    role_runner: RoleRunner,
    plan: Plan,
    /// The fields that no run changes.
    outline: Report,
    ledger: Ledger,
    halt: CancellationToken,
    errors_in_a_row: AtomicU32,
}

/// A run has ended.
pub struct Progress<'a> {
    pub trial: &'a Trial,
    pub done: usize,
    /// It grows if an ablation goes on to try its dead weight together.
    pub total: usize,
    /// In US dollars.
    pub spent: f64,
}

/// A run that the plan calls for: its task, and a trial with no result yet.
type Slot<'a> = (&'a Task, Trial);

impl Evaluation {
    /// Checks the plan, and takes up the evaluation `resume` if one is named. Nothing is run or stored yet.
    pub async fn open(
        role_runner: RoleRunner,
        mut plan: Plan,
        resume: Option<&str>,
        data_dir: &Path,
    ) -> Result<Self> {
        plan.check(role_runner.sessions())?;
        let (ledger, earlier) =
            Ledger::open(role_runner.sessions().store().clone(), resume, data_dir).await?;
        earlier.iter().try_for_each(|earlier| plan.continue_from(earlier))?;
        let (outline, (halt, errors_in_a_row)) = (plan.outline(ledger.id()), Default::default());
        Ok(Self { role_runner, plan, outline, ledger, halt, errors_in_a_row })
    }

    pub fn id(&self) -> &str {
        self.ledger.id()
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether a sandbox can see the suite's checks and solutions. An error means that none can be started.
    pub async fn is_suite_visible(&self) -> Result<bool> {
        judge::is_visible(&self.role_runner, &self.plan.suite).await
    }

    /// Interrupts the runs under way, which will not count, and starts no more.
    pub fn halt(&self) {
        self.halt.cancel();
    }

    /// Does the runs that are owed, and stores the report.
    pub async fn run(&self, tell: impl Fn(Progress<'_>)) -> Result<Report> {
        self.ledger.save(&self.report(Status::Unfinished)).await?;
        let mut arms = self.plan.arms();
        self.fill(&arms, &tell).await?;
        for ModelReport { model, findings, .. } in self.report(Status::Unfinished).models {
            let together = findings.into_iter().filter(|finding| finding.without.len() > 1);
            arms.extend(together.map(|finding| (model.clone(), finding.without)));
        }
        if arms.len() > self.plan.arms().len() {
            self.fill(&arms, &tell).await?;
        }
        let status = match self.owed(&arms) {
            owed if owed.is_empty() => Status::Finished,
            _ if self.is_over_budget() => Status::OverBudget,
            _ if self.halt.is_cancelled() && self.errors_in_a_row.load(Relaxed) < MAX_ERRORS_IN_A_ROW => {
                Status::Unfinished
            }
            _ => Status::Errors,
        };
        let report = self.report(status);
        self.ledger.save(&report).await?;
        Ok(report)
    }

    async fn fill(&self, arms: &[(String, Vec<PartName>)], tell: &impl Fn(Progress<'_>)) -> Result<()> {
        let owed = self.owed(arms);
        let total = arms.len() * self.plan.runs_per_arm();
        let mut done = total - owed.len();
        let runs = stream::iter(owed).map(|(task, trial)| self.try_task(task, trial));
        let mut ended = runs.buffer_unordered(self.plan.jobs.get());
        while let Some(trial) = ended.try_next().await? {
            let Some(trial) = &trial else { continue };
            done += 1;
            tell(Progress { trial, done, total, spent: self.ledger.spent() });
            if trial.is_judged() && !self.halt.is_cancelled() {
                self.errors_in_a_row.store(0, Relaxed);
            } else if !trial.is_judged()
                && self.errors_in_a_row.fetch_add(1, Relaxed) + 1 >= MAX_ERRORS_IN_A_ROW
            {
                self.halt();
            }
        }
        Ok::<_, Error>(())
    }

    /// The runs of a pair are neighbours, in a random order. So a provider's slow hour or warm cache favours
    /// no arm, and stopping early leaves whole pairs.
    fn owed(&self, arms: &[(String, Vec<PartName>)]) -> Vec<Slot<'_>> {
        let mut slots = Vec::new();
        let mut arms = arms.to_vec();
        for repeat in 1..=self.plan.repeats {
            for task in &self.plan.suite.tasks {
                fastrand::shuffle(&mut arms);
                slots.extend(arms.iter().cloned().map(|(model, without)| {
                    (task, Trial { model, without, task: task.name.clone(), repeat, ..Trial::default() })
                }));
            }
        }
        slots.retain(|(_, trial)| !self.ledger.has_judged(trial));
        slots
    }

    fn is_over_budget(&self) -> bool {
        self.plan.budget.is_some_and(|budget| self.ledger.spent() >= budget)
    }

    fn report(&self, status: Status) -> Report {
        let trials = self.ledger.trials();
        let spent = self.ledger.spent();
        let mut report = Report { status, trials, spent, ..self.outline.clone() };
        let models = self.plan.models.iter().map(|model| {
            let trials = Vec::from_iter(report.trials.iter().filter(|trial| trial.model == *model));
            let ablation = report.ablation.iter();
            let findings = Vec::from_iter(ablation.flat_map(|it| it.findings(&trials, report.tasks.len())));
            let score = Score::of(&report.arm(model, &[]));
            ModelReport { model: model.clone(), score, leaner: leaner(&findings), findings }
        });
        report.models = models.collect();
        self.plan.baseline.iter().for_each(|baseline| report.compare_with(baseline));
        report
    }
}
