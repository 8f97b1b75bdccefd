//! The binary under load, and a client of it.

use std::{path::Path, process::Stdio};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::Semaphore,
};

const KEY: &str = "a-key-for-the-benchmark";

/// Each takes a descriptor of the server's, which has few to spare beside two for each stream.
const POSTS_AT_ONCE: usize = 64;

pub(crate) struct Server {
    process: Child,
    url: String,
    client: Client,
    posting: Semaphore,
}

impl Server {
    pub(crate) async fn start(data: &Path, model: &str) -> Result<Self> {
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_reinsman"));
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data).env_clear();
        command.envs([("REINSMAN_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY), ("ANTHROPIC_BASE_URL", model)]);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(process.stdout.as_mut().context("it is piped")?).lines();
        let line = lines.next_line().await?.context("the server did not start")?;
        let url = line.split(' ').find(|word| word.starts_with("http://")).context("no address")?.to_owned();
        Ok(Self { process, url, client, posting: Semaphore::new(POSTS_AT_ONCE) })
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        Ok(self.process.kill().await?)
    }

    pub(crate) async fn get(&self, route: &str) -> Result<Response> {
        let request = self.client.get(format!("{}/v1/{route}", self.url)).bearer_auth(KEY);
        Ok(request.send().await?.error_for_status()?)
    }

    pub(crate) async fn post(&self, route: &str, body: &Value) -> Result<Value> {
        let _turn = self.posting.acquire().await?;
        let request = self.client.post(format!("{}/v1/{route}", self.url)).bearer_auth(KEY).json(body);
        Ok(request.send().await?.error_for_status()?.json().await?)
    }

    /// Their ids.
    pub(crate) async fn make_sessions(&self, count: usize) -> Result<Vec<String>> {
        let tools = json!([{ "type": "agent_toolset_20260401" }]);
        let agent = json!({ "name": "agent", "model": "claude-sonnet-4-6", "tools": tools });
        let agent = self.post("agents", &agent).await?;
        let environment = self.post("environments", &json!({ "name": "environment" })).await?;
        let session = json!({ "agent": agent["id"], "environment_id": environment["id"] });
        let make =
            async |_| Ok(self.post("sessions", &session).await?["id"].as_str().context("no id")?.to_owned());
        stream::iter(0..count).map(make).buffer_unordered(POSTS_AT_ONCE).try_collect().await
    }

    /// The most that it has had resident.
    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id().context("it ended")?))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}
