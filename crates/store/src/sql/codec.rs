//! Values as columns.

use std::fmt::Display;

use reinsman_protocol::{Entry, EventId, SessionId, Timestamp};
use serde::{Serialize, de::DeserializeOwned};

use super::{Row, Value};
use crate::{Error, Result, WorkspaceName};

/// `value` as JSON. What could not be read back is refused: once stored, it would wedge its session.
pub(super) fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<String> {
    encode_for(|text| serde_json::from_str(text), value)
}

pub(super) fn encode_entry(entry: &Entry) -> Result<String> {
    encode_for(Entry::from_stored, entry)
}

fn encode_for<T: Serialize>(read: fn(&str) -> serde_json::Result<T>, value: &T) -> Result<String> {
    let checked = serde_json::to_string(value).and_then(|text| read(&text).and(Ok(text)));
    checked.map_err(|error| Error::Unstorable(error.to_string()))
}

impl dyn Row + '_ {
    pub(crate) fn get<'a, T: Column<'a>>(&'a self, column: usize) -> Result<T> {
        T::read(self.value(column)?)
            .ok_or_else(|| damaged(format_args!("column {column} has the wrong type")))
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(self.get(column)?).map_err(damaged)
    }

    pub(super) fn entry(&self, column: usize) -> Result<Entry> {
        Entry::from_stored(self.get(column)?).map_err(damaged)
    }
}

fn damaged(why: impl Display) -> Error {
    Error::Unavailable(format!("a row is damaged: {why}"))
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
    EventId: u128 => EventId::from_bits;
    String: &str => str::to_owned;
    WorkspaceName: &str => |name| WorkspaceName(name.into());
}
