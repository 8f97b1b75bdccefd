//! Work as a span, named by OpenTelemetry's conventions for generative AI.

use reinsman_protocol::{Finish, Timestamp};

use crate::{
    otlp::{Span, Status},
    settings::{Origin, Settings},
    work::{Chat, Tool, Turn, What, Work},
};

const INTERNAL: i32 = 1;
const CLIENT: i32 = 3;
const STATUS_ERROR: i32 = 2;

pub(crate) fn of(work: Work, Origin { session, trace }: Origin, settings: &Settings) -> Span {
    let parent = work.parent.map(span_id).or(settings.parent.map(|parent| parent.span));
    let mut span = Span {
        trace_id: trace.to_be_bytes().into(),
        span_id: span_id(work.id).to_be_bytes().into(),
        parent_span_id: parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
        kind: INTERNAL,
        start_time_unix_nano: nanos(work.start),
        end_time_unix_nano: nanos(work.end),
        status: work.error.map(|_| Status { code: STATUS_ERROR }),
        ..Span::default()
    };
    span.set("gen_ai.conversation.id", session.to_string());
    span.set("reinsman.thread.id", work.thread.to_string());
    span.set_some("error.type", work.error);
    match work.what {
        What::Turn(turn) => describe_turn(&mut span, turn),
        What::Chat(chat) => describe_chat(&mut span, chat),
        What::Tool(tool) => describe_tool(&mut span, tool),
    }
    span
}

fn describe_turn(span: &mut Span, turn: Turn) {
    name(span, "invoke_agent", &turn.agent);
    span.set("gen_ai.agent.name", turn.agent);
    span.set("reinsman.stop_reason", turn.stop);
    span.set_some("gen_ai.input.messages", turn.input.into_messages("user"));
    span.set_some("gen_ai.output.messages", turn.output.into_messages("assistant"));
}

fn describe_chat(span: &mut Span, chat: Chat) {
    let (provider, model) = provider_and_model(&chat.model);
    name(span, "chat", model);
    span.kind = CLIENT;
    span.set_some("gen_ai.provider.name", provider);
    span.set("gen_ai.request.model", model);
    span.set_some("gen_ai.response.id", chat.response_id);
    let finish = chat.finish.map(|finish| match finish {
        Finish::MaxTokens => "length",
        Finish::Refusal => "content_filter",
        _ if chat.has_calls => "tool_call",
        _ => "stop",
    });
    span.set_some("gen_ai.response.finish_reasons", finish.map(|finish| [finish]));
    // The conventions count cached tokens as input too.
    span.set("gen_ai.usage.input_tokens", chat.usage.prompt_tokens());
    span.set("gen_ai.usage.output_tokens", chat.usage.output_tokens);
    span.set("gen_ai.usage.cache_creation.input_tokens", chat.usage.cache_creation_input_tokens);
    span.set("gen_ai.usage.cache_read.input_tokens", chat.usage.cache_read_input_tokens);
    span.set("reinsman.cost_usd", chat.cost.dollars());
    span.set_some("reinsman.purpose", chat.purpose);
    span.set_some("gen_ai.output.messages", chat.output.into_messages("assistant"));
}

fn describe_tool(span: &mut Span, tool: Tool) {
    name(span, "execute_tool", tool.name.as_deref().unwrap_or_default());
    span.set_some("gen_ai.tool.name", tool.name);
    span.set("gen_ai.tool.call.id", tool.call.to_string());
    span.set_some("reinsman.stop_reason", tool.is_waiting.then_some("requires_action"));
    span.set_some("gen_ai.tool.call.arguments", tool.arguments);
    span.set_some("gen_ai.tool.call.result", tool.result);
}

fn name(span: &mut Span, operation: &str, subject: &str) {
    span.name = format!("{operation} {subject}").trim_end().to_owned();
    span.set("gen_ai.operation.name", operation);
}

/// An alias names no provider.
fn provider_and_model(model: &str) -> (Option<&str>, &str) {
    match model.split_once('/') {
        Some(("openai-chat", model)) => (Some("openai"), model),
        Some(("gemini", model)) => (Some("gcp.gemini"), model),
        Some(("bedrock", model)) => (Some("aws.bedrock"), model),
        Some((provider, model)) => (Some(provider), model),
        None => (model.starts_with("claude-").then_some("anthropic"), model),
    }
}

/// Zero is not a valid span id.
fn span_id(event: u128) -> u64 {
    ((event >> 64) as u64).rotate_left(32).wrapping_add(event as u64).max(1)
}

fn nanos(time: Timestamp) -> u64 {
    u64::try_from(time.micros()).unwrap_or(0).saturating_mul(1000)
}
