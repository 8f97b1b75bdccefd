//! The events of a session's log. Those that the API knows have its names and fields; whatever else
//! they record stands under `raw`, which the public projection leaves out.

mod detail;
mod entry;
mod hook;
mod stored;
mod telling;
mod workflow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{detail::*, entry::*, hook::*, telling::*, workflow::*};
use crate::{
    Block, Budget, Charge, Cost, EventId, Files, HandId, Move, OutcomeDefinition, OutcomeEvaluation,
    OutcomeId, PhaseId, Resource, Rewind, ScriptStep, Session, SessionError, Spend, Thinking, ThreadId,
    Timestamp, ToolOutput, ToolSpec, Usage, WorkflowRunId,
};

macro_rules! events {
    ($($(#[$doc:meta])* $audience:ident $kind:literal $name:ident $({ $($fields:tt)* })? $(($inner:ty))?,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        #[serde(tag = "type")]
        pub enum Event {
            $($(#[$doc])* #[serde(rename = $kind)] $name $({ $($fields)* })? $(($inner))?,)*
        }

        /// [`Event`], for a reader that has its `type` already.
        #[derive(Deserialize)]
        #[serde(remote = "Event")]
        enum ByKind {
            $(#[serde(rename = $kind)] $name $({ $($fields)* })? $(($inner))?,)*
        }

        impl Event {
            /// Each `type`, and whether it [is public](Self::is_public).
            pub const KINDS: &[(&str, bool)] = &[$(($kind, events!(@pick $audience))),*];

            /// The event's `type`.
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$name { .. } => $kind,)* }
            }

            /// Whether the API knows this kind. Strict clients must never meet the others.
            pub fn is_public(&self) -> bool {
                match self { $(Self::$name { .. } => events!(@pick $audience),)* }
            }
        }
    };
    (@pick public) => { true };
    (@pick private) => { false };
}

events! {
    public "user.message" UserMessage {
        content: Vec<Block>,
        /// None if a person or their program wrote it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        raw: Option<OwnMessage>,
    },
    public "user.interrupt" UserInterrupt {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        session_thread_id: Option<ThreadId>,
    },
    public "user.tool_confirmation" UserToolConfirmation {
        tool_use_id: EventId,
        result: Decision,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deny_message: Option<String>,
    },
    public "user.custom_tool_result" UserCustomToolResult {
        custom_tool_use_id: EventId,
        #[serde(flatten)]
        output: ToolOutput,
    },
    /// From the worker of a self-hosted environment.
    public "user.tool_result" UserToolResult {
        tool_use_id: EventId,
        #[serde(flatten)]
        output: ToolOutput,
    },
    public "user.define_outcome" UserDefineOutcome(OutcomeDefinition),
    public "system.message" SystemMessage { content: Vec<Block> },

    public "agent.thinking" AgentThinking { raw: Thinking },
    public "agent.message" AgentMessage { content: Vec<Block> },
    public "agent.tool_use" AgentToolUse(ToolUse),
    public "agent.custom_tool_use" AgentCustomToolUse(ToolUse),
    public "agent.mcp_tool_use" AgentMcpToolUse(ToolUse),
    public "agent.tool_result" AgentToolResult {
        tool_use_id: EventId,
        #[serde(flatten)]
        output: ToolOutput,
    },
    public "agent.mcp_tool_result" AgentMcpToolResult {
        mcp_tool_use_id: EventId,
        #[serde(flatten)]
        output: ToolOutput,
    },

    public "agent.thread_context_compacted" ContextCompacted,
    public "agent.thread_message_sent" ThreadMessageSent {
        content: Vec<Block>,
        to_session_thread_id: ThreadId,
        to_agent_name: Option<String>,
    },
    public "agent.thread_message_received" ThreadMessageReceived {
        content: Vec<Block>,
        from_session_thread_id: ThreadId,
        from_agent_name: Option<String>,
    },

    public "span.model_request_start" ModelRequestStart { raw: RequestDetail },
    public "span.model_request_end" ModelRequestEnd {
        model_request_start_id: EventId,
        is_error: bool,
        model_usage: Usage,
        raw: ReplyDetail,
    },

    public "span.outcome_evaluation_start" OutcomeEvaluationStart { outcome_id: OutcomeId, iteration: u32 },
    /// A sign of life between the start and the end.
    public "span.outcome_evaluation_ongoing" OutcomeEvaluationOngoing { outcome_id: OutcomeId, iteration: u32 },
    public "span.outcome_evaluation_end" OutcomeEvaluationEnd {
        #[serde(flatten)]
        evaluation: OutcomeEvaluation,
        usage: Usage,
        raw: Cost,
    },

    public "session.status_running" SessionRunning,
    public "session.status_rescheduled" SessionRescheduled,
    public "session.status_idle" SessionIdle(Stop),
    public "session.thread_status_running" ThreadRunning(ThreadRef),
    public "session.thread_status_rescheduled" ThreadRescheduled {
        #[serde(flatten)]
        thread: ThreadRef,
        retry_at: Timestamp,
    },
    public "session.thread_status_idle" ThreadIdle {
        #[serde(flatten)]
        thread: ThreadRef,
        #[serde(flatten)]
        stop: Stop,
    },
    /// Logged on the parent's thread.
    public "session.thread_created" ThreadCreated {
        #[serde(flatten)]
        thread: ThreadRef,
        #[serde(default)]
        workflow_run_id: Option<WorkflowRunId>,
        raw: Box<ThreadDetail>,
    },
    /// Also an input, by which a client archives an idle thread.
    public "session.thread_status_terminated" ThreadTerminated(ThreadRef),
    public "session.error" SessionError { error: SessionError },
    public "session.usage" SessionUsage { usage: Spend, budget: Option<Budget> },
    public "session.updated" SessionUpdated(Box<SessionUpdate>),

    public "workflow_run.created" WorkflowCreated(Box<WorkflowRun>),
    public "workflow_run.status_running" WorkflowRunning { workflow_run_id: WorkflowRunId },
    public "workflow_run.status_idle" WorkflowIdle { workflow_run_id: WorkflowRunId },
    public "workflow_run.phase_started" PhaseStarted {
        workflow_run_id: WorkflowRunId,
        workflow_run_phase_id: PhaseId,
        /// The phase's name.
        #[serde(default)]
        raw: String,
    },
    public "workflow_run.phase_ended" PhaseEnded {
        workflow_run_id: WorkflowRunId,
        workflow_run_phase_id: PhaseId,
        phase_started_id: EventId,
    },
    /// It names no run if a start was refused.
    public "workflow_run.error" WorkflowFailed { workflow_run_id: Option<WorkflowRunId>, error: WorkflowError },
    public "workflow_run.status_ended" WorkflowEnded {
        workflow_run_id: WorkflowRunId,
        result: WorkflowResult,
        /// What the model is told, unless it has stopped the run itself.
        raw: Option<String>,
    },

    /// Position 0 of every log.
    private "session.created" SessionCreated { session: Box<Session> },
    /// The session's resources, whole, after one was added, changed or removed.
    private "session.resources_changed" ResourcesChanged { resources: Vec<Resource> },
    /// A new brain found work under way.
    private "harness.recovered" Recovered,
    /// The turn ends at once in every thread, as when a step could not be stored or a hook says so.
    private "harness.abandoned" TurnAbandoned,
    private "session.rewound" Rewound(Box<Rewind>),
    /// The files as they have been since position `covers`. The agent made the changes that lead to them from the
    /// snapshot before, or from `by_others` if someone else has changed the directory too.
    private "workspace.snapshot" SnapshotTaken {
        covers: u64,
        files: Result<Files, String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by_others: Option<Box<Files>>,
    },
    /// Files that are not the session's own, but are kept for as long as it is.
    private "workspace.kept" FilesKept { files: Files },
    /// The session goes on without the files that it had.
    private "workspace.dropped" FilesDropped,
    private "workspace.restored" FilesRestored,
    private "workspace.moved" FilesMoved(Move),
    private "sandbox.ready" SandboxReady { hand: HandId },
    private "sandbox.extra_ready" ExtraReady { name: String, hand: HandId },
    /// The hand was found gone. A call that it never received waits for the next.
    private "sandbox.lost" SandboxLost { hand: HandId, unsent: Option<EventId> },
    /// The intent to run a call, on disk before the call runs.
    private "tool.started" ToolStarted { call: EventId, hand: Option<HandId> },
    /// The result of a call that clients are not shown, or of a custom call that the client will not answer.
    private "tool.closed" ToolClosed { call: EventId, output: ToolOutput },
    /// The intent to run a hook, on disk before it runs.
    private "hook.started" HookStarted(Box<HookRun>),
    private "hook.ended" HookEnded(Box<HookEnd>),
    /// What an MCP server offers, or `None` if it could not be asked.
    private "mcp.listed" McpListed { server: String, tools: Option<Vec<ToolSpec>> },
    private "web.used" WebUsed(WebUse),
    /// What the sandbox made, such as its outputs, has been collected.
    private "sandbox.settled" SandboxSettled,
    private "prompt.framed" PromptFramed(Box<Frame>),
    private "prompt.told" ModelTold(Box<Telling>),
    private "context.edited" ContextEdited { edit: Edit },
    private "aside.answered" AsideAnswered(Aside),
    /// What a model had used for side work when the turn was stopped.
    private "aside.stopped" AsideStopped { usage: Usage, cost: Cost },
    /// What a provider has reported of the thread's unfinished work. It counts only if the brain dies.
    private "usage.reported" UsageReported(Box<UnbilledUsage>),
    /// An input: summarise the conversation now.
    private "user.compact" UserCompact,
    /// An input: go on from a pause.
    private "user.resume" UserResume,
    /// A call that clients are not shown, such as a coordinator's to its team.
    private "tool.called" ToolCalled(ToolUse),
    private "script.stepped" ScriptStepped(Box<ScriptStep>),
    /// The agent lets a run go on that an interrupt has paused.
    private "workflow_run.continued" WorkflowContinued { workflow_run_id: WorkflowRunId },
    /// An input: stop all runs, and start no turn.
    private "user.stop_workflows" UserStopWorkflows,
    private "tools.loaded" ToolsLoaded { names: Vec<String> },
    private "todos.written" TodosWritten { todos: Vec<Todo> },
    private "memory.saved" MemorySaved {
        /// None if they could not be saved.
        #[serde(default)]
        notes: Vec<String>,
    },
    /// A fallback model takes over until the user's next message.
    private "model.switched" ModelSwitched { model: String },
    /// An outside harness, a harness other than ours, is given a turn in this sandbox.
    private "guest.started" OutsideStarted { hand: HandId },
    /// The next piece of what it needs to go on in another sandbox, such as lines of its transcript.
    private "guest.saved" OutsideSaved { text: String },
    /// It is handed the reply that was held back until its calls had been judged.
    private "guest.answered" OutsideAnswered,
    /// It finished its turn, or was `lost` with its sandbox or its brain.
    private "guest.ended" OutsideEnded { lost: bool },
}

impl Event {
    /// Stops all of a session's threads.
    pub const INTERRUPT: Self = Self::UserInterrupt { session_thread_id: None };

    /// A message of the user's.
    pub fn message(text: impl Into<String>) -> Self {
        Self::message_of(vec![Block::text(text)])
    }

    pub fn message_of(content: Vec<Block>) -> Self {
        Self::UserMessage { content, raw: None }
    }

    /// What it adds to a session's bill. Every sum of tokens or cost is a sum of these.
    pub fn charge(&self) -> Option<Charge> {
        let (tokens, cost) = match self {
            Self::ModelRequestEnd { model_usage, raw, .. } => (*model_usage, raw.cost),
            Self::AsideAnswered(aside) => (aside.usage, aside.cost),
            Self::AsideStopped { usage, cost } => (*usage, *cost),
            Self::WebUsed(used) => (used.usage, used.cost),
            Self::OutcomeEvaluationEnd { usage, raw, .. } => (*usage, *raw),
            _ => return None,
        };
        debug_assert!(Self::CHARGED_KINDS.contains(&self.kind()));
        Some(Charge { tokens, cost })
    }

    /// The kinds that have a [charge](Self::charge).
    pub const CHARGED_KINDS: &[&str] = &[
        "span.model_request_end",
        "aside.answered",
        "aside.stopped",
        "web.used",
        "span.outcome_evaluation_end",
    ];

    pub fn thread_created(
        id: ThreadId,
        workflow_run_id: Option<WorkflowRunId>,
        detail: ThreadDetail,
    ) -> Self {
        let thread = ThreadRef { session_thread_id: id, agent_name: detail.agent.name.clone() };
        Self::ThreadCreated { thread, workflow_run_id, raw: Box::new(detail) }
    }

    /// Whether this input gives the agent something new to do.
    pub fn starts_turn(&self) -> bool {
        matches!(self, Self::UserMessage { .. } | Self::UserDefineOutcome(_))
    }

    /// Whether this input sets an idle session to work.
    pub fn starts_work(&self) -> bool {
        self.starts_turn()
            || matches!(
                self,
                Self::UserToolConfirmation { .. }
                    | Self::UserCustomToolResult { .. }
                    | Self::UserToolResult { .. }
                    | Self::UserCompact
                    | Self::UserResume
            )
    }

    pub fn as_tool_use(&self) -> Option<&ToolUse> {
        match self {
            Self::AgentToolUse(call)
            | Self::AgentCustomToolUse(call)
            | Self::AgentMcpToolUse(call)
            | Self::ToolCalled(call) => Some(call),
            _ => None,
        }
    }

    pub fn as_tool_use_mut(&mut self) -> Option<&mut ToolUse> {
        match self {
            Self::AgentToolUse(call)
            | Self::AgentCustomToolUse(call)
            | Self::AgentMcpToolUse(call)
            | Self::ToolCalled(call) => Some(call),
            _ => None,
        }
    }

    /// The call that this event answers, and what it gave.
    pub fn as_result(&self) -> Option<(EventId, &ToolOutput)> {
        match self {
            Self::AgentToolResult { tool_use_id: call, output }
            | Self::AgentMcpToolResult { mcp_tool_use_id: call, output }
            | Self::UserCustomToolResult { custom_tool_use_id: call, output }
            | Self::UserToolResult { tool_use_id: call, output }
            | Self::ToolClosed { call, output } => Some((*call, output)),
            _ => None,
        }
    }
}
