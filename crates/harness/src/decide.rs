//! Chooses the next step from the folded log alone, so that any brain can take over after any event.

mod calls;
mod inputs;
mod limits;
mod outside;
mod reply;
mod retry;

use reinsman_protocol::{
    Event, EventId, Input, MAIN_ENVIRONMENT, RequestDetail, Status, Stop, StopReason, ThreadId, Timestamp,
    ToolOutput,
};

pub use self::retry::backoff;
pub(crate) use self::{
    calls::finished,
    limits::reached as limit_reached,
    reply::{announce, announce_own},
    retry::give_up,
};
use crate::{
    Host, Inbox, Task,
    part::At,
    parts::{team, workflows},
    prompt, record,
    state::{Loop, State},
    tell::{self, NewTools},
};

/// All that a decision may depend on.
#[derive(Clone, Copy)]
pub(crate) struct World<'a> {
    pub state: &'a State,
    pub queue: &'a [Input],
    pub inbox: &'a Inbox,
    pub host: &'a dyn Host,
    pub now: Timestamp,
}

/// An event that has no place in the log yet.
pub(crate) struct Draft {
    /// `None` for a new one.
    pub id: Option<EventId>,
    pub thread: ThreadId,
    pub event: Event,
}

impl Draft {
    pub(crate) fn new(thread: ThreadId, event: Event) -> Self {
        Self { id: None, thread, event }
    }
}

pub(crate) enum Step {
    Log(Vec<Draft>),
    /// Nothing can be decided until one of these ends or an input comes.
    Wait(Vec<Task>),
}

/// What one thread needs.
pub(crate) enum Next {
    Log(Vec<Draft>),
    Wait(Vec<Task>),
    Stop(StopReason),
}

pub(crate) fn decide(world: World<'_>) -> Step {
    let state = world.state;
    let any_thread = |status| state.threads.iter().any(|thread| thread.status == status);
    let is_running = any_thread(Status::Running) || state.workflows.iter().any(|run| run.is_step_due());
    let is_active = is_running || any_thread(Status::Rescheduling);
    // A run that has ended says so before the next input starts another.
    let is_ending = state.owes_idle && !is_active;
    let world = if is_ending { World { queue: &[], ..world } } else { world };
    if let Some(drafts) = inputs::urgent(world) {
        return Step::Log(drafts);
    }
    let primary = At { world, thread: state.primary() };
    let mut tasks = Vec::from_iter(snapshot(state));
    for run in &state.workflows {
        match workflows::step(primary, run) {
            Step::Log(drafts) => return Step::Log(drafts),
            Step::Wait(more) => tasks.extend(more),
        }
    }
    for thread in &state.threads {
        match step(At { world, thread }) {
            Step::Log(drafts) => return Step::Log(drafts),
            Step::Wait(more) => tasks.extend(more),
        }
    }
    match state.status {
        Status::Idle if is_running => Step::Log(vec![primary.draft(Event::SessionRunning)]),
        status if is_ending || (status != Status::Idle && !is_active) => go_idle(world),
        Status::Running if !is_running => Step::Log(vec![primary.draft(Event::SessionRescheduled)]),
        _ => Step::Wait(tasks),
    }
}

fn snapshot(state: &State) -> Option<Task> {
    state.snapshot_due().map(|covers| Task::Snapshot { covers, is_last: state.files.is_last })
}

/// A thread's next move, with the changes of status that go before it.
fn step(at: At<'_>) -> Step {
    let thread = at.thread;
    let log = |event| Step::Log(vec![at.draft(event)]);
    if let Some(reason) = &thread.halt {
        // Threads halt together, so that none starts a new turn while another still ends the last.
        if at.state.threads.iter().any(|thread| thread.commands_to_interrupt().next().is_some()) {
            let tasks = Vec::from_iter(thread.commands_to_interrupt().map(Task::Interrupt));
            // A thread is idle while a worker runs its call, and must not be while it stops that call.
            return resume(at).filter(|_| !tasks.is_empty()).unwrap_or(Step::Wait(tasks));
        }
        return Step::Log(halt(at, reason));
    }
    if is_unwanted(at) {
        return match thread.status {
            Status::Idle if thread.calls.is_empty() => log(Event::ThreadTerminated(thread.reference())),
            _ => Step::Log(halt(at, &StopReason::EndTurn)),
        };
    }
    if thread.status == Status::Rescheduling && thread.retry.must_wait(at.now) {
        return Step::Wait(vec![Task::Sleep { until: thread.retry.not_before }]);
    }
    let next = match &thread.agent_loop {
        Loop::Native => next(at),
        Loop::Outside(outside) => outside::next(at, outside),
    };
    match next {
        None if thread.status == Status::Idle => Step::Wait(Vec::new()),
        None => Step::Log(stop(at, StopReason::EndTurn)),
        Some(Next::Stop(reason)) if thread.stopped.as_ref() == Some(&reason) => Step::Wait(Vec::new()),
        Some(Next::Stop(reason)) => Step::Log(stop(at, reason)),
        Some(Next::Log(drafts)) => resume(at).unwrap_or(Step::Log(drafts)),
        Some(Next::Wait(tasks)) => resume(at).unwrap_or(Step::Wait(tasks)),
    }
}

/// The change of status that goes before a thread's work, unless it is running already.
fn resume(at: At<'_>) -> Option<Step> {
    let draft = if at.state.status != Status::Running {
        Draft::new(at.state.primary().id, Event::SessionRunning)
    } else if at.thread.status != Status::Running {
        at.draft(Event::ThreadRunning(at.thread.reference()))
    } else {
        return None;
    };
    Some(Step::Log(vec![draft]))
}

