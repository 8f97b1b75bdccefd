//! An agent: one session, held by this process.

mod going_back;

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, atomic::AtomicU64},
};

use reinsman_live::Live;
use reinsman_protocol::{Session, SessionId};
use reinsman_runtime::{Mark, Sessions};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{runtime::Handle, sync::mpsc};
use tokio_util::sync::CancellationToken;

use crate::{
    Answer, Builder, Error, Prompt, Result, Tool, Turn,
    event::Listeners,
    lock,
    turn::{Client, Opening, Steering},
};

/// A conversation with a model that works in a directory, in a sandbox. Clones are the same agent.
///
/// Every step is on disk before it takes effect, so another process can take the session up with
/// [`Builder::session`] and [`resume`](Self::resume), however this one ended. Turns run one at a time.
#[derive(Clone)]
pub struct Agent(Arc<Shared>);

struct Shared {
    components: Arc<Components>,
    /// The definition that the next turn runs with.
    session: Mutex<Session>,
    /// Locked by the turn under way. `None` once closed.
    hold: tokio::sync::Mutex<Option<Claim>>,
    /// The parent of every unfinished turn's token.
    cancel: Mutex<CancellationToken>,
    tokio: Handle,
}

pub(crate) struct Components {
    pub sessions: Sessions,
    pub live: Arc<Live>,
    pub tools: Vec<Tool>,
    pub listeners: Listeners,
    pub model_reason: Option<String>,
    pub steering: Steering,
    /// How much of the log its turns have told of.
    pub seen: AtomicU64,
}

impl Components {
    pub(crate) fn new(sessions: Sessions, live: Arc<Live>) -> Self {
        let (tools, listeners, model_reason, steering, seen) = Default::default();
        Self { sessions, live, tools, listeners, model_reason, steering, seen }
    }

    /// Refuses a guest what only the session's holder can do.
    pub(crate) fn check_holder(&self, deed: &str) -> Result<()> {
        match self.sessions.is_guest() {
            true => Err(Error::Session(format!("only the process that holds the session can {deed}"))),
            false => Ok(()),
        }
    }
}

impl Agent {
    /// An agent in the current directory, with the best model that the environment offers. It reads no file of
    /// settings.
    pub async fn new() -> Result<Self> {
        Self::builder().build().await
    }

    /// An agent with settings, tools or parts of your own.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Sends a message, and works until the model has answered it.
    pub fn run(&self, prompt: impl Into<Prompt>) -> Turn<Answer> {
        self.untyped(Opening::Message(prompt.into()))
    }

