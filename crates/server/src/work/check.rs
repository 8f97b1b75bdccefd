//! What a session cannot have or be sent, because its files are where the server cannot reach them.

use axum::http::StatusCode;
use reinsman_protocol::{Block, Event, Input, PausePoint, Session, Source};

use super::Worker;
use crate::http::{Error, Result};

pub(crate) fn check_session(session: &Session) -> Result<()> {
    if session.self_hosted.is_none() {
        return Ok(());
    }
    if session.resources.iter().any(|resource| resource.as_memory_store().is_none()) {
        let refusal = Error::invalid("resources", "a self-hosted environment takes only memory stores");
        return Err(refusal.coded(Some("self_hosted_resources_unsupported")));
    }
    if session.agent.with_team().any(|agent| agent.harness.kind.is_outside()) {
        return Err(Error::invalid("harness.kind", "must be `native` in a self-hosted environment"));
    }
    if session.agent.with_team().any(|agent| !agent.harness.hooks.is_empty()) {
        return Err(Error::invalid(
            "harness.hooks",
            "the worker of a self-hosted environment cannot run hooks",
        ));
    }
    if session.agent.harness.pause_after.contains(&PausePoint::Model) {
        return Err(Error::invalid(
            "harness.pause_after",
            "a worker runs a call at once, so `model` cannot hold it",
        ));
    }
    Ok(())
}

pub(crate) fn check_inputs(session: &Session, inputs: &[Input], sender: Option<&Worker>) -> Result<()> {
    if session.self_hosted.is_some()
        && inputs.iter().any(|it| matches!(it.event, Event::UserDefineOutcome(_)))
    {
        return Err(Error::invalid(
            "user.define_outcome",
            "the grader cannot see a self-hosted environment's files",
        ));
    }
    let from_worker = inputs.iter().position(|it| matches!(it.event, Event::UserToolResult { .. }));
    if let Some(index) = from_worker.filter(|_| session.self_hosted.is_none()) {
        let problem = "`user.tool_result` is only for sessions in a self-hosted environment";
        return Err(Error::invalid(&format!("events[{index}].type"), problem));
    }
    let is_plain_result = |input: &Input| {
        input.event.as_result().is_some_and(|(_, output)| !output.content.iter().any(names_file))
    };
    if sender.is_some() && !inputs.iter().all(is_plain_result) {
        return Err(Error::new(
            StatusCode::FORBIDDEN,
            "a worker may send only tool results, with no `file` source",
        ));
    }
    Ok(())
}

fn names_file(block: &Block) -> bool {
    matches!(
        block,
        Block::Image { source: Source::File { .. } } | Block::Document { source: Source::File { .. }, .. }
    )
}
