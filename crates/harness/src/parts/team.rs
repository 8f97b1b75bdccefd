//! A coordinator and its team: threads as for subagents, but they last, and answer with messages.

mod reports;
mod waiting;

use reinsman_protocol::{Agent, SharedContext, ThreadId, ToolOutput, ToolSpec, ToolUse};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::reports::{is_submission, report};
use super::subagents::{send, spawn, thread_of};
use crate::{
    decide::Next,
    part::{At, Part},
    state::OpenCall,
    toolbox::tool_spec,
};

const LIST: &str = "list_agents";
const CREATE: &str = "create_agent";
const SEND: &str = "send_to_agent";

#[derive(Serialize, Deserialize)]
pub(super) struct Team;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    message: String,
    agent: Option<String>,
    thread_id: Option<ThreadId>,
    instructions: Option<String>,
}

/// Clients see a team's messages, not the calls that send them.
pub(crate) fn is_own(tool: &str) -> bool {
    [LIST, CREATE, SEND].contains(&tool) || starts_no_work(tool)
}

/// These do nothing that the end of a turn would not, so nobody need approve them.
pub(super) fn starts_no_work(tool: &str) -> bool {
    [waiting::WAIT, reports::SEND, reports::SUBMIT].contains(&tool)
}

impl Part for Team {
    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        let leading = is_coordinator(at).then(|| coordinators_tools(at));
        leading.into_iter().chain(reports::coordinator(at).map(|_| reports::tools())).flatten().collect()
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        match call.tool.name.as_str() {
            reports::SEND | reports::SUBMIT => reports::run(at, call),
            _ if !is_coordinator(at) => None,
            LIST => Some(at.answer(call, [], ToolOutput::text(list(at)))),
            // With a task, it has become a call of `send_to_agent`.
            CREATE => Some(at.answer(call, [], ToolOutput::error("harness: missing field `task`"))),
            SEND => Some(at.with_input(call, |input| send_work(at, call, input))),
            waiting::WAIT => Some(at.with_input(call, |input| waiting::run(at, call, input))),
            _ => None,
        }
    }
}

fn is_coordinator(at: At<'_>) -> bool {
    at.thread.agent.team.as_ref().is_some_and(|team| team.has_subagents()) && at.config().preset.is_none()
}

fn coordinators_tools(at: At<'_>) -> Vec<ToolSpec> {
    let text = |description| json!({ "type": "string", "description": description });
    let mut to_create =
        json!({ "agent": text("The name of the agent."), "task": text("All that it needs to know.") });
    let mut to_send = json!({
        "message": { "type": "string" },
        "agent": text("The name of the agent, to start a new thread with it."),
        "thread_id": text("A thread to go on with, which remembers its work."),
    });
    if at.thread.agent.team.as_ref().is_some_and(|team| team.inline_agents) {
        let added =
            text("Makes a new agent like you, with these instructions added, under the name in `agent`.");
        to_create["instructions"] = added.clone();
        to_send["instructions"] = added;
    }
    let create = "Starts an agent on a task, in a new thread. It is send_to_agent without a `thread_id`.";
    let send = "Sends work to another agent, which shares your files but not your conversation. It returns at once; \
                the answer comes later as a message, so end your turn when you only have to wait.";
    vec![
        tool_spec(LIST, "Lists the agents that you can send work to, and their threads.", json!({}), &[]),
        tool_spec(SEND, send, to_send, &["message"]),
        tool_spec(CREATE, create, to_create, &["agent", "task"]),
        waiting::tool(),
    ]
}

fn roster<'a>(at: At<'a>) -> impl Iterator<Item = &'a Agent> {
    at.thread.agent.team.iter().flat_map(|team| &team.agents)
}

fn is_member(at: At<'_>, thread: &crate::state::Thread) -> bool {
    thread.parent.is_some_and(|parent| parent.thread == at.thread.id && parent.answers_by_message())
}

fn list(at: At<'_>) -> String {
    let agents = roster(at).map(|agent| json!({ "name": agent.name, "description": agent.description }));
    let members = at.state.threads.iter().filter(|thread| is_member(at, thread));
    let threads = members
        .map(|thread| json!({ "thread_id": thread.id, "agent": thread.agent.name, "status": thread.status }));
    json!({ "agents": Vec::from_iter(agents), "threads": Vec::from_iter(threads) }).to_string()
}

/// Turns a call of `create_agent` into one of `send_to_agent`, so that no rule on the one is passed by the other.
pub(crate) fn resolve_alias(at: At<'_>, tool: &mut ToolUse) {
    if tool.name != CREATE || !tool.input.contains_key("task") {
        return;
    }
    tool.raw.written_input.get_or_insert_with(|| tool.input.clone());
    tool.raw.called_as.get_or_insert_with(|| CREATE.into());
    tool.raw.is_alias = true;
    tool.name = SEND.into();
    if let Some(task) = tool.input.remove("task") {
        tool.input.insert("message".into(), task);
    }
    // Prompts for the hosted service count on any name standing for the only agent of a roster.
    if let [only] = Vec::from_iter(roster(at))[..]
        && !tool.input.contains_key("instructions")
    {
        tool.input.insert("agent".into(), only.name.clone().into());
    }
}

fn send_work(at: At<'_>, call: &OpenCall, input: Input) -> Result<Next, String> {
    let to = input.thread_id.unwrap_or(thread_of(call));
    let (mut drafts, name) = match at.state.thread(to).filter(|thread| is_member(at, thread)) {
        Some(thread) => (Vec::new(), thread.agent.name.clone()),
        None if input.thread_id.is_some() => {
            return Err(format!("thread_id: there is no such thread; see {LIST}"));
        }
        None => {
            let agent = member(at, &input)?;
            let name = agent.name.clone();
            (spawn(at, call, agent, None, SharedContext::None)?, name)
        }
    };
    drafts.extend(send(at, to, &name, input.message));
    drafts.push(at.draft(call.result(ToolOutput::text(format!("Sent to {name}, in thread {to}.")))));
    Ok(Next::Log(drafts))
}

fn member(at: At<'_>, input: &Input) -> Result<Agent, String> {
    let coordinator = &at.thread.agent;
    let name = input.agent.as_deref().ok_or("give `agent` or `thread_id`")?;
    if let Some(added) = &input.instructions {
        if !coordinator.team.as_ref().is_some_and(|team| team.inline_agents) {
            return Err("instructions: this is not yours to set".into());
        }
        let system = Some(Vec::from_iter(coordinator.system.iter().chain([added]).cloned()).join("\n\n"));
        return Ok(Agent { name: name.into(), version: 0, system, team: None, ..coordinator.clone() });
    }
    let found = roster(at).find(|agent| agent.name == name || agent.id.to_string() == name);
    Ok(under(coordinator, found.cloned().ok_or(format!("agent: there is no such agent; see {LIST}"))?))
}

/// A member has its own tools, and the coordinator's rules on top of its own.
pub(super) fn under(coordinator: &Agent, mut agent: Agent) -> Agent {
    if agent.id != coordinator.id {
        agent.harness.interventions.splice(..0, coordinator.harness.interventions.iter().cloned());
        let on_calls = coordinator.harness.hooks.iter().filter(|hook| hook.event.is_about_calls());
        agent.harness.hooks.retain(|hook| !coordinator.harness.hooks.contains(hook));
        agent.harness.hooks.splice(..0, on_calls.cloned());
    }
    Agent { team: None, ..agent }
}
