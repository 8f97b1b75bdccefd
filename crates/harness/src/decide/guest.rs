//! The next step when the loop is a guest's: give it a turn, and deal with each thing that it says.

use reinsman_protocol::{
    Block, Body, Call, Event, EventId, Fault, Finish, HandId, Limit, MAIN_ENVIRONMENT, Part, Permission,
    Prompt, Reply, StopReason, ToolOutput,
};

use super::{
    Draft, Next, finished, give_up, inputs, limits, look_around, reason_to_stop, reply, retry, run_calls,
    start_request,
};
use crate::{
    Heard, Runner, Task, Word,
    part::At,
    state::{Guest, OpenCall, Stage, Target},
    tell,
};

/// A guest that dies as soon as it starts would otherwise be started for ever.
const MAX_LOSSES: u32 = 3;

pub(super) fn next(at: At<'_>, guest: &Guest) -> Option<Next> {
    let thread = at.thread;
    if let Some(request) = &thread.request {
        return Some(match at.inbox.replies.get(&request.id) {
            Some(reply) => record(at, request.id, reply),
            None => Next::Wait(vec![Task::Reply { thread: thread.id, request: request.id }]),
        });
    }
    if let Some(results) = strand(at, guest) {
        return Some(results);
    }
    let is_ours_to_move = |call: &OpenCall| {
        call.target != Target::Guest || matches!(call.stage, Stage::Denied { .. } | Stage::AwaitingApproval)
    };
    if open_calls(at).any(is_ours_to_move) {
        return Some(run_calls(at));
    }
    if guest.turn.is_none() {
        if let Some(message) = inputs::message(at) {
            return Some(message);
        }
        if !guest.is_owed {
            return at.ask_parts(|part| part.turn_end(at));
        }
    }
    if (guest.turn.is_none() || thread.is_paused()) && limits::reached(at) == Some(Limit::Budget) {
        return Some(pause_or_stop(at, StopReason::BudgetReached { limit: Limit::Budget }));
    }
    look_around(at).or_else(|| {
        Some(match (at.state.sandboxes.main(), guest.turn, at.inbox.guest.unanswered()) {
            (None, ..) => Next::Wait(vec![Task::Provision { name: MAIN_ENVIRONMENT.into() }]),
            (Some(hand), None, _) => {
                brief(at).unwrap_or_else(|| once_snapshotted(at, at.log([Event::GuestStarted { hand }])))
            }
            (Some(hand), Some(_), Some(heard)) => answer(at, guest, heard, hand),
            (Some(_), Some(_), None) => Next::Wait(vec![Task::Hear]),
        })
    })
}

/// A program's prompt is its own, so it can be told what has changed only with a turn's message.
fn brief(at: At<'_>) -> Option<Next> {
    at.config().kind.is_program().then(|| tell::changes(at))?
}

fn answer(at: At<'_>, guest: &Guest, heard: &Heard, hand: HandId) -> Next {
    let log = |event| Next::Log(vec![Draft { id: Some(heard.id), ..at.draft(event) }]);
    let fail = |fault| Next::Log(give_up(at, fault));
    match &heard.word {
        Word::Step(_) | Word::Call(..) if guest.is_due => hand_over(at, hand),
        Word::Step(prompt) | Word::Request(prompt) => results_in(at, prompt).unwrap_or_else(|| ask_model(at)),
        Word::Said(Part::Text(text)) => log(Event::AgentMessage { content: vec![Block::text(text)] }),
        Word::Said(Part::Thinking(thinking)) => log(Event::AgentThinking { raw: thinking.clone() }),
        Word::Call(call, runner) => judge(at, heard.id, call, *runner),
        Word::Result(id, output) if let Some(call) = running_calls(at).find(|call| call.shown_id == *id) => {
            log(call.result(finished(at, call, output.clone())))
        }
        Word::Said(_) | Word::Result(..) => fail(Fault::harness("it spoke out of turn")),
        Word::Save(text) => log(Event::GuestSaved { text: text.clone() }),
        Word::Done if guest.last_finish.is_cut_off() => fail(Fault::harness(format_args!(
            "it stopped short: its last reply {}",
            guest.last_finish.cut_off_cause()
        ))),
        Word::Done => log(Event::GuestEnded { lost: false }),
        Word::Lost if guest.losses < MAX_LOSSES => log(Event::GuestEnded { lost: true }),
        Word::Lost => fail(Fault::harness("it was killed or lost its sandbox at every start")),
        Word::Failed(fault) => fail(fault.clone()),
    }
}

fn ask_model(at: At<'_>) -> Next {
    if let Some(failure) =
        at.thread.retry.failure.as_ref().filter(|_| at.thread.failure_for_guest().is_none())
    {
        return retry::after(at, failure);
    }
    reason_to_stop(at).map_or_else(|| start_request(at), |reason| pause_or_stop(at, reason))
}

/// Logs a step's reply, or only the cost of any other. One without calls is answered by its end.
fn record(at: At<'_>, request: EventId, reply: &Reply) -> Next {
    let (heard, mut logged) = (at.inbox.guest.unanswered(), reply.clone());
    logged.parts.retain(|_| heard.is_some_and(|heard| matches!(heard.word, Word::Step(_))));
    let mut next = reply::record(at, request, &logged);
    if let Next::Log(drafts) = &mut next
        && !drafts.iter().any(|draft| draft.event.as_tool_use().is_some())
        && let Some(end) = drafts.last_mut()
    {
        end.id = heard.map(|heard| heard.id);
    }
    next
}

/// Lets the guest have the reply that was held back. The calls that are still open are its to run.
fn hand_over(at: At<'_>, hand: HandId) -> Next {
    let allowed = open_calls(at).filter(|call| matches!(call.stage, Stage::Allowed));
    let started = allowed.map(|call| Event::ToolStarted { call: call.id, hand: Some(hand) });
    once_snapshotted(at, at.log(started.chain([Event::GuestAnswered])))
}

/// A request shows the model what the guest's calls gave, so that is where we read it too.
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

/// Closes the calls of a guest that is gone, except those that the next one can be handed.
fn strand(at: At<'_>, guest: &Guest) -> Option<Next> {
    let theirs = open_calls(at).filter(|call| guest.turn.is_none() && call.target == Target::Guest);
    let results = theirs.filter_map(|call| {
        Some(call.result(ToolOutput::error(match call.stage {
            Stage::Running { .. } => {
                "harness: it ended during this call, which may have partly run. Check what was done before \
                 repeating it."
            }
            _ if guest.is_due => return None,
            _ => "harness: it ended before this call ran. Make the call again if it is still needed.",
        })))
    });
    log_any(at, results)
}

fn judge(at: At<'_>, word: EventId, call: &Call, runner: Runner) -> Next {
    let id = word.part(0);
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
            (tool.evaluated_permission, tool.evaluation) = (Permission::Deny, None);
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
    open_calls(at).filter(|call| matches!(call.stage, Stage::Running { .. }))
}
