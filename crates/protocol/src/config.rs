//! The `harness` object: the same keys in the API, in `reinsman.toml` and in the library.

use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HarnessConfig {
    pub kind: HarnessKind,
    pub limits: Limits,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HarnessKind {
    #[default]
    Native,
}

/// Caps on one user turn, checked before each model request. Subagents count towards them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Model replies.
    pub turns: Option<NonZeroU64>,
    pub total_tokens: Option<NonZeroU64>,
    pub output_tokens: Option<NonZeroU64>,
    /// US dollars at the provider's list price.
    pub cost: Option<f64>,
}

/// How a failed model request is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retry {
    /// The first one included.
    pub attempts: NonZeroU32,
    /// The first wait, which doubles each time.
    pub initial_ms: u32,
    /// The longest wait, unless the provider asks for more.
    pub max_ms: u32,
    /// The silence that ends a stream.
    pub stall_ms: NonZeroU32,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: const { NonZeroU32::new(6).unwrap() },
            initial_ms: 4_000,
            max_ms: 240_000,
            stall_ms: const { NonZeroU32::new(300_000).unwrap() },
        }
    }
}

/// Checks on a call before it runs. They are advice: the sandbox is the boundary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Guardrails {
    pub action: GuardrailAction,
    pub blocked_tools: Vec<String>,
    /// Catch commands such as deleting the home directory or piping into a shell.
    pub dangerous_bash: bool,
    /// Catch keys and tokens in a call's input and output.
    pub secrets: bool,
    /// The only directories that calls may name; a relative one is under the working directory.
    pub paths: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GuardrailAction {
    /// The call runs, and the model is told what was found.
    Warn,
    /// The call does not run, and the model gets an error result.
    #[default]
    Block,
}
