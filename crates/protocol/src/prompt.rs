//! What goes to a model and what comes back, in no provider's dialect.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, Cost, Effort, Object, Serving, Speed, ThreadId, ToolOutput, Usage, lock};

/// One request. The harness guarantees that it starts and ends on the user's side, that each reply's
/// calls are answered by the next message, that call ids are legal and unique, and that no text is blank.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// Empty if there is none.
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub messages: Vec<Arc<Message>>,
    /// The conversation whose next request will start with this one. `None` for a one-off, which is not worth caching.
    #[doc(hidden)]
    pub thread: Option<ThreadId>,
    pub effort: Option<Effort>,
    /// Only the API's agents set it, so the library's own models never meet it.
    #[doc(hidden)]
    pub serving: Serving,
    /// `None` leaves it to the model's own limit.
    pub max_output_tokens: Option<u64>,
    /// The silence after which a request is given up; `None` waits for ever.
    pub stall: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input_schema: Object,
}

impl ToolSpec {
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Object) -> Self {
        Self { name: name.into(), description: description.into(), input_schema }
    }
}

/// A message never changes, so it is encoded once however many requests carry it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub body: Body,
    /// Set on a [`Body::User`] that is not the user's. Its text stands on its own, so a model may ignore this.
    pub notice: Option<Notice>,
    /// On a [`Body::Assistant`], the [`Reply::seal`] that it came with.
    pub seal: Option<Seal>,
    #[serde(skip)]
    encoded: Mutex<Option<Encoded>>,
}

/// What the harness adds to a conversation that is under way, since it changes nothing that was sent before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Notice {
    /// How things stand, such as the date or the project's notes. It may quote files and models.
    Reminder,
    /// More of the system prompt.
    Instruction,
    /// More tools, which the model may call from here on. Only a provider that can add tools is given this.
    Tools(Vec<ToolSpec>),
}

/// A dialect's name, and a message's bytes in it.
type Encoded = (Box<str>, Arc<[u8]>);

/// Several messages of the user's side may follow one another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    User(Vec<Block>),
    Assistant(Vec<ReplyPart>),
    /// One for each call of the message before, in the calls' order.
    Results(Vec<CallResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallResult {
    pub call_id: String,
    pub name: String,
    pub output: ToolOutput,
}

impl CallResult {
    pub fn new(call_id: impl Into<String>, name: impl Into<String>, output: ToolOutput) -> Self {
        Self { call_id: call_id.into(), name: name.into(), output }
    }
}

impl Message {
    pub fn new(body: Body) -> Arc<Self> {
        Self::with(body, None, None)
    }

    pub fn with(body: Body, notice: Option<Notice>, seal: Option<Seal>) -> Arc<Self> {
        Arc::new(Self { body, notice, seal, encoded: Mutex::new(None) })
    }

    /// The bytes that `encode` makes of this message, remembered for as long as `dialect` stays the same.
    pub fn encoded(&self, dialect: &str, encode: impl FnOnce(&Body) -> Vec<u8>) -> Arc<[u8]> {
        let mut memo = lock(&self.encoded);
        match &*memo {
            Some((known, bytes)) if **known == *dialect => bytes.clone(),
            _ => memo.insert((dialect.into(), encode(&self.body).into())).1.clone(),
        }
    }
}

/// A piece of a model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ReplyPart {
    Text(String),
    Thinking(Thinking),
    Call(Call),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Thinking {
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
}

impl Thinking {
    pub fn new(text: impl Into<String>, seal: Option<Seal>) -> Self {
        Self { text: text.into(), seal }
    }
}

/// What a provider wants back with a part, such as a signature. No other dialect is shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Seal {
    pub dialect: String,
    pub data: Value,
}

impl Seal {
    pub fn new(dialect: impl Into<String>, data: Value) -> Self {
        Self { dialect: dialect.into(), data }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// In a reply, whatever the provider sent: it may be empty or repeated.
    pub id: String,
    pub name: String,
    pub input: Object,
    /// Arguments that were cut off or were not a JSON object, as received. Such a call is never run.
    pub malformed: Option<String>,
    pub seal: Option<Seal>,
}

impl Call {
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Object) -> Self {
        Self { id: id.into(), name: name.into(), input, malformed: None, seal: None }
    }

