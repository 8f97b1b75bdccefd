//! An agent's tools and MCP servers, with every default filled in.

use std::collections::HashSet;

use reinsman_protocol::{
    Access, Agent, Builtin, BuiltinConfig, CustomTool, McpServer, McpToolConfig, McpToolset, Object, Policy,
    Tool, Toolset,
};
use reinsman_request::{Invalid, List, Text, checked_texts, requests};

use super::web_options::{self, WebOptionsParams};
use crate::values::{HttpUrl, is_identifier};

const BUILTIN: &str = "agent_toolset_20260401";
const MAX_TOOLS: usize = 256;

pub(super) type Tools = List<ToolParams, 0, MAX_TOOLS>;

requests! {
    pub(super) enum ToolParams {
        #[name = "agent_toolset_20260401"]
        Builtin { default_config: Option<AccessParams>, configs: Option<List<BuiltinParams, 0, MAX_TOOLS>> },
        McpToolset {
            mcp_server_name: Text<1, 255>,
            default_config: Option<AccessParams>,
            configs: Option<List<McpToolParams, 0, MAX_TOOLS>>,
        },
        Custom {
            name: ToolName,
            input_schema: Object,
            description: Text<0, 100_000>,
            permission_policy: Option<PolicyParams>,
        },
    }

    pub(super) struct BuiltinParams {
        name: Builtin,
        /// The same as `name`.
        r#type: Option<Builtin>,
        enabled: Option<bool>,
        permission_policy: Option<PolicyParams>,
        rest: WebOptionsParams,
    }

    pub(super) struct McpToolParams { name: Text<1, 128>, rest: AccessParams }

    #[derive(Default)]
    pub(super) struct AccessParams { enabled: Option<bool>, permission_policy: Option<PolicyParams> }

    pub(super) enum PolicyParams { AlwaysAllow {}, AlwaysAsk {}, Auto {} }

    pub(super) enum McpServerParams { Url { name: Text<1, 255>, url: HttpUrl } }
}

checked_texts! {
    pub(super) ToolName(|name| is_identifier(name, 128), "1 to 128 letters, digits, `_` or `-`",
        "pattern": "^[A-Za-z0-9_-]{1,128}$");
}

impl TryFrom<ToolParams> for Tool {
    type Error = Invalid;

    fn try_from(params: ToolParams) -> Result<Self, Invalid> {
        Ok(match params {
            ToolParams::Builtin { default_config, configs } => {
                let default_config = default_config.unwrap_or_default().over(Access::default());
                let configs = configs.unwrap_or_default().try_map("configs", |it| it.over(default_config))?;
                distinct("configs", configs.iter().map(|config| config.name.name()).collect())?;
                Self::Builtin(Toolset { default_config, configs })
            }
            ToolParams::McpToolset { mcp_server_name: Text(mcp_server_name), default_config, configs } => {
                let asking = Access { enabled: true, permission_policy: Policy::AlwaysAsk };
                let default_config = default_config.unwrap_or_default().over(asking);
                let configs = configs
                    .unwrap_or_default()
                    .map(|it| McpToolConfig { name: it.name.0, access: it.rest.over(default_config) });
                distinct("configs", configs.iter().map(|config| &*config.name).collect())?;
                Self::Mcp(McpToolset { mcp_server_name, default_config, configs })
            }
            ToolParams::Custom { name, description, mut input_schema, permission_policy } => {
                if *input_schema.entry("type").or_insert("object".into()) != "object" {
                    return Err(Invalid::new("input_schema.type", "must be `object`"));
                }
                let permission_policy = permission_policy.map(Policy::from);
                Self::Custom(CustomTool {
                    name: name.0,
                    description: description.0,
                    input_schema,
                    permission_policy,
                })
            }
        })
    }
}

impl BuiltinParams {
    fn over(self, default: Access) -> Result<BuiltinConfig, Invalid> {
        let Self { name, r#type, enabled, permission_policy, rest } = self;
        if r#type.is_some_and(|kind| kind != name) {
            return Err(Invalid::new("type", format_args!("must be `{}`", name.name())));
        }
        let access = AccessParams { enabled, permission_policy }.over(default);
        Ok(BuiltinConfig { name, access, web: rest.for_tool(name)? })
    }
}

impl AccessParams {
    fn over(self, default: Access) -> Access {
        Access {
            enabled: self.enabled.unwrap_or(default.enabled),
            permission_policy: self.permission_policy.map_or(default.permission_policy, Policy::from),
        }
    }
}

impl From<PolicyParams> for Policy {
    fn from(params: PolicyParams) -> Self {
        match params {
            PolicyParams::AlwaysAllow {} => Self::AlwaysAllow,
            PolicyParams::AlwaysAsk {} => Self::AlwaysAsk,
            PolicyParams::Auto {} => Self::Auto,
        }
    }
}

impl From<McpServerParams> for McpServer {
    fn from(McpServerParams::Url { name, url }: McpServerParams) -> Self {
        Self::Url { name: name.0, url: url.0 }
    }
}

/// The rules that hold between tools, and between tools and servers.
pub(super) fn check(agent: &Agent) -> Result<(), Invalid> {
    let mut names = Vec::new();
    let mut toolsets = Vec::new();
    let mut count = 0;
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
        return Err(Invalid::new("tools", format_args!("may hold at most {MAX_TOOLS} tools in all")));
    }
    let servers: Vec<_> = agent.mcp_servers.iter().map(McpServer::name).collect();
    distinct("tools", names)?;
    distinct("tools", toolsets.clone())?;
    distinct("mcp_servers", servers.clone())?;
    if let Some(name) = toolsets.iter().find(|name| !servers.contains(name)) {
        return Err(Invalid::new("tools", format_args!("`mcp_servers` has no server named `{name}`")));
    }
    if let Some(name) = servers.iter().find(|name| !toolsets.contains(name)) {
        return Err(Invalid::new("mcp_servers", format_args!("`tools` has no `mcp_toolset` for `{name}`")));
    }
    web_options::check_url_sources(agent)
}

fn distinct(path: &str, names: Vec<&str>) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    let repeated = names.into_iter().find(|name| !seen.insert(*name));
    repeated.map_or(Ok(()), |name| Err(Invalid::new(path, format_args!("`{name}` appears more than once"))))
}
