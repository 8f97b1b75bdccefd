//! An agent's tools and MCP servers, with every default filled in.

use std::{collections::HashSet, num::NonZeroU64};

use reinsman_egress::check_host_pattern;
use reinsman_protocol::{
    Access, Agent, Builtin, BuiltinConfig, CustomTool, McpServer, McpToolConfig, McpToolset, Object, Policy,
    Tool, Toolset, WebOptions,
};
use serde_json::{Value, json};

use super::url_sources;
use crate::http::{Field, Fields, Result};

const BUILTIN: &str = "agent_toolset_20260401";
const MAX_TOOLS: usize = 256;

pub(super) fn tools(field: Field) -> Result<Vec<Tool>> {
    field.list(0..=MAX_TOOLS, |tool| {
        tool.object(|fields| match fields.kind(&[BUILTIN, "mcp_toolset", "custom"])? {
            BUILTIN => toolset(fields).map(Tool::Builtin),
            "mcp_toolset" => mcp_toolset(fields).map(Tool::Mcp),
            _ => custom(fields).map(Tool::Custom),
        })
    })
}

pub(super) fn servers(field: Field) -> Result<Vec<McpServer>> {
    field.list(0..=20, |server| {
        server.object(|fields| {
            fields.kind(&["url"])?;
            let name = fields.take("name").text(1..=255)?;
            let url = fields.take("url").http_url()?;
            Ok(McpServer::Url { name, url })
        })
    })
}

/// The rules that hold between tools, and between tools and servers.
pub(super) fn check(agent: &Agent, fields: &Fields) -> Result<()> {
    let (mut names, mut toolsets, mut count) = (Vec::new(), Vec::new(), 0);
    for tool in &agent.tools {
        match tool {
            Tool::Builtin(set) => {
                names.push(BUILTIN);
                for tool in Builtin::ALL.into_iter().filter(|tool| set.access(*tool).enabled) {
                    names.push(tool.name());
                }
            }
            Tool::Custom(tool) => names.push(&tool.name),
            Tool::Mcp(set) => {
                toolsets.push(&*set.mcp_server_name);
                count += set.configs.len();
            }
        }
    }
    count += names.iter().filter(|name| **name != BUILTIN).count();
    if count > MAX_TOOLS {
        return Err(fields.invalid("tools", format_args!("may hold at most {MAX_TOOLS} tools in all")));
    }
    let servers: Vec<_> = agent.mcp_servers.iter().map(McpServer::name).collect();
    distinct(fields, "tools", names)?;
    distinct(fields, "tools", toolsets.iter().copied())?;
    distinct(fields, "mcp_servers", servers.iter().copied())?;
    if let Some(name) = toolsets.iter().find(|name| !servers.contains(name)) {
        return Err(fields.invalid("tools", format_args!("`mcp_servers` has no server named `{name}`")));
    }
    if let Some(name) = servers.iter().find(|name| !toolsets.contains(name)) {
        return Err(fields.invalid("mcp_servers", format_args!("`tools` has no `mcp_toolset` for `{name}`")));
    }
    url_sources::check(agent, fields)
}

fn distinct<'a>(fields: &Fields, field: &str, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = names.into_iter().find(|name| !seen.insert(*name));
    repeated
        .map_or(Ok(()), |name| Err(fields.invalid(field, format_args!("`{name}` appears more than once"))))
}

fn toolset(fields: &mut Fields) -> Result<Toolset> {
    let default_config = default_config(fields, Policy::AlwaysAllow)?;
    let configs = fields.take("configs").list(0..=MAX_TOOLS, |config| {
        config.object(|fields| {
            let name: Builtin = fields.take("name").parse()?;
            fields.take("type").optional(|kind| kind.one_of(&[name.name()]))?;
            Ok(BuiltinConfig {
                name,
                access: access(fields, default_config)?,
                web: web_options(fields, name)?,
            })
        })
    })?;
    distinct(fields, "configs", configs.iter().map(|config| config.name.name()))?;
    Ok(Toolset { default_config, configs })
}

