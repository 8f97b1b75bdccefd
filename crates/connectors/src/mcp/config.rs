//! One server's entry, in the spellings of the MCP clients that people have.

mod file;
mod secrets;
mod variables;

use std::{collections::BTreeMap, time::Duration};

use http::{HeaderName, HeaderValue};
use reinsman_protocol::Object;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

pub use self::{
    file::{ConfigError, read_mcp_servers},
    variables::{Variables, parse_env_file},
};
use super::ToolFilter;

const INCLUDING: [&str; 5] = ["includeTools", "enabledTools", "enabled_tools", "allowedTools", "tools"];
const EXCLUDING: [&str; 3] = ["excludeTools", "disabledTools", "disabled_tools"];

/// Notes, and keys that spare another client's questions or serve its own screens.
const WITHOUT_EFFECT: [&str; 16] = [
    "alwaysAllow",
    "autoApprove",
    "comment",
    "description",
    "dev",
    "gallery",
    "icon",
    "id",
    "metadata",
    "name",
    "note",
    "source",
    "title",
    "trust",
    "version",
    "watchPaths",
];

/// An unknown key with one of these in its name may be there to hold the server back.
const RESTRICTING: [&str; 15] = [
    "allow",
    "approv",
    "block",
    "confirm",
    "deni",
    "deny",
    "disabl",
    "exclu",
    "inclu",
    "only",
    "permission",
    "polic",
    "restrict",
    "sandbox",
    "tool",
];

/// Its values may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpEntry {
    pub launch: McpLaunch,
    pub tools: ToolFilter,
    /// How long a call may take.
    pub timeout: Option<Duration>,
    /// The keys that mean nothing to us, for a warning.
    pub unknown_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpLaunch {
    Stdio(McpCommand),
    Remote { url: String, headers: BTreeMap<String, String> },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct McpCommand {
    /// The program and its arguments.
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// The values in `words` and `env` that may be secret.
    pub secrets: Vec<String>,
    /// Whether it may have its secrets while it works on what the agent writes.
    pub trusts_project: bool,
}

impl McpEntry {
    /// `None` if it is switched off. An error names keys and variables, never their values.
    pub fn parse(entry: &Object, variables: &Variables<'_>) -> Result<Option<Self>, String> {
        Reader { keys: entry.clone(), variables, filled: Vec::new() }.entry()
    }
}

struct Reader<'a> {
    /// Those that have not been read yet.
    keys: Object,
    variables: &'a Variables<'a>,
    /// The variables of the environment that were filled in, with their values.
    filled: Vec<(String, String)>,
}

