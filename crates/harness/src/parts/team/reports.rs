//! What a member of a team tells its coordinator: by a call, or else by its last reply.

use reinsman_protocol::{StopReason, ThreadId, ToolOutput, ToolSpec, text_of};
use serde::Deserialize;
use serde_json::json;

use crate::{
    decide::{Draft, Next},
    part::At,
    parts::subagents::send,
    state::{CallStage, OpenCall, Reported, Target},
    toolbox::tool_spec,
};

pub(super) const SEND: &str = "send_to_parent";
pub(super) const SUBMIT: &str = "submit_result";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Submission {
    result: String,
}

/// `None` unless the thread is a member of a team.
pub(super) fn coordinator(at: At<'_>) -> Option<ThreadId> {
    at.thread.parent.filter(|parent| parent.answers_by_message()).map(|parent| parent.thread)
}

pub(super) fn tools() -> Vec<ToolSpec> {
    let send = "Sends a message to your coordinator, and your turn goes on. The coordinator also gets the reply that \
                ends your turn, so leave that empty if you have said all.";
    let submit = "Sends your result to your coordinator, and ends your turn.";
    vec![
        tool_spec(SEND, send, json!({ "message": { "type": "string" } }), &["message"]),
        tool_spec(SUBMIT, submit, json!({ "result": { "type": "string" } }), &["result"]),
    ]
}

pub(super) fn run(at: At<'_>, call: &OpenCall) -> Option<Next> {
    let to = coordinator(at)?;
    let deliver = |field: &str, text: String| {
        if text.trim().is_empty() {
            return Err(format!("{field}: must not be empty"));
        }
        let result = at.draft(call.result(ToolOutput::text("Your coordinator has it.")));
        Ok(Next::Log(send(at, to, "", text).into_iter().chain([result]).collect()))
    };
    Some(match call.tool.name.as_str() {
        SUBMIT => at.with_input(call, |Submission { result }| deliver("result", result)),
        _ => at.with_input(call, |Message { message }| deliver("message", message)),
    })
}

/// Whether a call has given the coordinator a member's result.
pub(crate) fn is_submission(call: &OpenCall) -> bool {
    call.target == Target::Part
        && call.tool.name == SUBMIT
        && matches!(&call.stage, CallStage::Done { output, .. } if !output.is_error)
}

/// The message with which a member that stops for good tells its coordinator how it went, unless it has done so.
pub(crate) fn report(at: At<'_>, reason: &StopReason) -> Vec<Draft> {
    let has_said_all = match at.thread.reported {
        Reported::Nothing => false,
        Reported::Something => at.thread.said.last_words().is_none(),
        Reported::Result => true,
    };
    let is_due = !(reason.is_pause() || has_said_all && *reason == StopReason::EndTurn);
    match coordinator(at).filter(|_| is_due) {
        Some(to) => send(at, to, "", text_of(&at.thread.report(reason).content)).into(),
        None => Vec::new(),
    }
}
