//! The fields of a workflow's events.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PhaseId, Timestamp, WorkflowRunId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowRun {
    pub workflow_run_id: WorkflowRunId,
    pub name: String,
    pub description: Option<String>,
    pub phases: Vec<WorkflowPhase>,
    pub raw: WorkflowDetail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowDetail {
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowPhase {
    pub id: PhaseId,
    pub name: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum WorkflowResult {
    /// The program returned, whatever became of the work.
    Completed,
    Stopped,
    Error {
        error: WorkflowError,
    },
}

/// Its message never holds anything from the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowError {
    #[serde(rename = "type")]
    pub kind: WorkflowErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkflowErrorKind {
    #[serde(rename = "timeout_error")]
    Timeout,
    #[serde(rename = "program_error")]
    Program,
    #[serde(rename = "thread_limit_error")]
    ThreadLimit,
    #[serde(rename = "max_workflow_runs_error")]
    TooManyRuns,
}
