//! The fields that events share.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Agent, Budget, Charge, Cost, EventId, Finish, Metadata, ModelError, ModelErrorKind, Object, PausePoint,
    ScriptCall, Seal, Session, SharedContext, Speed, ThreadId, Usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolUse {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcp_server_name: Option<String>,
    pub input: Object,
    pub evaluated_permission: Permission,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evaluation: Option<Evaluation>,
    pub raw: CallDetail,
}

impl ToolUse {
    /// What is added to the end of its result, a block each. A script would take that for data, so it gets none.
    pub fn advice(&self) -> &[String] {
        if self.raw.script.is_some() { &[] } else { &self.raw.guidance }
    }

    /// The name by which rules know the tool: the model's for one of ours, and ours for an outside harness's.
    pub fn judged_name(&self) -> &str {
        let is_known_by_it = !self.raw.by_outside_harness && !self.raw.is_alias;
        self.raw.called_as.as_ref().filter(|_| is_known_by_it).unwrap_or(&self.name)
    }
}

/// The policy that gave a call its permission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Evaluation {
    AlwaysAllow,
    AlwaysAsk,
    Auto { evaluated_permission: Judgement },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Judgement {
    Allow,
    Ask { reason_code: String },
    Deny { reason_code: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CallDetail {
    pub provider_id: String,
    /// The name that the model used, where it is not the tool's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_as: Option<String>,
    /// `called_as` is only a second name for the tool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_alias: bool,
    /// The tool through which the model called it, with its name and input as the arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_through: Option<String>,
    /// The input that the model wrote, where its types had to be changed to those of the tool's schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_input: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// Why the call was denied or needs approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Advice for the model, which goes with the call's result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guidance: Vec<String>,
    /// The outside harness that made the call also runs it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "by_guest")]
    pub by_outside_harness: bool,
    /// The worker of a self-hosted environment runs it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_worker: bool,
    /// The name of the extra environment that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra: Option<String>,
    /// Set if a script made the call. Its result goes to the script, and the model sees neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<ScriptCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestDetail {
    pub model: String,
    /// The harness's guess at the request's bytes, from which it learns how many make a token.
    pub weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReplyDetail {
    pub cost: Cost,
    /// `None` if the request failed or was abandoned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish: Option<Finish>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<Speed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// What the provider said of earlier reasoning that it kept from the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped_reasoning: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: ModelErrorKind,
    pub message: String,
    pub retry_after_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_media: Vec<usize>,
}

impl From<&ModelError> for Failure {
    fn from(error: &ModelError) -> Self {
        Self {
            kind: error.kind,
            message: error.to_string(),
            retry_after_ms: error.retry_after.map(|wait| u64::try_from(wait.as_millis()).unwrap_or(u64::MAX)),
            is_final: error.is_final,
            refused_media: error.refused_media.to_vec(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThreadRef {
    pub session_thread_id: ThreadId,
    pub agent_name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub stop_reason: StopReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    EndTurn,
    RequiresAction {
        event_ids: Vec<EventId>,
    },
    RetriesExhausted,
    BudgetReached {
        limit: Limit,
    },
    Refusal,
    /// The API shows this as `requires_action`, with no event ids.
    Paused {
        after: PausePoint,
    },
}

impl StopReason {
    /// Whether the turn goes on later: once the client answers, resumes or raises the budget.
    pub fn is_pause(&self) -> bool {
        matches!(
            self,
            Self::RequiresAction { .. } | Self::Paused { .. } | Self::BudgetReached { limit: Limit::Budget }
        )
    }
}

/// Which cap stopped a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    Turns,
    TotalTokens,
    OutputTokens,
    Cost,
    /// The session's own, across turns.
    Budget,
    /// The model kept making the same call.
    Repetition,
}

impl Limit {
    pub fn is_money(self) -> bool {
        matches!(self, Self::Cost | Self::Budget)
    }
}

/// The fields of a session that an update changed, each with its new value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SessionUpdate {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub budget: Option<Option<Budget>>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub title: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

impl SessionUpdate {
    pub fn between(old: &Session, new: &Session) -> Self {
        fn changed<T: Clone + PartialEq>(old: &T, new: &T) -> Option<T> {
            (old != new).then(|| new.clone())
        }
        Self {
            agent: changed(&old.agent, &new.agent),
            budget: changed(&old.budget, &new.budget),
            title: changed(&old.title, &new.title),
            metadata: changed(&old.metadata, &new.metadata),
        }
    }
}

/// For `deserialize_with`: tells a field that is null, `Some(None)`, from one that is left out.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// A change to what the model is shown. The log keeps everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Edit {
    /// Replaces images and documents by a line that says so.
    StripMedia,
    /// The same for only these, counted from 0 through the whole view.
    StripSomeMedia { ordinals: Vec<usize> },
    /// Removes reasoning, and all that a provider signed with it.
    StripThinking,
    /// Cuts each result that begins below `before` to its head and tail; with `everything`, what the user
    /// and the model wrote too.
    Shorten { before: u64, keep_bytes: u64, everything: bool },
    /// Drops the messages that begin below `before`, except the task, and puts `note` in their place.
    Drop { before: u64, note: String },
    /// The same, but all that the user wrote stays.
    Condense { before: u64, note: String },
}

impl Edit {
    /// Whether whole messages leave the view.
    pub fn drops_messages(&self) -> bool {
        matches!(self, Self::Drop { .. } | Self::Condense { .. })
    }
}

/// A model request that is side work, not a step of the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Aside {
    pub purpose: Purpose,
    pub model: String,
    pub answer: Result<String, String>,
    pub usage: Usage,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Purpose {
    /// Judging a call by the intervention with this index; `None` is the tool's `auto` policy.
    Judge { call: EventId, intervention: Option<usize> },
    /// Summing up the messages that begin below `before`.
    Summary { before: u64 },
    /// Finding what is worth remembering.
    Distil,
}

/// What a web tool used beside its own request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebUse {
    pub usage: Usage,
    pub cost: Cost,
    pub searches: u64,
    pub fetches: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThreadDetail {
    pub agent: Agent,
    /// The `subagent` call that its answer is the result of. Without one, it answers with messages.
    pub call: Option<EventId>,
    pub context: SharedContext,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// A message that reinsman sends in the user's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OwnMessage {
    /// To a model that ended its turn without the result that it owes.
    Reminder,
}

/// What a thread's running tasks have used so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnbilledUsage {
    pub request: Charge,
    pub side_work: Charge,
}
