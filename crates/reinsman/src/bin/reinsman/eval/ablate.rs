//! `reinsman ablate`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail};
use reinsman::Error;
use reinsman_eval::{Ablation, MAX_REPEATS, PartName, Plan, Report, Status, configuration, show};

use super::invocation::{Common, Invocation, percent, writable, write};
use crate::terminal::hint;

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub(crate) struct Args {
    /// Several models, with commas between them, in place of --model.
    #[arg(long, value_delimiter = ',')]
    models: Vec<String>,
    /// The parts to switch off in turn, with commas between them; by default all that are on and no safeguard.
    #[arg(long, value_delimiter = ',')]
    parts: Vec<PartName>,
    /// The loss in pass rate that does not matter.
    #[arg(long, value_name = "POINTS", value_parser = percent, default_value = "10")]
    margin: f64,
    /// How often each task is run with each part off; by default the fewest that can show dead weight.
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// The folder for report.html and each model's leaner configuration.
    #[arg(long, value_name = "DIR", value_parser = writable, default_value = "ablation")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let Args { models, parts, margin, repeats, out, common } = args;
    let ablate = async |invocation: &Invocation, mut plan: Plan| {
        if !models.is_empty() {
            plan.models =
                BTreeSet::from_iter(models.iter().map(|name| name.trim().into())).into_iter().collect();
        }
        let named = Vec::from_iter(BTreeSet::from_iter(parts));
        let parts = if named.is_empty() { reinsman_eval::usual_parts(&plan.agent) } else { named };
        let ablation = Ablation::new(parts, margin, plan.models.len());
        let Some(fewest) = ablation.fewest_repeats(plan.suite.tasks.len()) else {
            bail!(Error::Invalid(format!("--margin is too small for {MAX_REPEATS} repeats to meet")));
        };
        plan.repeats = repeats.unwrap_or(fewest);
        plan.ablation = Some(ablation);
        invocation.run(plan, |plan, report| write_all(&out, plan, report).map(|()| None)).await
    };
    common.sit(data_dir, ablate).await
}

fn write_all(out: &Path, plan: &Plan, report: &Report) -> Result<()> {
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let mut files = vec![("report.html".to_owned(), show::html(report))];
    // Half the runs are no ground for a configuration.
    for model in report.models.iter().filter(|_| report.status == Status::Finished) {
        let mut name = model.model.replace(|letter: char| !letter.is_alphanumeric() && letter != '.', "-");
        while files.iter().any(|(taken, _)| *taken == format!("{name}.toml")) {
            name.push('_');
        }
        let settings = configuration(&plan.agent_with(&model.model), &model.leaner);
        files.push((
            format!("{name}.toml"),
            format!("# Without the dead weight that {} found.\n{settings}", report.id),
        ));
    }
    for (name, text) in files {
        write(&out.join(&name), &text)?;
        hint(&format!("Wrote {}", out.join(name).display()));
    }
    Ok(())
}
