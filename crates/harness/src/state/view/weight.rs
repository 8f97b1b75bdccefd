//! Roughly the bytes that things take in a request; for media, the bytes of text that costs as much.

use reinsman_protocol::{Block, Body, ReplyPart, Source};

pub(super) fn weight(body: &Body) -> u64 {
    const FRAME: u64 = 100;
    let blocks = |content: &[Block]| content.iter().map(block_weight).sum::<u64>() + FRAME;
    match body {
        Body::User(content) => blocks(content),
        Body::Results(results) => {
            results.iter().map(|result| blocks(&result.output.content) + FRAME / 2).sum()
        }
        Body::Assistant(parts) => parts.iter().map(|part| part_weight(part) + FRAME).sum(),
    }
}

fn part_weight(part: &ReplyPart) -> u64 {
    match part {
        ReplyPart::Text(text) => text_weight(text),
        ReplyPart::Thinking(thinking) => text_weight(&thinking.text),
        ReplyPart::Call(call) => serde_json::to_string(&call.input).map_or(0, |json| json.len() as u64),
        _ => 0,
    }
}

pub(super) fn block_weight(block: &Block) -> u64 {
    const IMAGE: u64 = 6_000;
    match block {
        Block::Text { text } | Block::Document { source: Source::Text { data: text, .. }, .. } => {
            text_weight(text)
        }
        Block::SearchResult { content, .. } => content.iter().map(block_weight).sum(),
        Block::Document { source: Source::Base64 { data, .. }, .. } => IMAGE.max(data.len() as u64 / 16),
        _ => IMAGE,
    }
}

/// JSON escapes a control, a quote and a backslash. A fold weighs all text, so this takes eight bytes at a time.
pub(super) fn text_weight(text: &str) -> u64 {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    const LOW_BITS: u64 = ONES * 0x7f;
    // It sets the top bit of each byte that is zero, and no other.
    let zeros = |word: u64| !(((word & LOW_BITS) + LOW_BITS) | word | LOW_BITS);
    let (words, rest) = text.as_bytes().as_chunks::<8>();
    let mut last = [b' '; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut weight = text.len() as u64;
    for word in words.iter().chain([&last]) {
        let word = u64::from_ne_bytes(*word);
        let [quotes, backslashes] = [ONES * u64::from(b'"'), ONES * u64::from(b'\\')];
        let escaped = zeros(word & (ONES * 0xe0)) | zeros(word ^ quotes) | zeros(word ^ backslashes);
        weight += u64::from(escaped.count_ones());
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::text_weight;

    #[test]
    fn an_escaped_byte_weighs_twice_wherever_it_stands() {
        for (letter, before) in
            ('\0'..'\u{800}').flat_map(|letter| (0..10).map(move |before| (letter, before)))
        {
            let text = format!("{}{letter}!", "a".repeat(before));
            let is_escaped = matches!(letter, ..' ' | '"' | '\\');
            assert_eq!(text_weight(&text), text.len() as u64 + u64::from(is_escaped), "{text:?}");
        }
    }
}
