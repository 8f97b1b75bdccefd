//! Which harness drives an agent. Any but our own is an *outside harness*.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HarnessKind {
    #[default]
    Native,
    /// Claude Code, in the sandbox.
    ClaudeCode,
    /// The `command`, in the sandbox, which speaks the Agent Client Protocol.
    Acp,
    /// The harness that a Rust program gave to the library.
    Own,
}

impl HarnessKind {
    /// Whether the loop is another harness's.
    pub fn is_outside(self) -> bool {
        self != Self::Native
    }

    /// Whether it runs in the sandbox.
    pub fn is_program(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Acp)
    }
}

impl fmt::Display for HarnessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A program and its arguments. No shell reads it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
#[non_exhaustive]
pub enum CommandLine {
    /// Split at white space.
    Line(String),
    Words(Vec<String>),
}

impl CommandLine {
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Line(line) => line.split_whitespace().map(str::to_owned).collect(),
            Self::Words(words) => words.clone(),
        }
    }
}
