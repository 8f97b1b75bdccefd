//! The events that a client sends.

use reinsman_protocol::{Citations, Decision, EventId, FileId, ThreadId};

use super::{HttpUrl, List, Number, Text, typed};

requests! {
    pub(crate) struct EventsParams { events: List<SentEvent, 1, 1000> }

    #[schemars(tag = "type")]
    enum SentEvent {
        #[schemars(rename = "user.message")]
        Message(MessageParams),
        #[schemars(rename = "user.define_outcome")]
        Outcome(OutcomeParams),
        #[schemars(rename = "system.message")]
        System(SystemMessageParams),
        #[schemars(rename = "user.interrupt")]
        Interrupt { session_thread_id: Option<ThreadId> },
        #[schemars(rename = "user.tool_confirmation")]
        Confirmation {
            tool_use_id: EventId,
            result: Decision,
            deny_message: Option<String>,
            session_thread_id: Option<ThreadId>,
        },
        #[schemars(rename = "user.custom_tool_result")]
        CustomResult { custom_tool_use_id: EventId, #[schemars(flatten)] result: ResultParams },
        #[schemars(rename = "user.tool_result")]
        WorkerResult { tool_use_id: EventId, #[schemars(flatten)] result: ResultParams },
    }

    #[schemars(tag = "type")]
    pub(super) enum InitialEvent {
        #[schemars(rename = "user.message")]
        Message(MessageParams),
        #[schemars(rename = "user.define_outcome")]
        Outcome(OutcomeParams),
    }

    #[schemars(tag = "type")]
    pub(super) enum DeploymentEvent {
        #[schemars(rename = "user.message")]
        Message(MessageParams),
        #[schemars(rename = "user.define_outcome")]
        Outcome(OutcomeParams),
        #[schemars(rename = "system.message")]
        System(SystemMessageParams),
    }

    pub(super) struct MessageParams { content: List<MessageBlock, 1, 10_000> }

    pub(super) struct SystemMessageParams { content: List<TextBlock, 1, 10_000> }

    #[schemars(transform = typed("text"))]
    pub(super) struct TextBlock { text: String }

    pub(super) struct OutcomeParams {
        description: Text<1, 262_144>,
        rubric: RubricParams,
        max_iterations: Option<Number<1, 20>>,
    }

    #[schemars(tag = "type")]
    enum RubricParams { Text { content: Text<1, 262_144> }, File { file_id: FileId } }

    struct ResultParams {
        content: Option<List<ResultBlock, 0, 10_000>>,
        is_error: Option<bool>,
        session_thread_id: Option<ThreadId>,
    }

    #[schemars(tag = "type")]
    enum MessageBlock {
        Text { text: String },
        Image { source: MediaSource },
        Document { source: DocumentSource, title: Option<String>, context: Option<String> },
    }

    #[schemars(untagged)]
    enum ResultBlock { Usual(MessageBlock), Found(SearchResultBlock) }

    #[schemars(transform = typed("search_result"))]
    struct SearchResultBlock { source: String, title: String, content: Vec<TextBlock>, citations: Citations }

    #[schemars(tag = "type")]
    enum MediaSource {
        Base64 { media_type: Text<1, 255>, data: String },
        Url { url: HttpUrl },
        File { file_id: FileId },
    }

    #[schemars(untagged)]
    enum DocumentSource { Media(MediaSource), Text(TextSource) }

    #[schemars(transform = typed("text"))]
    struct TextSource { #[schemars(extend("const" = "text/plain"))] media_type: String, data: String }
}
