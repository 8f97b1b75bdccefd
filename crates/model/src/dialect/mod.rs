//! The wire formats. Each turns a prompt into bytes and events into a draft, and does no I/O.

mod anthropic;
mod bedrock;
mod chat;
mod claude;
mod content;
mod gemini;
pub(crate) mod history;
mod ollama;
mod responses;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use reinsman_protocol::{Body, Effort, Message, Prompt, Seal, Usage};
use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

pub(crate) use self::ollama::{ollama, ollama_load_request};
use crate::{
    Result, Settings,
    catalog::Entry,
    draft::Draft,
    models::lock,
    name::{Name, Provider},
};

pub(crate) trait Dialect: Send + Sync {
    fn url(&self, base: &Url, target: &Target) -> Url;

    fn encode(&self, prompt: &Prompt, target: &Target, headers: &mut HeaderMap) -> Vec<u8>;

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow>;

    /// What `[DONE]` means.
    fn done(&self, _: &Draft) -> Flow {
        Flow::More
    }

    /// Whether a reply is whole once its reason for ending has come, whatever happens to the stream after.
    fn may_end_unmarked(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    More,
    End,
}

pub(crate) fn of(provider: Provider) -> &'static dyn Dialect {
    match provider {
        Provider::Anthropic => &anthropic::Messages,
        Provider::OpenAi => &responses::Responses,
        Provider::Gemini => &gemini::Gemini,
        Provider::Bedrock => &bedrock::Converse,
        Provider::OpenAiChat | Provider::Ollama | Provider::LiteLlm | Provider::Local => &chat::Chat,
    }
}

/// The model that a request is written for.
pub(crate) struct Target {
    pub(crate) name: Name,
    pub(crate) entry: Entry,
    /// Marks this model's seals and encoded messages. One model's seal is of no use to another.
    pub(crate) key: &'static str,
    /// OpenAI's own servers want some things that their imitators refuse.
    at_openai: bool,
}

impl Target {
    pub(crate) fn new(name: Name, base: &Url, settings: &Settings) -> Self {
        let at_openai =
            base.domain().is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
        Self { entry: Entry::of(&name, settings), key: intern(name.to_string()), name, at_openai }
    }

    /// The data of a seal that this model made.
    fn own<'a>(&self, seal: &'a Option<Seal>) -> Option<&'a Value> {
        seal.as_ref().filter(|seal| seal.dialect == self.key).map(|seal| &seal.data)
    }

    /// The nearest effort that the model has.
    fn effort(&self, prompt: &Prompt) -> Option<Effort> {
        Some(prompt.effort?.min(self.entry.top_effort?))
    }

    fn max_output(&self, prompt: &Prompt) -> Option<u64> {
        prompt.max_output_tokens.map(|asked| asked.min(self.entry.max_output.unwrap_or(u64::MAX)).max(1))
    }

    /// A message as JSON values with commas between. It is made once, and may be empty.
    fn encoded(&self, message: &Message, values: impl FnOnce(&Body) -> Vec<Value>) -> Arc<[u8]> {
        message.encoded(self.key, |body| {
            let mut out = Vec::new();
            values(body).iter().for_each(|value| push(&mut out, value));
            out
        })
    }
}

fn intern(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}

/// A prompt's messages, encoded.
struct Encoded(Vec<(Side, Arc<[u8]>)>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    User,
    Results,
    Assistant,
}

impl Encoded {
    /// Leaves out the messages of which this model may see nothing.
    fn new(prompt: &Prompt, target: &Target, values: impl Fn(&Body) -> Vec<Value>) -> Self {
        let messages = prompt.messages.iter().map(|message| {
            let side = match message.body {
                Body::User(_) => Side::User,
                Body::Results(_) => Side::Results,
                Body::Assistant(_) => Side::Assistant,
            };
            (side, target.encoded(message, &values))
        });
        Self(messages.filter(|(_, bytes)| !bytes.is_empty()).collect())
    }

    /// Starts a request with the fields of `head`, and opens the list `field` with room for the messages.
    fn open(&self, head: &Value, field: &str) -> Vec<u8> {
        let mut out = to_bytes(head);
        let messages: usize = self.0.iter().map(|(_, bytes)| bytes.len() + 40).sum();
        out.reserve_exact(messages + 256);
        out.pop();
        separate(&mut out);
        out.extend_from_slice(format!("\"{field}\":[").as_bytes());
        out
    }

    /// Writes lists of blocks as turns that alternate, and ends the request.
    ///
    /// `mark` adds a cache point. One goes where this request ends and one where the last did, because a
    /// provider looks back only some twenty blocks for an earlier one.
    fn close_as_turns(&self, out: &mut Vec<u8>, roles: &Roles, mark: fn(&mut Vec<u8>)) {
        let turns = || self.0.chunk_by(|a, b| (a.0 == Side::Assistant) == (b.0 == Side::Assistant));
        let count = turns().count();
        for (index, turn) in turns().enumerate() {
            let assistant = turn[0].0 == Side::Assistant;
            push_raw(out, if assistant { roles.assistant } else { roles.user }.as_bytes());
            turn.iter().for_each(|(_, blocks)| push_raw(out, blocks));
            if !assistant && index + 3 >= count {
                mark(out);
            }
            out.extend_from_slice(b"]}");
        }
        out.extend_from_slice(b"]}");
    }
}

/// How each side's turn starts, up to the bracket that opens its blocks.
struct Roles {
    user: &'static str,
    assistant: &'static str,
}

const ROLES: Roles =
    Roles { user: r#"{"role":"user","content":["#, assistant: r#"{"role":"assistant","content":["# };

fn system(prompt: &Prompt) -> Option<&str> {
    Some(&*prompt.system).filter(|text| !text.trim().is_empty())
}

/// Usage from a provider whose count of the prompt includes the cached tokens.
fn inclusive_usage(prompt: u64, output_tokens: u64, read: u64, written: u64) -> Usage {
    Usage::new(prompt.saturating_sub(read).saturating_sub(written), output_tokens).with_cache(written, read)
}

fn to_bytes(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    push(&mut out, value);
    out
}

/// Adds an item to the list that `out` ends in.
fn push(out: &mut Vec<u8>, value: &Value) {
    separate(out);
    serde_json::to_writer(out, value).expect("a JSON value can be written to memory");
}

fn push_raw(out: &mut Vec<u8>, json: &[u8]) {
    separate(out);
    out.extend_from_slice(json);
}

fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), None | Some(b'[' | b'{' | b':')) {
        out.push(b',');
    }
}
