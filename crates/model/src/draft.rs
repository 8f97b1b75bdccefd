//! A reply while it arrives, in any dialect.

use std::collections::HashMap;

use reinsman_protocol::{
    Call, Charge, Delta, Finish, ModelError, Object, Reply, ReplyPart, Seal, Serving, Thinking, Usage,
    json_depth,
};
use serde_json::Value;

use crate::{OnDelta, Result, error::transient, json};

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_PARTS: usize = 4096;
/// An event holds the arguments, and must stay shallow enough to be read back from the log.
const MAX_ARGUMENT_DEPTH: usize = 64;
/// A text has no seal of its own, so the reply's seal lists those of its texts under this name.
pub(crate) const TEXT_SEALS: &str = "texts";

pub(crate) struct Draft<'a> {
    pub(crate) usage: Usage,
    /// As far as the server has said how it serves the request.
    pub(crate) served: Serving,
    pub(crate) provider_id: Option<String>,
    /// Set once the server has said why the reply ended.
    pub(crate) finish: Option<Finish>,
    /// Whether the server has begun to answer, from which point it charges for the prompt.
    pub(crate) has_begun: bool,
    /// Why the reply is of no use, if the server said so before its stream ended.
    pub(crate) failure: Option<ModelError>,
    /// What the server wants back with the reply as a whole.
    pub(crate) seal: Object,
    pub(crate) dropped_reasoning: Vec<String>,
    pieces: Vec<Piece>,
    /// Where each block that the provider numbered stands in `pieces`.
    numbered: HashMap<(u64, Kind), usize>,
    bytes: usize,
    author: &'a str,
    on_delta: &'a mut OnDelta<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Text,
    Thinking,
    Call,
}

