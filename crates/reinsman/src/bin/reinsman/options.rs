//! The flags of `run` and the chat, which are one more configuration document.

use std::{
    num::NonZeroU64,
    path::{Path, PathBuf},
};

use anyhow::Result;
use reinsman::{
    Agent, Config, Error,
    harness::Intervention,
    internal::{Machine, check_sandbox, command_line_builder, read_text},
};
use reinsman_connectors::read_mcp_servers;
use reinsman_live::AgentTimes;
use serde_json::{Value, json};

use crate::{settings, terminal::hint};

#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub(crate) struct Options {
    /// Such as claude-sonnet-5-5 or ollama/qwen3; by default the best that the environment offers.
    #[arg(long, short, env = "REINSMAN_MODEL")]
    model: Option<String>,
    /// How hard the model thinks.
    #[arg(long, value_parser = ["low", "medium", "high", "xhigh", "max"])]
    effort: Option<String>,
    /// Instructions, which extend the harness's own.
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Go on with a stored session.
    #[arg(long, value_name = "ID")]
    pub resume: Option<String>,
    /// Stop after this many replies of the model to one prompt.
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroU64>,
    /// Stop once one prompt has cost this much.
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Who has a say in each call: ask, smart, a .cedar file, or a rule in plain words. Repeatable.
    #[arg(long, value_name = "SPEC")]
    interventions: Vec<String>,
    /// The guardrails of a role.
    #[arg(long, value_parser = ["planner", "generator", "evaluator"])]
    preset: Option<String>,
    /// What drives the agent: ours, Claude Code, or the ACP agent that --harness-command names.
    #[arg(long, value_name = "KIND", value_parser = ["native", "claude-code", "acp"])]
    harness: Option<String>,
    /// The harness's program and its arguments, such as "opencode acp".
    #[arg(long, value_name = "COMMAND")]
    harness_command: Option<String>,
    /// A TOML or JSON file of settings, which you trust, in place of ./reinsman.toml.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Let the agent reach a name, an address or *.example.com, on every port or on one, as in localhost:5432.
    /// Repeatable.
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,
    /// Let the agent reach PyPI, npm, crates.io and the other public package registries, and your mirrors of them.
    #[arg(long)]
    allow_registries: bool,
    /// Open a port of the sandbox on this machine's loopback. Repeatable.
    #[arg(long, value_name = "[HOSTPORT:]PORT")]
    pub publish: Vec<String>,
    /// Give the sandbox a variable, which the agent can read: yours, or one with this value. Repeatable.
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Let the agent read another directory, or with :rw change it too. Repeatable.
    #[arg(long, value_name = "DIR[:rw]")]
    add_dir: Vec<String>,
    /// Let the agent use the environment variable NAME in headers to HOST, without seeing it; with
    /// NAME@HOST+body, in bodies too. Repeatable.
    #[arg(long, value_name = "NAME@HOST")]
    secret: Vec<String>,
    /// A file of MCP servers, as Claude, Cursor, VS Code and other clients write it. Repeatable.
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    #[command(flatten)]
    machine: Machine,
}

impl Options {
    pub(crate) async fn agent(&self, data_dir: &Path) -> Result<Agent> {
        let agent = self.builder(data_dir).await?.personal_instructions().build().await?;
        check_sandbox(&agent, false).await?;
        Ok(agent)
    }

    /// The files that are merely there give the defaults, and whatever the command names goes over them.
    pub(crate) async fn builder(&self, data_dir: &Path) -> Result<reinsman::Builder> {
        let user = settings::of_user()?;
        let flags = self.flags(data_dir)?;
        let builder = command_line_builder(self.sources());
        let builder = match &self.config {
            Some(path) => builder.defaults(user).config(Config::load(path)?),
            None => builder.defaults(settings::with_project(user, &flags, data_dir).await?),
        };
        let builder = builder.config(flags).data_dir(data_dir);
        Ok(self.resume.iter().fold(builder, |builder, id| builder.session(id)))
    }

    /// The files that settings come from, besides the user's own.
    fn sources(&self) -> Vec<PathBuf> {
        let policies = self.interventions.iter().map(PathBuf::from).filter(|path| path.is_file());
        let project = Some(settings::NAME.into()).filter(|path: &PathBuf| path.exists());
        self.config.iter().chain(&self.mcp_config).cloned().chain(policies).chain(project).collect()
    }

    fn flags(&self, data_dir: &Path) -> Result<Config> {
        let interventions = self.interventions.iter().map(|spec| intervention(spec));
        let flags = document(json!({
            "model": self.model,
            "effort": self.effort,
            "system": self.system,
            "allowed_hosts": self.allow_host,
            "allow_registries": self.allow_registries.then_some(true),
            "publish": self.publish,
            "env": self.env,
            "add_dirs": self.add_dir,
            "secrets": self.secret,
            "harness": {
                "kind": self.harness,
                "command": self.harness_command,
                "limits": { "turns": self.max_turns, "cost": self.max_cost },
                "interventions": interventions.collect::<Result<Vec<_>>>()?,
                "preset": self.preset,
            },
            "machine": self.machine,
        }))?;
        self.mcp_config.iter().try_fold(flags, |flags, path| Ok(flags.merge(mcp_servers(path, data_dir)?)))
    }
}

/// Says which model was chosen and why, if none was named.
pub(crate) fn explain_model(agent: &Agent) {
    if let Some(reason) = agent.model_reason() {
        hint(&format!("Using {}, because {reason}.", agent.model()));
    }
}

/// The document that sets these keys, except those of flags that were not given.
pub(crate) fn document(mut keys: Value) -> Result<Config> {
    fn is_given(value: &mut Value) -> bool {
        if let Value::Object(keys) = value {
            keys.retain(|_, value| is_given(value));
        }
        !value.is_null() && *value != json!([])
    }
    is_given(&mut keys);
    Ok(serde_json::from_value(keys)?)
}

fn intervention(spec: &str) -> Result<Intervention> {
    Ok(match spec {
        "ask" => Intervention::Ask,
        "smart" => Intervention::Smart,
        path if path.to_lowercase().ends_with(".cedar") => Intervention::Cedar(read_text(path.as_ref())?),
        rule => Intervention::Rule(rule.to_owned()),
    })
}

/// An entry can run any command with any of the user's variables, so an agent's is not taken.
fn mcp_servers(path: &Path, data_dir: &Path) -> Result<Config> {
    let text = AgentTimes::read_unless_agents(data_dir, path, || read_text(path));
    let text = text.map_err(|why| Error::Invalid(why.to_string()))??;
    let servers =
        read_mcp_servers(&text).map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))?;
    Ok(serde_json::from_value(json!({ "mcp_servers": Value::from_iter(servers) }))?)
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let dollars = text.parse().ok().filter(|dollars: &f64| *dollars > 0.0 && dollars.is_finite());
    dollars.ok_or("expected a number above 0, such as 0.50")
}
