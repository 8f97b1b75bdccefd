//! What is read from a whole prompt, and its rewrite for a provider that would not take it as it stands.

use reinsman_protocol::{Block, Body, CallResult, Message, Notice, Prompt, ReplyPart, Source};
use serde_json::Value;

/// Tells calls and results as text if no tool is on offer, since providers refuse calls of undeclared tools.
pub(crate) fn without_calls(prompt: &Prompt) -> Option<Prompt> {
    if !prompt.tools.is_empty()
        || prompt.messages.iter().any(|message| matches!(message.notice, Some(Notice::Tools(_))))
        || !prompt.messages.iter().any(|message| matches!(message.body, Body::Results(_)))
    {
        return None;
    }
    let told = |part: &ReplyPart| match part {
        ReplyPart::Text(_) => Some(part.clone()),
        ReplyPart::Call(call) => Some(ReplyPart::Text(format!(
            "\n[Called {} with {}]",
            call.name,
            Value::from(call.input.clone())
        ))),
        _ => None,
    };
    let mut prompt = prompt.clone();
    for message in &mut prompt.messages {
        *message = Message::new(match &message.body {
            Body::User(_) => continue,
            Body::Assistant(parts) => Body::Assistant(parts.iter().filter_map(told).collect()),
            Body::Results(results) => Body::User(results.iter().flat_map(told_result).collect()),
        });
    }
    Some(prompt)
}

fn told_result(result: &CallResult) -> impl Iterator<Item = Block> {
    let outcome = if result.output.is_error { "Error from" } else { "Result of" };
    [Block::text(format!("[{outcome} {}]", result.name))].into_iter().chain(result.output.content.clone())
}

/// The source of each image and document, in order.
fn media(prompt: &Prompt) -> impl Iterator<Item = &Source> {
    let blocks = prompt.messages.iter().flat_map(|message| {
        let (own, results): (&[_], &[_]) = match &message.body {
            Body::User(blocks) => (blocks, &[]),
            Body::Results(results) => (&[], results),
            Body::Assistant(_) => (&[], &[]),
        };
        own.iter().chain(results.iter().flat_map(|result| &result.output.content))
    });
    blocks.filter_map(|block| match block {
        Block::Image { source } | Block::Document { source, .. } => Some(source),
        _ => None,
    })
}

/// The size of the images and documents that a request holds, whose bytes say little about tokens.
pub(crate) fn media_bytes(prompt: &Prompt, request_bytes: usize) -> usize {
    let sizes = media(prompt).map(|source| match source {
        Source::Base64 { data, .. } => data.len(),
        _ => 0,
    });
    // Some wires leave media out, so it may be more than was sent.
    Some(sizes.sum()).filter(|bytes| *bytes < request_bytes).unwrap_or(0)
}

/// Which of the prompt's media stand at these paths of its request, such as `messages.0.content.1`.
pub(crate) fn media_at(prompt: &Prompt, request: &Value, paths: &[String]) -> Box<[usize]> {
    let places = Vec::from_iter(paths.iter().map(|path| {
        let mut place = request;
        // A path may go on with the name of the rule that was broken.
        for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let inner = step.parse::<usize>().map_or_else(|_| place.get(step), |index| place.get(index));
            let Some(inner) = inner else { break };
            place = inner;
        }
        place
    }));
    let is_named = |source: &Source| match source {
        Source::Base64 { data: content, .. } | Source::Url { url: content } => {
            places.iter().any(|place| holds(place, content))
        }
        _ => false,
    };
    media(prompt).enumerate().filter(|(_, source)| is_named(source)).map(|(ordinal, _)| ordinal).collect()
}

fn holds(place: &Value, content: &str) -> bool {
    match place {
        Value::String(text) => {
            text.strip_suffix(content).is_some_and(|start| start.is_empty() || start.ends_with(','))
        }
        Value::Array(items) => items.iter().any(|item| holds(item, content)),
        Value::Object(fields) => fields.values().any(|field| holds(field, content)),
        _ => false,
    }
}
