//! A run's agent is a subagent by another name. So its thread begins with a call of `subagent`, which is judged like
//! any other, and its model is asked only once that is allowed.

use reinsman_protocol::{ScriptCall, ScriptProgram, StopReason, ToolOutput};

use crate::{
    decide::{Draft, Next, announce_own},
    part::At,
    parts::subagents,
    state::{OpenCall, Start},
};

/// What a thread must do before anything else, if it is a run's and has not been allowed to start.
pub(super) fn hold(at: At<'_>) -> Option<Next> {
    let (run, agent) = at.state.run_agent(at.thread.id)?;
    if !at.thread.owes_reply || !at.thread.calls.is_empty() {
        return None;
    }
    let (input, interruptions) = match &agent.start {
        Start::Allowed => return None,
        Start::Denied(_) => return Some(Next::Stop(StopReason::EndTurn)),
        Start::Asked { input, interruptions } => (input, interruptions),
    };
    let made = ScriptCall { script: run.id.script(), number: agent.number };
    let id = made.script.of_script(made.number + interruptions * ScriptProgram::MAX_REQUESTS);
    Some(match announce_own(at, id, subagents::TOOL, input, made) {
        Ok(event) => Next::Log(vec![Draft { id: Some(id), ..at.draft(event) }]),
        Err(judging) => Next::Wait(vec![judging]),
    })
}

pub(super) fn run(at: At<'_>, call: &OpenCall) -> Option<Next> {
    at.thread.is_started_by(&call.tool).then(|| at.log([call.result(ToolOutput::text("Started."))]))
}
