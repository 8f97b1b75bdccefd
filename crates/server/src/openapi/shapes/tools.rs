//! An agent's tools and MCP servers.

use std::num::NonZeroU64;

use reinsman_protocol::{
    Access, Builtin, BuiltinConfig, CustomTool, McpToolset, Object, Policy, ToolReference,
};

use super::{HttpUrl, List, Text, typed};

requests! {
    #[schemars(tag = "type")]
    pub(super) enum ToolParams {
        #[schemars(rename = "agent_toolset_20260401")]
        Builtin { default_config: Option<AccessParams>, configs: Option<List<BuiltinParams, 0, 8>> },
        McpToolset {
            mcp_server_name: Text<1, 255>,
            default_config: Option<AccessParams>,
            configs: Option<List<McpToolParams, 0, 256>>,
        },
        Custom {
            #[schemars(pattern(r"^[A-Za-z0-9_-]{1,128}$"))]
            name: String,
            description: Text<0, 100_000>,
            input_schema: Object,
            permission_policy: Option<Policy>,
        },
    }

    pub(super) struct AccessParams { enabled: Option<bool>, permission_policy: Option<Policy> }

    #[schemars(tag = "name")]
    pub(super) enum BuiltinParams {
        Bash(PlainToolParams),
        Read(PlainToolParams),
        Write(PlainToolParams),
        Edit(PlainToolParams),
        Glob(PlainToolParams),
        Grep(PlainToolParams),
        WebFetch {
            #[schemars(flatten)]
            web: WebToolParams,
            max_content_tokens: Option<NonZeroU64>,
            url_sources: Option<UrlSourcesParams>,
        },
        WebSearch { #[schemars(flatten)] web: WebToolParams, user_location: Option<UserLocation> },
    }

    pub(super) struct UrlSourcesParams {
        user_input: Option<UrlFilterParams<UserUrls>>,
        client_tool_results: Option<UrlFilterParams<ToolUrls>>,
        server_tool_results: Option<UrlFilterParams<ToolUrls>>,
    }

    #[schemars(untagged, rename = "{F}Params")]
    enum UrlFilterParams<F> { Word(AllOrNone), Filter(F) }

    enum AllOrNone { All, None }

    struct UserUrls { r#type: AllOrNone }

    #[schemars(tag = "type")]
    enum ToolUrls {
        All,
        None,
        Only { tools: List<ToolReference, 1, 128> },
        Except { tools: List<ToolReference, 1, 128> },
    }

    pub(super) struct PlainToolParams {
        /// The same as `name`.
        r#type: Option<Builtin>,
        #[schemars(flatten)]
        access: AccessParams,
    }

    pub(super) struct WebToolParams {
        #[schemars(flatten)]
        tool: PlainToolParams,
        allowed_domains: Option<List<String, 1, 64>>,
        blocked_domains: Option<List<String, 1, 64>>,
    }

    #[schemars(transform = typed("approximate"))]
    pub(super) struct UserLocation {
        city: Option<Text<1, 255>>,
        country: Option<Text<2, 2>>,
        region: Option<Text<1, 255>>,
        timezone: Option<Text<1, 255>>,
    }

    pub(super) struct McpToolParams { name: Text<1, 128>, #[schemars(flatten)] access: AccessParams }

    #[schemars(transform = typed("url"))]
    pub(super) struct McpServerParams { name: Text<1, 255>, url: HttpUrl }
}

replies! {
    #[schemars(tag = "type")]
    pub(super) enum AgentTool {
        #[schemars(rename = "agent_toolset_20260401")]
        Builtin { default_config: Access, configs: Vec<BuiltinTool> },
        McpToolset(McpToolset),
        Custom(CustomTool),
    }

    pub(super) struct BuiltinTool { r#type: Builtin, #[schemars(flatten)] config: BuiltinConfig }
}