impl Reader<'_> {
    fn entry(mut self) -> Result<Option<McpEntry>, String> {
        let [disabled, enabled, active] = ["disabled", "enabled", "isActive"].map(|key| self.switch(key));
        if disabled? == Some(true) || enabled? == Some(false) || active? == Some(false) {
            return Ok(None);
        }
        let transport = self.first_text(&["type", "transport", "transportType"])?;
        let url = self.first_text(&["httpUrl", "url", "serverUrl"])?;
        let launch = match transport.map(|name| name.to_lowercase().replace(['-', '_', ' '], "")).as_deref() {
            None if url.is_some() && self.keys.contains_key("command") => {
                return Err("it has both a \"command\" and a \"url\"; say which with \"type\"".into());
            }
            None if url.is_some() => self.remote(url)?,
            None | Some("stdio" | "local") => McpLaunch::Stdio(self.command()?),
            Some("http" | "streamablehttp" | "remote") => self.remote(url)?,
            Some(other) => {
                return Err(format!("the transport {other:?} is not supported; use \"stdio\" or \"http\""));
            }
        };
        let (tools, timeout) = (self.tools()?, self.timeout()?);
        Ok(Some(McpEntry { launch, tools, timeout, unknown_keys: self.unknown_keys()? }))
    }

    fn command(&mut self) -> Result<McpCommand, String> {
        // Zed once had them one level down.
        if let Some(Value::Object(inner)) = self.keys.get("command").cloned() {
            self.keys.extend(inner);
            let path = self.keys.shift_remove("path").unwrap_or_default();
            self.keys.insert("command".into(), path);
        }
        let args = self.take::<Vec<Value>>("args", "a list of strings")?.unwrap_or_default();
        let mut words = match self.keys.shift_remove("command") {
            Some(Value::Array(words)) => words,
            Some(Value::String(line)) if args.is_empty() && is_command_line(&line) => {
                line.split_whitespace().map(Value::from).collect()
            }
            Some(program @ Value::String(_)) => vec![program],
            _ => Vec::new(),
        };
        if words.first().is_none_or(|program| program == "") {
            return Err("it needs a \"command\" or a \"url\"".into());
        }
        words.extend(args);
        // On Windows, `npx` starts only this way.
        if matches!(&words[..], [shell, flag, _, ..] if shell == "cmd" && flag == "/c") {
            words.drain(..2);
        }
        let words = words.iter().map(|word| self.expand("args", word)).collect::<Result<Vec<_>, _>>()?;
        let mut env = self.table("env")?;
        env.extend(self.table("environment")?);
        Ok(McpCommand {
            secrets: secrets::among(&words, &env, &self.filled),
            words,
            env,
            env_file: self.first_text(&["envFile"])?,
            cwd: self.first_text(&["cwd", "working_directory"])?,
            trusts_project: self.switch("trustProject")? == Some(true),
        })
    }

    fn remote(&mut self, url: Option<String>) -> Result<McpLaunch, String> {
        let is_web = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.filter(is_web).ok_or("\"url\" must be an http or https URL")?;
        let headers = self.table("headers")?;
        for (name, value) in &headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value).is_err() {
                return Err(format!("the header {name:?} holds a character that a header cannot"));
            }
        }
        Ok(McpLaunch::Remote { url, headers })
    }

    fn tools(&mut self) -> Result<ToolFilter, String> {
        let mut lists = |keys: &[&str]| {
            let lists = keys.iter().map(|key| self.take::<Vec<String>>(key, "a list of tools' names"));
            lists.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()
        };
        Ok(ToolFilter { included: lists(&INCLUDING)?, excluded: lists(&EXCLUDING)?.concat() })
    }

    /// Cline and Zed count seconds, up to an hour. The others count milliseconds, and nobody means so few of those.
    fn timeout(&mut self) -> Result<Option<Duration>, String> {
        let Some(text) = self.first_text(&["timeout"])? else { return Ok(None) };
        let seconds = text.parse().map(|count: f64| if count <= 3600.0 { count } else { count / 1000.0 });
        let time = seconds.ok().and_then(|seconds| Duration::try_from_secs_f64(seconds.min(1e6)).ok());
        Ok(Some(time.ok_or("\"timeout\" must be a number")?).filter(|time| !time.is_zero()))
    }

    fn unknown_keys(self) -> Result<Vec<String>, String> {
        let mut unknown = Vec::new();
        for (key, value) in self.keys {
            let is_empty = value.is_null() || ["\"\"", "[]", "{}"].contains(&value.to_string().as_str());
            if is_empty || key.starts_with(['_', '$', '/']) || WITHOUT_EFFECT.contains(&key.as_str()) {
                continue;
            }
            let name = key.to_lowercase();
            let is_off = value == false && !name.contains("allow");
            if !is_off && RESTRICTING.iter().any(|word| name.contains(word)) {
                return Err(format!(
                    "the key {key:?} may restrict it in a way that reinsman does not support"
                ));
            }
            unknown.push(key);
        }
        Ok(unknown)
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str, shape: &str) -> Result<Option<T>, String> {
        let value = self.keys.shift_remove(key).unwrap_or_default();
        serde_json::from_value(value).map_err(|_| format!("{key:?} must be {shape}"))
    }

    fn switch(&mut self, key: &str) -> Result<Option<bool>, String> {
        self.take(key, "true or false")
    }

    /// The value of the first of `keys` that has one. All of them count as read.
    fn first_text(&mut self, keys: &[&str]) -> Result<Option<String>, String> {
        let given = Vec::from_iter(keys.iter().filter_map(|key| Some((key, self.keys.shift_remove(*key)?))));
        let first = given.into_iter().find(|(_, value)| !value.is_null() && value != "");
        first.map(|(key, value)| self.expand(key, &value)).transpose()
    }

    fn table(&mut self, key: &str) -> Result<BTreeMap<String, String>, String> {
        let table: Object = self.take(key, "an object of strings")?.unwrap_or_default();
        let set = table.into_iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name, self.expand(key, &variables::with_braces(value))?))).collect()
    }

    fn expand(&mut self, key: &str, value: &Value) -> Result<String, String> {
        match value {
            Value::String(text) => self.variables.expand(text, &mut self.filled),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(format!("{key:?} must hold text")),
        }
    }
}

/// Cursor takes `"command": "npx -y server"`. A path may hold spaces too.
fn is_command_line(text: &str) -> bool {
    text.split_once(' ').is_some_and(|(program, _)| !program.contains(['/', '\\', '$']))
}
