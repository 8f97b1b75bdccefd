//! What a turn tells its caller on the way.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reinsman_model::Progress;
use reinsman_protocol::{EventId, ToolUse, Usage};
use reinsman_runtime::{AwaitedCall, NOBODY_APPROVES};
use serde_json::Value;
use tokio::sync::{mpsc::UnboundedSender, oneshot};
use tokio_util::sync::CancellationToken;

use crate::lock;

/// Something that happened in a [`Turn`](crate::Turn).
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the message that the model is writing. It is a preview: it may stop early or start again.
    Text(String),
    /// A whole message of the model's.
    Message(String),
    /// The model, or a subagent's, has called a tool.
    Call(Call),
    /// The end of what a running command has printed. It is a preview, and replaces the one before.
    #[non_exhaustive]
    Output {
        /// The [`Call::id`].
        call_id: String,
        /// Up to 2,000 bytes, which may begin in the middle of a line.
        text: String,
    },
    /// A call has ended.
    #[non_exhaustive]
    Result {
        /// The [`Call::id`].
        call_id: String,
        /// The text that the model is given.
        text: String,
        /// Whether the call failed or was denied.
        is_error: bool,
    },
    /// The turn waits for an answer. Dropping this unanswered is a denial.
    Approval(Approval),
    /// All that the turn has used so far.
    #[non_exhaustive]
    Usage {
        /// Those of subagents and side work included.
        tokens: Usage,
        /// US dollars at list price.
        cost: f64,
    },
    /// Something failed. The turn may well go on.
    Warning(String),
    /// The model will be asked again after this long.
    Retrying(Duration),
    /// A workflow has begun the phase with this name.
    Phase(String),
    /// The conversation was made smaller.
    Compacted,
    /// These notes were kept for later sessions.
    Remembered(Vec<String>),
    /// A local model's file is on its way.
    #[non_exhaustive]
    Downloading {
        /// Its name.
        file: String,
        /// The bytes that are on disk.
        done: u64,
        /// Its size in bytes.
        total: u64,
    },
    /// The server of the local model with this name is starting.
    Starting(String),
    /// A local model is reading a long prompt.
    #[non_exhaustive]
    Reading {
        /// The tokens that it has read.
        done: u64,
        /// All that it has to read, which leaves out what it had cached.
        total: u64,
    },
    /// A local model is at work on its reply, and its server does not tell how far it is.
    #[non_exhaustive]
    Waiting {
        /// Its name.
        model: String,
        /// The time since it was asked.
        waited: Duration,
    },
    /// An event that has reached the disk, as the HTTP API shows it.
    Logged(Value),
}

/// A call to a tool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// The id of its event in the log.
    pub id: String,
    /// The tool's own name.
    pub tool: String,
    /// The MCP server that has the tool, if one does.
    pub server: Option<String>,
    /// A JSON object.
    pub input: Value,
    /// Whether a subagent made it.
    pub by_subagent: bool,
}

impl Call {
    pub(crate) fn new(id: EventId, call: &ToolUse, by_subagent: bool) -> Self {
        let tool = call.name.clone();
        let server = call.mcp_server_name.clone();
        Self { id: id.to_string(), tool, server, input: call.input.clone().into(), by_subagent }
    }
}

/// A question for a person.
#[derive(Debug)]
pub struct Approval {
    subject: Subject,
    answer: oneshot::Sender<Result<(), String>>,
    over: CancellationToken,
}

/// What an [`Approval`] is about.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Subject {
    /// May this call run?
    #[non_exhaustive]
    Call {
        /// It has not begun.
        call: Call,
        /// Why it needs approval.
        reason: String,
    },
    /// May this host, which is not listed, be reached? It is `HOST:PORT`, unless the port is 80 or 443.
    Host(String),
}

impl Approval {
    /// What is asked.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// Completes once no answer is needed any more: one was given, here or in another terminal or through the API,
    /// or the turn was interrupted. Only the first answer counts.
    pub fn settled(&self) -> impl Future<Output = ()> + Send + 'static {
        self.over.clone().cancelled_owned()
    }

    /// Whether it is [`settled`](Self::settled) already.
    pub fn is_settled(&self) -> bool {
        self.over.is_cancelled()
    }

    /// Says yes.
    pub fn allow(self) {
        self.answer.send(Ok(())).ok();
    }

    /// Says no. The model is told why a call was denied.
    pub fn deny(self, why: impl Into<String>) {
        self.answer.send(Err(why.into())).ok();
    }
}

/// Where events go: to the turn under way, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Listeners {
    turn: Arc<Mutex<Option<UnboundedSender<Event>>>>,
    leaves_approvals_open: Arc<AtomicBool>,
}

impl Listeners {
    pub(crate) fn set(&self, turn: Option<UnboundedSender<Event>>) {
        *lock(&self.turn) = turn;
    }

    #[cfg(feature = "cli")]
    pub(crate) fn leave_approvals_open(&self) {
        self.leaves_approvals_open.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_turn(&self) -> bool {
        lock(&self.turn).is_some()
    }

    pub(crate) fn tell(&self, event: Event) {
        if let Some(turn) = &*lock(&self.turn) {
            turn.send(event).ok();
        }
    }

    pub(crate) async fn approve(&self, call: &AwaitedCall) -> Result<(), String> {
        let reason = call.tool.raw.reason.clone().unwrap_or_else(|| "This tool needs approval.".into());
        self.ask(Subject::Call { call: Call::new(call.id, &call.tool, call.by_subagent), reason }).await
    }

    pub(crate) async fn ask(&self, subject: Subject) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        let (over, is_logged) = (CancellationToken::new(), matches!(subject, Subject::Call { .. }));
        let _until_settled = over.clone().drop_guard();
        self.tell(Event::Approval(Approval { subject, answer, over }));
        match answered.await {
            Ok(answer) => answer,
            // Others can see only the questions that are in the log.
            Err(_) if is_logged && self.leaves_approvals_open.load(Ordering::SeqCst) => {
                std::future::pending().await
            }
            Err(_) => Err(NOBODY_APPROVES.into()),
        }
    }

    pub(crate) fn report(&self, progress: Progress) {
        match progress {
            Progress::Downloading { file, done, total } => {
                self.tell(Event::Downloading { file, done, total })
            }
            Progress::Starting { model } => self.tell(Event::Starting(model)),
            Progress::Ready { .. } => {}
            Progress::Reading { done, total } => self.tell(Event::Reading { done, total }),
            Progress::Waiting { model, waited } => self.tell(Event::Waiting { model, waited }),
        }
    }
}
