//! `local/…`: a GGUF model served by a `llama-server` that this process starts.

mod hub;
mod server;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use reinsman_protocol::{Delta, Prompt, Reply};
use tokio::sync::Mutex;

use self::{hub::Repository, server::Server};
use crate::{
    Model, Progress, Result, Settings, endpoint::Endpoint, error::rejected, http::Http, name::Name,
    remote::Remote,
};

/// Apache-2.0, trained to call tools, and under 3 GB.
pub(crate) const DEFAULT_MODEL: &str = "local/unsloth/Qwen3.5-4B-GGUF:Q4_K_M";
pub(crate) const SERVER: &str = "llama-server";
pub(crate) const INSTALL: &str = "install llama.cpp (`conda install -c conda-forge llama.cpp`, `brew install \
    llama.cpp`, or a release from https://github.com/ggml-org/llama.cpp) and put llama-server on PATH, or set a \
    provider's key such as ANTHROPIC_API_KEY";

pub(crate) fn context_tokens(settings: &Settings) -> u32 {
    settings.local.context_tokens.unwrap_or(32_768)
}

pub(crate) struct Local {
    name: Name,
    origin: Origin,
    http: Arc<Http>,
    state: Mutex<State>,
}

/// It outlives a cancelled wait, so that the next one does not start over.
#[derive(Default)]
struct State {
    server: Option<Server>,
    /// Set once the server has loaded the model.
    remote: Option<Arc<Remote>>,
}

#[async_trait]
impl Model for Local {
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply> {
        Box::pin(self.ready()).await?.reply(prompt, on_delta).await
    }
}

impl Local {
    pub(crate) fn new(name: Name, http: Arc<Http>) -> Result<Self> {
        Ok(Self { origin: Origin::parse(&name.id)?, name, http, state: Mutex::default() })
    }

    /// Starts the server if it is not running, and waits until it answers.
    pub(crate) async fn ready(&self) -> Result<Arc<Remote>> {
        let settings = &self.http.settings;
        let State { server, remote } = &mut *self.state.lock().await;
        if server.as_mut().is_some_and(Server::has_ended) {
            (*server, *remote) = (None, None);
        }
        if let Some(remote) = remote {
            return Ok(remote.clone());
        }
        let server = match server {
            Some(server) => server,
            None => server.insert(self.start().await?),
        };
        server.loaded(&self.http).await?;
        settings.report(Progress::Ready { model: self.name.to_string() });
        let endpoint = Endpoint::own(server.url.clone(), &server.key)?;
        Ok(remote.insert(Arc::new(Remote::new(self.name.clone(), endpoint, &self.http).await?)).clone())
    }

    async fn start(&self) -> Result<Server> {
        let settings = &self.http.settings;
        // Looked for first, so that nobody downloads gigabytes to learn this.
        let program = settings.program(SERVER).ok_or_else(|| {
            rejected(format!("{} needs {SERVER}, which is not installed: {INSTALL}", self.name))
        })?;
        let file = match &self.origin {
            Origin::File(path) => existing(path, settings)?,
            Origin::Either(path, _) if path.is_file() => path.clone(),
            Origin::Either(_, repository) | Origin::Hub(repository) => repository.fetch(&self.http).await?,
        };
        settings.report(Progress::Starting { model: self.name.to_string() });
        Server::start(&program, &file, settings).await
    }
}

fn existing(path: &Path, settings: &Settings) -> Result<PathBuf> {
    // No shell expands a tilde that follows `local/`.
    let path = match (path.strip_prefix("~"), settings.var("HOME")) {
        (Ok(rest), Some(home)) => Path::new(home).join(rest),
        _ => path.to_owned(),
    };
    if !path.is_file() {
        let path = path.display();
        return Err(rejected(format!(
            "there is no file {path} (an absolute path is written local//path/to.gguf)"
        )));
    }
    Ok(path)
}

pub(crate) enum Origin {
    File(PathBuf),
    Hub(Repository),
    /// `a/b/c.gguf` is a file if there is one.
    Either(PathBuf, Repository),
}

impl Origin {
    pub(crate) fn parse(id: &str) -> Result<Self> {
        match (Repository::parse(id), is_gguf(id)) {
            (Some(repository), true) => Ok(Self::Either(id.into(), repository)),
            (Some(repository), false) => Ok(Self::Hub(repository)),
            (None, gguf) if gguf || id.starts_with(['/', '.', '~']) => Ok(Self::File(id.into())),
            (None, _) => Err(rejected(format!(
                "unknown local model {id:?}: after local/ comes the path of a GGUF file, or a Hugging Face name \
                 (ORG/REPO, ORG/REPO:QUANT or ORG/REPO/FILE.gguf)"
            ))),
        }
    }
}

fn is_gguf(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gguf")
}
