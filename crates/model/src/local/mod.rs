//! `local/…`: a GGUF model served by a `llama-server` that this process starts.

pub(crate) mod engine;
mod gguf;
mod hub;
mod server;

use std::{
    path::{Path, PathBuf},
    sync::{self, Arc},
    time::Duration,
};

use async_trait::async_trait;
use reinsman_protocol::{Delta, Prompt, Reply, lock};
use tokio::sync::Mutex;

pub(crate) use self::server::reading_progress;
use self::{hub::Repository, server::Server};
use crate::{
    Model, Progress, Result, Settings, endpoint::Endpoint, error::rejected, http::Http, name::Name,
    remote::Remote,
};

/// Apache-2.0, trained to call tools, and under 3 GB.
pub(crate) const DEFAULT_MODEL: &str = "local/unsloth/Qwen3.5-4B-GGUF:Q4_K_M";
pub(crate) const SERVER: &str = "llama-server";
pub(crate) const INSTALL: &str = "install llama.cpp (`scripts/run` in reinsman's repository does, or take \
    `brew install llama.cpp` or a release from https://github.com/ggml-org/llama.cpp) and put llama-server on PATH, \
    or set a provider's key such as ANTHROPIC_API_KEY";
pub(crate) const LOAD_TIME: Duration = Duration::from_secs(600);

/// The window to ask for. Memory is set aside for all of it, even for what the model cannot use.
pub(crate) fn window(settings: &Settings, trained: Option<u64>) -> u64 {
    let usual = engine::USUAL_WINDOW.min(trained.unwrap_or(u64::MAX));
    settings.local.context_tokens.map_or(usual, u64::from)
}

pub(crate) struct Local {
    name: Name,
    origin: Origin,
    http: Arc<Http>,
    state: Mutex<State>,
    /// From the model's file, and then from its server.
    window: sync::Mutex<Option<u64>>,
}

/// It outlives a cancelled wait, so that the next one does not start over.
#[derive(Default)]
struct State {
    server: Option<Server>,
    loaded: Option<Arc<Loaded>>,
}

/// A server that has loaded the model.
pub(crate) struct Loaded {
    remote: Remote,
    window: u64,
    shows_tools: bool,
}

#[async_trait]
impl Model for Local {
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply> {
        let loaded = Box::pin(self.ready()).await?;
        if !prompt.tools.is_empty() && !loaded.shows_tools {
            return Err(rejected(format!(
                "the chat template of {} has no place for tools, so the model would never see them: choose a model \
                 that was trained to call tools, or give --chat-template a Jinja template that lists `tools`",
                self.name
            )));
        }
        engine::reply(&loaded.remote, loaded.window, prompt, on_delta).await
    }
}

impl Local {
    pub(crate) fn new(name: Name, http: Arc<Http>) -> Result<Self> {
        Ok(Self {
            origin: Origin::parse(&name.id)?,
            name,
            http,
            state: Default::default(),
            window: Default::default(),
        })
    }

    pub(crate) fn has_server(&self) -> bool {
        self.state.try_lock().map_or(true, |state| state.server.is_some())
    }

    /// `None` until the model's file has been read.
    pub(crate) fn window(&self) -> Option<u64> {
        *lock(&self.window)
    }

    /// Learns the window from the model's file, if that is on disk.
    pub(crate) async fn inquire(&self) {
        let settings = &self.http.settings;
        let file = match &self.origin {
            _ if self.window().is_some() => return,
            Origin::File(path) => existing(path, settings).ok(),
            Origin::Either(path, _) if path.is_file() => Some(path.clone()),
            Origin::Either(_, repository) | Origin::Hub(repository) => repository.downloaded(settings),
        };
        if let Some(file) = file
            && let Some(trained) = trained_window(file).await
        {
            lock(&self.window).get_or_insert(window(settings, Some(trained)).min(trained));
        }
    }

    /// Starts the server if it is not running, and waits until it answers.
    pub(crate) async fn ready(&self) -> Result<Arc<Loaded>> {
        let http = &self.http;
        let State { server, loaded } = &mut *self.state.lock().await;
        if server.as_mut().is_some_and(Server::has_ended) {
            *server = None;
            *loaded = None;
        }
        if let Some(loaded) = loaded {
            return Ok(loaded.clone());
        }
        let server = match server {
            Some(server) => server,
            None => server.insert(self.start().await?),
        };
        server.loaded(http).await?;
        let endpoint = Endpoint::own(server.url.clone(), &server.key)?;
        let window = server.window(http, &endpoint).await;
        *lock(&self.window) = Some(window);
        let shows_tools = server::shows_tools(http, &endpoint).await;
        let remote = Remote::new(self.name.clone(), endpoint, http).await?;
        http.settings.report(Progress::Ready { model: self.name.to_string() });
        Ok(loaded.insert(Arc::new(Loaded { remote, window, shows_tools })).clone())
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
        let window = window(settings, trained_window(file.clone()).await);
        Server::start(&program, &file, window, settings).await
    }
}

async fn trained_window(file: PathBuf) -> Option<u64> {
    reinsman_task::spawn_blocking(move || gguf::trained_window(&file)).await.ok()?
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
