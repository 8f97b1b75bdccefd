//! `reinsman sprint`.

mod review;
mod show;

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use reinsman::{Agent, Error, Event, internal};
use reinsman_protocol::SprintId;
use reinsman_quality::{
    Contract,
    sprint::{Moment, Progress, Sprint, Status, Terms, Tier},
};
use reinsman_store::SqliteStore;
use serde::Deserialize;

use crate::{
    AT_A_LIMIT, INTERRUPTED, changes,
    options::{Options, explain_model},
    piped, suggest,
    terminal::{self, Tone, hint, say},
    watch::Watch,
};

const LATEST: &str = "latest";

#[derive(clap::Args)]
#[command(mut_arg("resume", |resume| {
    resume.num_args(0..=1).default_missing_value(LATEST).help("Go on with a sprint; by default the latest one here")
}))]
#[command(mut_arg("max_cost", |cost| cost.help("Stop once all the roles and candidates have cost this much")))]
#[command(mut_arg("max_turns", |turns| turns.help("End a role's turn after this many replies of the model")))]
#[group(skip)]
pub(crate) struct Args {
    /// What to achieve, or - to read it from standard input.
    #[arg(required_unless_present_any = ["resume", "restore"])]
    goal: Option<String>,
    /// A command that must succeed, whatever the score. Repeatable.
    #[arg(long, value_name = "COMMAND")]
    check: Vec<String>,
    /// Files that must stay as they are: a path, or a pattern as in .gitignore. Repeatable.
    #[arg(long, value_name = "PATTERN")]
    protect: Vec<String>,
    /// Show the contract before work starts, to accept or edit. Without a terminal, print it and stop.
    #[arg(long)]
    review: bool,
    /// Use this contract in place of a planner's: Markdown as --review prints it, or JSON.
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// Start with cheaper generators, and go up after each failed attempt, to --model. Each is a MODEL, an EFFORT or
    /// MODEL@EFFORT; by default the provider's small model.
    #[arg(long, value_name = "TIER,…", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    #[arg(default_missing_value = "")]
    escalate: Vec<Tier>,
    /// The seconds that one check may take; by default 600.
    #[arg(long, value_name = "SECONDS")]
    check_timeout: Option<NonZeroU32>,
    /// The score out of 10 that passes; by default 9.5.
    #[arg(long, value_name = "SCORE")]
    pass_threshold: Option<f64>,
    /// Give up after this many; by default 5.
    #[arg(long, value_name = "N")]
    max_iterations: Option<NonZeroU32>,
    /// Make this many attempts side by side in each iteration, and keep the best.
    #[arg(long, value_name = "N")]
    candidates: Option<NonZeroU32>,
    /// By default that of --model.
    #[arg(long, value_name = "MODEL")]
    planner_model: Option<String>,
    /// By default that of --model.
    #[arg(long, value_name = "MODEL")]
    evaluator_model: Option<String>,
    /// Put files of a sprint in its directory, and do nothing else; by default the latest sprint here.
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = LATEST)]
    #[arg(conflicts_with_all = [
        "goal", "resume", "check", "check_timeout", "pass_threshold", "max_iterations", "candidates",
        "planner_model", "evaluator_model", "json", "protect", "review", "contract", "escalate",
    ])]
    restore: Option<String>,
    /// Which files to restore: best (the default), start, the number of an attempt, or undo.
    #[arg(long, value_name = "WHICH", requires = "restore", conflicts_with_all = ["goal", "resume"])]
    to: Option<Moment>,
    /// Print every role's events, one a line, and then the result.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(mut args: Args, data_dir: &Path) -> Result<ExitCode> {
    let earlier = match args.restore.as_ref().or(args.options.resume.as_ref()) {
        Some(id) => Some(find(id, data_dir).await?),
        None => None,
    };
    args.options.resume = earlier.as_ref().map(|sprint| sprint.session().to_string());
    let terms = args.terms(earlier.as_ref())?;
    let contract = args.contract.as_deref().map(review::read).transpose()?;
    let agent = args.options.agent(data_dir).await?;
    let done = match earlier.filter(|_| args.restore.is_some()) {
        Some(sprint) => restore(&agent, &sprint, &args.to.unwrap_or(Moment::Best), data_dir).await,
        None => work(&agent, terms, contract, args.json, data_dir).await,
    };
    agent.close().await;
    done
}

