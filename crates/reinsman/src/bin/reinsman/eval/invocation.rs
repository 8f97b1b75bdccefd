//! What `eval` and `ablate` share: their flags, the estimate, the progress and the exit status.

use std::{
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    pin::pin,
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use reinsman::{Agent, Error, internal};
use reinsman_eval::{
    Estimate, Evaluation, Plan, Progress, Report, Status, Suite, TrialResult,
    show::{self, counted, dollars},
};
use reinsman_quality::RoleRunner;
use reinsman_sandbox::Backend;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    AT_A_LIMIT, INTERRUPTED,
    options::{self, Options, explain_model},
    screen::Screen,
    terminal::{self, Tone, clipped, draw, hint, paint},
};

#[derive(clap::Args)]
#[command(mut_arg("resume", |it| it.help("Go on with an evaluation that was cut short, or add repeats to one")))]
#[command(mut_arg("max_cost", |it| it.help("End a run once it has cost this much")))]
#[command(mut_arg("max_turns", |it| it.help("End a run after this many replies of the model; by default 50")))]
pub(super) struct Common {
    /// A folder of tasks, or one task's folder.
    suite: PathBuf,
    /// Run only this task. Repeatable.
    #[arg(long, value_name = "NAME")]
    task: Vec<String>,
    /// How many runs are under way at once.
    #[arg(long, short, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Stop once all runs together have cost this much.
    #[arg(long, value_name = "DOLLARS", value_parser = options::dollars)]
    budget: Option<f64>,
    /// The model that grades rubrics; by default that of --model.
    #[arg(long, value_name = "MODEL")]
    grader_model: Option<String>,
    /// The Docker network for Harbor tasks that ask for one, such as bridge or none.
    #[arg(long, value_name = "NAME")]
    task_network: Option<String>,
    /// Show the estimated cost, and stop.
    #[arg(long, conflicts_with = "json")]
    dry_run: bool,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

/// One process's share of an evaluation.
pub(super) struct Invocation {
    pub role_runner: RoleRunner,
    pub prints_json: bool,
    agent: Agent,
    is_dry: bool,
    resume: Option<String>,
    grader: Option<String>,
    data_dir: PathBuf,
}

impl Common {
    /// Gives `work` the plan that these flags describe, and ends every sandbox afterwards.
    pub(super) async fn sit(
        mut self,
        data_dir: &Path,
        work: impl AsyncFnOnce(&Invocation, Plan) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let suite = Suite::load(&self.suite, &self.task).map_err(usage)?;
        if !self.options.publish.is_empty() {
            anyhow::bail!(reinsman::Error::Invalid(
                "--publish does not apply to trials, which work in copies".into()
            ));
        }
        let resume = self.options.resume.take();
        // A result must not depend on whose instructions and skills happen to be on the machine.
        let agent = self.options.builder(data_dir).await?.build().await?;
        if suite.needs_sandbox() {
            reinsman::internal::check_sandbox(&agent, true).await?;
        }
        let (role_runner, session) = internal::role_runner(&agent);
        let models = vec![agent.model()];
        let grader = agent.model();
        let Self { jobs, budget, json, dry_run, grader_model, task_network, .. } = self;
        let plan = Plan {
            suite,
            agent: session.agent,
            models,
            grader,
            repeats: 1,
            jobs,
            budget,
            ablation: None,
            baseline: None,
            task_network,
        };
        let invocation = Invocation {
            role_runner,
            prints_json: json,
            agent: agent.clone(),
            is_dry: dry_run,
            resume,
            grader: grader_model,
            data_dir: data_dir.into(),
        };
        let done = work(&invocation, plan).await;
        agent.close().await;
        done.map_err(|error| error.downcast().map_or_else(|other| other, usage))
    }
}

impl Invocation {
    /// `conclude` writes the command's files, and says why the result is not good enough if it is not.
    pub(super) async fn run(
        &self,
        mut plan: Plan,
        conclude: impl FnOnce(&Plan, &Report) -> Result<Option<String>>,
    ) -> Result<ExitCode> {
        plan.grader = self.grader.clone().unwrap_or_else(|| plan.models[0].clone());
        if plan.models == [self.agent.model()] {
            explain_model(&self.agent);
        }
        let evaluation =
            Evaluation::open(self.role_runner.clone(), plan, self.resume.as_deref(), &self.data_dir).await?;
        let estimates = evaluation.estimates().await?;
        estimates.iter().for_each(|estimate| terminal::note(describe(estimate)));
        if self.is_dry {
            return Ok(ExitCode::SUCCESS);
        }
        let plan = evaluation.plan();
        plan.check_containers(&self.role_runner)?;
        if plan.suite.needs_sandbox() {
            self.check_secrecy(&evaluation).await?;
        }
        let is_free = estimates.iter().all(|it| it.runs == 0 || it.cost == Some(0.0));
        let must_ask = plan.ablation.is_some() && plan.budget.is_none() && !is_free && terminal::can_ask();
        if must_ask && !terminal::is_yes(&terminal::ask("There is no --budget. Go on? [y/N]").await?) {
            return Ok(ExitCode::FAILURE);
        }
        self.prepare(plan).await?;
        let again = format!("give the same command with --resume {}", evaluation.id());
        hint(&format!("If this is cut short, {again}"));
        let report = watch(&evaluation).await?;
        if self.prints_json {
            terminal::print_json(&json!(report))
        } else {
            terminal::print(show::text(&report))
        }?;
        let shortfall = conclude(plan, &report)?;
        if report.status != Status::Finished {
            hint(&format!("To go on, {again}"));
        }
        Ok(match (report.status, shortfall) {
            (Status::Unfinished, _) => INTERRUPTED.into(),
            (Status::OverBudget | Status::Errors, _) => AT_A_LIMIT.into(),
            (Status::Finished, Some(shortfall)) => {
                terminal::note(format!("Not passed: {shortfall}."));
                ExitCode::FAILURE
            }
            (Status::Finished, None) => ExitCode::SUCCESS,
        })
    }

