//! What the model is shown of a thread's history. Whatever the log holds, a provider accepts this.

mod edits;
mod weight;

use std::{collections::HashSet, sync::Arc};

use reinsman_protocol::{
    Block, Body, CallResult, EventId, Message, Notice, ReplyPart, Seal, Source, ToolOutput,
};
use serde::{Deserialize, Serialize};

use self::weight::weight;
use crate::{text::is_legal_name, toolbox};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct View {
    pub items: Vec<Item>,
    /// The sum of the items' weights.
    pub weight: u64,
    /// The share of that which the user wrote.
    pub users_weight: u64,
    call_ids: HashSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Item {
    /// Where in the log it begins.
    pub position: u64,
    /// The position of its own event, which is earlier if it had to wait for a reply's results.
    logged_at: u64,
    pub message: Arc<Message>,
    pub weight: u64,
    /// For results, where each one stands in the log.
    results_at: Vec<u64>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// The user, the model or a tool.
    Conversation,
    /// The harness, about that moment.
    Note,
    /// The harness, about something that it tells again under a new frame.
    Standing,
}

/// The longest call id that every provider takes.
const MAX_CALL_ID: usize = 40;

impl View {
    /// Adds a reply, unless nothing is left of it without its blank text.
    pub(super) fn push_reply(
        &mut self,
        mut position: u64,
        parts: Vec<ReplyPart>,
        seal: Option<Seal>,
    ) -> bool {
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
            position = waiting.position;
            self.weight -= waiting.weight;
        }
        self.add(Item::new(position, Message::with(body, None, seal), Origin::Conversation));
        true
    }

    pub(super) fn push_results(&mut self, positions: Vec<u64>, results: Vec<CallResult>) {
        let mut body = Body::Results(results);
        repair(&mut body);
        let first = positions.iter().copied().min().unwrap_or_default();
        self.add(Item {
            results_at: positions,
            ..Item::new(first, Message::new(body), Origin::Conversation)
        });
    }

    pub(super) fn add(&mut self, mut item: Item) {
        // A deferred message was logged before the results that it follows here.
        item.position = item.position.max(self.items.last().map_or(0, |last| last.position));
        self.weight += item.weight;
        self.users_weight += if item.is_from_user() { item.weight } else { 0 };
        self.items.push(item);
    }

    /// Takes out the user's message of this position, which no request has had.
    pub(super) fn remove_message(&mut self, position: u64) {
        self.items.retain(|item| !(item.logged_at == position && item.is_from_user()));
        self.reweigh();
    }

    /// Shows `text` for the result of this position, which no request has had.
    pub(super) fn replace_result(&mut self, position: u64, text: &str) {
        let Some(item) = self.items.iter_mut().rfind(|item| item.results_at.contains(&position)) else {
            return;
        };
        let mut body = item.message.body.clone();
        if let Body::Results(results) = &mut body {
            let found = results.iter_mut().zip(&item.results_at).filter(|(_, at)| **at == position);
            found.for_each(|(result, _)| result.output = ToolOutput::text(text));
        }
        repair(&mut body);
        item.weight = weight(&body);
        item.message = Message::new(body);
        self.reweigh();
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

    /// Takes out the notices of an earlier frame. The next one says afresh what still holds.
    pub(super) fn forget_standing_notices(&mut self) {
        self.items.retain(|item| item.origin != Origin::Standing);
        self.reweigh();
    }

    fn reweigh(&mut self) {
        self.weight = self.items.iter().map(|item| item.weight).sum();
        self.users_weight =
            self.items.iter().filter(|item| item.is_from_user()).map(|item| item.weight).sum();
    }
}

impl Item {
    fn new(position: u64, message: Arc<Message>, origin: Origin) -> Self {
        Self {
            position,
            logged_at: position,
            weight: weight(&message.body),
            message,
            results_at: Vec::new(),
            origin,
        }
    }

    pub(super) fn from_user(position: u64, content: Vec<Block>) -> Self {
        let mut body = Body::User(content);
        repair(&mut body);
        Self::new(position, Message::new(body), Origin::Conversation)
    }

    pub(super) fn note(position: u64, text: String) -> Self {
        Self::from_harness(position, text, None, Origin::Note)
    }

    pub(super) fn nudge(position: u64, text: String) -> Self {
        Self::from_harness(position, text, Some(Notice::Reminder), Origin::Note)
    }

    pub(super) fn standing(position: u64, text: String, notice: Notice) -> Self {
        let tools = if let Notice::Tools(tools) = &notice { toolbox::weight(tools) } else { 0 };
        let item = Self::from_harness(position, text, Some(notice), Origin::Standing);
        Self { weight: item.weight + tools, ..item }
    }

    fn from_harness(position: u64, text: String, notice: Option<Notice>, origin: Origin) -> Self {
        let mut body = Body::User(vec![Block::text(text)]);
        repair(&mut body);
        Self::new(position, Message::with(body, notice, None), origin)
    }

    pub(crate) fn is_from_user(&self) -> bool {
        matches!(self.message.body, Body::User(_)) && self.origin == Origin::Conversation
    }

    /// What a message of the user's side says.
    pub(crate) fn text(&self) -> String {
        if let Body::User(content) = &self.message.body { plain_text(content) } else { String::new() }
    }

    pub(crate) fn is_reply(&self) -> bool {
        matches!(self.message.body, Body::Assistant(_))
    }

    fn makes_calls(&self) -> bool {
        matches!(&self.message.body, Body::Assistant(parts) if parts.iter().any(|it| matches!(it, ReplyPart::Call(_))))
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
            parts.retain(|part| !matches!(part, ReplyPart::Text(text) if is_blank(text)));
            while parts.pop_if(|part| matches!(part, ReplyPart::Thinking(_))).is_some() {}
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
