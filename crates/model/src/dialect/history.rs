//! Rewrites of a whole prompt, for the rare request that a provider would not take as it stands.

use std::sync::Arc;

use reinsman_protocol::{Block, Body, Call, Message, Part, Prompt, Source};

/// Tells calls and results as text if no tool is on offer, since providers refuse calls of undeclared tools.
pub(crate) fn without_calls(prompt: &Prompt) -> Option<Prompt> {
    if !prompt.tools.is_empty()
        || !prompt.messages.iter().any(|message| matches!(message.body, Body::Results(_)))
    {
        return None;
    }
    let told = |part: &Part| match part {
        Part::Text(_) => Some(part.clone()),
        Part::Call(call) => Some(Part::Text(format!(
            "\n[Called {} with {}]",
            call.name,
            serde_json::Value::from(call.input.clone())
        ))),
        _ => None,
    };
    Some(rewritten(prompt, |body| match body {
        Body::User(_) => None,
        Body::Assistant(parts) => Some(Body::Assistant(parts.iter().filter_map(told).collect())),
        Body::Results(results) => {
            let blocks = results.iter().flat_map(|result| {
                let outcome = if result.output.is_error { "Error from" } else { "Result of" };
                [Block::text(format!("[{outcome} {}]", result.name))]
                    .into_iter()
                    .chain(result.output.content.clone())
            });
            Some(Body::User(blocks.collect()))
        }
    }))
}

/// The prompt with no effort and no seals, if it has any.
pub(crate) fn without_reasoning(prompt: &Prompt) -> Option<Prompt> {
    let sealed = |part: &Part| matches!(part, Part::Thinking(_) | Part::Call(Call { seal: Some(_), .. }));
    let unsealed = |part: &Part| match part {
        Part::Thinking(_) => None,
        Part::Call(call) => Some(Part::Call(call.clone().with_seal(None))),
        _ => Some(part.clone()),
    };
    let mut plain = rewritten(prompt, |body| match body {
        Body::Assistant(parts) if parts.iter().any(sealed) => {
            Some(Body::Assistant(parts.iter().filter_map(unsealed).collect()))
        }
        _ => None,
    });
    let changed = plain.messages.iter().zip(&prompt.messages).any(|(new, old)| !Arc::ptr_eq(new, old));
    (plain.effort.take().is_some() || changed).then_some(plain)
}

fn rewritten(prompt: &Prompt, rewrite: impl Fn(&Body) -> Option<Body>) -> Prompt {
    let mut prompt = prompt.clone();
    for message in &mut prompt.messages {
        if let Some(body) = rewrite(&message.body) {
            *message = Message::new(body);
        }
    }
    prompt
}

/// The size of the images and documents that users attached, whose bytes say little about tokens.
pub(crate) fn media_bytes(prompt: &Prompt) -> usize {
    let blocks = prompt.messages.iter().flat_map(|message| match &message.body {
        Body::User(blocks) => blocks.as_slice(),
        _ => &[],
    });
    let sizes = blocks.map(|block| match block {
        Block::Image { source: Source::Base64 { data, .. } }
        | Block::Document { source: Source::Base64 { data, .. }, .. } => data.len(),
        _ => 0,
    });
    sizes.sum()
}
