//! A tool call, from the reply that made it until the model has been given its result.

use reinsman_protocol::{
    Agent, Awaited, Builtin, Call, Decision, Entry, Event, EventId, HandId, MAIN_ENVIRONMENT, McpServer,
    Object, Permission, ScriptAnswer, ThreadId, ToolOutput, ToolUse,
};
use serde::{Deserialize, Serialize};

use super::{Script, plain_text};
use crate::text::legal_name;

#[derive(Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub id: EventId,
    /// Its id in the prompt.
    pub shown_id: String,
    pub tool: ToolUse,
    pub target: Target,
    pub stage: CallStage,
    /// The program that it brought, if it is a call of `run_script` or `run_workflow`.
    pub script: Option<Box<Script>>,
    /// Clients are shown neither the call nor its result.
    is_hidden: bool,
}

/// Who runs a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Target {
    Sandbox(Builtin),
    Web(Builtin),
    Mcp {
        server: String,
    },
    Client,
    /// One of the harness's own parts.
    Part,
    /// The outside harness that made it.
    Outside,
}

impl From<Builtin> for Target {
    fn from(tool: Builtin) -> Self {
        if tool.runs_in_sandbox() { Self::Sandbox(tool) } else { Self::Web(tool) }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum CallStage {
    Denied {
        reason: String,
    },
    AwaitingApproval,
    Allowed,
    /// `orphaned` if the brain that started it has died.
    Running {
        hand: Option<HandId>,
        orphaned: bool,
    },
    Done {
        output: ToolOutput,
        position: u64,
    },
}

impl OpenCall {
    pub(super) fn new(entry: &Entry, tool: &ToolUse, shown_id: String) -> Self {
        let target = match (&entry.event, &tool.mcp_server_name) {
            (Event::AgentCustomToolUse(_), _) => Target::Client,
            _ if tool.raw.by_outside_harness => Target::Outside,
            (_, Some(server)) => Target::Mcp { server: server.clone() },
            _ => Builtin::named(&tool.name).map_or(Target::Part, Target::from),
        };
        let stage = match tool.evaluated_permission {
            Permission::Allow => CallStage::Allowed,
            Permission::Ask => CallStage::AwaitingApproval,
            Permission::Deny => CallStage::Denied { reason: tool.raw.reason.clone().unwrap_or_default() },
        };
        Self {
            id: entry.id,
            shown_id,
            tool: tool.clone(),
            script: (target == Target::Part)
                .then(|| Script::of(tool, entry.position))
                .flatten()
                .map(Box::new),
            target,
            stage,
            is_hidden: !entry.event.is_public(),
        }
    }

    /// The name by which the model knows the tool.
    pub(crate) fn called_as(&self) -> &str {
        self.tool.raw.called_as.as_deref().unwrap_or(&self.tool.name)
    }

    pub(crate) fn is_by_script(&self) -> bool {
        self.tool.raw.script.is_some()
    }

    /// What that script is told, if it made this call and the call is done.
    pub(crate) fn answer_to(&self, script: EventId) -> Option<ScriptAnswer> {
        let number = self.tool.raw.script.filter(|made| made.script == script)?.number;
        let CallStage::Done { output, .. } = &self.stage else { return None };
        let text = plain_text(&output.content);
        Some(ScriptAnswer { number, result: if output.is_error { Err(text) } else { Ok(Some(text)) } })
    }

    /// The call as the model is shown it.
    pub(super) fn as_made(&self) -> Call {
        let mut input = self.tool.raw.written_input.as_ref().unwrap_or(&self.tool.input).clone();
        if self.tool.raw.called_through.is_some() {
            input =
                Object::from_iter([("name".into(), self.called_as().into()), ("input".into(), input.into())]);
        }
        Call::new(self.shown_id.clone(), self.shown_name(), input).with_seal(self.tool.raw.seal.clone())
    }

    /// The name that the call and its result have in the prompt.
    pub(super) fn shown_name(&self) -> String {
        legal_name(self.tool.raw.called_through.as_deref().unwrap_or(self.called_as()))
    }

    pub(super) fn confirm(&mut self, decision: Decision, message: Option<&str>) {
        if matches!(self.stage, CallStage::AwaitingApproval) {
            self.stage = match (decision, message) {
                (Decision::Allow, _) => CallStage::Allowed,
                (Decision::Deny, None) => CallStage::Denied { reason: "The user denied this call.".into() },
                (Decision::Deny, Some(why)) => {
                    CallStage::Denied { reason: format!("The user denied this call: {why}") }
                }
            };
        }
    }

    pub(super) fn orphan(&mut self) {
        if let CallStage::Running { orphaned, .. } = &mut self.stage {
            *orphaned = true;
        }
    }

    /// The name of the sandbox that it runs in, if it runs in one.
    pub(crate) fn sandbox(&self) -> &str {
        self.tool.raw.extra.as_deref().unwrap_or(MAIN_ENVIRONMENT)
    }

    /// Whether it may change what snapshots hold.
    pub(crate) fn changes_files(&self, agent: &Agent) -> bool {
        match &self.target {
            Target::Sandbox(tool) => tool.changes_files(),
            Target::Outside => Builtin::named(&self.tool.name).is_none_or(Builtin::changes_files),
            Target::Mcp { server } => agent
                .mcp_servers
                .iter()
                .any(|known| matches!(known, McpServer::Local { name } if name == server)),
            Target::Web(_) | Target::Client | Target::Part => false,
        }
    }

    /// Whether a sandbox or an MCP server has been given it.
    pub(crate) fn has_started(&self) -> bool {
        self.hand().is_some()
            || matches!((&self.target, &self.stage), (Target::Mcp { .. }, CallStage::Running { .. }))
    }

    /// Whether it may yet be started.
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.stage, CallStage::Allowed | CallStage::AwaitingApproval)
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.stage, CallStage::Done { .. })
    }

    pub(crate) fn hand(&self) -> Option<HandId> {
        match self.stage {
            CallStage::Running { hand, .. } => hand,
            _ => None,
        }
    }

    /// A worker is a client that runs the built-in tools.
    pub(crate) fn is_run_by_client(&self) -> bool {
        self.target == Target::Client || self.tool.raw.by_worker
    }

    /// What the client owes for this call, if anything.
    pub(crate) fn awaited(&self, thread: ThreadId) -> Option<Awaited> {
        let confirmation = matches!(self.stage, CallStage::AwaitingApproval);
        let result = self.is_run_by_client() && (confirmation || matches!(self.stage, CallStage::Allowed));
        let from_worker = self.tool.raw.by_worker;
        (confirmation || result).then_some(Awaited {
            call: self.id,
            thread: Some(thread),
            confirmation,
            result,
            from_worker,
        })
    }

    /// The event that gives this call its result.
    pub(crate) fn result(&self, output: ToolOutput) -> Event {
        match self.target {
            Target::Mcp { .. } => Event::AgentMcpToolResult { mcp_tool_use_id: self.id, output },
            Target::Client => Event::ToolClosed { call: self.id, output },
            _ if self.is_hidden => Event::ToolClosed { call: self.id, output },
            Target::Sandbox(_) | Target::Web(_) | Target::Part | Target::Outside => {
                Event::AgentToolResult { tool_use_id: self.id, output }
            }
        }
    }
}
