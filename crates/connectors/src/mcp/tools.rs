//! Reads a server's list of tools, however long or odd.

use std::{collections::HashSet, sync::Arc};

use reinsman_protocol::{Lenient, ToolSpec, abridged};
use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use super::{
    McpError,
    connection::{Connection, describe},
    schema::{self, Aliases},
};
use crate::content::excerpt;

const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 1000;
const MAX_LIST_BYTES: usize = 4 * 1024 * 1024;
const MAX_NAME_BYTES: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 8 * 1024;
const MAX_SCHEMA_BYTES: usize = 64 * 1024;

/// A list that passes a limit or goes round in a circle ends there, with the tools read so far.
pub(super) async fn list(connection: &Arc<Connection>) -> Result<(Vec<ToolSpec>, Aliases), McpError> {
    let mut tools = Vec::<ToolSpec>::new();
    let mut aliases = Aliases::new();
    let mut bytes = 0;
    let mut cursors = HashSet::new();
    let mut params = json!({});
    'pages: for _ in 0..MAX_PAGES {
        // An empty cursor is one like any other, but some servers mean the end by it.
        let may_be_past_end = params["cursor"] == "";
        let known = tools.len();
        let page = match connection.request("tools/list", params).await? {
            Ok(page) => page,
            Err(_) if may_be_past_end => return Ok((tools, aliases)),
            // A server may offer only prompts or resources.
            Err(error) if error.code == ErrorCode::METHOD_NOT_FOUND => return Ok((tools, aliases)),
            Err(error) => return Err(McpError::Connection(describe(&error))),
        };
        // Go writes `null` for an empty list.
        if page.get("tools").is_none_or(|tools| !tools.is_array() && !tools.is_null()) {
            return Err(McpError::Connection("it sent no list of tools".into()));
        }
        let entries = page["tools"].items();
        for entry in entries.iter().take(MAX_TOOLS + 1) {
            if tools.len() == MAX_TOOLS || bytes > MAX_LIST_BYTES {
                break 'pages;
            }
            let name = entry["name"].text();
            if tools[..known].iter().any(|tool| tool.name == name) {
                continue;
            }
            let schema_bytes = entry["inputSchema"].to_string().len();
            let fault = fault(entry, name, schema_bytes);
            if let Some(fault) =
                fault.or(tools.iter().any(|tool| tool.name == name).then_some("it is listed twice"))
            {
                tracing::warn!(tool = excerpt(name, MAX_NAME_BYTES), "skipped an MCP tool: {fault}");
                continue;
            }
            let description = entry["description"].as_str().or(entry["title"].as_str()).unwrap_or_default();
            let description = abridged(description, MAX_DESCRIPTION_BYTES);
            bytes += schema_bytes + description.len();
            let input_schema = schema::repair(&entry["inputSchema"], &mut aliases);
            tools.push(ToolSpec::new(name, description, input_schema));
        }
        let cursor = &page["nextCursor"];
        // A server that keeps its place itself may give the same cursor for each page.
        let is_circling =
            !cursors.insert(blake3::hash(cursor.to_string().as_bytes())) && tools.len() == known;
        if cursor.is_null() || is_circling {
            return Ok((tools, aliases));
        }
        params = json!({ "cursor": cursor });
    }
    tracing::warn!(kept = tools.len(), "an MCP server's list of tools is too long or never ends");
    Ok((tools, aliases))
}

fn fault(entry: &Value, name: &str, schema_bytes: usize) -> Option<&'static str> {
    let schema = &entry["inputSchema"];
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        Some("its name is missing or too long")
    } else if schema_bytes > MAX_SCHEMA_BYTES {
        Some("its schema is too large")
    } else if !(schema.is_object() || schema.is_null())
        || schema["type"].as_str().is_some_and(|it| it != "object")
    {
        Some("its input is not an object")
    } else if entry["execution"]["taskSupport"] == "required" {
        Some("it runs only as a task")
    } else {
        None
    }
}