/// The loop itself: hear the model, run its calls, take the user's messages, ask the model again.
/// `None` when the turn is over.
fn next(at: At<'_>) -> Option<Next> {
    let thread = at.thread;
    if let Some(request) = &thread.request {
        return Some(match at.inbox.replies.get(&request.id) {
            Some(reply) => reply::record(at, request.id, reply),
            None => Next::Wait(vec![Task::Reply { thread: thread.id, request: request.id }]),
        });
    }
    if !thread.calls.is_empty() {
        return Some(run_calls(at));
    }
    if let Some(failure) = &thread.retry.failure {
        return Some(retry::after(at, failure));
    }
    if let Some(next) = at.ask_parts(|part| part.before_step(at, &[])).or_else(|| inputs::message(at)) {
        return Some(next);
    }
    if !thread.owes_reply {
        return at.ask_parts(|part| part.turn_end(at));
    }
    reason_to_stop(at)
        .map(Next::Stop)
        .or_else(|| look_around(at))
        .or_else(|| tell::changes(at, NewTools::AreAdded))
        .or_else(|| at.ask_parts(|part| part.before_model(at)))
        .or_else(|| Some(start_request(at)))
}

/// Why the model must not be asked again.
fn reason_to_stop(at: At<'_>) -> Option<StopReason> {
    let limit = limits::reached(at).map(|limit| StopReason::BudgetReached { limit });
    limit.or_else(|| at.ask_parts(|part| part.stops(at)))
}

fn start_request(at: At<'_>) -> Next {
    if limits::has_given_out_all_turns(at) {
        return Next::Wait(Vec::new());
    }
    let raw = RequestDetail { model: at.model().to_owned(), weight: prompt::weight(at) };
    at.log([Event::ModelRequestStart { raw }])
}

fn run_calls(at: At<'_>) -> Next {
    match calls::advance(at) {
        // The queue is emptied before a pause, so that an idle session has nothing left to do.
        Next::Stop(reason) => inputs::message(at).unwrap_or(Next::Stop(reason)),
        next => next,
    }
}

/// Each run asks the agent's MCP servers what they offer, and each turn reads the workspace's notes.
fn look_around(at: At<'_>) -> Option<Next> {
    if at.state.files.to_restore.is_some() {
        return Some(Next::Wait(vec![Task::Restore]));
    }
    let servers = at.thread.agent.mcp_servers.iter().map(|server| server.name());
    let unasked = servers.filter(|server| at.state.mcp.get(*server).is_none_or(|listing| !listing.is_fresh));
    let mut tasks = Vec::from_iter(unasked.map(|server| Task::ListTools { server: server.to_owned() }));
    if at.inbox.survey.awaits_clones(at.state, at.thread) {
        tasks.push(Task::Provision { name: MAIN_ENVIRONMENT.into() });
    } else if at.inbox.survey.is_due(at.state) {
        tasks.push(Task::Survey);
    }
    (!tasks.is_empty()).then_some(Next::Wait(tasks))
}

/// Ends a turn at once. Its tasks are cancelled by no longer being asked for.
pub(crate) fn halt(at: At<'_>, reason: &StopReason) -> Vec<Draft> {
    let open = at.thread.calls.iter().filter(|call| !call.is_done());
    let calls = open.map(|call| call.result(ToolOutput::error(record::interruption(call))));
    record::cut_short(at)
        .chain(calls)
        .chain([idle(at, reason.clone())])
        .map(|event| at.draft(event))
        .collect()
}

/// A subagent whose call has its result, or whose parent or run is gone.
fn is_unwanted(at: At<'_>) -> bool {
    at.thread.parent.is_some_and(|parent| match parent.call {
        Some(call) => at.state.call(call).is_none(),
        None if let Some(run) = parent.run => at.state.workflows.iter().all(|open| open.id != run),
        None => at.state.thread(parent.thread).is_none(),
    })
}

/// Goes idle of its own accord. A member of a team first reports to its coordinator.
fn stop(at: At<'_>, reason: StopReason) -> Vec<Draft> {
    // Only an outside harness can be stopped with calls open, as when one of its subagents reaches a limit.
    if !reason.is_pause() && !at.thread.calls.is_empty() {
        return halt(at, &reason);
    }
    let mut drafts = team::report(at, &reason);
    drafts.push(at.draft(idle(at, reason)));
    drafts
}

fn idle(at: At<'_>, stop_reason: StopReason) -> Event {
    Event::ThreadIdle { thread: at.thread.reference(), stop: Stop { stop_reason } }
}

/// The status comes last: clients that poll read the last event, and then expect the outputs.
fn go_idle(world: World<'_>) -> Step {
    let state = world.state;
    let chores =
        Vec::from_iter(snapshot(state).into_iter().chain(state.sandboxes.unsettled.then_some(Task::Settle)));
    if !chores.is_empty() {
        return Step::Wait(chores);
    }
    let event_ids = Vec::from_iter(state.summary().awaited.iter().map(|awaited| awaited.call));
    let paused = state.threads.iter().find(|thread| thread.is_paused()).unwrap_or(state.primary());
    let primary = At { world, thread: state.primary() };
    let stop_reason = match &paused.stopped {
        Some(pause @ StopReason::Paused { .. }) => pause.clone(),
        _ if !event_ids.is_empty() => StopReason::RequiresAction { event_ids },
        _ if let Some(limit) = workflows::paused_at(primary) => StopReason::BudgetReached { limit },
        stopped => stopped.clone().unwrap_or(StopReason::EndTurn),
    };
    let usage = Event::SessionUsage { usage: state.spend_at(world.now), budget: state.session.budget };
    Step::Log(vec![primary.draft(usage), primary.draft(Event::SessionIdle(Stop { stop_reason }))])
}
