//! The events that a client may send. Whether the session takes them now is for the store to say.

use reinsman_protocol::{
    Block, Decision, Event, EventId, FileId, Input, OutcomeDefinition, OutcomeId, Rubric, ThreadId,
    ToolOutput,
};
use reinsman_request::{Invalid, List, Number, checked_texts, requests};

use super::content::{MAX_BLOCKS, MessageBlock, ResultBlock, TextBlock};

pub(crate) const MAX_INITIAL: usize = 50;

requests! {
    pub(super) struct EventsParams {
        events: List<SentEvent, 1, 1000>,
        /// Take a message although calls wait for their answers. The model gets it after their results.
        pub(super) while_calls_wait: Option<bool>,
    }

    enum SentEvent {
        #[name = "user.message"]
        Message(MessageParams),
        #[name = "user.interrupt"]
        Interrupt { session_thread_id: Option<ThreadId> },
        #[name = "user.tool_confirmation"]
        Confirmation {
            result: Decision,
            deny_message: Option<String>,
            tool_use_id: EventId,
            /// A client may echo the call's thread. The call's id says the same.
            _session_thread_id: Option<ThreadId>,
        },
        #[name = "user.custom_tool_result"]
        CustomToolResult { custom_tool_use_id: EventId, rest: ResultParams },
        #[name = "system.message"]
        SystemMessage(SystemMessageParams),
        #[name = "user.define_outcome"]
        Outcome(OutcomeParams),
        #[name = "user.tool_result"]
        ToolResult { tool_use_id: EventId, rest: ResultParams },
    }

    pub(crate) enum InitialEvent {
        #[name = "user.message"]
        Message(MessageParams),
        #[name = "user.define_outcome"]
        Outcome(OutcomeParams),
    }

    pub(crate) enum DeploymentEvent {
        #[name = "user.message"]
        Message(MessageParams),
        #[name = "user.define_outcome"]
        Outcome(OutcomeParams),
        #[name = "system.message"]
        SystemMessage(SystemMessageParams),
    }

    pub(crate) struct MessageParams { content: List<MessageBlock, 1, MAX_BLOCKS> }

    pub(crate) struct SystemMessageParams { content: List<TextBlock, 1, MAX_BLOCKS> }

    pub(crate) struct OutcomeParams {
        description: OutcomeText,
        rubric: RubricParams,
        max_iterations: Option<Number<1, 20>>,
    }

    enum RubricParams { Text { content: OutcomeText }, File { file_id: FileId } }

    struct ResultParams {
        content: Option<List<ResultBlock, 0, MAX_BLOCKS>>,
        is_error: Option<bool>,
        /// A client may echo the call's thread. The call's id says the same.
        _session_thread_id: Option<ThreadId>,
    }
}

checked_texts! {
    OutcomeText(is_outcome_text, "text that is not blank, of at most 262144 characters", "minLength": 1);
}

pub(super) fn is_outcome_text(text: &str) -> bool {
    !text.trim().is_empty() && text.chars().count() <= 262_144
}

impl EventsParams {
    pub(super) fn into_inputs(self) -> Result<Vec<Input>, Invalid> {
        in_order("events", self.events.try_map("events", SentEvent::into_event)?)
    }
}

pub(crate) fn initial(events: Vec<Event>) -> Result<Vec<Input>, Invalid> {
    in_order("initial_events", events)
}

fn in_order(path: &str, events: Vec<Event>) -> Result<Vec<Input>, Invalid> {
    let inputs = Vec::from_iter(events.into_iter().map(Input::new));
    match inputs.iter().position(|input| matches!(input.event, Event::SystemMessage { .. })) {
        Some(index) if !ends_with_system_message(&inputs, index) => {
            let problem = "a `system.message` must come last, right after a message or a tool result";
            Err(Invalid::new(&format!("{path}[{index}]"), problem))
        }
        _ => Ok(inputs),
    }
}

fn ends_with_system_message(inputs: &[Input], index: usize) -> bool {
    let before = inputs[..index].last().map(|input| &input.event);
    index + 1 == inputs.len()
        && matches!(
            before,
            Some(
                Event::UserMessage { .. } | Event::UserCustomToolResult { .. } | Event::UserToolResult { .. }
            )
        )
}

impl SentEvent {
    fn into_event(self) -> Result<Event, Invalid> {
        Ok(match self {
            Self::Message(message) => message.into(),
            Self::SystemMessage(message) => message.into(),
            Self::Outcome(outcome) => outcome.into(),
            Self::Interrupt { session_thread_id } => Event::UserInterrupt { session_thread_id },
            Self::Confirmation { result: Decision::Allow, deny_message: Some(_), .. } => {
                return Err(Invalid::new("deny_message", "is allowed only when `result` is `deny`"));
            }
            Self::Confirmation { tool_use_id, result, deny_message, .. } => {
                Event::UserToolConfirmation { tool_use_id, result, deny_message }
            }
            Self::CustomToolResult { custom_tool_use_id, rest } => {
                Event::UserCustomToolResult { custom_tool_use_id, output: rest.into() }
            }
            Self::ToolResult { tool_use_id, rest } => {
                Event::UserToolResult { tool_use_id, output: rest.into() }
            }
        })
    }
}

impl From<InitialEvent> for Event {
    fn from(event: InitialEvent) -> Self {
        match event {
            InitialEvent::Message(message) => message.into(),
            InitialEvent::Outcome(outcome) => outcome.into(),
        }
    }
}

impl From<DeploymentEvent> for Event {
    fn from(event: DeploymentEvent) -> Self {
        match event {
            DeploymentEvent::Message(message) => message.into(),
            DeploymentEvent::Outcome(outcome) => outcome.into(),
            DeploymentEvent::SystemMessage(message) => message.into(),
        }
    }
}

impl From<MessageParams> for Event {
    fn from(message: MessageParams) -> Self {
        Self::message_of(message.content.map(Block::from))
    }
}

impl From<SystemMessageParams> for Event {
    fn from(message: SystemMessageParams) -> Self {
        Self::SystemMessage { content: message.content.map(Block::from) }
    }
}

impl From<OutcomeParams> for Event {
    fn from(outcome: OutcomeParams) -> Self {
        Self::UserDefineOutcome(OutcomeDefinition {
            outcome_id: OutcomeId::random(),
            description: outcome.description.0,
            rubric: match outcome.rubric {
                RubricParams::Text { content } => Rubric::Text { content: content.0 },
                RubricParams::File { file_id } => Rubric::File { file_id },
            },
            max_iterations: outcome.max_iterations.map_or(3, |most| most.0 as u32),
        })
    }
}

impl From<ResultParams> for ToolOutput {
    fn from(result: ResultParams) -> Self {
        Self::new(result.content.unwrap_or_default().map(Block::from), result.is_error.unwrap_or(false))
    }
}
