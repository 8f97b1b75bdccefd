//! A program that a model has written, and the steps by which it runs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EventId, Object};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptProgram {
    pub kind: ScriptKind,
    pub source: Arc<str>,
}

impl ScriptProgram {
    /// The most calls or agents that one may ask for in its life.
    pub const MAX_REQUESTS: u32 = 1_000;
}

/// What a program may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScriptKind {
    /// Calls of its thread's tools.
    Calls,
    /// Agents and phases.
    Workflow,
}

/// A step that is due.
#[derive(Clone, Debug)]
pub struct ScriptJob {
    /// The call that brought the program.
    pub script: EventId,
    pub program: ScriptProgram,
    /// How many steps the log has, and the position from which on it has them.
    pub steps: usize,
    pub since: u64,
    pub answers: Vec<ScriptAnswer>,
}

/// A script was given answers, and ran until it had to wait for more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptStep {
    pub script: EventId,
    pub answers: Vec<ScriptAnswer>,
    pub made: ScriptProgress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptAnswer {
    /// Counts the script's calls or agents from 0.
    pub number: u32,
    /// An error is thrown in the script. An agent that failed gives `Ok(None)`.
    pub result: Result<Option<String>, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptProgress {
    pub requests: Vec<ScriptRequest>,
    pub printed: String,
    /// Only a workflow's first step has it.
    pub outline: Option<WorkflowOutline>,
    /// What it returned, or why it failed.
    pub end: Option<Result<String, String>>,
}

impl ScriptProgress {
    pub fn failed(why: String) -> Self {
        Self { end: Some(Err(why)), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ScriptRequest {
    Call {
        name: String,
        input: Object,
    },
    Agent {
        prompt: String,
        options: Object,
    },
    /// The start of the outline's phase with this index. It gets no answer.
    Phase {
        index: usize,
    },
}

/// What a workflow's program says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowOutline {
    pub name: Option<String>,
    pub description: Option<String>,
    pub phases: Vec<PhaseOutline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PhaseOutline {
    pub name: String,
    pub description: Option<String>,
}

/// Which of a script's requests a call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScriptCall {
    pub script: EventId,
    pub number: u32,
}
