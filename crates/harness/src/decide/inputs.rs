//! When a client's queued input enters the log.

use reinsman_protocol::{Event, Input, Status};

use super::{Draft, Next, World, finished};
use crate::{part::At, record, state::Thread};

/// The first input that does not wait for the next model request.
pub(super) fn urgent(world: World<'_>) -> Option<Vec<Draft>> {
    let state = world.state;
    if state.threads.iter().any(|thread| thread.halt.is_some()) {
        // A worker's call may end by itself while it is being stopped.
        let result = world.queue.iter().find(|input| matches!(input.event, Event::UserToolResult { .. }));
        return result.map(|input| take(world, input));
    }
    let mut follows_message = false;
    for input in world.queue {
        match &input.event {
            event if event.starts_turn() => follows_message = true,
            Event::SystemMessage { .. } | Event::UserCompact if follows_message => {}
            // It is meant for the turn that the message before it has yet to start.
            Event::UserInterrupt { .. } if follows_message && !is_mid_turn(world) => {}
            _ => return Some(take(world, input)),
        }
    }
    None
}

fn is_mid_turn(world: World<'_>) -> bool {
    let is_busy = |thread: &Thread| {
        thread.owes_reply
            || thread.outside_turn().is_some()
            || thread.request.is_some()
            || !thread.calls.is_empty()
            || thread.status == Status::Rescheduling
    };
    world.state.threads.iter().any(is_busy) || world.state.outcomes.open.is_some()
}

/// The oldest message that waits for this thread.
pub(super) fn message(at: At<'_>) -> Option<Next> {
    let message = at.queue.iter().find(|input| input.event.starts_turn())?;
    (at.thread.id == at.state.primary().id).then(|| Next::Log(take(at.world, message)))
}

fn take(world: World<'_>, input: &Input) -> Vec<Draft> {
    let state = world.state;
    let mut taken = Draft { id: Some(input.id), thread: state.primary().id, event: input.event.clone() };
    let mut drafts = Vec::new();
    match &mut taken.event {
        Event::UserInterrupt { session_thread_id: named } => {
            for thread in state.threads.iter().filter(|thread| thread.is_reached_by(*named)) {
                let at = At { world, thread };
                drafts.extend(record::cut_short(at).map(|event| at.draft(event)));
            }
        }
        Event::UserToolConfirmation { tool_use_id, .. }
            if let Some((thread, _)) = state.call(*tool_use_id) =>
        {
            taken.thread = thread.id;
        }
        Event::UserCustomToolResult { custom_tool_use_id: id, output }
        | Event::UserToolResult { tool_use_id: id, output }
            if let Some((thread, call)) = state.call(*id) =>
        {
            *output = finished(At { world, thread }, call, output.clone());
            taken.thread = thread.id;
        }
        Event::ThreadTerminated(thread) => taken.thread = thread.session_thread_id,
        _ => {}
    }
    drafts.push(taken);
    drafts
}
