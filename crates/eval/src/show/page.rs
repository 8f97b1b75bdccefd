//! What a report says to a person, whatever it is drawn on.

use super::{counted, dollars, first_line};
use crate::{
    Benefit, Change, Comparison, Finding, ModelReport, PartName, Report, Score, Status, Verdict,
    stats::Interval,
    trial::{by_task, tally},
};

pub(super) enum Block {
    Heading(String),
    Line(String),
    Table { head: Vec<String>, rows: Vec<Vec<Cell>> },
}

#[derive(Default)]
pub(super) struct Cell {
    pub text: String,
    /// An interval, in words.
    pub range: Option<String>,
    /// A change in pass rate, which is worth a picture.
    pub plot: Option<Interval>,
    pub tone: Tone,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Tone {
    #[default]
    Plain,
    Good,
    Mixed,
    Bad,
}

const MEASURES: [&str; 4] = ["Pass rate, points", "Tokens a run", "Cost a run, $", "Seconds a run"];

pub(super) fn title(report: &Report) -> String {
    format!("{} of {}", if report.ablation.is_some() { "Ablation" } else { "Evaluation" }, report.suite)
}

pub(super) fn summary(report: &Report) -> Vec<Block> {
    let tasks = counted(report.tasks.len(), "task");
    let repeats = counted(report.repeats as usize, "repeat");
    let mut blocks =
        vec![Block::Line(format!("{tasks}, {repeats}, {} spent. {}", dollars(report.spent), report.id))];
    let errors = report.trials.iter().filter(|trial| !trial.is_judged());
    blocks.extend(match (report.status, errors.clone().find_map(|trial| trial.reason.as_deref())) {
        (Status::Unfinished, _) => Some(Block::Line("It is unfinished.".into())),
        (Status::OverBudget, _) => Some(Block::Line("It stopped at its budget, and is unfinished.".into())),
        (_, reason) => reason.map(|reason| {
            let runs = counted(errors.count(), "run");
            let reason = first_line(reason);
            Block::Line(format!("{runs} could not be judged, and no figure counts them. The first: {reason}"))
        }),
    });
    for model in &report.models {
        blocks.extend([Block::Heading(model.model.clone()), Block::Line(headline(&model.score))]);
        match &report.ablation {
            None => blocks.push(tasks_table(report, model)),
            Some(_) => blocks.extend(findings(model).into_iter().chain(casualties(report, model))),
        }
    }
    blocks.extend(report.baseline.iter().flat_map(comparison));
    if let Some(ablation) = &report.ablation {
        blocks.push(Block::Heading("How to read this".into()));
        blocks.push(Block::Line(format!(
            "Each row is the change, on these tasks, when the part is off. All their ranges hold together with 95% \
             confidence. Dead weight means that under {} points of pass rate are lost.",
            ablation.margin as f32 * 100.0
        )));
    }
    blocks
}

/// The passes of each task with each part off, which show where a part matters.
pub(super) fn matrix(report: &Report, model: &ModelReport) -> Block {
    let names = model.findings.iter().map(name);
    let arms = [&[][..]].into_iter().chain(model.findings.iter().map(|finding| &*finding.without));
    let arms = Vec::from_iter(arms.map(|without| by_task(report.arm(&model.model, without))));
    let rows = report.tasks.keys().map(|task| {
        let cells = arms.iter().map(|arm| passes(arm.get(&**task).map(|it| tally(it)).unwrap_or_default()));
        [cell(task)].into_iter().chain(cells).collect()
    });
    Block::Table {
        rows: rows.collect(),
        head: ["Task".into(), "none".into()].into_iter().chain(names).collect(),
    }
}

fn headline(score: &Score) -> String {
    let Some(Interval { value, low, high }) = score.pass_rate else { return "No run was judged.".into() };
    let [value, low, high] = [value, low, high].map(|rate| rate * 100.0);
    format!(
        "Pass rate {value:.0}% ({} of {}; 95% interval {low:.0}% to {high:.0}%). A run takes {:.0} tokens, {} and {:.1} s.",
        score.passed,
        score.passed + score.failed,
        score.mean.tokens,
        dollars(score.mean.cost),
        score.mean.seconds
    )
}

fn tasks_table(report: &Report, model: &ModelReport) -> Block {
    let rows = by_task(report.arm(&model.model, &[])).into_iter().map(|(task, trials)| {
        let Score { mean, errors, .. } = Score::of(&trials);
        let failure = trials.iter().find(|trial| !trial.has_passed());
        vec![
            cell(task),
            passes(tally(&trials)),
            cell(errors),
            cell(format!("{:.0}", mean.tokens)),
            cell(format!("{:.4}", mean.cost)),
            cell(format!("{:.1}", mean.seconds)),
            cell(failure.and_then(|trial| trial.session_id).map(|id| id.to_string()).unwrap_or_default()),
        ]
    });
    table(
        ["Task", "Passed", "Errors"].iter().chain(&MEASURES[1..]).chain(&["A session that did not pass"]),
        rows.collect(),
    )
}

fn findings(model: &ModelReport) -> [Block; 2] {
    let row = |finding: &Finding| {
        [cell(name(finding)), verdict(finding.verdict)].into_iter().chain(changes(&finding.change)).collect()
    };
    let off = Vec::from_iter(model.leaner.iter().map(PartName::to_string)).join(", ");
    let advice = match model.findings.last().filter(|all| all.without.len() > model.leaner.len().max(1)) {
        _ if off.is_empty() => "No part was shown to be dead weight.".into(),
        Some(_) => format!(
            "Dropping all the dead weight at once was not shown to be safe. The leaner harness drops only: {off}."
        ),
        None => format!("The leaner harness drops: {off}."),
    };
    [
        table(["Without", "Verdict"].iter().chain(&MEASURES), model.findings.iter().map(row).collect()),
        Block::Line(advice),
    ]
}

/// A part that few tasks call on can be dead weight to the suite, and yet all that those tasks pass by.
fn casualties(report: &Report, model: &ModelReport) -> Option<Block> {
    let [whole, lean] = [&[][..], &model.leaner].map(|without| by_task(report.arm(&model.model, without)));
    let lost = Vec::from_iter(whole.iter().filter_map(|(task, trials)| {
        let ((passed, runs), (still, tries)) = (tally(trials), tally(lean.get(task)?));
        (still == 0 && tries > 1 && 2 * passed >= runs.max(1))
            .then(|| format!("{task} ({passed}/{runs} before)"))
    }));
    (!lost.is_empty())
        .then(|| Block::Line(format!("Take care: with it, these never passed: {}.", lost.join(", "))))
}

fn name(finding: &Finding) -> String {
    if let [part] = finding.without[..] { part.to_string() } else { "all dead weight".into() }
}

fn verdict(verdict: Verdict) -> Cell {
    let (text, range, tone) = match verdict {
        Verdict::EarnsItsKeep { by: Benefit::PassRate } => ("earns its keep", None, Tone::Good),
        Verdict::EarnsItsKeep { by: Benefit::Spending } => {
            ("earns its keep", Some("by spending less".into()), Tone::Good)
        }
        Verdict::DeadWeight => ("dead weight", None, Tone::Bad),
        Verdict::TooFewRuns { repeats_needed } => {
            let needed = repeats_needed.map(|repeats| format!("about {repeats} repeats would"));
            ("too few runs to tell", needed, Tone::Mixed)
        }
        Verdict::SuiteTooHard => ("cannot tell", Some("too few tasks pass at all".into()), Tone::Mixed),
    };
    Cell { range, tone, ..cell(text) }
}

fn comparison(Comparison { id, change, moved, left_out }: &Comparison) -> Vec<Block> {
    let verdict = match change.pass_rate {
        rate if rate.high < 0.0 => "Worse than",
        rate if rate.low > 0.0 => "Better than",
        _ => "The pass rate cannot be told from that of",
    };
    let pairs = counted(change.pairs.pairs as usize, "pair");
    let mut blocks = vec![
        Block::Heading("Against the baseline".into()),
        Block::Line(format!("{verdict} {id}, on {pairs} of runs. The changes, with 95% intervals:")),
        table(&MEASURES, vec![changes(change).into()]),
    ];
    if !moved.is_empty() {
        let rows = moved.iter().map(|it| vec![cell(&it.task), passes(it.before), passes(it.after)]);
        blocks.push(table(&["Task", "Before", "Now"], rows.collect()));
    }
    if !left_out.is_empty() {
        blocks.push(Block::Line(format!("New or changed, so not compared: {}.", left_out.join(", "))));
    }
    blocks
}

fn changes(change: &Change) -> [Cell; 4] {
    let signed = |interval: Option<Interval>, scale: f64, digits: usize| {
        let Some(Interval { value, low, high }) = interval else { return cell("-") };
        let [value, low, high] = [value, low, high].map(|number| with_sign(number * scale, digits));
        Cell { range: Some(format!("{low} to {high}")), ..cell(value) }
    };
    let pass_rate = Some(change.pass_rate).filter(|_| change.pairs.pairs > 0);
    [
        Cell { plot: pass_rate, ..signed(pass_rate, 100.0, 0) },
        signed(change.tokens, 1.0, 0),
        signed(change.cost, 1.0, 4),
        signed(change.seconds, 1.0, 1),
    ]
}

/// What rounds to zero has none.
fn with_sign(number: f64, digits: usize) -> String {
    let text = format!("{number:+.digits$}");
    if text.parse() == Ok(0.0) { text[1..].into() } else { text }
}

fn passes((passed, runs): (u32, u32)) -> Cell {
    let tone = match passed {
        _ if runs == 0 => return cell("-"),
        0 => Tone::Bad,
        _ if passed < runs => Tone::Mixed,
        _ => Tone::Good,
    };
    Cell { tone, ..cell(format!("{passed}/{runs}")) }
}

fn cell(text: impl ToString) -> Cell {
    Cell { text: text.to_string(), ..Cell::default() }
}

fn table<'a>(head: impl IntoIterator<Item = &'a &'a str>, rows: Vec<Vec<Cell>>) -> Block {
    Block::Table { head: head.into_iter().map(|name| name.to_string()).collect(), rows }
}