    /// A missing key is then one error, and no run's time includes a download.
    async fn prepare(&self, plan: &Plan) -> Result<()> {
        let mut turn = internal::prepare_models(&self.agent, plan.models_used());
        let mut screen = Screen::new();
        while let Some(event) = turn.event().await {
            screen.show(event);
            if terminal::is_live() {
                screen.refresh();
            }
        }
        screen.clear();
        Ok(turn.await?)
    }

    async fn check_secrecy(&self, evaluation: &Evaluation) -> Result<()> {
        if self.role_runner.services().sandboxes.backend() == Backend::None {
            terminal::note("With no sandbox, the agent can read and change the checks and the solutions.");
        } else if evaluation.is_suite_visible().await? {
            let why = "the suite lies among the programs that a sandbox sees, so the agent could read its solutions";
            bail!(Error::Invalid(format!("{why}; copy it elsewhere")));
        }
        Ok(())
    }
}

/// Ctrl-C halts the evaluation, and a second one ends the process.
async fn watch(evaluation: &Evaluation) -> Result<Report> {
    let has_rivals = evaluation.plan().models.len() > 1;
    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut report = pin!(evaluation.run(|progress| show_progress(progress, has_rivals)));
    for is_second in [false, true] {
        tokio::select! {
            report = &mut report => return Ok(report?),
            _ = interrupts.recv() => evaluation.halt(),
        }
        if !is_second {
            hint("Interrupting. Press Ctrl-C again to leave at once.");
        }
    }
    std::process::exit(INTERRUPTED.into())
}

fn show_progress(Progress { trial, done, total, spent, .. }: Progress<'_>, names_model: bool) {
    let outcome = match trial.outcome {
        TrialResult::Passed => paint(Tone::Good, "passed"),
        TrialResult::Failed => paint(Tone::Bad, "failed"),
        TrialResult::Error => paint(Tone::Wary, "error "),
    };
    let reason =
        trial.reason.as_ref().map(|reason| format!(": {}", clipped(reason, 120))).unwrap_or_default();
    let count = format!("{done:>width$}/{total} {}", dollars(spent), width = total.to_string().len());
    let run = terminal::harmless(&if names_model {
        format!("{trial}, {}", trial.model)
    } else {
        trial.to_string()
    });
    draw(&format!("{} {outcome} {run}{}\n", paint(Tone::Faint, &count), paint(Tone::Faint, &reason)));
}

fn describe(Estimate { model, runs, cost, basis, .. }: &Estimate) -> String {
    let cost = match (cost, basis) {
        (None, _) => "no price is known".into(),
        (Some(0.0), _) => "at no cost".into(),
        (Some(cost), Some(id)) => format!("about {}, going by {id}", dollars(*cost)),
        (Some(cost), None) => format!("about {}, a guess until it has run this suite once", dollars(*cost)),
    };
    format!("Estimate for {model}: up to {}, {cost}.", counted(*runs, "run"))
}

fn usage(error: reinsman_eval::Error) -> anyhow::Error {
    match error {
        reinsman_eval::Error::Invalid(why) => Error::Invalid(why).into(),
        error => error.into(),
    }
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Finds a mistyped path before the runs, not after them.
pub(super) fn writable(text: &str) -> Result<PathBuf, &'static str> {
    let has_folder = Path::new(".").join(text).parent().is_some_and(|folder| folder == "" || folder.is_dir());
    if has_folder { Ok(text.into()) } else { Err("the folder that would hold it does not exist") }
}

/// As a share of 1.
pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse::<f64>() {
        // As a threshold, 0.8 is far more likely a slip than a wish, and would let everything pass.
        Ok(percent) if percent > 0.0 && percent < 1.0 && !text.ends_with('%') => {
            Err("this is a percentage: write 80 for four in five, or add a % sign if you mean under 1")
        }
        Ok(percent @ 0.0..=100.0) => Ok(percent / 100.0),
        _ => Err("expected a percentage from 0 to 100"),
    }
}
