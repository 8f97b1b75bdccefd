//! Finds the servers in another client's file, and gives each what the rest of the file says about it.

use jsonc_parser::ParseOptions;
use reinsman_protocol::{Lenient, Object};
use serde_json::{Value, json};

use crate::mcp::filter::matches;

/// Claude's and most others', VS Code's two, and Zed's. OpenCode's `mcp` is a last resort, since Gemini has
/// settings under that name.
const PLACES: [&str; 5] = ["/mcpServers", "/mcp_servers", "/servers", "/mcp/servers", "/context_servers"];

const TELLING_KEYS: [&str; 4] = ["command", "url", "serverUrl", "httpUrl"];

/// It never quotes the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("the MCP configuration is not JSON: {0}")]
    Json(String),
    #[error(
        "the MCP configuration has no \"mcpServers\" object, nor servers under another name that we know"
    )]
    NoServers,
}

/// The entries by name, in the file's order, for [`McpEntry::parse`](super::McpEntry::parse).
pub fn read_mcp_servers(text: &str) -> Result<Vec<(String, Object)>, ConfigError> {
    let file: Value =
        jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{FEFF}'), &ParseOptions::default())
            .map_err(|error| ConfigError::Json(error.to_string()))?;
    let has_servers = |table: &&Object| {
        table.is_empty()
            || table.values().any(|entry| TELLING_KEYS.iter().any(|key| entry[key] != Value::Null))
    };
    let mut tables = Vec::from_iter(PLACES.iter().filter_map(|place| file.pointer(place)?.as_object()));
    if tables.is_empty() {
        let unnamed = [&file["mcp"], &file].into_iter().filter_map(Value::as_object).find(has_servers);
        tables.push(unnamed.ok_or(ConfigError::NoServers)?);
    }
    let mut servers = Vec::new();
    for (name, entry) in tables.into_iter().flatten() {
        match entry {
            Value::Object(entry) => {
                servers.push((name.clone(), with_file_settings(&file, name, entry.clone())))
            }
            _ if name.starts_with(['_', '$', '/']) || name == "inputs" => {}
            _ => servers.push((name.clone(), Object::new())),
        }
    }
    Ok(servers)
}

fn with_file_settings(file: &Value, name: &str, mut entry: Object) -> Object {
    let lists = |pointer| file.pointer(pointer).map(|list| list.items().iter().any(|item| item == name));
    if ["/mcp/allowed", "/allowMCPServers"].into_iter().any(|list| lists(list) == Some(false))
        || ["/mcp/excluded", "/excludeMCPServers", "/disabledMcpjsonServers"].map(lists).contains(&Some(true))
    {
        entry.insert("disabled".into(), true.into());
    }
    for (setting, pattern, rule) in tool_rules(file, name) {
        if rule == "deny" || rule == false {
            match entry.entry("excludeTools").or_insert(json!([])) {
                Value::Array(excluded) => excluded.push(pattern.into()),
                _ => continue,
            }
        } else if rule != "allow" && rule != true {
            // It is then refused under this name.
            entry.insert(setting.into(), rule);
        }
    }
    for input in file["inputs"].items().iter().chain(file["mcp"]["inputs"].items()) {
        if let (Some(id), Some(default)) = (input["id"].as_str(), input["default"].as_str()) {
            let (plain, filled) = (format!("${{input:{id}}}"), format!("${{input:{id}:-{default}}}"));
            entry.values_mut().for_each(|value| replace(value, &plain, &filled));
        }
    }
    entry
}

/// What the file says of a server's tools outside its entry: the setting, a pattern of names, and the rule.
fn tool_rules(file: &Value, server: &str) -> Vec<(&'static str, String, Value)> {
    let mut rules = Vec::new();
    let mut add = |setting, pattern: &str, prefix: String, rule: Value| {
        let covers_all =
            pattern.ends_with('*') && matches(pattern, &prefix) || pattern == prefix.trim_end_matches('_');
        let own = pattern.strip_prefix(&prefix).or(pattern.starts_with('*').then_some(pattern));
        rules.extend(covers_all.then_some("*").or(own).map(|own| (setting, own.to_owned(), rule)));
    };
    // OpenCode.
    for setting in ["tools", "permission"] {
        let table = file[setting].as_object().into_iter().flatten();
        for (pattern, rule) in table.filter(|(pattern, _)| pattern.contains(['*', '_'])) {
            add(setting, pattern, format!("{server}_"), rule.clone());
        }
    }
    if file["permission"].is_string() {
        add("permission", "*", String::new(), file["permission"].clone());
    }
    // Claude Code.
    for rule in ["deny", "ask"] {
        for pattern in file["permissions"][rule].items() {
            add("permissions", pattern.text(), format!("mcp__{server}__"), rule.into());
        }
    }
    // Gemini.
    for pattern in file["excludeTools"].items().iter().chain(file["tools"]["exclude"].items()) {
        for prefix in [String::new(), format!("{server}__"), format!("mcp_{server}_")] {
            add("excludeTools", pattern.text(), prefix, "deny".into());
        }
    }
    // Zed.
    for (pattern, rule) in file["agent"]["tool_permissions"]["tools"].as_object().into_iter().flatten() {
        add(
            "tool_permissions",
            pattern,
            format!("mcp:{server}:"),
            rule.get("default").unwrap_or(rule).clone(),
        );
    }
    rules
}

fn replace(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) => *text = text.replace(from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, from, to)),
        Value::Object(keys) => keys.values_mut().for_each(|item| replace(item, from, to)),
        _ => {}
    }
}