    #[must_use]
    pub fn with_seal(self, seal: Option<Seal>) -> Self {
        Self { seal, ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    pub parts: Vec<ReplyPart>,
    pub finish: Finish,
    pub usage: Usage,
    pub cost: Cost,
    /// The provider's id for this reply.
    pub provider_id: Option<String>,
    /// What the provider wants back with the reply as a whole.
    pub seal: Option<Seal>,
    /// The provider's word, one entry each, on earlier reasoning that it was sent and did not show the model.
    pub dropped_reasoning: Vec<String>,
    /// The speed that it was served at, if the provider said.
    #[doc(hidden)]
    pub speed: Option<Speed>,
}

impl Reply {
    pub fn new(parts: Vec<ReplyPart>) -> Self {
        Self { parts, ..Self::default() }
    }

    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            ReplyPart::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

/// Why a reply ended. Whether it holds calls is read from its parts, since servers misreport that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    #[default]
    Complete,
    /// Cut off at the most that a reply may have.
    MaxTokens,
    /// Cut off because the prompt and the reply together filled the window.
    WindowFull,
    /// Cut off for a reason of the provider's own, such as its time limit.
    Unfinished,
    Refusal,
}

impl Finish {
    pub fn is_cut_off(self) -> bool {
        matches!(self, Self::MaxTokens | Self::WindowFull | Self::Unfinished)
    }

    /// For a reply that is cut off, the words that follow "the reply".
    #[doc(hidden)]
    pub fn cut_off_cause(self) -> &'static str {
        match self {
            Self::MaxTokens => "reached its token limit",
            Self::WindowFull => "filled the context window",
            _ => "was cut off by the provider",
        }
    }
}

/// News of a reply on its way. `index` is the place that a part will have in [`Reply::parts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    Text {
        index: usize,
        text: &'a str,
    },
    Thinking {
        index: usize,
    },
    /// What the request has used so far. It counts if the request is cancelled.
    Used {
        usage: Usage,
        cost: Cost,
    },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("model: {message}")]
#[non_exhaustive]
pub struct ModelError {
    pub kind: ModelErrorKind,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The provider has said that the same request is not to be sent again.
    pub is_final: bool,
    /// The images and documents that were refused, counted from 0 through the whole prompt. Empty if it did not say.
    pub refused_media: Box<[usize]>,
    #[doc(hidden)]
    pub answer: HttpAnswer,
    /// What a stream had used when it broke.
    pub usage: Usage,
    pub cost: Cost,
}

/// What came back from a provider's address, as far as that tells a user what to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpAnswer {
    /// No connection could be made, or what answered is no API.
    NoApi,
    Status(u16),
    /// The key that was sent is not accepted.
    KeyRefused,
    /// A gateway took that key, and the provider behind it does not accept the gateway's.
    GatewayRefused,
    Other,
}

impl ModelError {
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: None,
            is_final: false,
            refused_media: Box::default(),
            answer: HttpAnswer::Other,
            usage: Usage::default(),
            cost: Cost::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    RateLimited,
    Overloaded,
    /// The network, a 5xx, or a stream that was cut, stalled or garbled.
    Transient,
    /// The prompt does not fit. `window` is the limit in tokens, if the provider named it.
    TooLong {
        window: Option<u64>,
    },
    /// An image or a document in the prompt was refused.
    MediaRejected,
    /// Reasoning that was sent back was refused, as when its signature is another account's.
    ReasoningRejected,
    /// The provider refused a call that its model had written badly.
    MalformedCall,
    Billing,
    /// The request was refused as invalid, in words that name none of the causes above. It may be too long.
    Invalid,
    /// Trying again cannot help: a bad key, an unknown model, a setting that the model lacks.
    Rejected,
}

/// What is known of a model without asking it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelFacts {
    pub window_tokens: u64,
    /// Whether its cost can be counted, as a budget needs. A model on the user's machine costs nothing.
    pub priced: bool,
    /// A small model of the same provider for side work; the model itself if there is none.
    pub companion: String,
    pub has_fast_mode: bool,
    /// Whether a request can name the region that serves it.
    pub has_regions: bool,
    /// Whether it takes [`Notice::Tools`].
    pub adds_tools: bool,
}
