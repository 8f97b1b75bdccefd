//! A session as lists show it, and the rules for what a client may send to it.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Agent, Budget, Decision, DeploymentId, EnvironmentId, Event, EventId, ExtraEnvironment, Input, Metadata,
    OutcomeState, Resource, SelfHosted, SessionId, Spend, Timestamp, VaultId,
};

/// A session's definition: the first event of its log, amended by later ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LoggedSession")]
pub struct Session {
    pub id: SessionId,
    pub created_at: Timestamp,
    pub agent: Agent,
    pub place: Place,
    pub title: Option<String>,
    pub metadata: Metadata,
    pub budget: Option<Budget>,
    pub vault_ids: Vec<VaultId>,
    pub resources: Vec<Resource>,
    /// The deployment whose run made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentId>,
    /// Its environment's, as it was when the session was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_hosted: Option<SelfHosted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_environments: Vec<ExtraEnvironment>,
}

impl Session {
    pub fn new(agent: Agent, place: Place) -> Self {
        Self {
            id: SessionId::random(),
            created_at: Timestamp::now(),
            agent,
            place,
            title: None,
            metadata: Metadata::new(),
            budget: None,
            vault_ids: Vec::new(),
            resources: Vec::new(),
            deployment: None,
            self_hosted: None,
            extra_environments: Vec::new(),
        }
    }
}

/// Where a session works.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// In a workspace of its own. A server wakes it by itself.
    Environment(EnvironmentId),
    /// In someone's directory, so it goes on only when they ask.
    Directory(PathBuf),
    /// In a throw-away copy of a served session's files, with its packages but no network.
    Copy { of: SessionId },
    /// In a throw-away copy of someone's directory, which its sandbox sees in that directory's place.
    DirectoryCopy(PathBuf),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    #[default]
    Idle,
    Running,
    Rescheduling,
    Terminated,
}

/// The part of the folded log that lists and admission need, cached with each append.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub status: Status,
    pub spend: Spend,
    /// When the present run began, whose time `spend` does not hold yet.
    pub running_since: Option<Timestamp>,
    /// The calls that wait for the client.
    pub awaited: Vec<Awaited>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<OutcomeState>,
    /// The node of a cluster that has the session's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub call: EventId,
    pub confirmation: bool,
    /// Its result, after the confirmation if it needs both.
    pub result: bool,
    /// A built-in call, which a worker answers with `user.tool_result`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_worker: bool,
}

/// Why a session does not take an input now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the session is terminated and takes no more events")]
    Terminated,
    #[error("the session is running; interrupt it or wait until it is idle")]
    Running,
    #[error("the session is waiting on responses to events [{}]", .0.iter().map(EventId::to_string).collect::<Vec<_>>().join(", "))]
    Waiting(Vec<EventId>),
    #[error("{0} is not a tool call that waits for a confirmation")]
    NoConfirmationAwaited(EventId),
    #[error("{0} is not a custom tool call that waits for a result")]
    NoResultAwaited(EventId),
    #[error("{0} is not a built-in tool call that waits for a result")]
    NoWorkerAwaited(EventId),
    #[error("the session has reached its budget; raise or remove the budget to go on")]
    OverBudget,
    #[error(
        "the session already has {MAX_QUEUED} events, or {MAX_QUEUED_MIB} MiB of them, waiting to be processed"
    )]
    QueueFull,
    #[error("the session is still working on an outcome; wait for it or interrupt it")]
    OutcomeOpen,
}

/// The most inputs that may wait for one session. Interrupts and answers to calls pass it.
pub const MAX_QUEUED: usize = 1000;

/// A queue is read whole, so one that has reached this size takes no more messages.
pub const MAX_QUEUED_MIB: u64 = 32;

impl Summary {
    /// The status that a client sees: acknowledged work counts as running before the harness wakes.
    pub fn status_with(&self, queued: &[Input]) -> Status {
        let has_work = queued.iter().any(|input| input.event.starts_work());
        if self.status == Status::Idle && has_work { Status::Running } else { self.status }
    }

    /// Whether `inputs` may join those already `queued`. The store asks inside the transaction that adds them.
    pub fn admits(&self, budget: Option<Budget>, queued: &[Input], inputs: &[Input]) -> Result<(), Refusal> {
        if self.status == Status::Terminated {
            return Err(Refusal::Terminated);
        }
        let mut awaited = self.awaited.clone();
        for input in queued {
            // It was admitted against an earlier summary; if it is stale now, the harness drops it.
            answer(&mut awaited, &input.event).ok();
        }
        let mut has_outcome = self.outcomes.last().is_some_and(|outcome| outcome.completed_at.is_none());
        for (index, input) in queued.iter().chain(inputs).enumerate() {
            has_outcome = match input.event {
                Event::UserDefineOutcome(_) if has_outcome && index >= queued.len() => {
                    return Err(Refusal::OutcomeOpen);
                }
                Event::UserDefineOutcome(_) => true,
                Event::UserInterrupt { session_thread_id: None } => false,
                _ => has_outcome,
            };
        }
        for input in inputs {
            answer(&mut awaited, &input.event)?;
            match &input.event {
                event if event.starts_turn() && self.status == Status::Idle && !awaited.is_empty() => {
                    return Err(Refusal::Waiting(awaited.iter().map(|awaited| awaited.call).collect()));
                }
                event
                    if event.starts_turn() && budget.is_some_and(|budget| budget.is_reached(&self.spend)) =>
                {
                    return Err(Refusal::OverBudget);
                }
                event if event.starts_turn() && queued.len() + inputs.len() > MAX_QUEUED => {
                    return Err(Refusal::QueueFull);
                }
                Event::SessionUpdated(update)
                    if update.agent.is_some() && self.status_with(queued) != Status::Idle =>
                {
                    return Err(Refusal::Running);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn answer(awaited: &mut Vec<Awaited>, event: &Event) -> Result<(), Refusal> {
    match *event {
        Event::UserInterrupt { .. } => awaited.clear(),
        Event::UserToolConfirmation { tool_use_id: call, result, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && open.confirmation);
            let open = open.ok_or(Refusal::NoConfirmationAwaited(call))?;
            open.confirmation = false;
            open.result &= result == Decision::Allow;
        }
        Event::UserCustomToolResult { custom_tool_use_id: call, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && !open.confirmation);
            open.filter(|open| !open.from_worker).ok_or(Refusal::NoResultAwaited(call))?.result = false;
        }
        Event::UserToolResult { tool_use_id: call, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && !open.confirmation);
            open.filter(|open| open.from_worker).ok_or(Refusal::NoWorkerAwaited(call))?.result = false;
        }
        _ => {}
    }
    awaited.retain(|open| open.confirmation || open.result);
    Ok(())
}
