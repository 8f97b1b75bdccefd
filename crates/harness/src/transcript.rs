//! A view as plain text, for a model that reads the conversation rather than takes part in it.

use reinsman_protocol::{Body, ReplyPart, SharedContext, text_of};

use crate::{
    state::{Item, Origin, View, plain_text},
    text::abridged,
};

/// The most that a subagent is shown of its parent's conversation.
const SHARED_BYTES: usize = 200_000;

/// `items` in about `bytes`. Long pieces give way first, so that every step still appears.
pub(crate) fn render(items: &[Item], bytes: usize) -> String {
    let pieces = Vec::from_iter(items.iter().flat_map(|item| pieces(item, true)));
    let size = |cap: usize| pieces.iter().map(|piece| piece.len().min(cap) + 40).sum::<usize>();
    let caps = (8..22).rev().map(|power| 1 << power);
    let cap = caps.into_iter().find(|cap| size(*cap) <= bytes).unwrap_or(256);
    let is_precious = |piece: &String| piece.starts_with("[note]");
    let shown = pieces.iter().map(|piece| abridged(piece, if is_precious(piece) { bytes / 3 } else { cap }));
    abridged(&shown.collect::<Vec<_>>().join("\n\n"), bytes)
}

fn pieces(item: &Item, with_tools: bool) -> Vec<String> {
    match &item.message.body {
        Body::User(_) if item.message.notice.is_some() => Vec::new(),
        Body::User(content) if item.origin == Origin::Note => vec![format!("[note] {}", plain_text(content))],
        Body::User(content) => vec![format!("[user] {}", plain_text(content))],
        Body::Assistant(parts) => Vec::from_iter(parts.iter().filter_map(|part| match part {
            ReplyPart::Text(text) => Some(format!("[agent] {text}")),
            ReplyPart::Call(call) if with_tools => {
                Some(format!("[call] {} {}", call.name, serde_json::json!(call.input)))
            }
            _ => None,
        })),
        Body::Results(results) => Vec::from_iter(results.iter().filter(|_| with_tools).map(|result| {
            let kind = if result.output.is_error { "error" } else { "result" };
            format!("[{kind}, near position {}] {}", item.position, plain_text(&result.output.content))
        })),
    }
}

/// What a subagent is shown of its parent's conversation.
pub(crate) fn shared(view: &View, context: SharedContext) -> Option<String> {
    let text = match context {
        SharedContext::All => render(&view.items, SHARED_BYTES),
        SharedContext::Recent => render(&view.items[view.items.len().saturating_sub(10)..], SHARED_BYTES),
        SharedContext::NoTools => talk(&view.items, SHARED_BYTES),
        _ => return None,
    };
    Some(format!("The conversation of the agent that gives you your task:\n\n{text}"))
}

/// What the user and the model said, without calls and results.
fn talk(items: &[Item], bytes: usize) -> String {
    abridged(&items.iter().flat_map(|item| pieces(item, false)).collect::<Vec<_>>().join("\n\n"), bytes)
}

/// The text of the user's last message.
pub(crate) fn latest_request(view: &View) -> String {
    match view.items.iter().rfind(|item| item.is_from_user()).map(|item| &item.message.body) {
        Some(Body::User(content)) => abridged(&text_of(content), 8_000),
        _ => String::new(),
    }
}
