//! `reinsman history`.

use std::{num::NonZeroU32, path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use reinsman_protocol::Timestamp;
use reinsman_quality::history::{self, Group, Report, Source};
use reinsman_store::SqliteStore;
use serde_json::json;
use textwrap::core::display_width;

use crate::terminal::{clipped, harmless, note, print, print_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the tasks and goals that contain this text.
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Only this model's runs.
    #[arg(long, short)]
    model: Option<String>,
    /// Only the runs of the last N days.
    #[arg(long, value_name = "N")]
    days: Option<NonZeroU32>,
    /// Print one JSON object in place of the table.
    #[arg(long)]
    json: bool,
}

const HEADINGS: [&str; 11] =
    ["TASK", "MODEL", "FROM", "RUNS", "PASSED", "MEAN", "BEST", "WORST", "TREND", "COST", "SCORES"];

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let since = args.days.map(|days| Timestamp::now() - Duration::from_hours(24) * days.get());
    let mut runs = history::runs(&SqliteStore::open(data_dir)?, since).await?;
    runs.retain(|run| args.model.as_ref().is_none_or(|model| run.has_model(model)));
    runs.retain(|run| {
        args.task.as_ref().is_none_or(|task| run.task.to_lowercase().contains(&task.to_lowercase()))
    });
    let report = Report::of(&runs);
    if args.json {
        print_json(&json!(report))?;
    } else if runs.is_empty() {
        note("There are no such results. `reinsman sprint` and `reinsman eval` record them.");
    } else {
        print(table(Vec::from_iter(
            [HEADINGS.map(String::from)].into_iter().chain(report.groups.iter().map(row)),
        )))?;
        report.advice.iter().try_for_each(|advice| print(format!("\n{advice}")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn row(group: &Group) -> [String; 11] {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    [
        harmless(&clipped(&group.task.trim().replace('\t', " "), 40)),
        harmless(&group.model),
        if group.source == Source::Sprint { "sprint" } else { "eval" }.into(),
        group.runs.to_string(),
        format!("{:.0}%", group.pass_rate * 100.0),
        format!("{:.1}", group.mean),
        format!("{:.1}", group.best),
        format!("{:.1}", group.worst),
        group.trend.map(|trend| format!("{trend:+.1}")).unwrap_or_default(),
        format!("${:.4}", group.cost),
        group.scores.iter().map(|score| BARS[((score * 0.7).round() as usize).min(7)]).collect(),
    ]
}

fn table(rows: Vec<[String; 11]>) -> String {
    let widths: [usize; 11] =
        std::array::from_fn(|column| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0));
    let cell = |(column, text): (usize, &String)| {
        let padding = " ".repeat(widths[column] - display_width(text));
        let is_figure = (3..10).contains(&column);
        if is_figure { format!("{padding}{text}  ") } else { format!("{text}{padding}  ") }
    };
    let line = |row: &[String; 11]| String::from_iter(row.iter().enumerate().map(cell)).trim_end().to_owned();
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
