//! `wait_for_agents`: a call that stays open while members work, so that their messages cost one request in all.

use reinsman_protocol::{Status, StopReason, ThreadId, ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::json;

use super::{LIST, is_member};
use crate::{
    decide::{Next, limit_reached},
    part::At,
    state::OpenCall,
    toolbox::tool_spec,
};

pub(super) const WAIT: &str = "wait_for_agents";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    #[serde(default)]
    thread_ids: Vec<ThreadId>,
}

pub(super) fn tool() -> ToolSpec {
    let description =
        "Waits until the agents that you have sent work to have stopped. Their messages follow its result.";
    let threads =
        json!({ "type": "array", "items": { "type": "string" }, "description": "Wait for these alone." });
    tool_spec(WAIT, description, json!({ "thread_ids": threads }), &[])
}

pub(super) fn run(at: At<'_>, call: &OpenCall, Input { thread_ids }: Input) -> Result<Next, String> {
    let answer = |text: &str| Ok(at.answer(call, [], ToolOutput::text(text)));
    let mut members = Vec::from_iter(at.state.threads.iter().filter(|thread| is_member(at, thread)));
    if let Some(unknown) = thread_ids.iter().find(|id| members.iter().all(|member| member.id != **id)) {
        return Err(format!("thread_ids: there is no thread {unknown}, or it has been archived; see {LIST}"));
    }
    members.retain(|member| thread_ids.is_empty() || thread_ids.contains(&member.id));
    let is_working = members.iter().any(|member| member.status != Status::Idle);
    let is_starting = members.iter().any(|member| member.owes_reply && !member.is_paused());
    let pause = members.iter().find(|member| member.is_paused()).and_then(|member| member.stopped.clone());
    let next = match (limit_reached(at), pause) {
        _ if is_working => Next::Wait(Vec::new()),
        // Past a limit, a member with a new message never starts.
        (Some(limit), _) if is_starting => Next::Stop(StopReason::BudgetReached { limit }),
        _ if is_starting => Next::Wait(Vec::new()),
        (_, Some(pause)) => Next::Stop(pause),
        (_, None) => return answer("None of them is working."),
    };
    // No message reaches a model while a call of its is open.
    if at.thread.parent.is_none() && at.queue.iter().any(|input| input.event.starts_turn()) {
        return answer("The wait ended early, for a message from the user. Some agents have not finished.");
    }
    Ok(next)
}
