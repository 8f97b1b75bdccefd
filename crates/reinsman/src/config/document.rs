//! The keys of a configuration document, and what the runtime is given for them.

use std::{collections::BTreeMap, env, path::Path};

use reinsman_connectors::{McpEntry, Variables};
use reinsman_egress::{AllowedHost, REGISTRIES, Secret};
use reinsman_live::Owner;
use reinsman_protocol::{Effort, HarnessConfig, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::doors::Publish;
use crate::{Error, Result, machine::Machine};

/// An agent that works in a directory, and what it may reach.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "reinsman configuration")]
pub(crate) struct Document {
    /// Where an editor finds this schema.
    #[serde(rename = "$schema")]
    schema: Option<String>,
    /// Such as `claude-sonnet-5-5` or `ollama/qwen3`. By default, the best that the environment offers.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// Instructions, which extend the harness's own.
    pub system: Option<String>,
    /// The hosts that the sandbox and the web tools may reach: names, addresses or `*.example.com`, on every port or,
    /// as in `localhost:5432`, on one.
    pub allowed_hosts: Vec<String>,
    /// Also allow the public package registries, and the mirrors that your package managers are set to use.
    pub allow_registries: bool,
    /// Ports of the sandbox that you can open on this machine's loopback: `PORT`, or `"HOSTPORT:PORT"`.
    pub publish: Vec<Publish>,
    /// Variables for the sandbox, which the agent can read: `NAME=VALUE`, or `NAME` for the value that it has here.
    pub env: Vec<String>,
    /// More directories for the sandbox: `DIR` to read, or `DIR:rw` to change as well.
    pub add_dirs: Vec<String>,
    /// `NAME@HOST` lets the sandbox use the environment variable NAME in headers to HOST, without seeing it.
    /// `NAME@HOST+body` lets it do so in the bodies of requests too.
    pub secrets: Vec<String>,
    /// By name, each as in the `mcpServers` object that MCP clients share.
    pub mcp_servers: BTreeMap<String, Object>,
    /// Laid over the whole harness: a switch that is left out stays on.
    pub harness: HarnessConfig,
    pub machine: Machine,
}

impl Default for Document {
    fn default() -> Self {
        let mut harness = HarnessConfig::whole();
        harness.scripts &= cfg!(feature = "scripts");
        harness.workflows &= cfg!(feature = "scripts");
        Self {
            schema: None,
            model: None,
            effort: None,
            system: None,
            allowed_hosts: Vec::new(),
            allow_registries: false,
            publish: Vec::new(),
            env: Vec::new(),
            add_dirs: Vec::new(),
            secrets: Vec::new(),
            mcp_servers: BTreeMap::new(),
            harness,
            machine: Machine::default(),
        }
    }
}

impl Document {
    /// Adds the hosts and the secrets, with their values from the environment.
    pub(crate) fn grant(&self, owner: &mut Owner) -> Result<()> {
        for host in &self.allowed_hosts {
            host.parse::<AllowedHost>().map_err(|why| Error::invalid(format!("the host {host:?}: {why}")))?;
        }
        owner.allowed_hosts.clone_from(&self.allowed_hosts);
        owner
            .allowed_hosts
            .extend(REGISTRIES.iter().filter(|_| self.allow_registries).map(|host| host.to_string()));
        let mut bound = BTreeMap::<(&str, bool), Vec<String>>::new();
        for secret in &self.secrets {
            // What was written is not repeated: it may be the value itself.
            let (name, host) =
                secret.split_once('@').filter(|(name, _)| !name.contains('=')).ok_or_else(|| {
                    Error::invalid("a secret is NAME@HOST, with its value in the environment variable NAME")
                })?;
            let (host, in_bodies) = host.strip_suffix("+body").map_or((host, false), |host| (host, true));
            bound.entry((name, in_bodies)).or_default().push(host.to_owned());
            owner.allowed_hosts.push(host.to_owned());
        }
        for ((name, in_bodies), hosts) in bound {
            let unset = |_| Error::invalid(format!("the secret {name} is not set in the environment"));
            let secret = Secret::new(name, env::var(name).map_err(unset)?, hosts).map_err(Error::invalid)?;
            owner.secrets.push(if in_bodies { secret.in_bodies_too() } else { secret });
        }
        Ok(())
    }

    /// An entry that cannot be used does not stop the others. It fails as a server that is down does.
    pub(crate) fn add_mcp_servers(&self, owner: &mut Owner, project: &Path) {
        let variables = Variables { project, env: &|name| env::var(name).ok() };
        for (name, entry) in &self.mcp_servers {
            let Some(entry) = McpEntry::parse(entry, &variables).transpose() else { continue };
            if let Some(keys) = entry.as_ref().ok().map(|it| &it.unknown_keys).filter(|keys| !keys.is_empty())
            {
                tracing::warn!("the MCP server {name:?} has keys that reinsman does not use: {keys:?}");
            }
            owner.mcp_servers.insert(name.clone(), entry);
        }
    }
}
