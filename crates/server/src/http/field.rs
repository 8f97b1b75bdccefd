//! Reads a body field by field, so that every complaint names its path and no field is ignored.
//!
//! Derived deserializers cannot do that here: they lose the path inside a union tagged by `type`.

use std::{fmt::Display, ops::RangeInclusive};

use reinsman_protocol::{Metadata, Object};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{Error, Result};

/// One place in a body, such as `tools[0].name`. As an extractor, the whole body.
#[derive(Clone)]
pub(crate) struct Field {
    path: String,
    /// `None` if it was left out.
    value: Option<Value>,
}

impl Field {
    pub(crate) fn body(value: Value) -> Self {
        Self { path: String::new(), value: Some(value) }
    }

    pub(crate) fn path(&self) -> &str {
        if self.path.is_empty() { "body" } else { &self.path }
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.value, Some(Value::String(_)))
    }

    pub(crate) fn parse<T: DeserializeOwned>(mut self) -> Result<T> {
        let is_left_out = self.value.is_none();
        serde_path_to_error::deserialize(self.value.take().unwrap_or_default()).map_err(|error| {
            match error.path().to_string() {
                _ if is_left_out => self.invalid("is required"),
                inner if inner == "." => self.invalid(error.inner()),
                inner => Error::invalid(&join(&self.path, &inner), error.inner()),
            }
        })
    }

    /// Parses, and refuses with `problem` what `is_valid` does not like.
    pub(crate) fn checked<T: DeserializeOwned>(
        self,
        is_valid: impl FnOnce(&T) -> bool,
        problem: impl Display,
    ) -> Result<T> {
        let path = self.path().to_owned();
        Some(self.parse()?).filter(is_valid).ok_or_else(|| Error::invalid(&path, problem))
    }

    /// A string of so many characters.
    pub(crate) fn text(self, length: RangeInclusive<usize>) -> Result<String> {
        let problem = format_args!("must have {} to {} characters", length.start(), length.end());
        self.checked(|text: &String| length.contains(&text.chars().count()), problem)
    }

    pub(crate) fn http_url(self) -> Result<String> {
        let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
        let is_valid = |text: &String| text.len() <= 2048 && Url::parse(text).is_ok_and(is_http);
        self.checked(is_valid, "must be an http or https URL of at most 2048 bytes")
    }

    /// One of a few words.
    pub(crate) fn one_of(self, words: &[&'static str]) -> Result<&'static str> {
        let path = self.path().to_owned();
        let given: String = self.parse()?;
        let problem =
            || Error::invalid(&path, format_args!("must be `{}`, not `{given}`", words.join("` or `")));
        words.iter().copied().find(|word| *word == given).ok_or_else(problem)
    }

    /// `None` if it is null or left out.
    pub(crate) fn optional<T>(self, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.value.as_ref().is_some_and(|value| !value.is_null()).then(|| read(self)).transpose()
    }

    /// Replaces `target`, unless the field is left out. Null is for `read` to judge.
    pub(crate) fn update<T>(self, target: &mut T, read: impl FnOnce(Self) -> Result<T>) -> Result<()> {
        if self.value.is_some() {
            *target = read(self)?;
        }
        Ok(())
    }

    /// An array of so many items. Null and left out are empty.
    pub(crate) fn list<T>(
        self,
        length: RangeInclusive<usize>,
        mut read: impl FnMut(Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = match self.value {
            Some(Value::Array(items)) => items,
            None | Some(Value::Null) => Vec::new(),
            Some(_) => return Err(self.invalid("must be an array")),
        };
        let path = self.path;
        if !length.contains(&items.len()) {
            let problem = format_args!("must have {} to {} items", length.start(), length.end());
            return Err(Error::invalid(&path, problem));
        }
        let items = items.into_iter().enumerate();
        items
            .map(|(index, item)| read(Self { path: format!("{path}[{index}]"), value: Some(item) }))
            .collect()
    }

    /// An object, of which `read` must take every field.
    pub(crate) fn object<T>(self, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
        let mut fields = self.fields()?;
        let read = read(&mut fields)?;
        fields.finish().and(Ok(read))
    }

    /// An object, for a reader that must await. It calls [`Fields::finish`] itself.
    pub(crate) fn fields(self) -> Result<Fields> {
        match self.value {
            Some(Value::Object(unread)) => Ok(Fields { path: self.path, unread }),
            None => Err(self.invalid("is required")),
            Some(_) => Err(self.invalid("must be an object")),
        }
    }

    /// Patches `metadata`: a string sets a key, and null deletes it.
    pub(crate) fn patch(self, metadata: &mut Metadata) -> Result<()> {
        self.patch_with(metadata, |_| true)
    }

    /// A patch in which only the values that are `kept` set their key; the others delete it.
    pub(crate) fn patch_with(self, metadata: &mut Metadata, kept: impl Fn(&String) -> bool) -> Result<()> {
        self.merge_into(metadata, kept).map_err(|error| error.coded(Some("invalid_metadata")))
    }

    fn merge_into(self, metadata: &mut Metadata, kept: impl Fn(&String) -> bool) -> Result<()> {
        const PAIRS: usize = 16;
        let Some(Fields { path, unread }) = self.optional(Self::fields)? else { return Ok(()) };
        for (key, value) in unread {
            if !(1..=64).contains(&key.chars().count()) {
                return Err(Error::invalid(&path, "a key must have 1 to 64 characters"));
            }
            let value = Self { path: join(&path, &key), value: Some(value) };
            match value.optional(|value| value.text(0..=512))?.filter(&kept) {
                Some(value) => metadata.insert(key, value),
                None => metadata.remove(&key),
            };
        }
        if metadata.len() > PAIRS {
            return Err(Error::invalid(&path, format_args!("may hold at most {PAIRS} pairs")));
        }
        Ok(())
    }

    fn invalid(&self, problem: impl Display) -> Error {
        Error::invalid(self.path(), problem)
    }
}

/// The fields of an object that have not been read yet.
pub(crate) struct Fields {
    path: String,
    unread: Object,
}

impl Fields {
    pub(crate) fn take(&mut self, name: &str) -> Field {
        Field { path: self.path_of(name), value: self.unread.swap_remove(name) }
    }

    /// The object's `type`, which must be one of `kinds`.
    pub(crate) fn kind(&mut self, kinds: &[&'static str]) -> Result<&'static str> {
        self.take("type").one_of(kinds)
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        join(&self.path, name)
    }

    pub(crate) fn invalid(&self, name: &str, problem: impl Display) -> Error {
        Error::invalid(&self.path_of(name), problem)
    }

    pub(crate) fn unsupported(&self, name: &str, what: impl Display) -> Error {
        Error::unsupported(&self.path_of(name), what)
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.unread.keys().next().map_or(Ok(()), |name| Err(self.invalid(name, "unknown field")))
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() || name.starts_with('[') { format!("{path}{name}") } else { format!("{path}.{name}") }
}
