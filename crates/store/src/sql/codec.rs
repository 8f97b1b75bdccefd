//! Values as columns.

use std::borrow::Cow;

use reinsman_protocol::{AgentId, Entry, EventId, Input, SessionId, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::{Row, Value};
use crate::{Error, Result, TenantName, damage::brief};

/// `value` as JSON. What could not be read back is refused: once stored, it would wedge its session.
pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<String> {
    encode_for(|text| serde_json::from_str(text), value)
}

pub(super) fn encode_entry(entry: &Entry) -> Result<String> {
    encode_for(Entry::from_stored, entry)
}

pub(super) fn encode_input(input: &Input) -> Result<String> {
    encode_for(Input::from_stored, input)
}

fn encode_for<T: Serialize>(read: fn(&str) -> serde_json::Result<T>, value: &T) -> Result<String> {
    let checked = serde_json::to_string(value).and_then(|text| read(&text).and(Ok(text)));
    checked.map_err(|error| Error::Unstorable(error.to_string()))
}

impl dyn Row + '_ {
    pub(crate) fn get<'a, T: Column<'a>>(&'a self, column: usize) -> Result<T> {
        let wrong_type = || Error::Unavailable(format!("column {column} of a row has the wrong type"));
        T::read(self.value(column)?).ok_or_else(wrong_type)
    }

    /// The inner error says how the document is damaged.
    pub(super) fn decode<T: DeserializeOwned>(&self, column: usize) -> Result<Result<T, String>> {
        self.decode_with(column, |text| serde_json::from_str(text))
    }

    pub(super) fn decode_with<T>(
        &self,
        column: usize,
        read: fn(&str) -> serde_json::Result<T>,
    ) -> Result<Result<T, String>> {
        let text =
            <&str>::read(self.value(column)?).ok_or_else(|| "it is missing, or is not UTF-8".to_owned());
        Ok(text.and_then(|text| read(text).map_err(brief)))
    }

    /// As much of a damaged text as can be read.
    pub(super) fn lossy(&self, column: usize) -> Result<Cow<'_, str>> {
        Ok(match self.value(column)? {
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes),
            _ => "".into(),
        })
    }
}

pub(crate) trait Column<'a>: Sized {
    fn read(value: Value<'a>) -> Option<Self>;
}

impl Column<'_> for i64 {
    fn read(value: Value<'_>) -> Option<Self> {
        if let Value::Integer(number) = value { Some(number) } else { None }
    }
}

impl Column<'_> for u128 {
    fn read(value: Value<'_>) -> Option<Self> {
        if let Value::Bytes(bytes) = value { bytes.try_into().ok().map(Self::from_be_bytes) } else { None }
    }
}

/// PostgreSQL keeps as bytes the text that may hold a NUL.
impl<'a> Column<'a> for &'a str {
    fn read(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Text(text) => Some(text),
            Value::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }
}

impl<'a, T: Column<'a>> Column<'a> for Option<T> {
    fn read(value: Value<'a>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::read(value).map(Some) }
    }
}

macro_rules! derived_columns {
    ($($type:ty: $base:ty => $convert:expr;)*) => {$(
        impl Column<'_> for $type {
            fn read(value: Value<'_>) -> Option<Self> {
                <$base>::read(value).map($convert)
            }
        }
    )*};
}

derived_columns! {
    u64: i64 => i64::cast_unsigned;
    bool: i64 => |number| number != 0;
    Timestamp: i64 => Timestamp::from_micros;
    SessionId: u128 => SessionId::from_bits;
    AgentId: u128 => AgentId::from_bits;
    EventId: u128 => EventId::from_bits;
    String: &str => str::to_owned;
    TenantName: &str => |name| TenantName(name.into());
}
