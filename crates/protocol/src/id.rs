//! Prefixed identifiers. New ones sort by time, which keeps indexes compact; only positions order events.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::Timestamp;

/// Text that is not an id of the expected kind.
#[derive(Debug, thiserror::Error)]
#[error("expected an id of the form `{prefix}…`")]
pub struct InvalidId {
    prefix: &'static str,
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $prefix:literal)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u128);

        impl $name {
            pub fn random() -> Self {
                Self(Uuid::now_v7().as_u128())
            }

            pub const fn from_bits(bits: u128) -> Self {
                Self(bits)
            }

            pub const fn bits(self) -> u128 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), Uuid::from_u128(self.0).simple())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                parse($prefix, text).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::from_str::deserialize(deserializer)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": concat!("^", $prefix, "[0-9a-fA-F]{32}$") })
            }
        }
    )*};
}

ids! {
    AgentId "agent_"
    EnvironmentId "env_"
    SessionId "sesn_"
    ThreadId "sthr_"
    /// Also names a tool call: a call's id is that of the event that announced it.
    EventId "sevt_"
    RequestId "req_"
    /// One life of a sandbox's hand. A call is only ever sent to the incarnation logged with it.
    HandId "hand_"
    OutcomeId "outc_"
    SprintId "sprint_"
    KeyId "apikey_"
    VaultId "vlt_"
    CredentialId "vcrd_"
    FileId "file_"
    ResourceId "sesrsc_"
    DeploymentId "depl_"
    DeploymentRunId "drun_"
    EnvironmentKeyId "envkey_"
    WorkId "work_"
    WebhookId "whep_"
    WebhookEventId "whe_"
    WorkflowRunId "wrun_"
    PhaseId "wrph_"
}

fn parse(prefix: &'static str, text: &str) -> Result<u128, InvalidId> {
    let digits = text.strip_prefix(prefix).filter(|digits| digits.len() == uuid::fmt::Simple::LENGTH);
    let uuid = digits.and_then(|digits| Uuid::try_parse(digits).ok());
    uuid.map(|uuid| uuid.as_u128()).ok_or(InvalidId { prefix })
}

impl SessionId {
    /// The thread that talks to the user.
    pub const fn primary_thread(self) -> ThreadId {
        ThreadId(self.0)
    }
}

impl OutcomeId {
    /// When the id was made, to the millisecond.
    pub(crate) const fn made_at(self) -> Timestamp {
        Timestamp::from_micros((self.0 >> 80) as i64 * 1000)
    }
}

impl EventId {
    /// The id of the event for one part of this model request's reply, known while it still streams.
    pub const fn part(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index as u128 + 1))
    }

    /// The id for one of the things that this call's script asks for, the same after a crash.
    pub const fn of_script(self, number: u32) -> Self {
        Self(self.0.wrapping_add((number as u128 + 1) << 32))
    }
}

impl WorkflowRunId {
    /// The call that started the run, by which its script is known.
    pub const fn script(self) -> EventId {
        EventId(self.0)
    }
}
