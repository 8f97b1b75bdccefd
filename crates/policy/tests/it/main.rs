//! The commands in these tests are only ever parsed.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "cedar")]
mod cedar;
mod commands;
mod guardrails;

use reinsman_policy::{Finding, inspect_call};
use reinsman_protocol::Object;
use serde_json::Value;

fn object(value: Value) -> Object {
    let Value::Object(object) = value else { panic!("not an object") };
    object
}

fn inspect(rails: Value, tool: &str, input: Value) -> Vec<Finding> {
    inspect_call(&serde_json::from_value(rails).unwrap(), tool, &object(input), "/workspace")
}
