//! The wire formats. Each turns a prompt into bytes and events into a draft, and does no I/O.

mod anthropic;
mod bedrock;
mod chat;
mod claude;
mod content;
mod gateway;
mod gemini;
pub(crate) mod history;
mod ollama;
mod responses;
mod turns;

use std::sync::Arc;

use reinsman_protocol::{Effort, Message, Prompt, Seal, Usage};
use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

pub(crate) use self::ollama::{ollama, ollama_load_request};
use crate::{
    Result, Settings,
    catalog::Entry,
    draft::Draft,
    name::{Name, Provider},
    quirks::Quirks,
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
#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) name: Name,
    pub(crate) entry: Entry,
    /// Marks this model's seals. One model's seal is of no use to another.
    pub(crate) key: Arc<str>,
    pub(crate) quirks: Quirks,
    /// Marks the messages that were encoded for this model with these quirks.
    encoding: Arc<str>,
    /// OpenAI's own servers want some things that their imitators refuse.
    at_openai: bool,
}

impl Target {
    pub(crate) fn new(name: Name, base: &Url, settings: &Settings) -> Self {
        let at_openai =
            base.domain().is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
        let key = Arc::<str>::from(name.to_string());
        Self {
            entry: Entry::of(&name, settings),
            key: key.clone(),
            quirks: Quirks::default(),
            encoding: key,
            name,
            at_openai,
        }
    }

    pub(crate) fn with(&self, quirks: Quirks) -> Self {
        Self { quirks, encoding: format!("{} {quirks:?}", self.key).into(), ..self.clone() }
    }

    /// Whether the model's name has one of these words in it.
    fn is_named(&self, words: &[&str]) -> bool {
        let id = self.name.id.as_bytes();
        words.iter().any(|word| id.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes())))
    }

    /// Writing to a cache costs more than plain input, which only a later request repays.
    fn may_cache(&self, prompt: &Prompt) -> bool {
        prompt.thread.is_some() && !self.quirks.refuses_cache_points
    }

    /// The data of a seal that this model made.
    fn own<'a>(&self, seal: &'a Option<Seal>) -> Option<&'a Value> {
        seal.as_ref().filter(|seal| seal.dialect == *self.key).map(|seal| &seal.data)
    }

    /// The nearest effort that the model has.
    pub(crate) fn effort(&self, prompt: &Prompt) -> Option<Effort> {
        let effort = prompt.effort.filter(|_| !self.quirks.refuses_effort)?.min(self.entry.top_effort?);
        Some(if self.quirks.refuses_top_efforts { effort.min(Effort::High) } else { effort })
    }

    fn max_output(&self, prompt: &Prompt) -> Option<u64> {
        prompt.max_output_tokens.map(|asked| asked.min(self.entry.max_output.unwrap_or(u64::MAX)).max(1))
    }

    /// A message as JSON values with commas between. It is made once, and may be empty.
    fn encoded(&self, message: &Message, values: impl FnOnce() -> Vec<Value>) -> Arc<[u8]> {
        message.encoded(&self.encoding, |_| listed(&values()))
    }
}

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

/// The values with commas between.
fn listed(values: &[Value]) -> Vec<u8> {
    let mut out = Vec::new();
    values.iter().for_each(|value| push(&mut out, value));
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
