//! What each [`Edit`] does to a view.

use reinsman_protocol::{Block, Body, Edit, Message, ReplyPart};

use super::{
    Item, View, plain_text,
    weight::{block_weight, text_weight, weight},
};
use crate::text::head_and_tail;

impl View {
    pub(crate) fn edit(&mut self, edit: &Edit) {
        match edit {
            Edit::Drop { before, note } => self.drop_before(*before, note, false),
            Edit::Condense { before, note } => self.drop_before(*before, note, true),
            _ => {
                let mut media_seen = 0;
                self.items.iter_mut().for_each(|item| item.edit(edit, &mut media_seen));
            }
        }
        self.reweigh();
    }

    /// Whether `edit` would change anything.
    pub(crate) fn is_changed_by(&self, edit: &Edit) -> bool {
        let mut media_seen = 0;
        self.items.iter().any(|item| item.edited(edit, &mut media_seen).is_some())
    }

    /// Whether `edit` would change what has come since the last reply.
    pub(crate) fn news_is_changed_by(&self, edit: &Edit) -> bool {
        self.items
            .iter()
            .rev()
            .take_while(|item| !item.is_reply())
            .any(|item| item.edited(edit, &mut 0).is_some())
    }

    /// What the view would weigh after an edit that drops nothing.
    pub(crate) fn weight_after(&self, edit: &Edit) -> u64 {
        let mut media_seen = 0;
        let after =
            |item: &Item| item.edited(edit, &mut media_seen).map_or(item.weight, |body| weight(&body));
        self.items.iter().map(after).sum()
    }

    /// The weight of the task, which no edit drops: the user's first message and their latest.
    pub(crate) fn task_weight(&self) -> u64 {
        let mut messages = self.items.iter().filter(|item| item.is_from_user());
        messages.next().into_iter().chain(messages.next_back()).map(|item| item.weight).sum()
    }

    /// Keeps the task, and never parts a call from its result.
    fn drop_before(&mut self, before: u64, note: &str, keeps_all_of_user: bool) {
        let is_results = |item: &Item| matches!(item.message.body, Body::Results(_));
        let cut = self.items.iter().position(|item| item.position >= before && !is_results(item));
        let kept = self.items.split_off(cut.unwrap_or(self.items.len()));
        let latest_is_kept = kept.iter().any(Item::is_from_user);
        let mut from_user = std::mem::take(&mut self.items).into_iter().filter(Item::is_from_user);
        if keeps_all_of_user {
            self.items.extend(from_user);
        } else {
            self.items.extend(from_user.next());
            self.items.extend(from_user.next_back().filter(|_| !latest_is_kept));
        }
        let position = self.items.last().map_or(0, |task| task.position);
        self.add(Item::note(position, note.to_owned()));
        self.items.extend(kept);
        self.call_ids = self.items.iter().flat_map(Item::call_ids).collect();
    }
}

impl Item {
    fn edit(&mut self, edit: &Edit, media_seen: &mut usize) {
        if let Some(body) = self.edited(edit, media_seen) {
            // A seal vouches for a reply as it was written.
            self.weight = weight(&body);
            self.message = Message::with(body, self.message.notice.clone(), None);
        }
    }

    /// The message after `edit`, or `None` if it stays as it is and so keeps its encoded bytes.
    fn edited(&self, edit: &Edit, media_seen: &mut usize) -> Option<Body> {
        if self.message.notice.is_some() {
            return None;
        }
        if let Edit::Shorten { before, keep_bytes, .. } = *edit
            && (self.position >= before || self.weight <= keep_bytes)
        {
            return None;
        }
        let mut body = self.message.body.clone();
        match (&mut body, edit) {
            (Body::Assistant(parts), Edit::StripThinking) => {
                strip_thinking(parts);
                if self.message.seal.is_some() {
                    return Some(body);
                }
            }
            (body, Edit::StripMedia) => strip_media(body, || true),
            (body, Edit::StripSomeMedia { ordinals }) => strip_media(body, || {
                *media_seen += 1;
                ordinals.contains(&(*media_seen - 1))
            }),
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

    fn call_ids(&self) -> Vec<String> {
        match &self.message.body {
            Body::Results(results) => results.iter().map(|result| result.call_id.clone()).collect(),
            Body::User(_) | Body::Assistant(_) => Vec::new(),
        }
    }
}

fn strip_thinking(parts: &mut Vec<ReplyPart>) {
    parts.retain(|part| !matches!(part, ReplyPart::Thinking(_)));
    for part in parts {
        if let ReplyPart::Call(call) = part {
            call.seal = None;
        }
    }
}

/// `is_refused` is asked once for each image and document, in order.
fn strip_media(body: &mut Body, mut is_refused: impl FnMut() -> bool) {
    let blocks: Vec<&mut Block> = match body {
        Body::User(content) => content.iter_mut().collect(),
        Body::Results(results) => results.iter_mut().flat_map(|result| &mut result.output.content).collect(),
        Body::Assistant(_) => Vec::new(),
    };
    for block in blocks {
        if matches!(block, Block::Image { .. } | Block::Document { .. }) && is_refused() {
            *block = Block::text("[An image or document was removed here: the model refused it.]");
        }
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

fn shorten_part(part: &mut ReplyPart, keep_bytes: u64, position: u64) {
    let texts = match part {
        ReplyPart::Text(text) => vec![text],
        ReplyPart::Call(call) => Vec::from_iter(call.input.values_mut().filter_map(|value| match value {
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
