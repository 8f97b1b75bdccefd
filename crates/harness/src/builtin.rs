//! How the built-in tools are described to the model.

use reinsman_protocol::{Builtin, ToolSpec};
use serde_json::{Value, json};

pub(crate) fn spec(tool: Builtin) -> ToolSpec {
    let string = json!({ "type": "string" });
    let (description, properties, required): (_, _, &[_]) = match tool {
        Builtin::Bash => (
            "Runs a command in a lasting bash shell: the directory and variables carry over. Standard input is \
             closed. Long output keeps its start and end. Put what must keep running in the background with `&`.",
            json!({
                "command": string,
                "timeout_ms": { "type": "integer", "description": "When to stop the command." },
                "restart": { "type": "boolean", "description": "Start a fresh shell instead of running a command." },
            }),
            &[],
        ),
        Builtin::Read => (
            "Reads a text file, an image or a PDF.",
            json!({
                "file_path": string,
                "view_range": {
                    "type": "array",
                    "items": { "type": "integer" },
                    "description": "The first and the last line, counted from 1. A last line of -1 is the end.",
                },
            }),
            &["file_path"],
        ),
        Builtin::Write => (
            "Writes a whole file, making its directories.",
            json!({ "file_path": string, "content": string }),
            &["file_path", "content"],
        ),
        Builtin::Edit => (
            "Replaces exact text in a file. It must occur once, unless `replace_all` is set.",
            json!({
                "file_path": string,
                "old_string": string,
                "new_string": string,
                "replace_all": { "type": "boolean" },
            }),
            &["file_path", "old_string", "new_string"],
        ),
        Builtin::Glob => (
            "Lists the files under `path` that match a pattern such as `**/*.rs`, newest first.",
            json!({ "pattern": string, "path": string }),
            &["pattern"],
        ),
        Builtin::Grep => (
            "Finds the lines that match a regular expression in the files under `path`.",
            json!({ "pattern": string, "path": string }),
            &["pattern"],
        ),
        Builtin::WebFetch => (
            "Fetches a web page or a PDF as text.",
            json!({
                "url": string,
                "prompt": { "type": "string", "description": "A question to have answered from the page, in its place." },
            }),
            &["url"],
        ),
        Builtin::WebSearch => ("Searches the web.", json!({ "query": string }), &["query"]),
    };
    tool_spec(tool.name(), description, properties, required)
}

pub(crate) fn tool_spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let schema = [("type", json!("object")), ("properties", properties), ("required", json!(required))];
    ToolSpec::new(name, description, schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}
