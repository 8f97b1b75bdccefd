//! `ollama/…`: a model of a running Ollama, loaded with a window that we choose and then check.
//!
//! Ollama's Chat Completions route cannot set the window, and drops the start of a conversation that overflows it.
//! So that route is only for a server that does not describe the model, and for models in Ollama's cloud.

mod description;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use reinsman_protocol::{Delta, Finish, ModelError, ModelErrorKind, Prompt, Reply, ReplyPart};
use tokio::{
    sync::{Notify, OnceCell},
    time::{Instant, timeout},
};

pub(crate) use self::description::{Description, chosen_window};
use crate::{
    Model, OnDelta, Progress, Result, dialect,
    endpoint::Endpoint,
    http::Http,
    local::{LOAD_TIME, engine},
    name::Name,
    query,
    remote::Remote,
};

/// For a question about a model. Ollama answers slowly while it loads another.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_REPORT: Duration = Duration::from_secs(3);
const LATER_REPORTS: Duration = Duration::from_secs(15);

pub(crate) struct Ollama {
    name: Name,
    http: Arc<Http>,
    endpoint: Endpoint,
    chat_completions: Remote,
    /// Set once a server that does not describe the model has replied, so that it is not asked again.
    is_imitation: AtomicBool,
    described: OnceCell<Described>,
}

struct Described {
    description: Description,
    remote: Remote,
    /// What was asked for, until Ollama has said what it loaded.
    window: AtomicU64,
}

#[async_trait]
impl Model for Ollama {
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply> {
        match self.describe(PATIENCE).await.map_err(|error| self.explain(error))? {
            Some(model) if model.description.is_hosted => model.remote.reply(prompt, on_delta).await,
            Some(model) => {
                self.load(model).await.map_err(|error| self.explain(error))?;
                check_for_lost_call(prompt, self.reply_with_progress(model, prompt, on_delta).await?)
            }
            None => {
                let reply = self.chat_completions.reply(prompt, on_delta).await?;
                self.is_imitation.store(true, Relaxed);
                Ok(reply)
            }
        }
    }
}

impl Ollama {
    pub(crate) async fn new(name: Name, http: Arc<Http>) -> Result<Self> {
        let endpoint = Endpoint::of(name.provider, &http.settings).await?;
        let chat_completions = Remote::new(name.clone(), endpoint.clone(), &http).await?;
        Ok(Self {
            name,
            http,
            endpoint,
            chat_completions,
            is_imitation: Default::default(),
            described: Default::default(),
        })
    }

    /// `None` until Ollama has described the model.
    pub(crate) fn window(&self) -> Option<u64> {
        Some(self.described.get()?.window.load(Relaxed))
    }

    /// Learns the window, and loads nothing. A failure is left for the first request to report.
    pub(crate) async fn inquire(&self) {
        _ = self.describe(query::BRIEFLY).await;
    }

    async fn describe(&self, patience: Duration) -> Result<Option<&Described>> {
        if self.described.initialized() || self.is_imitation.load(Relaxed) {
            return Ok(self.described.get());
        }
        let Some(description) = Description::of(&self.name.id, &self.http, patience).await? else {
            return Ok(None);
        };
        let dialect = match description.is_hosted {
            true => dialect::of(self.name.provider),
            false => dialect::ollama(description.has("vision").unwrap_or(true)),
        };
        let remote = Remote::new(self.name.clone(), self.endpoint.clone(), &self.http).await?;
        let remote = remote.speaking(dialect, |entry| {
            entry.window = description.window;
            entry.top_effort.take_if(|_| description.has("thinking") != Some(true));
        });
        let described = Described { window: description.window.into(), description, remote };
        Ok(Some(self.described.get_or_init(async || described).await))
    }

    /// Ollama unloads a model that is idle, and another client may have loaded it with another window.
    async fn load(&self, model: &Described) -> Result<()> {
        let Self { name, http, endpoint, .. } = self;
        let loaded_window = || description::loaded_window(&name.id, http, endpoint, PATIENCE);
        if loaded_window().await == Some(model.window.load(Relaxed)) {
            return Ok(());
        }
        http.settings.report(Progress::Starting { model: name.to_string() });
        let asked = model.description.window;
        let request = dialect::ollama_load_request(&name.id, asked);
        query::ask(http, endpoint, &["api", "chat"], Some(&request), LOAD_TIME).await.map_err(
            |unanswered| {
                let mut error = ModelError::from(unanswered);
                if error.message.contains("memory") {
                    error.kind = ModelErrorKind::Rejected;
                    error.message += &format!(" (a --context-tokens under {asked} needs less)");
                }
                error
            },
        )?;
        model.window.store(loaded_window().await.map_or(asked, |loaded| loaded.min(asked)), Relaxed);
        http.settings.report(Progress::Ready { model: name.to_string() });
        Ok(())
    }

    /// Ollama says nothing while it reads a prompt, nor while the model writes a call.
    async fn reply_with_progress(
        &self,
        model: &Described,
        prompt: &Prompt,
        on_delta: &mut OnDelta<'_>,
    ) -> Result<Reply> {
        let heard = Notify::new();
        let mut on_delta = |delta: Delta<'_>| {
            heard.notify_one();
            on_delta(delta);
        };
        let report_silence = async {
            let began = Instant::now();
            let mut pause = FIRST_REPORT;
            while timeout(pause, heard.notified()).await.is_err() {
                self.http
                    .settings
                    .report(Progress::Waiting { model: self.name.to_string(), waited: began.elapsed() });
                pause = LATER_REPORTS;
            }
            std::future::pending().await
        };
        tokio::select! {
            reply = engine::reply(&model.remote, model.window.load(Relaxed), prompt, &mut on_delta) => reply,
            never = report_silence => never,
        }
    }

    fn explain(&self, error: ModelError) -> ModelError {
        self.chat_completions.explain(error)
    }
}

/// Ollama throws away a call that it cannot parse, or that names no tool, and reports a reply that went well.
fn check_for_lost_call(prompt: &Prompt, reply: Reply) -> Result<Reply> {
    /// A reply that is truly empty still counts its end and some white space.
    const EMPTY_REPLY_TOKENS: u64 = 4;
    let is_blank = |part: &ReplyPart| matches!(part, ReplyPart::Text(text) if text.trim().is_empty());
    let tokens = reply.usage.output_tokens;
    let is_lost =
        reply.finish == Finish::Complete && tokens > EMPTY_REPLY_TOKENS && reply.parts.iter().all(is_blank);
    if !is_lost || prompt.tools.is_empty() {
        return Ok(reply);
    }
    let message = format!("the model wrote {tokens} tokens of a call that Ollama could not read");
    let mut error = ModelError::new(ModelErrorKind::MalformedCall, message);
    error.usage = reply.usage;
    error.cost = reply.cost;
    Err(error)
}
