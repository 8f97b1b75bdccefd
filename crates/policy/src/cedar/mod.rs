//! Cedar policies over tool calls.

#[cfg_attr(not(feature = "cedar"), path = "left_out.rs")]
mod engine;
#[cfg(feature = "cedar")]
mod limits;

use reinsman_protocol::Object;

/// A parsed set of policies. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Cedar(engine::Policies);

impl Cedar {
    pub fn parse(text: &str) -> Result<Self, Error> {
        engine::Policies::parse(text.trim_start_matches('\u{FEFF}')).map(Self)
    }

    /// Allows a call only if a policy permits it, none forbids it, and none fails to evaluate.
    ///
    /// `call_count` counts the calls to this tool, this one included.
    pub fn judge(&self, tool: &str, input: &Object, call_count: u64, hour_utc: u8) -> Result<(), Denial> {
        self.0.judge(tool, input, call_count, hour_utc)
    }
}

/// Why a text gives no set of policies.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Lines and columns count from 1.
    #[error("Cedar policy, line {line}, column {column}: {message}")]
    Invalid { line: usize, column: usize, message: String },
    #[error("a Cedar policy needs a build of reinsman with the feature `cedar`")]
    LeftOut,
}

/// Why a call may not run. A policy is named by its `@id`, or else as `policy0`, `policy1` and so on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Denial {
    #[error("No Cedar policy permits this call.")]
    NotPermitted,
    #[error("The Cedar policy {policy:?} forbids this call.")]
    Forbidden { policy: String },
    #[error("The Cedar policy {policy:?} could not be evaluated, so this call is denied: {reason}.")]
    Failed { policy: String, reason: String },
    #[error("This call's input cannot be put to the Cedar policies, so it is denied: {0}.")]
    Input(String),
}
