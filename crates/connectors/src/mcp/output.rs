//! Turns the result of a tool call into blocks that a model can be shown.

use base64::{Engine, engine::general_purpose::STANDARD};
use reinsman_protocol::{Block, Lenient, ToolOutput, abridged, text_of};
use serde_json::Value;

use crate::content::{self, excerpt};

const MAX_TEXT_BYTES: usize = 256 * 1024;
const MAX_BLOCKS: usize = 64;
const MAX_ATTACHMENTS: usize = 8;

/// What to send the call again with, if the server is not done and needs nothing else.
pub(super) fn state_to_go_on(result: &Value) -> Option<&Value> {
    let needs_nothing = result["resultType"] == "input_required" && asked_for(result).is_empty();
    Some(&result["requestState"]).filter(|state| needs_nothing && state.is_string())
}

fn asked_for(result: &Value) -> Vec<&str> {
    result["inputRequests"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, asked)| asked["method"].text())
        .collect()
}

pub(super) fn of(result: &Value) -> ToolOutput {
    if let asked @ [_, ..] = &asked_for(result)[..] {
        let asked = excerpt(&asked.join(", "), 200);
        return ToolOutput::error(format!("The MCP server needs {asked} to go on, which is not supported."));
    }
    if let Some(kind) = result["resultType"].as_str().filter(|kind| *kind != "complete") {
        return ToolOutput::error(format!("The MCP result type {:?} is not supported.", excerpt(kind, 100)));
    }
    let items = result["content"].items();
    let mut attachments = 0;
    let mut content: Vec<_> = (items.iter().map(block))
        .map(|block| {
            attachments += usize::from(block.as_text().is_none());
            let is_extra = block.as_text().is_none() && attachments > MAX_ATTACHMENTS;
            if is_extra { left_out("attachment", "a result may have only 8") } else { block }
        })
        .filter(|block| !block.as_text().is_some_and(|text| text.trim().is_empty()))
        .collect();
    if let Some(structured) =
        result.get("structuredContent").filter(|it| !it.is_null() && !is_repeated(it, items))
    {
        content.push(Block::text(structured.to_string()));
    }
    let text = text_of(&content);
    if text.len() > MAX_TEXT_BYTES || content.len() > MAX_BLOCKS {
        content.retain(|block| block.as_text().is_none());
        content.insert(0, Block::text(abridged(&text, MAX_TEXT_BYTES)));
    }
    if content.is_empty() {
        content.push(Block::text("The tool returned no content."));
    }
    ToolOutput::new(content, result["isError"] == true)
}

/// Whether the content holds all of it. The SDKs wrap a result that is no object in one with a single key.
fn is_repeated(structured: &Value, items: &[Value]) -> bool {
    let is_said = |value: &Value, item: &Value| {
        let text = item["text"].as_str();
        value == item
            || text.is_some_and(|text| {
                value == text || serde_json::from_str(text).is_ok_and(|said: Value| said == *value)
            })
    };
    let is_in_one = |value: &Value| items.iter().any(|item| is_said(value, item));
    let is_spread = |value: &Value| {
        let parts = value.items();
        !parts.is_empty()
            && parts.len() == items.len()
            && parts.iter().zip(items).all(|(part, item)| is_said(part, item))
    };
    let wrapped = structured.as_object().filter(|keys| keys.len() == 1).and_then(|keys| keys.values().next());
    is_in_one(structured) || wrapped.is_some_and(|value| is_in_one(value) || is_spread(value))
}

fn block(item: &Value) -> Block {
    let bytes = |value: &Value| {
        STANDARD.decode(value.text().replace(['\r', '\n'], "")).map_err(|_| "it is not base64")
    };
    match item["type"].text() {
        "text" => Block::text(item["text"].text()),
        "image" => bytes(&item["data"])
            .and_then(|bytes| content::image(&bytes))
            .unwrap_or_else(|why| left_out("image", why)),
        "audio" => left_out("audio", "a model cannot be given sound"),
        "resource_link" => {
            let [name, uri, about] = ["name", "uri", "description"].map(|key| item[key].text());
            Block::text(format!("Resource {name} at {uri} {about}").trim_end())
        }
        "resource" => {
            let resource = &item["resource"];
            let uri = excerpt(resource["uri"].text(), 500);
            if let Some(body) = resource["text"].as_str() {
                return Block::text(format!("Resource {uri}:\n{body}"));
            }
            let shown = bytes(&resource["blob"]).and_then(|bytes| {
                let media = resource["mimeType"].text();
                if media.starts_with("image/") {
                    return content::image(&bytes);
                }
                content::pdf(&bytes).or_else(|_| {
                    let body = str::from_utf8(&bytes).ok().filter(|body| !body.contains('\0'));
                    Ok(Block::text(format!("Resource {uri}:\n{}", body.ok_or("it is binary")?)))
                })
            });
            shown.unwrap_or_else(|why| left_out(&format!("resource {uri}"), why))
        }
        other => left_out(&format!("content of type {:?}", excerpt(other, 100)), "the type is unknown"),
    }
}

fn left_out(what: &str, why: &str) -> Block {
    Block::text(format!("[{what} left out: {why}]"))
}
