//! What dialects share in how they show content, calls and tools.

use std::borrow::Cow;

use reinsman_protocol::{Block, CallResult, Object, ReplyPart, Source, ToolSpec, text_of};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::draft::TEXT_SEALS;

pub(super) const PDF: &str = "application/pdf";
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A block reduced to what some provider can take.
pub(super) enum Item<'a> {
    Text(Cow<'a, str>),
    Image { media_type: &'a str, data: &'a str },
    ImageUrl(&'a str),
    Pdf(&'a str),
    PdfUrl(&'a str),
}

impl Item<'_> {
    /// The text itself, or a note in place of what cannot be sent.
    pub(super) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => Cow::Borrowed(text),
            Self::Image { .. } => unseen("An image").into(),
            Self::ImageUrl(url) => unseen(&format!("The image at {url}")).into(),
            Self::Pdf(_) => unseen("A PDF document").into(),
            Self::PdfUrl(url) => unseen(&format!("The document at {url}")).into(),
        }
    }
}

fn unseen(what: &str) -> String {
    format!("[{what} is left out: it cannot be sent to this model here.]")
}

/// No text in it is blank.
pub(super) fn items(blocks: &[Block]) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text } => items.push(Item::Text(text.into())),
            Block::Image { source: Source::Url { url } } => items.push(Item::ImageUrl(url)),
            Block::Image { source } => items.push(item(source)),
            Block::Document { source, title, context } => {
                items.extend([title, context].into_iter().flatten().map(|text| Item::Text(text.into())));
                items.push(item(source));
            }
            Block::SearchResult { source, title, content, .. } => {
                items.push(Item::Text(format!("{title}\n{source}\n{}", text_of(content)).into()));
            }
            _ => items.push(Item::Text(unseen("A block").into())),
        }
    }
    items.retain(|item| !matches!(item, Item::Text(text) if text.trim().is_empty()));
    items
}

fn item(source: &Source) -> Item<'_> {
    match source {
        Source::Base64 { media_type, data } if media_type == PDF => Item::Pdf(data),
        Source::Base64 { media_type, data } if IMAGES.contains(&media_type.as_str()) => {
            Item::Image { media_type, data }
        }
        Source::Base64 { media_type, .. } => {
            Item::Text(unseen(&format!("A file of type {media_type}")).into())
        }
        Source::Text { data, .. } => Item::Text(data.into()),
        Source::Url { url } => Item::PdfUrl(url),
        _ => Item::Text(unseen("A file").into()),
    }
}

/// Never empty, since some providers refuse that.
pub(super) fn result_items(result: &CallResult) -> Vec<Item<'_>> {
    let mut items = items(&result.output.content);
    if items.is_empty() {
        items.push(Item::Text("(no output)".into()));
    }
    items
}

pub(super) fn joined(items: &[Item]) -> String {
    items.iter().map(Item::text).collect::<Vec<_>>().join("\n")
}

/// For a dialect that has no flag for a failed call.
pub(super) fn error_prefix(result: &CallResult) -> &'static str {
    if result.output.is_error { "Error: " } else { "" }
}

pub(super) fn data_url(media_type: &str, data: &str) -> String {
    format!("data:{media_type};base64,{data}")
}

/// A reply without blank text, and without thinking that led to nothing: providers refuse both.
pub(super) fn shown(parts: &[ReplyPart]) -> impl Iterator<Item = &ReplyPart> {
    let blank = |part: &ReplyPart| matches!(part, ReplyPart::Text(text) if text.trim().is_empty());
    let last = parts.iter().rposition(|part| !blank(part) && !matches!(part, ReplyPart::Thinking(_)));
    parts[..last.map_or(0, |last| last + 1)].iter().filter(move |part| !blank(part))
}

/// The same, with each text's entry in the reply's seal, which has one for every text that is not blank.
pub(super) fn shown_with_seals<'a>(
    parts: &'a [ReplyPart],
    seal: Option<&'a Value>,
) -> impl Iterator<Item = (&'a ReplyPart, Option<&'a str>)> {
    let mut seals = seal.and_then(|seal| seal[TEXT_SEALS].as_array()).into_iter().flatten();
    shown(parts)
        .map(move |part| (part, matches!(part, ReplyPart::Text(_)).then(|| seals.next()?.as_str()).flatten()))
}

/// An id from one provider can be too long for another. Chat Completions takes the fewest characters.
pub(super) fn call_id(id: &str) -> Cow<'_, str> {
    if id.len() <= 40 { id.into() } else { format!("call_{}", &hashed(id)[..32]).into() }
}

/// Mistral's API and chat templates take nine letters and digits, and nothing else.
pub(super) fn short_call_id(id: &str) -> Cow<'_, str> {
    let fits = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if fits { id.into() } else { hashed(id)[..9].to_owned().into() }
}

fn hashed(id: &str) -> String {
    crate::hex(digest(&SHA256, id.as_bytes()))
}

/// A tool's schema with a plain object at its top, as providers demand. The tool still checks its own input.
pub(super) fn schema(tool: &ToolSpec) -> Object {
    let mut schema = tool.input_schema.clone();
    let mut properties = match schema.get_mut("properties").map(Value::take) {
        Some(Value::Object(properties)) => properties,
        _ => Object::new(),
    };
    for keyword in ["oneOf", "anyOf", "allOf"] {
        let Some(Value::Array(branches)) = schema.shift_remove(keyword) else { continue };
        for (name, property) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            properties.entry(name).or_insert_with(|| property.clone());
        }
    }
    schema.insert("type".into(), json!("object"));
    schema.insert("properties".into(), properties.into());
    schema
}

/// A tool as Chat Completions declares it, and Ollama too.
pub(super) fn function(tool: &ToolSpec) -> Value {
    let mut spec =
        json!({"type": "function", "function": {"name": tool.name, "description": tool.description}});
    spec["function"]["parameters"] = schema(tool).into();
    spec
}

/// A model can make up any name, and a provider refuses a history that holds an illegal one.
pub(super) fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".into() } else { name.chars().map(legal).take(64).collect() }
}
