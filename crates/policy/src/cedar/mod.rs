//! Cedar policies over tool calls.

#[cfg(feature = "cedar")]
mod engine;
#[cfg(feature = "cedar")]
mod limits;

/// Without the `cedar` feature no policy can be made, so none is ever asked.
#[cfg(not(feature = "cedar"))]
mod engine {
    use super::{Denial, Error, Object};

    #[derive(Clone, Debug)]
    pub(super) enum Policies {}

    impl Policies {
        pub(super) fn parse(_: &str) -> Result<Self, Error> {
            Err(Error::Unsupported)
        }

        pub(super) fn judge(&self, _: &str, _: &Object, _: u64, _: u8) -> Result<(), Denial> {
            match *self {}
        }
    }
}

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

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Lines and columns count from 1.
    #[error("Cedar policy, line {line}, column {column}: {message}")]
    Invalid { line: usize, column: usize, message: String },
    #[error("Cedar policies need a build with the cargo feature `cedar`")]
    Unsupported,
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
