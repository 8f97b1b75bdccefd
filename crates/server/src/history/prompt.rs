//! What a model was shown at one step, in no provider's dialect.

use reinsman_protocol::{
    Block, Body, CallResult, Effort, EventId, Message, Notice, Object, ReplyPart, SessionId, ToolSpec,
};
use reinsman_request::requests;

use crate::{
    App,
    http::{Id, Query, Result, replies},
    sessions,
};

requests! {
    pub(super) struct PromptQuery {
        /// That of a `span.model_request_start`, unless `after` is true.
        event_id: EventId,
        /// Shows what the main thread's model would be asked just after the event.
        after: Option<bool>,
    }
}

replies! {
    pub(super) struct Prompt {
        model: String,
        effort: Option<Effort>,
        system: String,
        tools: Vec<ToolSpec>,
        messages: Vec<PromptMessage>,
        is_exact: bool,
    }

    struct PromptMessage {
        role: PromptRole,
        content: Vec<PromptContent>,
        from_harness: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        added_tools: Option<Vec<ToolSpec>>,
    }

    enum PromptRole { User, Assistant }

    #[serde(tag = "type")]
    enum PromptContent {
        Thinking { thinking: String },
        ToolUse { id: String, name: String, input: Object },
        ToolResult { tool_use_id: String, content: Vec<Block>, is_error: bool },
        #[serde(untagged)]
        Block(Block),
    }
}

pub(super) async fn prompt(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<PromptQuery>,
) -> Result<Prompt> {
    let (session, _) = sessions::open(&app, id).await?;
    let past = match query.after {
        Some(true) => reinsman_history::prompt_after(&session, query.event_id).await?,
        _ => reinsman_history::prompt_at(&session, query.event_id).await?,
    };
    Ok(Prompt {
        model: past.model,
        effort: past.prompt.effort,
        system: past.prompt.system.to_string(),
        tools: past.prompt.tools.to_vec(),
        messages: past.prompt.messages.iter().map(|it| message(it)).collect(),
        is_exact: past.is_exact,
    })
}

fn message(message: &Message) -> PromptMessage {
    let (role, content) = match &message.body {
        Body::User(blocks) => (PromptRole::User, blocks.iter().cloned().map(PromptContent::Block).collect()),
        Body::Assistant(parts) => (PromptRole::Assistant, parts.iter().filter_map(part).collect()),
        Body::Results(results) => (PromptRole::User, results.iter().map(result).collect()),
    };
    let added_tools = match &message.notice {
        Some(Notice::Tools(tools)) => Some(tools.clone()),
        _ => None,
    };
    PromptMessage { role, content, from_harness: message.notice.is_some(), added_tools }
}

fn part(part: &ReplyPart) -> Option<PromptContent> {
    Some(match part.clone() {
        ReplyPart::Text(text) => PromptContent::Block(Block::text(text)),
        ReplyPart::Thinking(thinking) => PromptContent::Thinking { thinking: thinking.text },
        ReplyPart::Call(call) => PromptContent::ToolUse { id: call.id, name: call.name, input: call.input },
        _ => return None,
    })
}

fn result(CallResult { call_id, output, .. }: &CallResult) -> PromptContent {
    PromptContent::ToolResult {
        tool_use_id: call_id.clone(),
        content: output.content.clone(),
        is_error: output.is_error,
    }
}
