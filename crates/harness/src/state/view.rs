//! What the model is shown of a thread's history. Whatever the log holds, a provider accepts this.

use std::{collections::HashSet, sync::Arc};

use reinsman_protocol::{Block, Body, CallResult, Edit, EventId, Message, Part, Source};
use serde::{Deserialize, Serialize};

use crate::text::{head_and_tail, is_legal_name};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct View {
    pub items: Vec<Item>,
    /// The sum of the items' weights.
    pub weight: u64,
    call_ids: HashSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    /// Where in the log it begins.
    pub position: u64,
    pub message: Arc<Message>,
    pub weight: u64,
    /// For results, where each one stands in the log.
    results_at: Vec<u64>,
    /// The harness wrote it, not the user.
    pub is_note: bool,
}

/// The longest call id that every provider takes.
const MAX_CALL_ID: usize = 40;

impl View {
    /// Adds a reply, unless nothing is left of it without its blank text.
    pub(super) fn push_reply(&mut self, mut position: u64, parts: Vec<Part>) -> bool {
        let mut body = Body::Assistant(parts);
        if !repair(&mut body) {
            return false;
        }
        if self.items.is_empty() {
            self.add(Item::note(position, "[The conversation begins with a reply.]".into()));
        }
        // Nothing may stand between calls and their results, so it joins a reply that still waits for its own.
        if let Some(waiting) = self.items.pop_if(|last| last.makes_calls())
            && let (Body::Assistant(earlier), Body::Assistant(parts)) = (&waiting.message.body, &mut body)
        {
            parts.splice(..0, earlier.iter().cloned());
            (position, self.weight) = (waiting.position, self.weight - waiting.weight);
        }
        self.add(Item::new(position, body));
        true
    }

    pub(super) fn push_results(&mut self, positions: Vec<u64>, results: Vec<CallResult>) {
        let mut body = Body::Results(results);
        repair(&mut body);
        let first = positions.iter().copied().min().unwrap_or_default();
        self.add(Item { results_at: positions, ..Item::new(first, body) });
    }

    pub(super) fn add(&mut self, mut item: Item) {
        // A deferred message was logged before the results that it follows here.
        item.position = item.position.max(self.items.last().map_or(0, |last| last.position));
        self.weight += item.weight;
        self.items.push(item);
    }

    /// The provider's id for a call if it is legal and new, or else one of ours.
    pub(super) fn claim_call_id(&mut self, provider_id: &str, event: EventId) -> String {
        let usable = provider_id.len() <= MAX_CALL_ID && is_legal_name(provider_id);
        if usable && self.call_ids.insert(provider_id.to_owned()) {
            provider_id.to_owned()
        } else {
            event.to_string()
        }
    }

    pub(crate) fn messages(&self) -> Vec<Arc<Message>> {
        self.items.iter().map(|item| item.message.clone()).collect()
    }

    pub(super) fn edit(&mut self, edit: &Edit) {
        match edit {
            Edit::Drop { before, note } => self.drop_before(*before, note),
            _ => self.items.iter_mut().for_each(|item| item.edit(edit)),
        }
        self.weight = self.items.iter().map(|item| item.weight).sum();
    }

    /// Whether `edit` would change anything.
    pub(crate) fn is_changed_by(&self, edit: &Edit) -> bool {
        self.items.iter().any(|item| item.edited(edit).is_some())
    }

    /// What the view would weigh after an edit that drops nothing.
    pub(crate) fn weight_after(&self, edit: &Edit) -> u64 {
        self.items.iter().map(|item| item.edited(edit).map_or(item.weight, |body| weight(&body))).sum()
    }

    /// Keeps the task, which is the first message and the user's latest, and never parts a call from its result.
    fn drop_before(&mut self, before: u64, note: &str) {
        let is_results = |item: &Item| matches!(item.message.body, Body::Results(_));
        let cut = self.items.iter().position(|item| item.position >= before && !is_results(item));
        let kept = self.items.split_off(cut.unwrap_or(self.items.len()));
        let latest_is_kept = kept.iter().any(Item::is_from_user);
        let mut dropped = std::mem::take(&mut self.items).into_iter().filter(Item::is_from_user);
        self.items.extend(dropped.next());
        self.items.extend(dropped.next_back().filter(|_| !latest_is_kept));
        let position = self.items.last().map_or(0, |task| task.position);
        self.add(Item::note(position, note.to_owned()));
        self.items.extend(kept);
        self.call_ids = self.items.iter().flat_map(Item::call_ids).collect();
    }
}

impl Item {
    fn new(position: u64, body: Body) -> Self {
        Self {
            position,
            weight: weight(&body),
            message: Message::new(body),
            results_at: Vec::new(),
            is_note: false,
        }
    }

    pub(super) fn from_user(position: u64, content: Vec<Block>) -> Self {
        let mut body = Body::User(content);
        repair(&mut body);
        Self::new(position, body)
    }

    pub(super) fn note(position: u64, text: String) -> Self {
        Self { is_note: true, ..Self::from_user(position, vec![Block::text(text)]) }
    }

    pub(crate) fn is_from_user(&self) -> bool {
        matches!(self.message.body, Body::User(_)) && !self.is_note
    }

    pub(crate) fn is_reply(&self) -> bool {
        matches!(self.message.body, Body::Assistant(_))
    }

    fn makes_calls(&self) -> bool {
        matches!(&self.message.body, Body::Assistant(parts) if parts.iter().any(|it| matches!(it, Part::Call(_))))
    }

    fn call_ids(&self) -> Vec<String> {
        match &self.message.body {
            Body::Results(results) => results.iter().map(|result| result.call_id.clone()).collect(),
            Body::User(_) | Body::Assistant(_) => Vec::new(),
        }
    }

