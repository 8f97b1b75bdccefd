//! A sprint's progress and result, in words.

use std::path::Path;

use reinsman_eval::show::counted;
use reinsman_quality::sprint::{Attempt, Progress, Sprint, SprintStage, Status};

use crate::{
    screen::Screen,
    suggest,
    terminal::{Tone, hint, note},
};

/// The lines of a failed check's output that are shown.
const LAST_LINES: usize = 10;

pub(super) fn progress(screen: &mut Screen, progress: Progress) {
    match progress {
        Progress::Started { id, .. } => screen.say(Tone::Faint, id.to_string()),
        Progress::Planning { .. } => screen.say(Tone::Strong, "\nPlanning"),
        Progress::Planned(contract) => {
            screen.say(Tone::Strong, "\nThe work must meet these criteria:");
            contract.criteria.iter().for_each(|criterion| screen.say(Tone::Plain, format!("- {criterion}")));
        }
        Progress::Attempt(attempt) => stage(screen, &attempt),
        Progress::Adopted { attempt } => screen.say(Tone::Strong, format!("\nKeeping attempt {attempt}.")),
    }
}

fn stage(screen: &mut Screen, attempt: &Attempt) {
    let (tone, doing) = match attempt.stage {
        SprintStage::Generating => (Tone::Strong, "generating"),
        SprintStage::Checking => (Tone::Strong, "checking"),
        SprintStage::Evaluating => (Tone::Strong, "evaluating"),
        SprintStage::Done if attempt.passed => (Tone::Good, "passed"),
        SprintStage::Done => (Tone::Wary, "not passed"),
    };
    let tier = attempt.tier.as_ref().map(|tier| format!(" ({tier})")).unwrap_or_default();
    screen.say(tone, format!("\nAttempt {}{tier}: {doing}", attempt.number));
    if attempt.stage != SprintStage::Done {
        return;
    }
    screen.say(Tone::Plain, attempt.verdict.as_ref().map(|verdict| verdict.explain()).unwrap_or_default());
    attempt
        .fault
        .iter()
        .for_each(|why| screen.say(Tone::Bad, format!("The evaluator gave no verdict: {why}")));
    attempt.edited_checks.iter().for_each(|edited| screen.say(Tone::Wary, edited.summary()));
    for check in attempt.checks.iter().filter(|check| !check.passed) {
        screen.say(Tone::Bad, format!("A check failed, which overrules the score: {}", check.command));
        let lines = Vec::from_iter(check.output.trim().lines());
        screen.say(Tone::Faint, lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"));
    }
}

pub(super) fn result(sprint: &Sprint) -> String {
    if let (Status::Planned, Some(contract)) = (sprint.status, &sprint.contract) {
        return contract.to_string().trim_end().into();
    }
    let end = match sprint.status {
        Status::Passed => "Passed",
        Status::NotPassed => "Not passed",
        _ => "Stopped",
    };
    let best =
        sprint.best().map(|best| format!(" The best attempt, {}, scored {}.", best.number, best.score));
    let iterations = counted(sprint.iterations() as usize, "iteration");
    let cost = sprint.cost;
    let edited = sprint.best().and_then(|best| best.edited_checks.as_ref()).filter(|it| !it.is_harmless());
    let edited = edited.map(|edited| format!("\n{}", edited.summary())).unwrap_or_default();
    format!("{end} after {iterations}, for ${cost:.4}.{}{edited}", best.unwrap_or_default())
}

pub(super) fn next_steps(sprint: &Sprint, data_dir: &Path) {
    let command = |words: String| suggest::command(&words, data_dir);
    let id = sprint.id;
    let iterations = sprint.iterations();
    let reason = sprint.reason.as_deref().unwrap_or_default();
    let flag = match sprint.status {
        Status::Passed => {
            return hint(&format!("To undo: {}", command(format!("sprint --restore {id} --to start"))));
        }
        Status::NotPassed => format!(" --max-iterations {}", iterations + 1),
        Status::OverBudget => " --max-cost DOLLARS".into(),
        _ => String::new(),
    };
    match sprint.status {
        Status::Failed => note(format!("error: {reason}")),
        Status::Planned => {
            hint("No work has begun. To change the contract, save it, edit it and add --contract FILE.")
        }
        Status::OverBudget | Status::Interrupted => hint(&format!("Stopped: {reason}")),
        _ => {}
    }
    if sprint.best().is_some_and(|best| best.iteration < iterations && best.files.is_some()) {
        hint(&format!("To get the best attempt's files back: {}", command(format!("sprint --restore {id}"))));
    }
    hint(&suggest::go_on(&format!("sprint --resume {id}{flag}"), data_dir));
}
