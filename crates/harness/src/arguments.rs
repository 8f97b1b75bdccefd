//! Holds a call's arguments against its tool's schema, before any rule judges them.

use reinsman_protocol::Object;
use serde_json::Value;

use crate::text::abridged;

/// What to do with an argument that the schema does not list.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unknown {
    /// Our own tools would ignore it, and the model would believe that it had an effect.
    Refuse,
    /// A client or an MCP server judges its own arguments.
    PassOn,
}

/// The input with the types that the schema gives, wherever a value plainly spells one: `"5000"` for an integer.
/// Any other mismatch is left for the tool to report.
pub(crate) fn conformed(schema: &Object, input: &Object, unknown: Unknown) -> Result<Object, String> {
    let mut input = input.clone();
    conform_object(schema, &mut input, unknown)?;
    Ok(input)
}

fn conform_object(schema: &Object, object: &mut Object, unknown: Unknown) -> Result<(), String> {
    let Some(properties) = schema.get("properties").and_then(Value::as_object) else { return Ok(()) };
    let strangers = quoted(object.keys().filter(|name| !properties.contains_key(*name)));
    if unknown == Unknown::Refuse && !strangers.is_empty() {
        let known = if properties.is_empty() { "none".into() } else { quoted(properties.keys()) };
        return Err(format!("it has unknown arguments: {strangers}. The known ones are: {known}"));
    }
    for (name, value) in object {
        if let Some(Value::Object(schema)) = properties.get(name) {
            conform(schema, value, unknown)?;
        }
    }
    Ok(())
}

fn conform(schema: &Object, value: &mut Value, unknown: Unknown) -> Result<(), String> {
    let types = types_of(schema);
    if !types.iter().any(|kind| has_type(value, kind))
        && let Some(converted) = types.iter().find_map(|kind| converted(value, kind))
    {
        *value = converted;
    }
    match (value, schema.get("items")) {
        (Value::Object(object), _) => conform_object(schema, object, unknown),
        (Value::Array(items), Some(Value::Object(schema))) => {
            items.iter_mut().try_for_each(|item| conform(schema, item, unknown))
        }
        _ => Ok(()),
    }
}

/// The types that a schema allows, or none if it does not say so for each of its alternatives.
fn types_of(schema: &Object) -> Vec<&str> {
    match (schema.get("type"), schema.get("anyOf").or_else(|| schema.get("oneOf"))) {
        (Some(Value::String(kind)), _) => vec![kind],
        (Some(Value::Array(kinds)), _) => kinds.iter().filter_map(Value::as_str).collect(),
        (None, Some(Value::Array(alternatives))) => {
            let kinds = alternatives.iter().map(|alternative| alternative["type"].as_str());
            kinds.collect::<Option<_>>().unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn has_type(value: &Value, kind: &str) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

fn converted(value: &Value, kind: &str) -> Option<Value> {
    /// Below this a float holds every integer.
    const EXACT: f64 = (1_u64 << 53) as f64;
    match (value, kind) {
        // Some models spell booleans as Python does.
        (Value::String(text), "boolean") => text.trim().to_lowercase().parse().ok().map(Value::Bool),
        (Value::String(text), _) => match serde_json::from_str(text).ok()? {
            parsed if has_type(&parsed, kind) => Some(parsed),
            number @ Value::Number(_) => converted(&number, kind),
            _ => None,
        },
        (Value::Number(number), "integer") => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT);
            whole.map(|float| (float as i64).into())
        }
        // A fraction has lost its spelling: 1.10 is 1.1 by now.
        (Value::Number(number), "string") if !number.is_f64() => Some(number.to_string().into()),
        (Value::Bool(flag), "string") => Some(flag.to_string().into()),
        _ => None,
    }
}

fn quoted<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = Vec::from_iter(names.map(|name| format!("`{name}`")));
    abridged(&names.join(", "), 500)
}
