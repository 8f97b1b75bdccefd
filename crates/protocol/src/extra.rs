//! Extra environments: further sandboxes of one session, among which the model picks for each call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EnvironmentId, Session, SessionId};

pub const MAX_EXTRA_ENVIRONMENTS: usize = 8;

/// What the model calls the session's own environment.
pub const MAIN_ENVIRONMENT: &str = "main";

/// The argument by which a call names its environment.
pub const ENVIRONMENT_ARGUMENT: &str = "environment";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ExtraEnvironment {
    pub name: String,
    pub environment_id: EnvironmentId,
    /// What the model is told of it.
    pub description: Option<String>,
}

impl Session {
    /// Each extra environment, with the id that its sandbox goes by.
    pub fn extras(&self) -> impl Iterator<Item = (&ExtraEnvironment, SessionId)> {
        self.extra_environments.iter().zip(self.id.extra_sandboxes())
    }
}

impl SessionId {
    /// The ids that its extra sandboxes would have. No session has one, since they are UUIDs of versions 8 to 15.
    pub fn extra_sandboxes(self) -> impl Iterator<Item = Self> {
        const VERSION_AT: u32 = 76;
        let rest = self.bits() & !(0xf << VERSION_AT);
        (8..).take(MAX_EXTRA_ENVIRONMENTS).map(move |version| Self::from_bits(rest | version << VERSION_AT))
    }
}