pub(crate) struct Piece {
    pub(crate) kind: Kind,
    /// Of a call, its arguments.
    pub(crate) text: String,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) seal: Option<Value>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(author: &'a str, on_delta: &'a mut OnDelta<'a>) -> Self {
        Self {
            usage: Usage::default(),
            served: Serving::default(),
            provider_id: None,
            finish: None,
            has_begun: false,
            failure: None,
            seal: Object::new(),
            dropped_reasoning: Vec::new(),
            pieces: Vec::new(),
            numbered: HashMap::new(),
            bytes: 0,
            author,
            on_delta,
        }
    }

    pub(crate) fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub(crate) fn open(&mut self, kind: Kind) -> usize {
        let (index, (text, id, name)) = (self.pieces.len(), Default::default());
        self.pieces.push(Piece { kind, text, id, name, seal: None });
        if kind == Kind::Thinking {
            (self.on_delta)(Delta::Thinking { index });
        }
        index
    }

    /// The piece for the block that the provider gave this number.
    pub(crate) fn block(&mut self, number: u64, kind: Kind) -> usize {
        self.known_block(number, kind).unwrap_or_else(|| self.open_block(number, kind))
    }

    pub(crate) fn known_block(&self, number: u64, kind: Kind) -> Option<usize> {
        self.numbered.get(&(number, kind)).copied()
    }

    /// A new piece, even if the number was used before.
    pub(crate) fn open_block(&mut self, number: u64, kind: Kind) -> usize {
        let index = self.open(kind);
        self.numbered.insert((number, kind), index);
        index
    }

    /// Adds to the block that the provider gave this number.
    pub(crate) fn extend(&mut self, number: u64, kind: Kind, text: &str) -> usize {
        let index = self.block(number, kind);
        self.append(index, text);
        index
    }

    /// Adds to the last piece if it is of this kind, else to a new one. An empty text makes none.
    pub(crate) fn extend_tail(&mut self, kind: Kind, text: &str) -> Option<usize> {
        let index = match self.pieces.last() {
            _ if text.is_empty() => return None,
            Some(last) if last.kind == kind => self.pieces.len() - 1,
            _ => self.open(kind),
        };
        self.append(index, text);
        Some(index)
    }

    /// Adds reasoning whose seal is the name of the field that it came in.
    pub(crate) fn think(&mut self, field: &str, text: &str) -> Option<()> {
        let index = self.extend_tail(Kind::Thinking, text)?;
        self.pieces[index].seal.get_or_insert_with(|| field.into());
        Some(())
    }

    pub(crate) fn append(&mut self, index: usize, text: &str) {
        self.bytes += text.len();
        self.pieces[index].text.push_str(text);
        if self.pieces[index].kind == Kind::Text && !text.is_empty() {
            (self.on_delta)(Delta::Text { index, text });
        }
    }

    /// Sets a call's id and name, where they are given.
    pub(crate) fn label(&mut self, index: usize, id: &str, name: &str) {
        let piece = &mut self.pieces[index];
        for (field, value) in [(&mut piece.id, id), (&mut piece.name, name)] {
            if !value.is_empty() && field != value {
                self.bytes += value.len();
                value.clone_into(field);
            }
        }
    }

    pub(crate) fn seal(&mut self, index: usize, data: Value) {
        if self.admit(&data) {
            self.pieces[index].seal = Some(data);
        }
    }

    /// Counts data towards the reply's size, unless it is too deep to be kept.
    pub(crate) fn admit(&mut self, data: &Value) -> bool {
        let fits = json_depth(data) <= MAX_ARGUMENT_DEPTH;
        self.bytes += if fits { data.to_string().len() } else { 0 };
        fits
    }

    /// Adds to a seal that arrives as pieces of a string.
    pub(crate) fn sign(&mut self, index: usize, signature: &str) {
        self.bytes += signature.len();
        match &mut self.pieces[index].seal {
            Some(Value::String(start)) => start.push_str(signature),
            seal if !signature.is_empty() => *seal = Some(signature.into()),
            _ => {}
        }
    }

    pub(crate) fn identify(&mut self, id: &Value) {
        if self.provider_id.is_none() {
            self.provider_id = id.as_str().filter(|id| (1..=256).contains(&id.len())).map(str::to_owned);
        }
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        if self.bytes > MAX_REPLY_BYTES || self.pieces.len() > MAX_PARTS {
            return Err(transient(format!(
                "the reply is over {} MiB or {MAX_PARTS} parts",
                MAX_REPLY_BYTES >> 20
            )));
        }
        Ok(())
    }

    /// The server's counts. What it has left uncounted, as on a stream that has not ended, is taken to have four
    /// bytes a token.
    pub(crate) fn estimated_usage(&self, prompt_bytes: impl FnOnce() -> usize) -> Usage {
        let mut usage = self.usage;
        if usage.prompt_tokens() == 0 && (self.has_begun || !self.pieces.is_empty()) {
            usage.input_tokens = prompt_bytes().div_ceil(4) as u64;
        }
        if usage.output_tokens == 0 || self.finish.is_none() {
            let written: usize = self.pieces.iter().map(|piece| piece.text.len()).sum();
            usage.output_tokens = usage.output_tokens.max(written.div_ceil(4) as u64);
        }
        usage
    }

    pub(crate) fn report(&mut self, Charge { tokens, cost }: Charge) {
        (self.on_delta)(Delta::Used { usage: tokens, cost });
    }

    pub(crate) fn into_reply(mut self) -> Reply {
        let texts = self.pieces.iter_mut().filter(|it| it.kind == Kind::Text && !it.text.trim().is_empty());
        let text_seals = Vec::from_iter(texts.map(|text| text.seal.take().unwrap_or_default()));
        if text_seals.iter().any(|seal| !seal.is_null()) {
            self.seal.insert(TEXT_SEALS.into(), text_seals.into());
        }
        let finish = self.finish.unwrap_or_default();
        let count = self.pieces.len();
        let parts = self.pieces.into_iter().enumerate().map(|(index, piece)| {
            // Arguments that were cut off can still happen to parse.
            piece.into_part(self.author, finish != Finish::Complete && index + 1 == count)
        });
        let mut reply = Reply::new(parts.collect());
        reply.finish = finish;
        reply.provider_id = self.provider_id;
        reply.speed = self.served.speed;
        reply.seal = (!self.seal.is_empty()).then(|| Seal::new(self.author, self.seal.into()));
        reply.dropped_reasoning = self.dropped_reasoning;
        reply
    }
}

impl Piece {
    fn into_part(self, author: &str, cut_off: bool) -> ReplyPart {
        let seal = self.seal.map(|data| Seal::new(author, data));
        match self.kind {
            Kind::Text => ReplyPart::Text(self.text),
            Kind::Thinking => ReplyPart::Thinking(Thinking::new(self.text, seal)),
            Kind::Call => {
                let input = if cut_off { None } else { arguments(&self.text) };
                let malformed = input.is_none().then_some(self.text);
                let mut call = Call::new(self.id, self.name, input.unwrap_or_default()).with_seal(seal);
                call.malformed = malformed;
                ReplyPart::Call(call)
            }
        }
    }
}

pub(crate) fn arguments(text: &str) -> Option<Object> {
    if text.trim().is_empty() {
        return Some(Default::default());
    }
    match json::parse(text.as_bytes()).filter(|value| json_depth(value) <= MAX_ARGUMENT_DEPTH)? {
        Value::Object(input) => Some(input),
        _ => None,
    }
}
