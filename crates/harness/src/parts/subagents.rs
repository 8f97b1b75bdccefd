//! `subagent`: a call whose result is the answer of a thread of its own.

pub(super) mod axes;

use std::collections::HashSet;

use reinsman_protocol::{
    Agent, Block, Entry, Event, EventId, SharedContext, Status, StopReason, ThreadDetail, ThreadId,
    ToolOutput, ToolSpec,
};
use serde::{Deserialize, Serialize};

use crate::{
    decide::{Draft, Next},
    part::{At, Part},
    state::OpenCall,
    toolbox::tool_spec,
};

pub(super) const TOOL: &str = reinsman_protocol::Subagents::TOOL;

/// The most threads that a session has at once.
const MAX_THREADS: usize = 25;

/// The calls of the present reply that have been given their task.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Subagents(HashSet<EventId>);

impl Part for Subagents {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.offers_subagents()
    }

    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::ThreadCreated { raw, .. } => self.0.extend(raw.call),
            Event::ModelRequestStart { .. } => self.0.clear(),
            _ => {}
        }
    }

    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        let description = "Gives a task to another agent, which works on the same files with a context of its own, and \
                           returns its answer. Use it for work that would fill your context. Several in one reply run \
                           at once. Put all that it needs in `task`.";
        Vec::from_iter(
            at.config()
                .subagents
                .as_ref()
                .map(|axes| tool_spec(TOOL, description, axes::schema(axes), &["task"])),
        )
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        let config = at.config().subagents.as_ref().filter(|_| call.tool.name == TOOL)?;
        let Some(child) = at.state.thread(thread_of(call)) else {
            if self.0.contains(&call.id) {
                return Some(at.answer(
                    call,
                    [],
                    ToolOutput::error("The subagent was stopped before it answered."),
                ));
            }
            return Some(at.with_input(call, |input: axes::Input| {
                let (agent, context) = axes::child(at, config, &input)?;
                let mut drafts = spawn(at, call, agent, Some(call.id), context)?;
                drafts.extend(send(at, thread_of(call), TOOL, input.task));
                Ok(Next::Log(drafts))
            }));
        };
        Some(match &child.stopped {
            Some(reason) if reason.is_pause() => Next::Stop(reason.clone()),
            Some(reason) => at.answer(call, [], child.report(reason)),
            // Only a crash between the events that made it leaves it without its task.
            None if child.status == Status::Idle && !child.owes_reply => {
                at.answer(call, [], child.report(&StopReason::RetriesExhausted))
            }
            None => Next::Wait(Vec::new()),
        })
    }
}

pub(super) fn thread_of(call: &OpenCall) -> ThreadId {
    ThreadId::from_bits(call.id.bits())
}

/// Makes a thread, which answers `answers` or else by messages.
pub(super) fn spawn(
    at: At<'_>,
    call: &OpenCall,
    agent: Agent,
    answers: Option<EventId>,
    context: SharedContext,
) -> Result<Vec<Draft>, String> {
    let counted = at.state.threads.iter().filter(|it| it.workflow_run().is_none() && !it.agent.is_advisor());
    if counted.count() >= MAX_THREADS {
        return Err(format!("a session may have at most {MAX_THREADS} threads at once"));
    }
    let detail = ThreadDetail { agent, call: answers, context };
    Ok(vec![at.draft(Event::thread_created(thread_of(call), None, detail))])
}

/// A message from this thread to another, as each of them logs it. The primary agent goes unnamed.
pub(super) fn send(at: At<'_>, to: ThreadId, to_name: &str, text: String) -> [Draft; 2] {
    let content = vec![Block::text(text)];
    let to_agent_name = (to != at.state.primary().id).then(|| to_name.to_owned());
    let from_agent_name = at.thread.parent.map(|_| at.thread.agent.name.clone());
    let sent = Event::ThreadMessageSent { content: content.clone(), to_session_thread_id: to, to_agent_name };
    let received =
        Event::ThreadMessageReceived { content, from_session_thread_id: at.thread.id, from_agent_name };
    [at.draft(sent), Draft::new(to, received)]
}
