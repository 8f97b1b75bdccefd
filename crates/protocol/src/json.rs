//! How deep and how wide JSON from outside is.

use serde_json::Value;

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
