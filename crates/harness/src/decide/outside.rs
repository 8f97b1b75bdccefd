//! The next step when the loop is an outside harness's: give it a turn, and deal with each thing that it says.

use reinsman_protocol::{
    Block, Body, Call, Event, EventId, Fault, Finish, HandId, Limit, MAIN_ENVIRONMENT, Permission, Prompt,
    Reply, ReplyPart, StopReason, ToolOutput,
};

use super::{
    Draft, Next, finished, give_up, inputs, limits, look_around, reason_to_stop, reply, retry, run_calls,
    start_request,
};
use crate::{
    OutsideMessage, Received, Runner, Task,
    part::At,
    state::{CallStage, OpenCall, Outside, Target},
    tell::{self, NewTools},
};

/// An outside harness that dies as soon as it starts would otherwise be started for ever.
const MAX_LOSSES: u32 = 3;

pub(super) fn next(at: At<'_>, outside: &Outside) -> Option<Next> {
    let thread = at.thread;
    if let Some(request) = &thread.request {
        return Some(match at.inbox.replies.get(&request.id) {
            Some(reply) => record(at, request.id, reply),
            None => Next::Wait(vec![Task::Reply { thread: thread.id, request: request.id }]),
        });
    }
    if let Some(results) = strand(at, outside) {
        return Some(results);
    }
    let is_ours_to_move = |call: &OpenCall| {
        call.target != Target::Outside
            || matches!(call.stage, CallStage::Denied { .. } | CallStage::AwaitingApproval)
    };
    if open_calls(at).any(is_ours_to_move) {
        return Some(run_calls(at));
    }
    if outside.turn.is_none() {
        if let Some(message) = inputs::message(at) {
            return Some(message);
        }
        if !outside.is_owed {
            return at.ask_parts(|part| part.turn_end(at));
        }
    }
    if (outside.turn.is_none() || thread.is_paused()) && limits::reached(at) == Some(Limit::Budget) {
        return Some(pause_or_stop(at, StopReason::BudgetReached { limit: Limit::Budget }));
    }
    look_around(at).or_else(|| {
        Some(match (at.state.sandboxes.main(), outside.turn, at.inbox.outside.unanswered()) {
            (None, ..) => Next::Wait(vec![Task::Provision { name: MAIN_ENVIRONMENT.into() }]),
            (Some(hand), None, _) => {
                brief(at).unwrap_or_else(|| once_snapshotted(at, at.log([Event::OutsideStarted { hand }])))
            }
            (Some(hand), Some(_), Some(received)) => answer(at, outside, received, hand),
            (Some(_), Some(_), None) => Next::Wait(vec![Task::Receive]),
        })
    })
}

/// A program's prompt is its own, so it can be told what has changed only with a turn's message.
fn brief(at: At<'_>) -> Option<Next> {
    at.config().kind.is_program().then(|| tell::changes(at, NewTools::NeedFrame))?
}

fn answer(at: At<'_>, outside: &Outside, received: &Received, hand: HandId) -> Next {
    let log = |event| Next::Log(vec![Draft { id: Some(received.id), ..at.draft(event) }]);
    let fail = |fault| Next::Log(give_up(at, fault));
    match &received.message {
        OutsideMessage::Step(_) | OutsideMessage::Call(..) if outside.is_due => hand_over(at, hand),
        OutsideMessage::Step(prompt) | OutsideMessage::Request(prompt) => {
            results_in(at, prompt).unwrap_or_else(|| ask_model(at))
        }
        OutsideMessage::Said(ReplyPart::Text(text)) => {
            log(Event::AgentMessage { content: vec![Block::text(text)] })
        }
        OutsideMessage::Said(ReplyPart::Thinking(thinking)) => {
            log(Event::AgentThinking { raw: thinking.clone() })
        }
        OutsideMessage::Call(call, runner) => judge(at, received.id, call, *runner),
        OutsideMessage::Result(id, output)
            if let Some(call) = running_calls(at).find(|call| call.shown_id == *id) =>
        {
            log(call.result(finished(at, call, output.clone())))
        }
        OutsideMessage::Said(_) | OutsideMessage::Result(..) => fail(Fault::harness("it spoke out of turn")),
        OutsideMessage::Save(text) => log(Event::OutsideSaved { text: text.clone() }),
        OutsideMessage::Done if outside.last_finish.is_cut_off() => fail(Fault::harness(format_args!(
            "it stopped short: its last reply {}",
            outside.last_finish.cut_off_cause()
        ))),
        OutsideMessage::Done => log(Event::OutsideEnded { lost: false }),
        OutsideMessage::Lost if outside.losses < MAX_LOSSES => log(Event::OutsideEnded { lost: true }),
        OutsideMessage::Lost => fail(Fault::harness("it was killed or lost its sandbox at every start")),
        OutsideMessage::Failed(fault) => fail(fault.clone()),
    }
}

