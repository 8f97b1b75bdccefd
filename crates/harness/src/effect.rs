//! What the harness asks the world to do, and what it hears back.

mod details;

use std::sync::Arc;

use reinsman_protocol::{
    Aside, Builtin, Cost, ErrorKind, EventId, Fault, Files, HandId, HookOutput, HookRun, MAIN_ENVIRONMENT,
    McpServer, ModelError, ModelErrorKind, Object, Prompt, Purpose, Reply, Retry, ScriptJob, ScriptProgress,
    ScriptStep, ThreadId, Timestamp, ToolOutput, ToolSpec, Usage, WebOptions, WebUse,
};

pub(crate) use self::details::of;
use crate::{Opening, OutsideAnswer, OutsideMessage, Received, Retrieval, Surroundings, Wanted};

/// Names something that should be under way. It is cheap to make and compare; [`Effect`] has the details.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Reply { thread: ThreadId, request: EventId },
    Aside { thread: ThreadId, question: Box<Question> },
    Call(EventId),
    Interrupt(EventId),
    Hook(EventId),
    ListTools { server: String },
    Provision { name: String },
    Settle,
    Survey,
    Snapshot { covers: u64, is_last: bool },
    Restore,
    Grade { evaluation: EventId },
    Retrieve { call: EventId, retrieval: Box<Retrieval> },
    Remember { thread: ThreadId, notes: Vec<String> },
    Script { script: EventId, steps: usize },
    Sleep { until: Timestamp },
    Receive,
}

impl Task {
    /// Whether it may start while the entries that led to it are still on their way to disk: doing it twice does no
    /// harm, and its result is not looked at until they are there.
    pub fn may_start_early(&self) -> bool {
        matches!(self, Self::Reply { .. } | Self::Provision { .. } | Self::Survey | Self::Snapshot { .. })
    }

    pub(crate) fn provisions_main(&self) -> bool {
        matches!(self, Self::Provision { name } if name == MAIN_ENVIRONMENT)
    }

    /// The result of this task if performing it broke down altogether.
    pub fn failed(self, fault: Fault) -> TaskResult {
        let message = fault.message.clone();
        match self {
            Self::Reply { thread, request } => TaskResult::Replied {
                thread,
                request,
                reply: Err(ModelError::new(ModelErrorKind::Transient, message)),
            },
            Self::Aside { thread, question } => {
                let Question { purpose, model, .. } = *question;
                TaskResult::Answered {
                    thread,
                    aside: Aside {
                        purpose,
                        model,
                        answer: Err(message),
                        usage: Default::default(),
                        cost: Default::default(),
                    },
                }
            }
            Self::Survey => TaskResult::Surveyed(Surroundings::default()),
            Self::Remember { thread, .. } => TaskResult::Remembered { thread, notes: Err(fault) },
            Self::Call(call) | Self::Retrieve { call, .. } => {
                TaskResult::Called { call, output: ToolOutput::error(message), used: None }
            }
            Self::Interrupt(call) => TaskResult::Interrupted { call, printed: None },
            Self::Hook(id) => TaskResult::HookEnded { id, output: HookOutput::lost(message) },
            Self::ListTools { server } => {
                let tools =
                    Err(fault
                        .of_kind(ErrorKind::McpConnectionFailedError { mcp_server_name: server.clone() }));
                TaskResult::Listed { server, tools }
            }
            Self::Provision { name } => {
                TaskResult::Provisioned { name, hand: Err(fault), errors: Vec::new() }
            }
            Self::Settle => TaskResult::Settled { errors: vec![fault] },
            Self::Snapshot { covers, .. } => {
                TaskResult::Snapshotted { covers, files: Err(message), by_others: None }
            }
            Self::Restore => TaskResult::Restored { error: Some(fault) },
            Self::Grade { .. } => TaskResult::Graded(Graded::failed(message)),
            Self::Script { script, .. } => TaskResult::Stepped(ScriptStep {
                script,
                answers: Vec::new(),
                made: ScriptProgress::failed(message),
            }),
            Self::Sleep { .. } => TaskResult::Slept,
            Self::Receive => TaskResult::Received(Arc::new(Received {
                id: EventId::from_bits(0),
                message: OutsideMessage::Failed(fault),
            })),
        }
    }
}

/// Side work for a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub purpose: Purpose,
    pub model: String,
    pub instructions: String,
    pub text: String,
}