fn mcp_toolset(fields: &mut Fields) -> Result<McpToolset> {
    let default_config = default_config(fields, Policy::AlwaysAsk)?;
    let configs = fields.take("configs").list(0..=MAX_TOOLS, |config| {
        config.object(|fields| {
            Ok(McpToolConfig {
                name: fields.take("name").text(1..=128)?,
                access: access(fields, default_config)?,
            })
        })
    })?;
    distinct(fields, "configs", configs.iter().map(|config| &*config.name))?;
    Ok(McpToolset { mcp_server_name: fields.take("mcp_server_name").text(1..=255)?, default_config, configs })
}

fn custom(fields: &mut Fields) -> Result<CustomTool> {
    let is_legal = |name: &String| {
        (1..=128).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let name = fields.take("name").checked(is_legal, "must have 1 to 128 letters, digits, `_` or `-`")?;
    let mut input_schema: Object = fields.take("input_schema").parse()?;
    if *input_schema.entry("type").or_insert(json!("object")) != "object" {
        return Err(fields.invalid("input_schema.type", "must be `object`"));
    }
    let description = fields.take("description").text(0..=100_000)?;
    let permission_policy = fields.take("permission_policy").optional(policy)?;
    Ok(CustomTool { name, description, input_schema, permission_policy })
}

fn default_config(fields: &mut Fields, permission_policy: Policy) -> Result<Access> {
    let usual = Access { enabled: true, permission_policy };
    Ok(fields.take("default_config").optional(|it| it.object(|it| access(it, usual)))?.unwrap_or(usual))
}

fn access(fields: &mut Fields, usual: Access) -> Result<Access> {
    Ok(Access {
        enabled: fields.take("enabled").optional(Field::parse)?.unwrap_or(usual.enabled),
        permission_policy: fields
            .take("permission_policy")
            .optional(policy)?
            .unwrap_or(usual.permission_policy),
    })
}

fn policy(field: Field) -> Result<Policy> {
    field.object(|fields| {
        Ok(match fields.kind(&["always_allow", "always_ask", "auto"])? {
            "always_allow" => Policy::AlwaysAllow,
            "always_ask" => Policy::AlwaysAsk,
            _ => Policy::Auto,
        })
    })
}

fn web_options(fields: &mut Fields, tool: Builtin) -> Result<WebOptions> {
    let mut web = WebOptions::default();
    match tool {
        Builtin::WebFetch => {
            web.url_sources = fields.take("url_sources").optional(url_sources::read)?;
            web.max_content_tokens =
                fields.take("max_content_tokens").optional(Field::parse)?.map(NonZeroU64::get);
        }
        Builtin::WebSearch => {
            web.user_location = fields.take("user_location").optional(|it| it.object(location))?
        }
        _ => return Ok(web),
    }
    let is_domain = |text: &String| match text.split_once('/') {
        Some((domain, _path)) => tool == Builtin::WebSearch && is_host(domain),
        None => is_host(text),
    };
    let domains = |field: Field| {
        field.list(1..=64, |it| it.checked(is_domain, "must be a host name, with no scheme or port"))
    };
    web.allowed_domains = fields.take("allowed_domains").optional(domains)?;
    web.blocked_domains = fields.take("blocked_domains").optional(domains)?;
    if web.allowed_domains.is_some() && web.blocked_domains.is_some() {
        return Err(fields.invalid("blocked_domains", "cannot be combined with `allowed_domains`"));
    }
    Ok(web)
}

fn location(fields: &mut Fields) -> Result<Value> {
    let mut location = json!({ "type": fields.kind(&["approximate"])? });
    for (name, length) in [("city", 1..=255), ("country", 2..=2), ("region", 1..=255), ("timezone", 1..=255)]
    {
        if let Some(value) = fields.take(name).optional(|it| it.text(length))? {
            location[name] = json!(value);
        }
    }
    Ok(location)
}

/// A bare name or address.
fn is_host(text: &str) -> bool {
    !text.starts_with("*.") && check_host_pattern(text).is_ok()
}
