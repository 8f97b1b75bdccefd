//! What goes wrong in a session, as clients and the log see it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, Failure};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(from = "StoredFault")]
#[error("{message}")]
pub struct Fault {
    /// The API has no field for it, so only the raw log shows it.
    pub layer: Layer,
    #[serde(flatten)]
    pub kind: ErrorKind,
    /// Begins with the layer that failed.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Model,
    Harness,
    Sandbox,
    Proxy,
    Store,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ErrorKind {
    UnknownError,
    ModelOverloadedError,
    ModelRateLimitedError,
    ModelRequestFailedError,
    BillingError,
    MediaRejectedError,
    ToolUseLimitReachedError,
    CompactionLimitReachedError,
    McpConnectionFailedError { mcp_server_name: String },
    McpAuthenticationFailedError { mcp_server_name: String },
    RepositoryAuthenticationError { repository_url: String },
    RepositoryForbiddenError { repository_url: String },
    RepositoryNotFoundError { repository_url: String },
    RepositoryCheckoutError { repository_url: String },
    RepositoryCloneError { repository_url: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionError {
    #[serde(flatten)]
    pub fault: Fault,
    pub retry_status: RetryStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RetryStatus {
    Retrying,
    Exhausted,
}

impl Fault {
    pub fn new(layer: Layer, problem: impl Display) -> Self {
        Self::from_error(layer, format_args!("{layer}: {problem}"))
    }

    /// For an error whose text begins with its layer already.
    pub fn from_error(layer: Layer, error: impl Display) -> Self {
        Self { layer, kind: ErrorKind::UnknownError, message: error.to_string() }
    }

    pub fn harness(problem: impl Display) -> Self {
        Self::new(Layer::Harness, problem)
    }

    pub fn sandbox(problem: impl Display) -> Self {
        Self::new(Layer::Sandbox, problem)
    }

    pub fn model(problem: impl Display) -> Self {
        Self::new(Layer::Model, problem).of_kind(ErrorKind::ModelRequestFailedError)
    }

    #[must_use]
    pub fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// The same, with more said after it.
    #[must_use]
    pub fn and(self, more: impl Display) -> Self {
        Self { message: format!("{}; {more}", self.message), ..self }
    }

    /// The event for a fault that the harness is working around.
    pub fn into_warning(self) -> Event {
        Event::SessionError { error: SessionError { fault: self, retry_status: RetryStatus::Retrying } }
    }

    /// The event for a fault after which what failed is not tried again.
    pub fn into_final(self) -> Event {
        Event::SessionError { error: SessionError { fault: self, retry_status: RetryStatus::Exhausted } }
    }
}

impl From<&Failure> for Fault {
    fn from(failure: &Failure) -> Self {
        Self::from_error(Layer::Model, &failure.message).of_kind(ErrorKind::ModelRequestFailedError)
    }
}

impl Layer {
    pub const ALL: [Self; 5] = [Self::Model, Self::Harness, Self::Sandbox, Self::Proxy, Self::Store];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Harness => "harness",
            Self::Sandbox => "sandbox",
            Self::Proxy => "proxy",
            Self::Store => "store",
        }
    }
}

impl Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct StoredFault {
    /// `None` in a log of version 0.1, which has it only as the first word of the message.
    layer: Option<Layer>,
    #[serde(flatten)]
    kind: ErrorKind,
    /// Begins with the layer that failed.
    message: String,
}

impl From<StoredFault> for Fault {
    fn from(StoredFault { layer, kind, message }: StoredFault) -> Self {
        let named = || Layer::ALL.into_iter().find(|layer| message.split(':').next() == Some(layer.name()));
        Self { layer: layer.or_else(named).unwrap_or(Layer::Harness), kind, message }
    }
}
