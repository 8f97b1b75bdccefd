//! Roughly the bytes that things take in a request; for media, the bytes of text that costs as much.

use reinsman_protocol::{Block, Body, Part, Source};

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

fn part_weight(part: &Part) -> u64 {
    match part {
        Part::Text(text) => text_weight(text),
        Part::Thinking(thinking) => text_weight(&thinking.text),
        Part::Call(call) => serde_json::to_string(&call.input).map_or(0, |json| json.len() as u64),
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

pub(super) fn text_weight(text: &str) -> u64 {
    // Sums that fit in a byte are taken many at a time.
    let count =
        |run: &[u8]| run.iter().map(|byte| u8::from(matches!(byte, ..0x20 | b'"' | b'\\'))).sum::<u8>();
    let escaped: usize = text.as_bytes().chunks(128).map(|run| usize::from(count(run))).sum();
    (text.len() + escaped) as u64
}
