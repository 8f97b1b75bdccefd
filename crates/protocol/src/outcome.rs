//! An outcome: work that is graded against a rubric, and revised until it satisfies it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EventId, FileId, OutcomeId, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutcomeDefinition {
    pub outcome_id: OutcomeId,
    pub description: String,
    pub rubric: Rubric,
    pub max_iterations: u32,
}

/// The server replaces a file by its text on receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Rubric {
    Text { content: String },
    File { file_id: FileId },
}

impl Rubric {
    /// Empty for a file, which no log holds.
    pub fn text(&self) -> &str {
        match self {
            Self::Text { content } => content,
            Self::File { .. } => "",
        }
    }
}

/// How far an outcome has come, as a session shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "outcome_evaluation")]
pub struct OutcomeState {
    pub outcome_id: OutcomeId,
    pub description: String,
    /// From 0.
    pub iteration: u32,
    pub result: OutcomeResult,
    pub explanation: Option<String>,
    pub completed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeResult {
    Running,
    Evaluating,
    NeedsRevision,
    Satisfied,
    MaxIterationsReached,
    Failed,
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutcomeEvaluation {
    pub outcome_id: OutcomeId,
    pub iteration: u32,
    pub outcome_evaluation_start_id: EventId,
    pub result: OutcomeResult,
    pub explanation: String,
}
