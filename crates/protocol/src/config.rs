//! The `harness` object: the same keys in the API, in `reinsman.toml` and in the library.

mod context;
mod hooks;
mod outside;
mod parts;
mod subagents;

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{context::*, hooks::*, outside::*, parts::*, subagents::*};
use crate::{Action, Builtin};

/// Each part of the harness is a switch here. The default has context management and snapshots, and nothing else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HarnessConfig {
    pub kind: HarnessKind,
    /// The program of an `acp` harness, or the one to run in place of `claude`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandLine>,
    /// Variables for that program. They are stored and the agent can read them, so they are no place for secrets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    pub limits: Limits,
    /// The most tokens that one reply may have, in place of the model's own limit. One that reaches it is continued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_tokens: Option<NonZeroU64>,
    pub retry: Retry,
    pub context: ContextConfig,
    /// Begin the system prompt with a short contract on how to work.
    pub contract: bool,
    /// Offer `todo_write`, and keep the list in view.
    pub todos: bool,
    /// Tell the model of its sandbox, the date, git and `AGENTS.md`.
    pub environment: bool,
    /// Nudge a model that repeats itself, then stop it.
    pub repetition: bool,
    /// List the project's and the user's skills.
    pub skills: bool,
    /// Recall notes from `.agent/memory` each turn, and add to them afterwards.
    pub memory: bool,
    /// Offer `subagent`.
    pub subagents: Option<Subagents>,
    /// Offer `run_script`, with which the model calls its tools from JavaScript.
    pub scripts: bool,
    /// Offer `run_workflow`, with which the model starts many agents from JavaScript. `multiagent` can do so too.
    pub workflows: bool,
    /// A second model, of any provider, that the agent can consult with `advisor`. It is shown the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advisor: Option<String>,
    /// Asked about each call, in order.
    pub interventions: Vec<Intervention>,
    pub guardrails: Guardrails,
    /// Commands that run in the sandbox at set points of a turn, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// A role's guardrails, on top of those above. An agent with one may not delegate.
    pub preset: Option<Preset>,
    /// Tried in order, for the rest of the turn, when the model cannot be reached.
    pub fallback_models: Vec<String>,
    /// The model for side work: summaries, judging calls, memory. By default a small one of the same provider.
    pub companion_model: Option<String>,
    /// Go idle at these points until the session is resumed.
    pub pause_after: Vec<PausePoint>,
    /// Snapshot the files after each change, for fork and rewind.
    pub snapshots: bool,
}

impl Default for HarnessConfig {
    fn default() -> Self {
        Self {
            kind: HarnessKind::Native,
            command: None,
            env: BTreeMap::new(),
            limits: Limits::default(),
            reply_tokens: None,
            retry: Retry::default(),
            context: ContextConfig::default(),
            contract: false,
            todos: false,
            environment: false,
            repetition: false,
            skills: false,
            memory: false,
            subagents: None,
            scripts: false,
            workflows: false,
            advisor: None,
            interventions: Vec::new(),
            guardrails: Guardrails::default(),
            hooks: Vec::new(),
            preset: None,
            fallback_models: Vec::new(),
            companion_model: None,
            pause_after: Vec::new(),
            snapshots: true,
        }
    }
}

impl HarnessConfig {
    /// The whole harness, as `run` and the library start with.
    pub fn whole() -> Self {
        Self {
            contract: true,
            todos: true,
            environment: true,
            repetition: true,
            skills: true,
            memory: true,
            subagents: Some(Subagents::default()),
            scripts: true,
            workflows: true,
            ..Self::default()
        }
    }

    #[doc(hidden)]
    pub fn offers_subagents(&self) -> bool {
        self.preset.is_none() && self.subagents.as_ref().is_some_and(|it| it.depth > 0)
    }

    /// A workflow's agents are subagents by another name, so it has none where those are forbidden.
    #[doc(hidden)]
    pub fn offers_workflows(&self) -> bool {
        let is_blocked = self.guardrails.blocked_tools.iter().any(|tool| tool == Subagents::TOOL);
        let is_forbidden = is_blocked || self.subagents.as_ref().is_some_and(|it| it.depth == 0);
        self.workflows && self.preset.is_none() && !is_forbidden
    }

    /// The models that it names beside the agent's own, each with its key.
    #[doc(hidden)]
    pub fn other_models(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let for_subagents = match self.subagents.as_ref().map(|subagents| &subagents.model) {
            Some(Axis::Fixed(model)) => std::slice::from_ref(model),
            Some(Axis::Choice(models)) => models,
            _ => &[],
        };
        let fallbacks = self.fallback_models.iter().map(|model| ("harness.fallback_models", model));
        let companion = self.companion_model.iter().map(|model| ("harness.companion_model", model));
        let advisor = self.advisor.iter().map(|model| ("harness.advisor", model));
        let for_subagents = for_subagents.iter().map(|model| ("harness.subagents.model", model));
        fallbacks.chain(companion).chain(advisor).chain(for_subagents)
    }

    /// Switches off the parts of [`whole`](Self::whole) for which an outside harness has its own.
    #[doc(hidden)]
    pub fn make_way_for_outside_harness(&mut self) {
        self.contract = false;
        self.todos = false;
        self.memory = false;
        self.subagents = None;
        self.scripts = false;
        self.workflows = false;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intervention {
    /// A person approves each call.
    Ask,
    /// A model passes the harmless calls and asks a person about the rest.
    Smart,
    /// A model holds each call against this rule in plain words.
    Rule(String),
    /// A call is denied unless these Cedar policies permit it.
    Cedar(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preset {
    /// No `bash`, `write` or `edit`.
    Planner,
    /// Dangerous commands and paths outside the working directory are blocked.
    Generator,
    /// No `write` or `edit`.
    Evaluator,
}

impl Preset {
    #[doc(hidden)]
    pub fn allows(self, tool: Builtin) -> bool {
        match self {
            Self::Planner => !tool.changes_files(),
            Self::Generator => true,
            Self::Evaluator => tool.action() != Action::WritesFile,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PausePoint {
    /// After a reply that makes calls, before any of them runs.
    Model,
    /// After a reply's calls, before the model sees their results.
    Tools,
}

/// Caps on one user turn, checked before each model request. Subagents count towards them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Model replies.
    pub turns: Option<NonZeroU64>,
    pub total_tokens: Option<NonZeroU64>,
    pub output_tokens: Option<NonZeroU64>,
    /// US dollars at the provider's list price.
    pub cost: Option<f64>,
}

/// How a failed model request is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retry {
    /// The first one included.
    pub attempts: NonZeroU32,
    /// The first wait, which doubles each time.
    pub initial_ms: u32,
    /// The longest wait, unless the provider asks for more.
    pub max_ms: u32,
    /// The silence that ends a stream.
    pub stall_ms: NonZeroU32,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: const { NonZeroU32::new(6).unwrap() },
            initial_ms: 4_000,
            max_ms: 240_000,
            stall_ms: const { NonZeroU32::new(300_000).unwrap() },
        }
    }
}

/// Checks on a call before it runs. They are advice: the sandbox is the boundary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Guardrails {
    pub action: GuardrailAction,
    pub blocked_tools: Vec<String>,
    /// Catch commands such as deleting the home directory or piping into a shell.
    pub dangerous_bash: bool,
    /// Catch keys and tokens in a call's input and output.
    pub secrets: bool,
    /// The only directories that calls may name; a relative one is under the working directory.
    pub paths: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GuardrailAction {
    /// The call runs, and the model is told what was found.
    Warn,
    /// The call does not run, and the model gets an error result.
    #[default]
    Block,
}
