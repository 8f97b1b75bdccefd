//! An AI agent in your own process, with a sandbox, and a session that survives a crash.
//!
//! ```no_run
//! # async fn example() -> reinsman::Result<()> {
//! let answer = reinsman::Agent::new().await?.run("Why does the test fail?").await?;
//! println!("{answer}");
//! # Ok(()) }
//! ```
//!
//! [`Agent::builder`] adds Rust [`Tool`]s, a [`Config`], and the parts of your own in [`extend`].
//!
//! This crate is a client of the runtime: it queues inputs and follows the log, and decides nothing about
//! what an agent does next.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(unreachable_pub, reason = "`internal` exports these"))]

mod agent;
mod builder;
mod config;
mod error;
mod event;
mod history;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal;
mod machine;
mod prompt;
mod tool;
mod turn;

use reinsman_protocol::lock;
pub use reinsman_protocol::{Limit, Usage};

pub use self::{
    agent::Agent,
    builder::Builder,
    config::Config,
    error::{Error, Result},
    event::{Approval, Call, Event, Subject},
    history::{Change, OnClash, PastTurn, Rewound, Undo},
    prompt::Prompt,
    tool::Tool,
    turn::{Answer, Stop, Turn},
};

/// The `harness` object, as [`Builder::harness`] changes it.
pub mod harness {
    pub use reinsman_protocol::{
        Axis, CommandLine, ContextConfig, GuardrailAction, Guardrails, HarnessConfig, HarnessKind, Hook,
        HookEvent, Intervention, Limits, PausePoint, Preset, Retry, SharedContext, Strategy, Subagents,
    };
}

/// What you implement to put a part of your own in place of ours. Each trait needs `#[async_trait]`.
pub mod extend {
    pub use async_trait::async_trait;
    pub use reinsman_harness::{ContextView, Ruling, ViewMessage};
    pub use reinsman_live::{Memory, Sandbox};
    pub use reinsman_model::Model;
    pub use reinsman_outside::{HarnessTurn, OwnHarness as Harness};
    pub use reinsman_protocol::{
        Block, Body, Call, CallResult, Citations, Cost, Delta, Edit, Effort, Finish, Message, ModelError,
        ModelErrorKind, Notice, Object, Prompt, Reply, ReplyPart as Part, Seal, Source, Thinking, ToolOutput,
        ToolSpec,
    };

    /// A store keeps the log's own types, so these, unlike the rest, may change in any release.
    pub mod store {
        pub use reinsman_protocol::{
            Admission, Entry, EventId, Input, Occupancy, Refusal, RunningSessions, Session, SessionId,
            Status, Summary, Timestamp,
        };
        pub use reinsman_store::{
            Damage, Error, EventQuery, Kind, Lease, News, Order, Page, Progress, Record, RecordQuery, Result,
            SessionQuery, SqliteStore, Store, StoredSession, TenantName, Write,
        };
    }
}