impl Args {
    /// The flags, over the terms that the sprint has had so far.
    fn terms(&self, earlier: Option<&Sprint>) -> Result<Terms> {
        let usual = earlier.map_or_else(|| Terms::new(String::new()), |sprint| sprint.terms.clone());
        Ok(Terms {
            goal: match self.goal.clone() {
                Some(goal) if goal == "-" => piped::read()?,
                goal => goal.unwrap_or(usual.goal),
            },
            checks: if self.check.is_empty() { usual.checks } else { self.check.clone() },
            protect: if self.protect.is_empty() { usual.protect } else { self.protect.clone() },
            escalate: if self.escalate.is_empty() { usual.escalate } else { self.escalate.clone() },
            // To go on from a contract that was shown is to accept it.
            review: self.review
                || usual.review && earlier.is_some_and(|sprint| sprint.status != Status::Planned),
            pass_threshold: self.pass_threshold.unwrap_or(usual.pass_threshold),
            check_timeout: self.check_timeout.unwrap_or(usual.check_timeout),
            max_iterations: self.max_iterations.unwrap_or(usual.max_iterations),
            candidates: self.candidates.unwrap_or(usual.candidates),
            planner_model: self.planner_model.clone().or(usual.planner_model),
            evaluator_model: self.evaluator_model.clone().or(usual.evaluator_model),
        })
    }
}

async fn find(id: &str, data_dir: &Path) -> Result<Sprint> {
    let store = SqliteStore::open(data_dir)?;
    if id == LATEST {
        let here = std::env::current_dir().context("the current directory")?;
        return Sprint::latest_in(&store, &here).await?.context("there has been no sprint in this directory");
    }
    let parsed: SprintId = id.parse().map_err(|why| Error::Invalid(format!("{id:?}: {why}")))?;
    Sprint::find(&store, parsed).await?.with_context(|| format!("there is no sprint {id}"))
}

async fn restore(agent: &Agent, sprint: &Sprint, moment: &Moment, data_dir: &Path) -> Result<ExitCode> {
    let id = sprint.id;
    let directory = sprint.directory.display();
    let Some(restored) = internal::role_runner(agent).0.restore(id, moment).await? else {
        hint(&format!("{directory} has those files already."));
        return Ok(ExitCode::SUCCESS);
    };
    changes::list(&format!("Restored {directory}, and changed"), &internal::file_changes(restored.changes));
    restored.not_restored.iter().for_each(|path| say(Tone::Wary, &internal::remark_on_path(path)));
    hint(&format!("To undo: {}", suggest::command(&format!("sprint --restore {id} --to undo"), data_dir)));
    Ok(ExitCode::SUCCESS)
}

async fn watch(agent: &Agent, terms: Terms, contract: Option<Contract>, json: bool) -> Result<Sprint> {
    let mut watch = Watch::new(agent, || internal::sprint(agent, terms, contract))?;
    while let Some(event) = watch.event().await? {
        match event {
            Event::Logged(event) => {
                if let Ok(progress) = Progress::deserialize(&event) {
                    show::progress(&mut watch.screen, progress);
                }
                if json {
                    watch.screen.clear();
                    terminal::print_json(&event)?;
                }
            }
            // The verdict says what came of the work, and a role's own account would be mistaken for it.
            Event::Message(_) => {}
            event => watch.screen.show(event),
        }
    }
    watch.screen.clear();
    Ok(watch.turn.await?)
}

async fn work(
    agent: &Agent,
    terms: Terms,
    contract: Option<Contract>,
    json: bool,
    data_dir: &Path,
) -> Result<ExitCode> {
    explain_model(agent);
    let mut sprint = watch(agent, terms.clone(), contract, json).await?;
    if let Some(contract) =
        sprint.contract.clone().filter(|_| sprint.status == Status::Planned && terminal::can_ask())
        && let Some(accepted) = review::ask(contract).await?
    {
        sprint = watch(agent, Terms { review: false, ..terms }, Some(accepted), json).await?;
    }
    match json {
        true => terminal::print_json(&serde_json::json!(sprint.to_public()))?,
        false => terminal::print(show::result(&sprint))?,
    }
    show::next_steps(&sprint, data_dir);
    Ok(match sprint.status {
        Status::Passed => ExitCode::SUCCESS,
        Status::OverBudget | Status::Planned => AT_A_LIMIT.into(),
        Status::Interrupted => INTERRUPTED.into(),
        Status::NotPassed | Status::Failed | Status::Running => ExitCode::FAILURE,
    })
}