fn ask_model(at: At<'_>) -> Next {
    if let Some(failure) =
        at.thread.retry.failure.as_ref().filter(|_| at.thread.failure_for_outside().is_none())
    {
        return retry::after(at, failure);
    }
    reason_to_stop(at).map_or_else(|| start_request(at), |reason| pause_or_stop(at, reason))
}

/// Logs a step's reply, or only the cost of any other. One without calls is answered by its end.
fn record(at: At<'_>, request: EventId, reply: &Reply) -> Next {
    let received = at.inbox.outside.unanswered();
    let mut logged = reply.clone();
    logged
        .parts
        .retain(|_| received.is_some_and(|received| matches!(received.message, OutsideMessage::Step(_))));
    let mut next = reply::record(at, request, &logged);
    if let Next::Log(drafts) = &mut next
        && !drafts.iter().any(|draft| draft.event.as_tool_use().is_some())
        && let Some(end) = drafts.last_mut()
    {
        end.id = received.map(|received| received.id);
    }
    next
}

/// Lets the outside harness have the reply that was held back. The calls that are still open are its to run.
fn hand_over(at: At<'_>, hand: HandId) -> Next {
    let allowed = open_calls(at).filter(|call| matches!(call.stage, CallStage::Allowed));
    let started = allowed.map(|call| Event::ToolStarted { call: call.id, hand: Some(hand) });
    once_snapshotted(at, at.log(started.chain([Event::OutsideAnswered])))
}

/// A request shows the model what the outside harness's calls gave, so that is where we read it too.
fn results_in(at: At<'_>, prompt: &Prompt) -> Option<Next> {
    let results = running_calls(at).filter_map(|call| {
        let given = prompt.messages.iter().rev().find_map(|message| match &message.body {
            Body::Results(results) => results.iter().find(|result| result.call_id == call.shown_id),
            _ => None,
        })?;
        Some(call.result(finished(at, call, given.output.clone())))
    });
    log_any(at, results)
}

/// Closes the calls of an outside harness that is gone, except those that the next one can be handed.
fn strand(at: At<'_>, outside: &Outside) -> Option<Next> {
    let theirs = open_calls(at).filter(|call| outside.turn.is_none() && call.target == Target::Outside);
    let results = theirs.filter_map(|call| {
        Some(call.result(ToolOutput::error(match call.stage {
            CallStage::Running { .. } => {
                "harness: it ended during this call, which may have partly run. Check what was done before \
                 repeating it."
            }
            _ if outside.is_due => return None,
            _ => "harness: it ended before this call ran. Make the call again if it is still needed.",
        })))
    });
    log_any(at, results)
}

fn judge(at: At<'_>, message: EventId, call: &Call, runner: Runner) -> Next {
    let id = message.part(0);
    let announced = |event| Draft { id: Some(id), ..at.draft(event) };
    match reply::announce(at, id, call, Finish::Complete, &[]) {
        Err(task) => Next::Wait(vec![task]),
        Ok(Event::AgentToolUse(mut tool))
            if runner == Runner::Unasked && tool.evaluated_permission != Permission::Allow =>
        {
            let why = tool.raw.reason.as_deref().unwrap_or("It needs approval.");
            let fault = Fault::harness(format_args!(
                "a call to {} ran without asking, and was not allowed. {why}",
                tool.name
            ));
            tool.evaluated_permission = Permission::Deny;
            tool.evaluation = None;
            let result =
                Event::AgentToolResult { tool_use_id: id, output: ToolOutput::error(&fault.message) };
            let told = [announced(Event::AgentToolUse(tool)), at.draft(result)];
            Next::Log(told.into_iter().chain(give_up(at, fault)).collect())
        }
        Ok(event) => Next::Log(vec![announced(event)]),
    }
}

/// The queue is emptied before a pause, so that an idle session has nothing left to do.
fn pause_or_stop(at: At<'_>, reason: StopReason) -> Next {
    inputs::message(at).filter(|_| reason.is_pause()).unwrap_or(Next::Stop(reason))
}

fn once_snapshotted(at: At<'_>, next: Next) -> Next {
    if at.state.snapshot_due().is_some() { Next::Wait(Vec::new()) } else { next }
}

fn log_any(at: At<'_>, events: impl Iterator<Item = Event>) -> Option<Next> {
    let mut events = events.peekable();
    events.peek().is_some().then(|| at.log(events))
}

fn open_calls(at: At<'_>) -> impl Iterator<Item = &OpenCall> {
    at.thread.calls.iter().filter(|call| !call.is_done())
}

fn running_calls(at: At<'_>) -> impl Iterator<Item = &OpenCall> {
    open_calls(at).filter(|call| matches!(call.stage, CallStage::Running { .. }))
}
