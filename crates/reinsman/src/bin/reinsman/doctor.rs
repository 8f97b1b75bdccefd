//! `reinsman doctor`.

use std::{path::Path, process::ExitCode};

use anyhow::Result;
use reinsman::internal::{Machine, machine_of};
use reinsman_eval::show::counted;
use reinsman_model::{Finding, Models};
use reinsman_sandbox::Lifetime;
use reinsman_store::SqliteStore;
use serde_json::json;

use crate::{options, settings, terminal};

pub(crate) const DAMAGE_REMEDY: &str = "check the disk. A later snapshot of a sound copy of a file mends its parts, \
    and deleting the sessions that have them erases them";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one JSON object a finding.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    machine: Machine,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let user = settings::of_user();
    let flags = options::document(json!({ "machine": args.machine }))?;
    let machine = machine_of(&user.as_ref().cloned().unwrap_or_default().merge(flags))?;
    let store = SqliteStore::open(data_dir).map(|_| data_dir.display().to_string());
    let mut findings =
        vec![finding("data directory", store, "name one that you can write to with --data-dir")];
    if let Err(error) = user {
        findings.push(finding("your settings", Err(error), "correct that file"));
    }
    let checked =
        [data_dir.to_owned(), data_dir.join("cluster")].map(|dir| machine.snapshots(&dir).count_damage());
    let sound = match checked.into_iter().sum() {
        Ok(0) => Ok("sound".to_owned()),
        Ok(damaged) => Err(format!("{} damaged or missing", counted(damaged, "part"))),
        Err::<_, reinsman_snapshot::Error>(error) => Err(error.to_string()),
    };
    findings.push(finding("snapshots", sound, DAMAGE_REMEDY));
    let sandboxes = machine.sandboxes(data_dir, Lifetime::EndWithProcess)?;
    let models = machine.models(data_dir)?;
    let models = Models::new(models);
    let (of_sandbox, of_models) = tokio::join!(reinsman_sandbox::diagnose(&sandboxes), models.diagnose());
    findings.extend(of_sandbox.into_iter().map(|reinsman_sandbox::Finding { name, ok, detail, remedy }| {
        Finding { name: name.into(), ok, detail, remedy }
    }));
    findings.extend(of_models);
    for Finding { name, ok, detail, remedy } in &findings {
        if args.json {
            terminal::print_json(&json!({ "name": name, "ok": ok, "detail": detail, "remedy": remedy }))?;
            continue;
        }
        terminal::print(format!("{:7}  {name}: {detail}", if *ok { "ok" } else { "MISSING" }))?;
        if let Some(remedy) = remedy {
            terminal::print(format!("{:7}  remedy: {remedy}", ""))?;
        }
    }
    Ok(if findings.iter().all(|finding| finding.ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn finding(name: &str, outcome: Result<String, impl ToString>, remedy: &str) -> Finding {
    let ok = outcome.is_ok();
    let remedy = outcome.is_err().then(|| remedy.into());
    Finding { name: name.into(), ok, detail: outcome.unwrap_or_else(|error| error.to_string()), remedy }
}
