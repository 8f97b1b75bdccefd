//! From settings and the user's own parts to an agent.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::FutureExt;
use reinsman_harness::{ContextView, Ruling};
use reinsman_live::{Live, Memory, Owner, PersonalFolders, Published, Sandbox};
use reinsman_model::Model;
use reinsman_outside::OwnHarness;
use reinsman_protocol::{
    self as protocol, Access, Builtin, Edit, EffortConfig, HarnessConfig, HarnessKind, McpServer, McpToolset,
    ModelFacts, Object, Place, Session,
};
use reinsman_runtime::{Marks, ProcessRole, Runtime};
use reinsman_sandbox::Lifetime;
use reinsman_store::{SqliteStore, Store, TenantName};
use serde_json::json;

use crate::{
    Agent, Config, Error, Result, Subject, Tool,
    agent::{Claim, Components, Hold},
    config::Document,
    event::Listeners,
    history::IMPORTED,
    machine,
    turn::SUBMIT,
};

pub(crate) const NAME: &str = "reinsman";

/// Describes an [`Agent`]. It starts with the whole harness, the built-in tools and no network.
#[derive(Default)]
#[must_use]
pub struct Builder {
    defaults: Config,
    config: Config,
    changes: Vec<Change>,
    data_dir: Option<PathBuf>,
    directory: Option<PathBuf>,
    session: Option<String>,
    tools: Vec<Tool>,
    pub(crate) owner: Owner,
    store: Option<Arc<dyn Store>>,
    pub(crate) sources: Vec<PathBuf>,
}

type Change = Box<dyn FnOnce(&mut HarnessConfig) + Send>;

impl Builder {
    /// Such as `claude-sonnet-5-5` or `ollama/qwen3`. By default, the best that the environment offers.
    pub fn model(self, name: impl Into<String>) -> Self {
        self.config(Config::of(json!({ "model": name.into() })))
    }

    /// Instructions, which extend the harness's own.
    pub fn system(self, text: impl Into<String>) -> Self {
        self.config(Config::of(json!({ "system": text.into() })))
    }

    /// Lets the sandbox and the web tools reach a name, an address or `*.example.com`, on every port or, as in
    /// `localhost:5432`, on one.
    pub fn allow_host(self, host: impl Into<String>) -> Self {
        self.config(Config::of(json!({ "allowed_hosts": [host.into()] })))
    }

    /// Opens the sandbox's `port` as `host_port` on this machine's loopback, for as long as the agent lives.
    pub fn publish(self, host_port: u16, port: u16) -> Self {
        self.config(Config::of(json!({ "publish": [format!("{host_port}:{port}")] })))
    }

    /// Gives the sandbox a variable, which the model can read.
    pub fn env(self, name: &str, value: &str) -> Self {
        self.config(Config::of(json!({ "env": [format!("{name}={value}")] })))
    }

    /// Lets the sandbox read another directory, at its real path.
    pub fn add_dir(self, path: impl AsRef<Path>) -> Self {
        self.config(Config::of(json!({ "add_dirs": [format!("{}:ro", path.as_ref().display())] })))
    }

    /// Lets the sandbox change another directory. Its changes are listed and undone with the others.
    pub fn add_writable_dir(self, path: impl AsRef<Path>) -> Self {
        self.config(Config::of(json!({ "add_dirs": [format!("{}:rw", path.as_ref().display())] })))
    }

    /// Lays a document over the settings so far.
    pub fn config(self, config: Config) -> Self {
        Self { config: self.config.merge(config), ..self }
    }

    /// Lays a document under all other settings, and under those of a [`session`](Self::session) taken up.
    pub fn defaults(self, defaults: Config) -> Self {
        Self { defaults: self.defaults.merge(defaults), ..self }
    }

    /// Changes the `harness` object, after every document has been applied.
    pub fn harness(mut self, change: impl FnOnce(&mut HarnessConfig) + Send + 'static) -> Self {
        self.changes.push(Box::new(change));
        self
    }

    /// Offers a tool of yours beside the built-in ones.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Where a new session works. By default, the current directory.
    pub fn directory(self, path: impl Into<PathBuf>) -> Self {
        Self { directory: Some(path.into()), ..self }
    }