#[derive(Debug)]
pub enum Effect {
    Reply {
        thread: ThreadId,
        request: EventId,
        model: String,
        prompt: Prompt,
        /// Whether the reply will be logged, and so may be shown while it streams.
        is_shown: bool,
    },
    /// Starts the outside harness if there is an `opening`, answers its last message, and waits for the next.
    Receive {
        turn: EventId,
        opening: Option<Box<Opening>>,
        answer: Option<(EventId, OutsideAnswer)>,
    },
    Aside {
        thread: ThreadId,
        question: Question,
        retry: Retry,
    },
    /// Sends a call to `hand`, which runs it once however often it is sent.
    Execute {
        call: EventId,
        thread: ThreadId,
        hand: HandId,
        tool: Builtin,
        input: Object,
        /// A longer result will be cut before the model sees it.
        shown_bytes: Option<u64>,
    },
    /// Sends a hook to the hand that `run` names, which runs it once however often it is sent.
    Hook {
        id: EventId,
        thread: ThreadId,
        run: Box<HookRun>,
    },
    /// Stops a command that was sent to `hand`, and fetches what it has printed. It must not take long.
    Interrupt {
        call: EventId,
        /// `None` if the call is a worker's.
        hand: Option<HandId>,
    },
    Web {
        call: EventId,
        request: WebRequest,
    },
    Mcp {
        call: EventId,
        server: McpServer,
        tool: String,
        input: Object,
    },
    ListTools {
        server: McpServer,
    },
    /// Finds or starts one of the session's sandboxes.
    Provision {
        name: String,
    },
    /// Collects what the sandbox has made.
    Settle,
    /// Reads what the parts show of the workspace.
    Survey(Wanted),
    Snapshot {
        covers: u64,
        /// Whether a turn in someone's directory ends with it.
        is_last: bool,
    },
    Restore {
        files: Files,
        found: Option<Files>,
    },
    Grade(Grading),
    /// Reads the session's own log.
    Retrieve {
        call: EventId,
        retrieval: Box<Retrieval>,
    },
    /// Adds to the agent's memory. A note that is there already is not added again.
    Remember {
        thread: ThreadId,
        notes: Vec<String>,
    },
    /// Runs a script until it waits again. Doing so twice does no harm.
    Script(ScriptJob),
    Sleep {
        until: Timestamp,
    },
}

/// An attempt at an outcome, for a grader that sees the files but not the agent's talk.
#[derive(Clone, Debug)]
pub struct Grading {
    /// The same after a restart.
    pub evaluation: EventId,
    /// The event that defined the outcome.
    pub definition: EventId,
    pub description: String,
    pub rubric: String,
    /// The agent's last message, for work that is only an answer.
    pub answer: Option<String>,
    pub model: String,
}

#[derive(Clone, Debug)]
pub struct Graded {
    /// Whether the work satisfies the rubric, and the grader's explanation; or why there is no verdict.
    pub verdict: Result<(bool, String), String>,
    pub usage: Usage,
    pub cost: Cost,
}

impl Graded {
    pub fn failed(why: impl Into<String>) -> Self {
        Self { verdict: Err(why.into()), usage: Usage::default(), cost: Cost::default() }
    }
}

#[derive(Debug)]
pub struct WebRequest {
    pub tool: Builtin,
    pub input: Object,
    pub options: WebOptions,
    /// The thread's model, whose provider may do the searching.
    pub model: String,
    pub companion: String,
}

#[derive(Debug)]
pub enum TaskResult {
    Replied {
        thread: ThreadId,
        request: EventId,
        reply: Result<Reply, ModelError>,
    },
    Answered {
        thread: ThreadId,
        aside: Aside,
    },
    Called {
        call: EventId,
        output: ToolOutput,
        used: Option<WebUse>,
    },
    Interrupted {
        call: EventId,
        printed: Option<String>,
    },
    HookEnded {
        id: EventId,
        output: HookOutput,
    },
    /// `sent` is false only if the call, or the hook, certainly did not leave this process.
    HandLost {
        call: EventId,
        hand: HandId,
        sent: bool,
    },
    Listed {
        server: String,
        tools: Result<Vec<ToolSpec>, Fault>,
    },
    /// `errors` are those that left the sandbox usable, such as a failed clone.
    Provisioned {
        name: String,
        hand: Result<HandId, Fault>,
        errors: Vec<Fault>,
    },
    Settled {
        errors: Vec<Fault>,
    },
    Surveyed(Surroundings),
    Snapshotted {
        covers: u64,
        files: Result<Files, String>,
        by_others: Option<Box<Files>>,
    },
    Restored {
        error: Option<Fault>,
    },
    Graded(Graded),
    Remembered {
        thread: ThreadId,
        notes: Result<Vec<String>, Fault>,
    },
    Stepped(ScriptStep),
    Slept,
    Received(Arc<Received>),
}
