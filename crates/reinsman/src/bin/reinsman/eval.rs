//! `reinsman eval`.

pub(crate) mod ablate;
mod invocation;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use reinsman_eval::{Plan, Report, prove, show};
use reinsman_quality::RoleRunner;
use serde_json::json;

use self::invocation::{Common, percent, writable, write};
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub(crate) struct Args {
    /// How often each task is run.
    #[arg(long, value_name = "N", default_value_t = 3)]
    repeats: u32,
    /// Fail below this pass rate; by default 100, or none with --baseline.
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_pass_rate: Option<f64>,
    /// Compare with an earlier evaluation: its id, or a file of its --json.
    #[arg(long, value_name = "ID|FILE")]
    baseline: Option<PathBuf>,
    /// Also write the report as JUnit XML.
    #[arg(long, value_name = "FILE", value_parser = writable)]
    junit: Option<PathBuf>,
    /// Also write the report as a web page.
    #[arg(long, value_name = "FILE", value_parser = writable)]
    html: Option<PathBuf>,
    /// Run no agent: check that each task fails untouched, and passes with its solution.
    #[arg(long, conflicts_with_all = [
        "repeats", "min_pass_rate", "baseline", "junit", "html", "budget", "grader_model", "dry_run", "resume",
    ])]
    verify: bool,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let Args { repeats, min_pass_rate, baseline, junit, html, verify, common } = args;
    let evaluate = async |invocation: &invocation::Invocation, mut plan: Plan| {
        if verify {
            return prove_all(&invocation.role_runner, &plan, invocation.prints_json).await;
        }
        plan.repeats = repeats;
        if let Some(name) = &baseline {
            plan.baseline = Some(Report::baseline(name, &plan.suite, invocation.role_runner.store()).await?);
        }
        let conclude = |_: &Plan, report: &Report| {
            junit.iter().try_for_each(|path| write(path, &show::junit(report)))?;
            html.iter().try_for_each(|path| write(path, &show::html(report)))?;
            Ok(report.shortfall(min_pass_rate))
        };
        invocation.run(plan, conclude).await
    };
    common.sit(data_dir, evaluate).await
}

async fn prove_all(role_runner: &RoleRunner, plan: &Plan, prints_json: bool) -> Result<ExitCode> {
    plan.check_containers(role_runner)?;
    let proofs = stream::iter(&plan.suite.tasks).map(|task| prove(role_runner, plan, task));
    let proofs: Vec<_> = proofs.buffered(plan.jobs.get()).try_collect().await?;
    for proof in &proofs {
        match &proof.fault {
            _ if prints_json => terminal::print_json(&json!(proof))?,
            None if proof.exposed.is_empty() => terminal::print(format!("proved      {}", proof.task))?,
            None => {
                let exposed = proof.exposed.join(", ");
                terminal::print(format!(
                    "proved      {} (the agent's code could read {exposed})",
                    proof.task
                ))?
            }
            Some(fault) => terminal::print(format!("not proved  {}: {fault}", proof.task))?,
        }
    }
    Ok(if proofs.iter().all(|proof| proof.fault.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