    /// Also uses the `AGENTS.md` and the skills that this process's user keeps for all their projects.
    pub fn personal_instructions(mut self) -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        self.owner.personal =
            home.zip(machine::config_dir()).map(|(home, config)| PersonalFolders { home, config });
        self
    }

    /// Where sessions are kept. By default, `~/.local/share/reinsman`.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(path.into()), ..self }
    }

    /// Takes up a stored session, in its own directory, with this builder's settings over its model,
    /// instructions and harness. Tools, hosts, other doors, secrets and MCP servers are not stored.
    pub fn session(self, id: impl Into<String>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Uses a model of your own, under a name that `harness` may use too. It reports its own cost.
    pub fn own_model(mut self, name: &str, window_tokens: u64, model: impl Model + 'static) -> Self {
        let facts =
            ModelFacts { window_tokens, priced: true, companion: name.to_owned(), ..ModelFacts::default() };
        self.owner.models.insert(name.to_owned(), (Arc::new(model), facts));
        self.model(name)
    }

    /// Gives the loop to a harness of your own.
    pub fn own_harness(mut self, harness: impl OwnHarness + 'static) -> Self {
        self.owner.harness = Some(Arc::new(harness));
        self.config(Config::of(json!({ "harness": { "kind": HarnessKind::Own } })))
    }

    /// Keeps sessions in a store of your own, in place of SQLite in the data directory.
    pub fn store(self, store: impl Store + 'static) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Runs the built-in tools your own way, in place of our sandbox.
    pub fn sandbox(mut self, sandbox: impl Sandbox + 'static) -> Self {
        self.owner.sandbox = Some(Arc::new(sandbox));
        self
    }

    /// Keeps notes between sessions your own way, in place of `.agent/memory`.
    pub fn memory(mut self, memory: impl Memory + 'static) -> Self {
        self.owner.memory = Some(Arc::new(memory));
        self
    }

    /// Rules on each call, given its tool's name and its input. It must not block, and a panic denies.
    pub fn intervention(mut self, rule: impl Fn(&str, &Object) -> Ruling + Send + Sync + 'static) -> Self {
        self.owner.interventions.push(Arc::new(rule));
        self
    }

    /// Shrinks a conversation that has outgrown the window. On `None` the harness's own strategy does.
    pub fn context_strategy(
        mut self,
        shrink: impl Fn(&ContextView<'_>) -> Option<Edit> + Send + Sync + 'static,
    ) -> Self {
        self.owner.shrink = Some(Arc::new(shrink));
        self
    }

    /// Checks the settings and opens the store. Nothing else starts before the first turn.
    pub async fn build(self) -> Result<Agent> {
        let Self {
            defaults,
            config,
            changes,
            data_dir,
            directory,
            session,
            tools,
            mut owner,
            store,
            sources,
        } = self;
        check_tools(&tools)?;
        let data_dir = machine::data_dir(data_dir)?;
        let store = match store {
            Some(store) => store,
            None => Arc::new(SqliteStore::open(&data_dir)?),
        };
        let (mut session, kept) = match session {
            Some(id) => stored_session(&*store, &id).await?,
            None => (new_session(directory.as_deref())?, Config::default()),
        };
        let hold = Hold::take(&data_dir, session.id)?;
        let kept_kind = (kept != Config::default()).then_some(session.agent.harness.kind);
        let mut document = Config::of_session(defaults, kept, config).resolve()?;
        document.machine.sources = sources;
        let was_native = !document.harness.kind.is_outside();
        changes.into_iter().for_each(|change| change(&mut document.harness));
        if was_native && document.harness.kind.is_outside() {
            document.harness.make_way_for_outside_harness();
        }
        check_kind(document.harness.kind, kept_kind, owner.sandbox.is_some())?;
        if owner.sandbox.is_some() && !document.harness.hooks.is_empty() {
            return Err(Error::invalid("harness.hooks: they cannot run in a sandbox of your own"));
        }
        document.grant(&mut owner)?;
        if let Place::Directory(workdir) = &session.place {
            document.open_doors(&mut owner, workdir, &data_dir)?;
            document.add_mcp_servers(&mut owner, workdir);
        }
        define(&mut session.agent, &document, &tools, &owner);

        let listeners = Listeners::default();
        let mut models = document.machine.models(&data_dir)?;
        let asked = listeners.clone();
        let told = listeners.clone();
        models.progress = Some(Arc::new(move |progress| told.report(progress)));
        owner.ask = Some(Arc::new(move |host| {
            let asked = asked.clone();
            async move {
                // A background job may try a host between two turns.
                asked.has_turn().then_some(())?;
                Some(asked.ask(Subject::Host(host)).await.is_ok())
            }
            .boxed()
        }));
        let (services, _) = document.machine.open(store.clone(), models, Lifetime::EndWithProcess)?;
        owner.doors.published =
            Published::bind(document.ports()?, &services.sandboxes).map_err(Error::invalid)?;
        let mut model_reason = None;
        if document.model.is_none() {
            let choice = services.models.default_model().await;
            session.agent.model.id = choice.name;
            model_reason = Some(choice.reason);
        }
        let live = Live::new(services, owner);
        let role = ProcessRole::Holder(Marks::of_holders(&data_dir));
        let sessions = Runtime::in_role(role, store, live.clone()).sessions_of(&TenantName::default());
        sessions.check(&session.agent).map_err(Error::invalid)?;
        Ok(Agent::assemble(
            Components { tools, listeners, model_reason, ..Components::new(sessions, live) },
            session,
            Claim::Holder(hold),
        ))
    }
}

fn new_session(directory: Option<&Path>) -> Result<Session> {
    let given = directory.unwrap_or(Path::new("."));
    // The final dot makes a file an error.
    let directory = given.join(".").canonicalize();
    let directory = directory.map_err(|error| Error::invalid(format!("{}: {error}", given.display())))?;
    Ok(Session::new(protocol::Agent::new(NAME, ""), Place::Directory(directory)))
}

/// The session, and the settings that it keeps.
async fn stored_session(store: &dyn Store, id: &str) -> Result<(Session, Config)> {
    let parsed = id.parse().map_err(|why| Error::invalid(format!("{id:?}: {why}")))?;
    let session = store.session(parsed).await?.map(|stored| stored.session);
    let mut session = session.ok_or_else(|| Error::Session(format!("there is no session {id}")))?;
    if matches!(session.place, Place::DirectoryCopy(_)) {
        return Err(Error::Session(format!("{id} worked in a throw-away copy, for a sprint or an eval")));
    }
    if !matches!(session.place, Place::Directory(_)) {
        return Err(Error::Session(format!("{id} is a server's session; send to it through the API")));
    }
    if session.agent.name == IMPORTED {
        // Whoever wrote an export chooses neither the model nor the harness.
        session.agent.name = NAME.into();
        let kept = Config::of(json!({ "system": session.agent.system }));
        return Ok((session, kept));
    }
    let protocol::Agent { model, system, harness, .. } = &session.agent;
    let effort = model.effort.map(|effort| effort.level);
    let kept = json!({ "model": model.id, "effort": effort, "system": system, "harness": harness });
    Ok((session, Config::of(kept)))
}

fn define(agent: &mut protocol::Agent, document: &Document, tools: &[Tool], owner: &Owner) {
    agent.model.id = document.model.clone().unwrap_or_default();
    agent.model.effort = document.effort.map(|level| EffortConfig { level });
    agent.system = document.system.clone();
    agent.harness = document.harness.clone();
    agent
        .writable_directories
        .extend(owner.doors.directories.iter().filter(|it| it.is_writable).map(|it| it.path.clone()));
    // One that lies in another is covered by that.
    agent.writable_directories.sort_by(|one, other| Path::new(one).cmp(other.as_ref()));
    agent.writable_directories.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
    agent.mcp_servers =
        owner.mcp_servers.keys().map(|name| McpServer::Local { name: name.clone() }).collect();
    agent.tools = vec![protocol::Tool::Builtin(protocol::Toolset::default())];
    agent.tools.extend(tools.iter().map(|tool| protocol::Tool::Custom(tool.definition.clone())));
    agent.tools.extend(owner.mcp_servers.keys().map(|name| {
        let mcp_server_name = name.clone();
        let default_config = Access::default();
        protocol::Tool::Mcp(McpToolset { mcp_server_name, default_config, configs: Vec::new() })
    }));
}

fn check_kind(kind: HarnessKind, kept: Option<HarnessKind>, has_own_sandbox: bool) -> Result<()> {
    let fault = match kept {
        Some(kept) if kept != kind => format!("the session has the harness `{kept}`, and keeps it"),
        _ if kind.is_program() && has_own_sandbox => format!("`{kind}` cannot run in a sandbox of your own"),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("harness.kind: {fault}")))
}

fn check_tools(tools: &[Tool]) -> Result<()> {
    let mut names = HashSet::<&str>::from_iter(Builtin::ALL.map(Builtin::name).into_iter().chain([SUBMIT]));
    for protocol::CustomTool { name, input_schema, .. } in tools.iter().map(|tool| &tool.definition) {
        let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let fault = if !is_legal || !(1..=64).contains(&name.len()) {
            "a name has 1 to 64 ASCII letters, digits, `_` and `-`"
        } else if !names.insert(name) {
            "another tool has that name"
        } else if input_schema.get("type") != Some(&json!("object")) {
            "its input must be a struct with named fields"
        } else {
            continue;
        };
        return Err(Error::invalid(format!("the tool {name:?}: {fault}")));
    }
    Ok(())
}
