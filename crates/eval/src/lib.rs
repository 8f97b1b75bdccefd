//! Runs a suite of tasks many times, and says what the results do and do not show.
//!
//! An evaluation measures one agent; an ablation also runs it with each part of its harness off. This crate
//! knows neither HTTP nor terminals.

mod ablation;
mod parts;
mod report;
mod run;
pub mod show;
pub mod stats;
mod suite;
mod trial;

pub use reinsman_protocol::PartName;

pub use self::{
    ablation::{Ablation, Benefit, Finding, MAX_REPEATS, Verdict, leaner},
    parts::{configuration, usual_parts},
    report::{Comparison, ModelReport, Moved, Report, Settings, Status},
    run::{
        Estimate, Evaluation, Plan, Progress, Proof,
        ledger::{KIND, stored_report},
        prove,
    },
    suite::{Suite, Task},
    trial::{Change, Score, Trial, TrialResult, Used},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A suite, a baseline or a setting is wrong.
    #[error("{0}")]
    Invalid(String),
    /// This machine cannot run the suite now.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] reinsman_store::Error),
}
