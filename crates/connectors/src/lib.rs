//! MCP and web tools for reinsman.
