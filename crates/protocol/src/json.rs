//! Reading JSON from outside, and how deep and how wide it is.

use std::fmt::Display;

use serde::{Deserialize, de::Error};
use serde_json::Value;

/// As `serde_json::from_slice`, by way of text: each kind of reader adds its own copy of a type's code to the binary.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    serde_json::from_str(str::from_utf8(json).map_err(Error::custom)?)
}

/// The message of an error in one line of JSON, for someone who never saw that line.
pub fn without_place(error: &dyn Display) -> String {
    let message = error.to_string();
    match message.rsplit_once(" at line 1 column ") {
        Some((what, column)) if column.parse::<usize>().is_ok() => what.into(),
        _ => message,
    }
}

/// The limit that some JSON passes first.
pub enum JsonExcess {
    Depth,
    Values,
}

/// It parses nothing, since each value takes far more memory than its text.
pub fn json_excess(json: &[u8], max_depth: usize, max_values: usize) -> Option<JsonExcess> {
    let (mut depth, mut values, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => {
                bytes.next();
            }
            _ if in_string => continue,
            b'[' | b'{' => {
                depth += 1;
                values += 1;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        if depth > max_depth {
            return Some(JsonExcess::Depth);
        }
        if values > max_values {
            return Some(JsonExcess::Values);
        }
    }
    None
}

pub fn json_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(json_depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(json_depth).max().unwrap_or(0),
        _ => 0,
    }
}
