#![allow(clippy::unwrap_used)]

mod reports;
mod statistics;
mod suites;

use reinsman_eval::{PartName, Trial, TrialResult, Used};

fn trial(without: &[PartName], task: usize, repeat: u32, passed: bool, tokens: f64) -> Trial {
    Trial {
        model: "model".into(),
        without: without.to_vec(),
        task: format!("task-{task}"),
        repeat,
        outcome: if passed { TrialResult::Passed } else { TrialResult::Failed },
        used: Used { tokens, cost: tokens / 1e6, seconds: tokens / 1e3 },
        ..Trial::default()
    }
}
