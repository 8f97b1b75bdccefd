//! Configuration: one document, in TOML or JSON, of which several can be laid over one another.

mod consent;
mod document;
mod doors;

use std::{
    fs::OpenOptions,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use reinsman_protocol::{HarnessKind, Object, without_place};
use rustix::fs::OFlags;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

pub(crate) use self::document::Document;
use crate::{Error, Result};

/// The lists to which a later document adds. It replaces any other.
const ADDING_LISTS: [&str; 7] =
    ["allowed_hosts", "publish", "secrets", "interventions", "blocked_tools", "pause_after", "hooks"];

/// The same, where the last entry about a thing holds, so that a repeated one counts.
const ORDERED_LISTS: [&str; 2] = ["env", "add_dirs"];

/// The keys that one configuration document sets. [`Config::schema`] describes them all.
///
/// ```
/// let config = reinsman::Config::from_toml("model = 'ollama/qwen3'\nharness.limits.turns = 20")?;
/// let builder = reinsman::Agent::builder().config(config);
/// # Ok::<_, reinsman::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Config(Object);

impl Config {
    /// Reads a file of at most 1 MiB: JSON if its name ends in `.json`, and otherwise TOML.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, text) = (path.as_ref(), read_text(path.as_ref())?);
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let config = if is_json { Self::from_json(&text) } else { Self::from_toml(&text) };
        config.map_err(|why| Error::invalid(format!("{}: {why}", path.display())))
    }

    /// Parses TOML. An error names the line and the key.
    pub fn from_toml(text: &str) -> Result<Self> {
        let fault = |what: String, offset: usize| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            Error::invalid(format!("{what} at line {line}"))
        };
        // The parser's own rendering quotes the line, which may hold a secret.
        let unreadable =
            |error: toml::de::Error| fault(error.message().into(), error.span().map_or(0, |span| span.start));
        let table = DeTable::parse(text).map_err(unreadable)?;
        let whole = Spanned::new(table.span(), DeValue::Table(table.get_ref().clone()));
        if let Some(offset) = not_finite(&whole) {
            return Err(fault("expected a finite number".into(), offset));
        }
        let keys = Object::deserialize(toml::Deserializer::from(table)).map_err(unreadable)?;
        read_keys(&keys).map_err(|error| fault(without_place(&error), offset_of(error.path(), &whole)))?;
        Self::checked(keys)
    }

    /// Parses JSON. An error names the line and the key.
    pub fn from_json(text: &str) -> Result<Self> {
        let keys = serde_json::from_str(text).map_err(Error::invalid)?;
        read_document(text).map_err(Error::invalid)?;
        Self::checked(keys)
    }

    /// The JSON Schema of the document. Its `harness` is also the API's.
    pub fn schema() -> Value {
        schemars::schema_for!(Document).to_value()
    }

    /// This document with `later` laid over it, key by key.
    ///
    /// `allowed_hosts`, `publish`, `env`, `add_dirs`, `secrets`, `interventions`,
    /// `blocked_tools`, `pause_after` and `hooks` add up. An empty list of `hooks` removes the earlier ones.
    #[must_use]
    pub fn merge(mut self, later: Self) -> Self {
        merge(&mut self.0, later.0, 0);
        self
    }

    /// What this document allows that `trusted` does not, in words for whoever must consent to it.
    ///
    /// Ask before using a file that a cloned repository, or the agent itself, may have written.
    pub fn grants_beyond(&self, trusted: &Self) -> Result<Vec<String>> {
        Ok(consent::grants(&trusted.resolve()?, &self.resolve()?))
    }

    /// What a session has `kept` over the `defaults`, and `given` over both.
    pub(crate) fn of_session(mut defaults: Self, mut kept: Self, given: Self) -> Self {
        // The kept hooks came from such documents. Added to them, one that was edited since would run twice.
        if given.has_hooks() {
            kept.remove_hooks();
        } else if kept.has_hooks() {
            defaults.remove_hooks();
        }
        defaults.merge(kept).merge(given)
    }

    fn has_hooks(&self) -> bool {
        self.0.get("harness").is_some_and(|harness| harness["hooks"].is_array())
    }

    fn remove_hooks(&mut self) {
        if let Some(Value::Object(harness)) = self.0.get_mut("harness") {
            harness.shift_remove("hooks");
        }
    }

    /// A document of keys that are known to be right.
    pub(crate) fn of(keys: Value) -> Self {
        Self(if let Value::Object(keys) = keys { keys } else { Object::new() })
    }

    /// Every key, with the defaults for those that are not set.
    pub(crate) fn resolve(&self) -> Result<Document> {
        let mut usual = Document::default();
        let kind = self.0.get("harness").and_then(|harness| HarnessKind::deserialize(&harness["kind"]).ok());
        if kind.is_some_and(HarnessKind::is_outside) {
            usual.harness.make_way_for_outside_harness();
        }
        let whole = Self::of(json!(usual)).merge(self.clone());
        read_keys(&whole.0).map_err(|error| Error::invalid(without_place(&error)))
    }

    fn checked(keys: Object) -> Result<Self> {
        let config = Self(keys);
        // Serde would take a list for a table, and the list would then wipe out the table below it.
        if let Some(key) = list_for_table(&json!(Document::default()), &json!(config)) {
            return Err(Error::invalid(format!("{key}: expected a table, not a list")));
        }
        config.resolve()?;
        Ok(config)
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::checked(Object::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn read_document(json: &str) -> Result<Document, serde_path_to_error::Error<serde_json::Error>> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
}

/// By way of text, since each kind of reader adds its own copy of every type's code to the binary.
fn read_keys(keys: &Object) -> Result<Document, serde_path_to_error::Error<serde_json::Error>> {
    read_document(&json!(keys).to_string())
}

/// Where in its text the value at `path` starts, or else the nearest one around it.
fn offset_of(path: &serde_path_to_error::Path, whole: &Spanned<DeValue<'_>>) -> usize {
    let mut value = whole;
    for segment in path {
        let inner = match segment {
            Segment::Seq { index } => value.get_ref().get(*index),
            Segment::Map { key } | Segment::Enum { variant: key } => value.get_ref().get(key.as_str()),
            Segment::Unknown => None,
        };
        let Some(inner) = inner else { break };
        value = inner;
    }
    value.span().start
}

/// The offset of an `inf` or a `nan`, which as JSON would be null, and so pass for a key that is not set.
fn not_finite(value: &Spanned<DeValue<'_>>) -> Option<usize> {
    match value.get_ref() {
        DeValue::Float(number) if !number.as_str().parse().is_ok_and(f64::is_finite) => {
            Some(value.span().start)
        }
        DeValue::Array(items) => items.iter().find_map(not_finite),
        DeValue::Table(table) => table.values().find_map(not_finite),
        _ => None,
    }
}

fn merge(base: &mut Object, later: Object, depth: u8) {
    for (key, value) in later {
        match (base.get_mut(&key), value) {
            // A server, and a value below a table of `harness`, is one of several shapes that must not mix.
            (Some(Value::Object(base)), Value::Object(later)) if depth == 0 && key == "mcp_servers" => {
                base.extend(later)
            }
            (Some(Value::Object(base)), Value::Object(later)) if depth < 2 => merge(base, later, depth + 1),
            // An empty list is the way to have none.
            (Some(Value::Array(base)), Value::Array(later)) if key == "hooks" && later.is_empty() => {
                base.clear()
            }
            (Some(Value::Array(base)), Value::Array(later)) if ADDING_LISTS.contains(&key.as_str()) => {
                let known = std::collections::HashSet::<String>::from_iter(base.iter().map(Value::to_string));
                base.extend(later.into_iter().filter(|item| !known.contains(&item.to_string())));
            }
            (Some(Value::Array(base)), Value::Array(later)) if ORDERED_LISTS.contains(&key.as_str()) => {
                base.extend(later)
            }
            (_, value) => _ = base.insert(key, value),
        }
    }
}

fn list_for_table(usual: &Value, given: &Value) -> Option<String> {
    usual.as_object()?.iter().find_map(|(key, usual)| match &given[key] {
        Value::Array(_) if usual.is_object() => Some(key.clone()),
        given => Some(format!("{key}.{}", list_for_table(usual, given)?)),
    })
}

/// The text of a small file of settings, with LF line ends.
pub fn read_text(path: &Path) -> Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let read = || {
        // Opening a named pipe that no one writes to would otherwise wait for ever.
        let file =
            OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        let mut bytes = Vec::new();
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("the file is larger than 1 MiB"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.replace("\r\n", "\n")),
            _ => Err(io::Error::other("the file is not UTF-8 text")),
        }
    };
    read().map_err(|error| Error::invalid(format!("{}: {error}", path.display())))
}
