//! What an editor sends, in our own terms.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource, McpServer};
use base64::{Engine, engine::general_purpose::STANDARD};
use reinsman::{Config, Error, Prompt, Result};
use serde_json::{Value, json};

/// Mentions stand in the text where they were made, and the files that came with them follow it.
pub(super) fn prompt(blocks: Vec<ContentBlock>) -> Result<Prompt> {
    let mut text = String::new();
    let mut attached = String::new();
    let mut images = Vec::new();
    for block in blocks {
        match block {
            ContentBlock::Text(piece) => text += &piece.text,
            ContentBlock::ResourceLink(link) => text += &format!("[{}]({})", link.name, link.uri),
            ContentBlock::Image(image) => images.push(image.data),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    text += &file.uri;
                    attached += &format!("\n\n<context uri={:?}>\n{}\n</context>", file.uri, file.text);
                }
                EmbeddedResourceResource::BlobResourceContents(file) => images.push(file.blob),
                _ => return Err(Error::Invalid("this kind of resource is not supported".into())),
            },
            _ => return Err(Error::Invalid("a prompt can hold text, images and files, but no audio".into())),
        }
    }
    images.into_iter().try_fold(Prompt::new(text + &attached), |prompt, image| {
        let bytes = STANDARD.decode(image).map_err(|error| Error::Invalid(error.to_string()));
        bytes
            .and_then(|bytes| prompt.image(bytes))
            .map_err(|why| Error::Invalid(format!("an attachment: {why}")))
    })
}

/// An editor is told that neither is supported.
pub(super) fn refuse_extras(directories: &[PathBuf], has_system_prompt: bool) -> Result<()> {
    match (directories, has_system_prompt) {
        ([], false) => Ok(()),
        ([], true) => Err(Error::Invalid("`systemPrompt` is not supported; use --system".into())),
        _ => Err(Error::Invalid("`additionalDirectories` is not supported; use --add-dir".into())),
    }
}

pub(super) fn mcp_servers(servers: &[McpServer]) -> anyhow::Result<Config> {
    let entries = servers.iter().map(|server| match server {
        McpServer::Stdio(local) => {
            let env = Value::from_iter(local.env.iter().map(|it| (&it.name, it.value.as_str())));
            Ok((&local.name, json!({ "command": local.command, "args": local.args, "env": env })))
        }
        McpServer::Http(remote) => {
            let headers = Value::from_iter(remote.headers.iter().map(|it| (&it.name, it.value.as_str())));
            Ok((&remote.name, json!({ "type": "http", "url": remote.url, "headers": headers })))
        }
        _ => Err(Error::Invalid("an MCP server must use stdio or streamable HTTP".into())),
    });
    Ok(serde_json::from_value(json!({ "mcp_servers": entries.collect::<Result<Value>>()? }))?)
}
