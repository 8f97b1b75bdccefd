//! A report as one HTML file, which runs no script and loads nothing.

use super::{
    counted, escaped, first_line,
    page::{self, Block, Cell, Tone},
};
use crate::{Report, stats::Interval};

pub fn html(report: &Report) -> String {
    let title = escaped(&page::title(report));
    let mut blocks = page::summary(report);
    if report.ablation.is_some() {
        let legend =
            "A picture runs from -100 to +100 points. Its shaded band is the loss that does not matter.";
        blocks.push(Block::Line(legend.into()));
    }
    for model in report.models.iter().filter(|_| report.ablation.is_some()) {
        blocks.push(Block::Heading(format!("Passes of {}, by the part that was off", model.model)));
        blocks.push(page::matrix(report, model));
    }
    let margin = report.ablation.as_ref().map_or(0.0, |ablation| ablation.margin);
    let body = String::from_iter(blocks.iter().map(|it| block(it, margin) + "\n"));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{}</style>
<h1>{title}</h1>
{body}{}</html>
"#,
        include_str!("report.css"),
        failures(report)
    )
}

fn block(block: &Block, margin: f64) -> String {
    match block {
        Block::Heading(text) => format!("<h2>{}</h2>", escaped(text)),
        Block::Line(text) => format!("<p>{}</p>", escaped(text)),
        Block::Table { head, rows } => {
            let head = String::from_iter(head.iter().map(|name| format!("<th>{}</th>", escaped(name))));
            let cells = |row: &Vec<Cell>| String::from_iter(row.iter().map(|it| cell(it, margin)));
            let rows = String::from_iter(rows.iter().map(|row| format!("<tr>{}</tr>\n", cells(row))));
            format!("<figure><table>\n<tr>{head}</tr>\n{rows}</table></figure>")
        }
    }
}

fn cell(Cell { text, range, plot, tone }: &Cell, margin: f64) -> String {
    let class = match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Mixed => "mixed",
        Tone::Bad => "bad",
    };
    let plot = plot.map(|change| picture(change, margin)).unwrap_or_default();
    let range = range.as_ref().map(|range| format!("<small>{}</small>", escaped(range))).unwrap_or_default();
    format!(r#"<td>{plot}<span class="{class}">{}</span>{range}</td>"#, escaped(text))
}

/// The interval on an axis from -100 to 100 points, with the margin shaded.
fn picture(Interval { value, low, high }: Interval, margin: f64) -> String {
    let [value, low, high, margin] = [value, low, high, margin].map(|rate| rate * 100.0);
    format!(
        r#"<svg viewBox="-105 0 210 36" aria-hidden="true"><rect x="-{margin:.1}" width="{margin:.1}" height="36"/>
<path class="axis" d="M0 0V36M-100 18H100"/><path d="M{low:.1} 18H{high:.1}"/><circle cx="{value:.1}" cy="18" r="4"/></svg>"#
    )
}

fn failures(report: &Report) -> String {
    const MOST: usize = 200;
    let failed = Vec::from_iter(report.trials.iter().filter_map(|it| Some((it, it.reason.as_deref()?))));
    if failed.is_empty() {
        return String::new();
    }
    let mut list = String::from_iter(failed.iter().take(MOST).map(|(trial, reason)| {
        let session =
            trial.session_id.map(|id| format!("\n\nreinsman sessions show {id}")).unwrap_or_default();
        let [name, why, reason] =
            [&*format!("{trial}, {}", trial.model), first_line(reason), reason].map(escaped);
        format!(
            "<details><summary>{name} <small>{why}</small></summary><pre>{reason}{session}</pre></details>\n"
        )
    }));
    if failed.len() > MOST {
        list += &format!("<p>The JSON report has {} more.</p>\n", failed.len() - MOST);
    }
    format!("<h2>{} that did not pass</h2>\n{list}", counted(failed.len(), "run"))
}
