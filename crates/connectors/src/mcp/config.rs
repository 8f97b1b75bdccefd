//! The `mcpServers` JSON that most MCP clients share.

use std::collections::BTreeMap;

use http::{HeaderName, HeaderValue};
use reinsman_protocol::Object;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// How to reach one server. Its values may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpLaunch {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Remote { url: String, headers: BTreeMap<String, String> },
}

/// It names keys and variables, never their values.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("the MCP configuration is not JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the MCP configuration has no \"mcpServers\" object")]
    NoServers,
    #[error("MCP server {server:?}: {problem}")]
    Server { server: String, problem: String },
}

/// The enabled servers in the file's order, with `${VAR}` and `${VAR:-default}` filled from `env`.
///
/// Keys beside `mcpServers` belong to whichever other program shares the file.
pub fn parse_mcp_servers(
    json: &str,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Vec<(String, McpLaunch)>, ConfigError> {
    let file: Value = serde_json::from_str(json.trim_start_matches('\u{FEFF}'))?;
    let servers = file["mcpServers"].as_object().ok_or(ConfigError::NoServers)?;
    let mut launches = Vec::new();
    for (name, entry) in servers {
        let entry = entry.as_object().cloned().ok_or_else(|| "it must be an object".to_owned());
        let launch = entry.and_then(|keys| Entry { keys, env: &env }.launch());
        let launch = launch.map_err(|problem| ConfigError::Server { server: name.clone(), problem })?;
        launches.extend(launch.map(|launch| (name.clone(), launch)));
    }
    Ok(launches)
}

/// The keys of one server that have not been read yet.
struct Entry<'a> {
    keys: Object,
    env: &'a dyn Fn(&str) -> Option<String>,
}

impl Entry<'_> {
    fn launch(mut self) -> Result<Option<McpLaunch>, String> {
        if self.take("disabled", "true or false")? == Some(true) {
            return Ok(None);
        }
        let transport = self.text("type")?.or(self.text("transport")?);
        let implied = if self.keys.contains_key("url") { "http" } else { "stdio" };
        let transport = transport.as_deref().unwrap_or(implied);
        let launch = match transport {
            "stdio" => self.stdio()?,
            "http" | "streamable-http" | "streamable_http" | "streamableHttp" => self.remote()?,
            other => {
                return Err(format!("the transport {other:?} is not supported; use \"stdio\" or \"http\""));
            }
        };
        match self.keys.keys().find(|key| *key != "description") {
            Some(key) => Err(format!("the key {key:?} is not supported with the transport {transport:?}")),
            None => Ok(Some(launch)),
        }
    }

    fn stdio(&mut self) -> Result<McpLaunch, String> {
        let command =
            self.text("command")?.filter(|it| !it.is_empty()).ok_or("it needs a \"command\" or a \"url\"")?;
        let args: Vec<String> = self.take("args", "a list of strings")?.unwrap_or_default();
        let args = args.iter().map(|arg| self.expand(arg)).collect::<Result<_, _>>()?;
        Ok(McpLaunch::Stdio { command, args, env: self.table("env")?, cwd: self.text("cwd")? })
    }

    fn remote(&mut self) -> Result<McpLaunch, String> {
        let is_web = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let url = self.text("url")?.filter(is_web).ok_or("\"url\" must be an http or https URL")?;
        let headers = self.table("headers")?;
        for (name, value) in &headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
                return Err(format!("the header {name:?} holds a character that a header cannot"));
            }
        }
        Ok(McpLaunch::Remote { url, headers })
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str, shape: &str) -> Result<Option<T>, String> {
        let value = self.keys.shift_remove(key).unwrap_or_default();
        serde_json::from_value(value).map_err(|_| format!("{key:?} must be {shape}"))
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        self.take::<String>(key, "a string")?.map(|text| self.expand(&text)).transpose()
    }

    fn table(&mut self, key: &str) -> Result<BTreeMap<String, String>, String> {
        let table: BTreeMap<String, String> = self.take(key, "an object of strings")?.unwrap_or_default();
        table.into_iter().map(|(name, value)| Ok((name, self.expand(&value)?))).collect()
    }

    /// A variable's value is not searched for further variables.
    fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            let (inside, after) = rest.split_once('}').ok_or("a \"${\" is never closed")?;
            let value = match inside.split_once(":-") {
                Some((name, default)) => {
                    (self.env)(name).filter(|it| !it.is_empty()).unwrap_or(default.into())
                }
                None => (self.env)(inside).ok_or_else(|| format!("the variable {inside:?} is not set"))?,
            };
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
    }
}