    /// Like [`run`](Self::run), but the answer is a `T` that fits its schema. The model has three attempts.
    pub fn run_as<T: DeserializeOwned + JsonSchema + Send + 'static>(
        &self,
        prompt: impl Into<Prompt>,
    ) -> Turn<T> {
        let opening = Opening::Message(prompt.into());
        self.start(|client| client.typed(opening))
    }

    /// Like [`run_as`](Self::run_as), with a JSON Schema in place of a type. The answer tells what the turn used.
    pub fn run_with_schema(&self, prompt: impl Into<Prompt>, schema: Value) -> Turn<(Value, Answer)> {
        let opening = Opening::Message(prompt.into());
        self.start(|client| client.with_schema(opening, schema))
    }

    /// Adds a message to the turn under way, for the model's next request. With no such turn, nothing is sent and
    /// this is `false`.
    pub async fn steer(&self, prompt: impl Into<Prompt>) -> Result<bool> {
        self.0.components.steering.send(prompt.into()).await
    }

    /// Finishes the last turn, whatever stopped it. If it was finished, this is its answer.
    pub fn resume(&self) -> Turn<Answer> {
        self.untyped(Opening::Resume)
    }

    /// Like [`resume`](Self::resume), for a turn that [`run_as`](Self::run_as) began.
    pub fn resume_as<T: DeserializeOwned + JsonSchema + Send + 'static>(&self) -> Turn<T> {
        self.start(|client| client.typed(Opening::Resume))
    }

    /// Like [`resume`](Self::resume), for a turn that [`run_with_schema`](Self::run_with_schema) began.
    pub fn resume_with_schema(&self, schema: Value) -> Turn<(Value, Answer)> {
        self.start(|client| client.with_schema(Opening::Resume, schema))
    }

    /// Replaces the conversation so far by a summary. The log keeps all of it.
    pub fn compact(&self) -> Turn<Answer> {
        if lock(&self.0.session).agent.harness.kind.is_outside() {
            return self.start(|_| async { Err(Error::invalid("this harness compacts for itself")) });
        }
        self.untyped(Opening::Compact)
    }

    /// Interrupts the turns that have been started. It is safe from any thread, and any number of times.
    pub fn cancel(&self) {
        std::mem::take(&mut *lock(&self.0.cancel)).cancel();
    }

    /// Cancels, ends the sandbox and the MCP servers, and lets another agent take the session up.
    ///
    /// Dropping the last clone does the same in the background.
    pub async fn close(&self) {
        self.cancel();
        if let Some(Claim::Holder(hold)) = self.0.hold.lock().await.take() {
            hold.release(&self.0.components).await;
        }
    }

    /// What [`Builder::session`] and `reinsman run --resume` take. It is stored with the first message.
    pub fn session_id(&self) -> String {
        lock(&self.0.session).id.to_string()
    }

    /// The model of the next turn.
    pub fn model(&self) -> String {
        lock(&self.0.session).agent.model.id.clone()
    }

    /// Why the first model was chosen, if none was named.
    pub fn model_reason(&self) -> Option<&str> {
        self.0.components.model_reason.as_deref()
    }

    /// Goes on with another model from the next turn.
    pub fn set_model(&self, name: impl Into<String>) -> Result<()> {
        self.0.components.check_holder("change its model")?;
        let mut session = lock(&self.0.session);
        let mut changed = session.agent.clone();
        changed.model.id = name.into();
        self.0.components.sessions.check(&changed).map_err(Error::invalid)?;
        session.agent = changed;
        Ok(())
    }

    pub(crate) fn assemble(components: Components, session: Session, hold: Claim) -> Self {
        Self(Arc::new(Shared {
            components: Arc::new(components),
            session: Mutex::new(session),
            hold: Some(hold).into(),
            cancel: Mutex::default(),
            tokio: Handle::current(),
        }))
    }

    pub(crate) fn untyped(&self, opening: Opening) -> Turn<Answer> {
        self.start(|client| client.untyped(opening))
    }

    fn start<T: Send + 'static, Work: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Client) -> Work + Send + 'static,
    ) -> Turn<T> {
        self.spawn(|components, session, cancel| work(Client::new(components, session, cancel)))
    }

    /// What the agent works with, and the definition that its next turn runs with.
    pub(crate) fn components(&self) -> (Arc<Components>, Session) {
        (self.0.components.clone(), lock(&self.0.session).clone())
    }

    /// Runs `work` as a turn, once the turns before it are over.
    pub(crate) fn spawn<T: Send + 'static, Work: Future<Output = Result<T>> + Send>(
        &self,
        work: impl FnOnce(Arc<Components>, Session, CancellationToken) -> Work + Send + 'static,
    ) -> Turn<T> {
        let shared = self.0.clone();
        let cancel = lock(&self.0.cancel).child_token();
        let (sender, events) = mpsc::unbounded_channel();
        let ((components, session), token) = (self.components(), cancel.clone());
        let task = self.0.tokio.spawn(async move {
            let hold = shared.hold.lock().await;
            hold.as_ref().ok_or_else(|| Error::Session("the agent is closed".into()))?;
            shared.components.listeners.set(Some(sender));
            let done = work(components, session, token).await;
            shared.components.steering.close().await;
            shared.components.listeners.set(None);
            done
        });
        Turn::new(events, task, cancel)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(Claim::Holder(hold)) = self.hold.get_mut().take() {
            let components = self.components.clone();
            self.tokio.spawn(async move { hold.release(&components).await });
        }
    }
}

/// What an agent is to its session.
pub(crate) enum Claim {
    Holder(Hold),
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Guest {
        _mark: Option<Mark>,
    },
}

/// Being the only one that drives a session. The lease does not say that: it is given up while a person or a tool is awaited.
pub(crate) struct Hold {
    session: SessionId,
    path: PathBuf,
    file: File,
}

impl Hold {
    pub(crate) fn take(data_dir: &Path, session: SessionId) -> Result<Self> {
        let holds = data_dir.join("holds");
        let failed = |error| Error::Store(format!("store: {}: {error}", holds.display()));
        fs::create_dir_all(&holds).map_err(failed)?;
        let path = holds.join(session.to_string());
        loop {
            let file = File::create(&path).map_err(failed)?;
            match file.try_lock() {
                // Its last holder removed it after we had opened it.
                Ok(()) if file.metadata().map_err(failed)?.nlink() == 0 => {}
                Ok(()) => return Ok(Self { session, path, file }),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) => {
                    let problem = format!(
                        "{session} is in use by another process or agent; end that one first, or join it with `reinsman attach`"
                    );
                    return Err(Error::Session(problem));
                }
            }
        }
    }

    async fn release(self, components: &Components) {
        components.live.close().await;
        if let Ok(session) = components.sessions.get(self.session).await {
            session.let_go().await;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
        // Closing is not enough while a child of another thread is between fork and exec.
        self.file.unlock().ok();
    }
}
