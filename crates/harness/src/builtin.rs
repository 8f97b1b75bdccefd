//! How the built-in tools are described to the model.

use reinsman_protocol::{Builtin, ToolSpec};
use serde_json::{Value, json};

pub(crate) fn spec(tool: Builtin) -> ToolSpec {
    let string = json!({ "type": "string" });
    let integer = json!({ "type": "integer" });
    let ignored = json!({ "type": "boolean", "description": "Include what git ignores." });
    let (description, properties, required): (_, _, &[_]) = match tool {
        Builtin::Bash => (
            "Runs a command in a lasting bash shell: the directory and variables carry over. Standard input is \
             closed. Put what must keep running in the background with `&`; what it prints comes with later results.",
            json!({
                "command": string,
                "timeout_ms": integer,
                "terminal": {
                    "type": "boolean",
                    "description": "Only for a program that asks for input. Later calls with `terminal` type their \
                                    `command` into it.",
                },
                "restart": { "type": "boolean", "description": "Start a fresh shell." },
            }),
            &[],
        ),
        Builtin::Read => (
            "Reads a text file, a notebook, an image or a PDF.",
            json!({
                "file_path": string,
                "view_range": {
                    "type": "array",
                    "items": integer,
                    "description": "The first and the last line, from 1. -1 is the end.",
                },
                "column": { "type": "integer", "description": "Where to start in a very long line." },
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
            json!({ "pattern": string, "path": string, "ignored": ignored }),
            &["pattern"],
        ),
        Builtin::Grep => (
            "Finds the lines that match a regular expression in the files under `path`.",
            json!({
                "pattern": string,
                "path": string,
                "glob": { "type": "string", "description": "Only such files, as `*.py`." },
                "context": { "type": "integer", "description": "Lines to show around each." },
                "ignored": ignored,
            }),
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
