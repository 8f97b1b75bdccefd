//! What an open run does next. It goes on beside the primary thread, in whose log its events are.

use reinsman_protocol::{
    Block, Event, Limit, Object, ScriptProgram, ScriptRequest, Status, StopReason, ThreadId, WorkflowError,
    WorkflowErrorKind, WorkflowResult,
};

use super::agents;
use crate::{
    Task,
    decide::{Draft, Step, halt, limit_reached},
    part::At,
    parts::context,
    state::{Run, RunStatus, Start, Thread},
    text::{abridged, quoted},
};

const MAX_AT_WORK: usize = 64;
const OUTPUT: &str = "workflow-output";
const GO_ON: &str = "You were paused. Go on with your task.";

pub(crate) fn step(at: At<'_>, run: &Run) -> Step {
    let workflow_run_id = run.id;
    let log = |event| Step::Log(vec![at.draft(event)]);
    if run.must_stop {
        return Step::Log(end(at, run, WorkflowResult::Stopped, Some(report(run, "was stopped."))));
    }
    if at.now >= run.deadline {
        return Step::Log(fail(at, run, WorkflowErrorKind::Timeout, "It ran out of time."));
    }
    let is_paused = run.is_held || limit_reached(at).is_some();
    if !is_paused && run.status != RunStatus::Running {
        return log(Event::WorkflowRunning { workflow_run_id });
    }
    if !run.is_held
        && let Some(drafts) = go_on(at, run, is_paused)
    {
        return Step::Log(drafts);
    }
    let is_at_work = run.is_step_due() || threads(at, run).any(|thread| thread.status != Status::Idle);
    if is_paused && !is_at_work && run.status != RunStatus::Idle {
        return log(Event::WorkflowIdle { workflow_run_id });
    }
    let step = run.is_step_due().then(|| run.script.task(run.id.script()));
    // An idle session holds no timer, so its runs time out when it next wakes.
    let timer = (at.state.status != Status::Idle).then_some(Task::Sleep { until: run.deadline });
    Step::Wait(step.into_iter().chain(timer).collect())
}

/// The limit at which runs wait, if any do. They go on by themselves once it is lifted.
pub(crate) fn paused_at(at: At<'_>) -> Option<Limit> {
    at.state.has_running_workflow().then(|| limit_reached(at))?
}

fn threads<'a>(at: At<'a>, run: &Run) -> impl Iterator<Item = &'a Thread> {
    let id = run.id;
    at.world.state.threads.iter().filter(move |thread| thread.workflow_run() == Some(id))
}

/// At a limit, answers are still collected, but nothing is started.
fn go_on(at: At<'_>, run: &Run, is_at_limit: bool) -> Option<Vec<Draft>> {
    let script = &run.script;
    if script.asks_too_much() {
        let why = format!("It asked for more than {} agents.", ScriptProgram::MAX_REQUESTS);
        return Some(fail(at, run, WorkflowErrorKind::ThreadLimit, &why));
    }
    if let Some(Err(why)) = &script.end {
        return Some(fail(at, run, WorkflowErrorKind::Program, why));
    }
    for thread in threads(at, run).filter(|thread| thread.has_ended_turn() && thread.halt.is_none()) {
        let is_denied = run.threads.get(&thread.id).is_some_and(|it| matches!(it.start, Start::Denied(_)));
        if is_denied || !is_cut_short(thread) {
            return Some(vec![Draft::new(thread.id, Event::ThreadTerminated(thread.reference()))]);
        } else if !is_at_limit {
            return Some(vec![tell(at, thread.id, GO_ON)]);
        }
    }
    let broken = || fail(at, run, WorkflowErrorKind::Program, "Its engine broke the rules.");
    match (script.waiting.front(), &script.end) {
        (Some(&ScriptRequest::Phase { index }), _) => {
            Some(run.phases.get(index).map_or_else(broken, |phase| {
                let started = Event::PhaseStarted {
                    workflow_run_id: run.id,
                    workflow_run_phase_id: phase.id,
                    raw: phase.name.clone(),
                };
                end_phase(run).into_iter().chain([started]).map(|event| at.draft(event)).collect()
            }))
        }
        (Some(ScriptRequest::Agent { prompt, options }), _) => {
            (!is_at_limit && run.threads.len() < MAX_AT_WORK).then(|| start_agent(at, run, prompt, options))
        }
        (None, Some(Ok(returned))) => Some(complete(at, run, returned)),
        (None, _) if run.is_step_due() || !run.threads.is_empty() => None,
        _ => Some(broken()),
    }
}