    fn edit(&mut self, edit: &Edit) {
        if let Some(body) = self.edited(edit) {
            (self.weight, self.message) = (weight(&body), Message::new(body));
        }
    }

    /// The message after `edit`, or `None` if it stays as it is and so keeps its encoded bytes.
    pub(crate) fn edited(&self, edit: &Edit) -> Option<Body> {
        if let Edit::Shorten { before, keep_bytes, .. } = *edit
            && (self.position >= before || self.weight <= keep_bytes)
        {
            return None;
        }
        let mut body = self.message.body.clone();
        match (&mut body, edit) {
            (Body::Assistant(parts), Edit::StripThinking) => {
                parts.retain(|part| !matches!(part, Part::Thinking(_)))
            }
            (Body::User(content), Edit::StripMedia) => strip_media(content, "the model refused it"),
            (Body::Results(results), Edit::StripMedia) => {
                results
                    .iter_mut()
                    .for_each(|result| strip_media(&mut result.output.content, "the model refused it"));
            }
            (Body::Results(results), &Edit::Shorten { keep_bytes, everything, .. }) => {
                for (result, position) in results.iter_mut().zip(&self.results_at) {
                    shorten(&mut result.output.content, keep_bytes, everything, *position);
                }
            }
            (Body::User(content), &Edit::Shorten { keep_bytes, everything: true, .. }) => {
                shorten(content, keep_bytes, true, self.position);
            }
            (Body::Assistant(parts), &Edit::Shorten { keep_bytes, everything: true, .. }) => {
                parts.iter_mut().for_each(|part| shorten_part(part, keep_bytes, self.position));
            }
            _ => return None,
        }
        (body != self.message.body).then_some(body)
    }
}

/// Removes what providers refuse. False if the message is then empty.
fn repair(body: &mut Body) -> bool {
    let keep_written =
        |content: &mut Vec<Block>| content.retain(|block| !block.as_text().is_some_and(is_blank));
    match body {
        Body::User(content) => {
            keep_written(content);
            if content.is_empty() {
                content.push(Block::text("(empty message)"));
            }
            true
        }
        Body::Assistant(parts) => {
            parts.retain(|part| !matches!(part, Part::Text(text) if is_blank(text)));
            while parts.pop_if(|part| matches!(part, Part::Thinking(_))).is_some() {}
            !parts.is_empty()
        }
        Body::Results(results) => {
            for content in results.iter_mut().map(|result| &mut result.output.content) {
                keep_written(content);
                if content.is_empty() {
                    content.push(Block::text("(no output)"));
                }
            }
            true
        }
    }
}

/// Providers also count the separator controls as white space.
fn is_blank(text: &str) -> bool {
    text.chars().all(|letter| letter.is_whitespace() || letter.is_control())
}

fn strip_media(content: &mut [Block], why: &str) {
    for block in
        content.iter_mut().filter(|block| matches!(block, Block::Image { .. } | Block::Document { .. }))
    {
        *block = Block::text(format!("[An image or document was removed here: {why}.]"));
    }
}

/// The pointer's own length, without which shortening twice would shorten again.
const POINTER_BYTES: u64 = 256;

fn shorten(content: &mut Vec<Block>, keep_bytes: u64, everything: bool, position: u64) {
    // Media has no head and tail, so it goes only when a result is cleared or nothing else helps.
    let spares_media = !everything && keep_bytes > POINTER_BYTES;
    let is_spared = spares_media && content.iter().any(|block| block.as_text().is_none());
    if !is_spared && content.iter().map(block_weight).sum::<u64>() > keep_bytes + POINTER_BYTES {
        *content = vec![Block::text(with_pointer(&plain_text(content), keep_bytes, position))];
    }
}

fn shorten_part(part: &mut Part, keep_bytes: u64, position: u64) {
    let texts = match part {
        Part::Text(text) => vec![text],
        Part::Call(call) => Vec::from_iter(call.input.values_mut().filter_map(|value| match value {
            serde_json::Value::String(text) => Some(text),
            _ => None,
        })),
        _ => Vec::new(),
    };
    for text in texts.into_iter().filter(|text| text_weight(text) > keep_bytes + POINTER_BYTES) {
        *text = with_pointer(text, keep_bytes, position);
    }
}

fn with_pointer(text: &str, keep_bytes: u64, position: u64) -> String {
    let pointer = format!("\n[Cut from view. retrieve_context has all of it at position {position}.]\n");
    // Escapes weigh more than their bytes, so the same share of both is kept.
    let bytes = u128::from(keep_bytes) * text.len() as u128 / u128::from(text_weight(text).max(1));
    let mut bytes = (bytes as usize).min(text.len());
    loop {
        let (head, tail) = head_and_tail(text, bytes);
        if text_weight(head) + text_weight(tail) <= keep_bytes {
            return format!("{head}{pointer}{tail}");
        }
        bytes /= 2;
    }
}

/// For where only text will do.
pub(crate) fn plain_text(content: &[Block]) -> String {
    content.iter().map(block_text).collect::<Vec<_>>().join("\n")
}

fn block_text(block: &Block) -> String {
    match block {
        Block::Text { text } | Block::Document { source: Source::Text { data: text, .. }, .. } => {
            text.clone()
        }
        Block::SearchResult { content, .. } => content.iter().map(block_text).collect(),
        _ => "[an image or document]".into(),
    }
}

/// Roughly the bytes that a message takes in a request; for media, the bytes of text that costs as much.
fn weight(body: &Body) -> u64 {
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

fn block_weight(block: &Block) -> u64 {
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

fn text_weight(text: &str) -> u64 {
    let escaped = text.bytes().filter(|byte| matches!(byte, ..0x20 | b'"' | b'\\')).count();
    (text.len() + escaped) as u64
}