/// It stopped with the whole run, and so has no answer yet.
fn is_cut_short(thread: &Thread) -> bool {
    thread.was_interrupted
        || matches!(thread.stopped, Some(StopReason::BudgetReached { limit }) if limit != Limit::Repetition)
}

fn start_agent(at: At<'_>, run: &Run, prompt: &str, options: &Object) -> Vec<Draft> {
    let detail = match agents::choose(at, options) {
        Ok(detail) => detail,
        Err(why) => return fail(at, run, WorkflowErrorKind::Program, &format!("agent(): {why}")),
    };
    let id = ThreadId::from_bits(run.id.script().of_script(run.script.taken).bits());
    vec![at.draft(Event::thread_created(id, Some(run.id), detail)), tell(at, id, prompt)]
}

/// Only the thread's own log has it.
fn tell(at: At<'_>, thread: ThreadId, text: &str) -> Draft {
    let content = vec![Block::text(text)];
    let message =
        Event::ThreadMessageReceived { content, from_session_thread_id: at.thread.id, from_agent_name: None };
    Draft::new(thread, message)
}

fn complete(at: At<'_>, run: &Run, returned: &str) -> Vec<Draft> {
    let told =
        match context::shown_bytes(at).map(|bytes| bytes as usize).filter(|bytes| returned.len() > *bytes) {
            _ if returned.is_empty() => "has ended, and returned nothing.".into(),
            None => format!("has ended, and returned what follows. {}", quoted(OUTPUT, returned)),
            Some(bytes) => format!(
                "has ended, and returned what follows, which retrieve_context has whole at position {}. {}",
                run.script.stepped_at,
                quoted(OUTPUT, &abridged(returned, bytes))
            ),
        };
    let gap = match run.unanswered {
        0 => String::new(),
        count => format!("had no answer from {count} of its {} agents. It ", run.script.taken),
    };
    end(at, run, WorkflowResult::Completed, Some(report(run, &(gap + &told))))
}

/// The model is told `why`, and clients only its kind.
fn fail(at: At<'_>, run: &Run, kind: WorkflowErrorKind, why: &str) -> Vec<Draft> {
    let message = match kind {
        WorkflowErrorKind::Program => "The workflow's program threw an error or broke a rule.",
        _ => why,
    };
    let mut cause = abridged(why, 4_000);
    if !run.script.printed.is_empty() {
        cause += &format!("\nIt had printed:\n{}", abridged(&run.script.printed, 4_000));
    }
    let mut told = format!("has failed, after starting {} agents. ", run.script.taken);
    if run.script.steps > 1 {
        let from = run.script.since;
        told += &format!(
            "Their work stands, and retrieve_context has the answers that it got, from position {from}. "
        );
    }
    told += &quoted(OUTPUT, &cause);
    let error = WorkflowError { kind, message: message.into() };
    end(at, run, WorkflowResult::Error { error }, Some(report(run, &told)))
}

fn report(run: &Run, what: &str) -> String {
    format!("[From the harness] The workflow {:?} ({}) {what}", run.name, run.id)
}

/// Stops and archives the run's threads, and closes it.
pub(super) fn end(at: At<'_>, run: &Run, result: WorkflowResult, told: Option<String>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for thread in threads(at, run) {
        if thread.status != Status::Idle || thread.is_paused() {
            drafts.extend(halt(At { thread, ..at }, &StopReason::EndTurn));
        }
        drafts.push(Draft::new(thread.id, Event::ThreadTerminated(thread.reference())));
    }
    let failed = match &result {
        WorkflowResult::Error { error } => {
            Some(Event::WorkflowFailed { workflow_run_id: Some(run.id), error: error.clone() })
        }
        WorkflowResult::Completed | WorkflowResult::Stopped => None,
    };
    let ended = Event::WorkflowEnded { workflow_run_id: run.id, result, raw: told };
    drafts.extend([end_phase(run), failed, Some(ended)].into_iter().flatten().map(|event| at.draft(event)));
    drafts
}

fn end_phase(run: &Run) -> Option<Event> {
    let (workflow_run_phase_id, phase_started_id) = run.phase?;
    Some(Event::PhaseEnded { workflow_run_id: run.id, workflow_run_phase_id, phase_started_id })
}
