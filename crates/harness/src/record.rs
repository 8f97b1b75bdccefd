//! The events that say how a task ended, or that it died with its brain.

use reinsman_protocol::{
    Charge, Event, EventId, Failure, Fault, HandId, HookEnd, HookExit, HookOutput, MAIN_ENVIRONMENT,
    ModelError, OutcomeResult, Place, ReplyDetail, ToolOutput, UnbilledUsage,
};

use crate::{
    Graded, TaskResult,
    decide::{Draft, World, finished, give_up},
    part::At,
    parts::hooks,
    state::{CallStage, OpenCall, State, Target},
};

const STOPPED_MIDWAY: &str = "The turn was interrupted. This call was stopped and may have partly run.";

/// The result of an interrupted call that has printed nothing.
pub(crate) fn interruption(call: &OpenCall) -> &'static str {
    match call.stage {
        CallStage::Running { .. } => STOPPED_MIDWAY,
        _ if call.script.as_ref().is_some_and(|script| script.taken > 0) => STOPPED_MIDWAY,
        _ => "The turn was interrupted before this call had a result.",
    }
}

pub(crate) fn task_result(world: World<'_>, result: TaskResult) -> Vec<Draft> {
    let primary = At { world, thread: world.state.primary() };
    let errors = |faults: Vec<Fault>| faults.into_iter().map(|fault| primary.draft(fault.into_final()));
    match result {
        TaskResult::Replied { thread, request, reply } => {
            Vec::from_iter(reply.err().map(|error| Draft::new(thread, failed(request, &error))))
        }
        TaskResult::Answered { thread, aside } => vec![Draft::new(thread, Event::AsideAnswered(aside))],
        TaskResult::Called { call, output, used } => {
            let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
            let at = At { world, thread };
            let events =
                used.map(Event::WebUsed).into_iter().chain([call.result(finished(at, call, output))]);
            events.map(|event| at.draft(event)).collect()
        }
        TaskResult::Interrupted { call, printed } => {
            let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
            let at = At { world, thread };
            let output = ToolOutput::error(match printed {
                Some(printed) => format!("{}\n[{STOPPED_MIDWAY}]", printed.trim_end()),
                None => interruption(call).into(),
            });
            vec![at.draft(call.result(finished(at, call, output)))]
        }
        TaskResult::HookEnded { id, output } => {
            let Some((thread, hook)) = world.state.hook(id) else { return Vec::new() };
            hooks::ended(At { world, thread }, hook, output)
        }
        TaskResult::HandLost { call, hand, sent } => hand_lost(world, call, hand, sent),
        TaskResult::Listed { server, tools } => {
            let (tools, failure) = match tools {
                Ok(tools) => (tools, None),
                Err(error) => (Vec::new(), Some(error)),
            };
            let is_news = world.state.mcp.get(&server).is_none_or(|listing| listing.tools != tools);
            let listed = primary.draft(Event::McpListed { server, tools: is_news.then_some(tools) });
            errors(Vec::from_iter(failure)).chain([listed]).collect()
        }
        TaskResult::Provisioned { name, hand: Ok(hand), errors: problems } => {
            let ready = match name == MAIN_ENVIRONMENT {
                true => Event::SandboxReady { hand },
                false => Event::ExtraReady { name, hand },
            };
            errors(problems).chain([primary.draft(ready)]).collect()
        }

        TaskResult::Provisioned { name, hand: Err(fault), .. } => no_sandbox(primary, &name, fault),
        TaskResult::Settled { errors: problems } => {
            errors(problems).chain([primary.draft(Event::SandboxSettled)]).collect()
        }
        TaskResult::Remembered { thread, notes } => {
            let event = Event::MemorySaved { notes: notes.clone().unwrap_or_default() };
            errors(Vec::from_iter(notes.err())).chain([Draft::new(thread, event)]).collect()
        }
        TaskResult::Snapshotted { covers, files, by_others } => {
            vec![primary.draft(Event::SnapshotTaken { covers, files, by_others })]
        }
        TaskResult::Restored { error } => {
            errors(Vec::from_iter(error)).chain([primary.draft(Event::FilesRestored)]).collect()
        }
        TaskResult::Graded(Graded { verdict, usage, cost }) => {
            let (result, explanation) = match verdict {
                Ok((true, explanation)) => (OutcomeResult::Satisfied, explanation),
                Ok((false, explanation)) => (OutcomeResult::NeedsRevision, explanation),
                Err(why) => (OutcomeResult::Failed, why),
            };
            let evaluation =
                world.state.outcomes.open.as_ref().and_then(|open| open.evaluated(result, explanation));
            Vec::from_iter(evaluation.map(|evaluation| {
                primary.draft(Event::OutcomeEvaluationEnd { evaluation, usage, raw: cost })
            }))
        }
        TaskResult::Stepped(step) => {
            let thread = world.state.call(step.script).map_or(primary.thread, |(thread, _)| thread);
            vec![Draft::new(thread.id, Event::ScriptStepped(Box::new(step)))]
        }
        TaskResult::Surveyed(_) | TaskResult::Received(_) | TaskResult::Slept => Vec::new(),
    }
}

/// A request that was under way is closed, so that it starts again at once.
pub(crate) fn recovery(state: &State) -> Vec<Draft> {
    let primary = state.primary();
    let closed = state.threads.iter().flat_map(|thread| {
        let UnbilledUsage { request: used, side_work } = thread.unbilled;
        let request = thread.request.as_ref().map(|request| abandoned(request.id, used, true));
        request.into_iter().chain(stopped(side_work)).map(|event| Draft::new(thread.id, event))
    });
    let lost = primary.outside_turn().map(|_| Draft::new(primary.id, Event::OutsideEnded { lost: true }));
    [Draft::new(primary.id, Event::Recovered)].into_iter().chain(closed).chain(lost).collect()
}

/// The ends of the thread's request, hook, side work and evaluation, which an interrupt does not wait for.
pub(crate) fn cut_short(at: At<'_>) -> impl Iterator<Item = Event> {
    let used = used_so_far(at);
    let request = at.thread.request.as_ref().map(|request| abandoned(request.id, used.request, false));
    let side_work = stopped(used.side_work);
    let outcome = at.state.outcomes.open.as_ref().filter(|_| at.thread.parent.is_none());
    let evaluation = outcome.and_then(|open| open.evaluated(OutcomeResult::Interrupted, String::new()));
    let Charge { tokens: usage, cost } =
        at.inbox.unbilled.get(&at.thread.id).map(|it| it.evaluation).unwrap_or_default();
    let evaluation =
        evaluation.map(|evaluation| Event::OutcomeEvaluationEnd { evaluation, usage, raw: cost });
    let hook = at.thread.hooks.running.as_ref().map(|hook| {
        let output = HookOutput { exit: HookExit::Interrupted, stdout: String::new(), stderr: String::new() };
        Event::HookEnded(Box::new(HookEnd {
            run: hook.id,
            event: hook.run.hook.event,
            output,
            decision: None,
        }))
    });
    [request, hook, side_work, evaluation].into_iter().flatten()
}

/// A report for each thread that has begun to use a model since its last, or has doubled its cost.
pub(crate) fn usage_reports(world: World<'_>) -> Vec<Draft> {
    let is_news = |now: Charge, logged: Charge| {
        now != logged && (logged == Charge::default() || now.cost.has_doubled(logged.cost))
    };
    let reports = world.state.threads.iter().filter_map(|thread| {
        let (now, logged) = (used_so_far(At { world, thread }), thread.unbilled);
        (is_news(now.request, logged.request) || is_news(now.side_work, logged.side_work))
            .then(|| Draft::new(thread.id, Event::UsageReported(Box::new(now))))
    });
    reports.collect()
}

fn used_so_far(at: At<'_>) -> UnbilledUsage {
    let running = at.inbox.unbilled.get(&at.thread.id).map(|it| it.own).unwrap_or_default();
    let being_judged = at.thread.request.as_ref().and_then(|request| at.inbox.replies.get(&request.id));
    let reply = being_judged.map(|reply| Charge { tokens: reply.usage, cost: reply.cost });
    UnbilledUsage { request: reply.unwrap_or(running.request), ..running }
}

fn stopped(side_work: Charge) -> Option<Event> {
    let Charge { tokens: usage, cost } = side_work;
    (side_work != Charge::default()).then_some(Event::AsideStopped { usage, cost })
}

/// The end of a request whose reply will never be logged.
fn abandoned(request: EventId, used: Charge, is_error: bool) -> Event {
    let raw = ReplyDetail { cost: used.cost, ..ReplyDetail::default() };
    Event::ModelRequestEnd { model_request_start_id: request, is_error, model_usage: used.tokens, raw }
}

fn failed(request: EventId, error: &ModelError) -> Event {
    let failure = Some(Failure::from(error));
    Event::ModelRequestEnd {
        model_request_start_id: request,
        is_error: true,
        model_usage: error.usage,
        raw: ReplyDetail { cost: error.cost, failure, ..ReplyDetail::default() },
    }
}

fn hand_lost(world: World<'_>, call: EventId, hand: HandId, sent: bool) -> Vec<Draft> {
    /// A sandbox that dies as soon as it starts would otherwise be started for ever.
    const MAX_LOSSES: u32 = 3;
    // A brain that died may have sent it, whatever this one knows.
    let can_be_sent_again =
        |is_orphaned: bool| !sent && !is_orphaned && world.state.sandboxes.losses < MAX_LOSSES;
    if let Some((thread, hook)) = world.state.hook(call) {
        let at = At { world, thread };
        let unsent = can_be_sent_again(hook.is_orphaned).then_some(hook.id);
        let mut drafts = vec![at.draft(Event::SandboxLost { hand, unsent })];
        if unsent.is_none() {
            drafts.extend(hooks::ended(at, hook, HookOutput::lost("the sandbox was lost while it ran")));
        }
        return drafts;
    }
    let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
    let at = At { world, thread };
    if can_be_sent_again(matches!(call.stage, CallStage::Running { orphaned: true, .. })) {
        return vec![at.draft(Event::SandboxLost { hand, unsent: Some(call.id) })];
    }
    let output = ToolOutput::error(
        "sandbox: the sandbox was lost during this call, which may have partly run. The workspace's files \
         are kept; running processes and the shell's state are gone. Check what was done before repeating it.",
    );
    vec![at.draft(Event::SandboxLost { hand, unsent: None }), at.draft(call.result(output))]
}

/// Tells the client, and fails the calls that wait for the sandbox. The next call tries again. If no call waits, the
/// turn itself does, and it fails, unless the sandbox was wanted only for its repositories.
fn no_sandbox(primary: At<'_>, name: &str, fault: Fault) -> Vec<Draft> {
    let output = ToolOutput::error(&fault.message);
    let mut results = Vec::new();
    for thread in &primary.state.threads {
        let calls = thread.calls.iter().filter(|call| call.sandbox() == name);
        let waiting = calls
            .filter(|call| matches!((&call.target, &call.stage), (Target::Sandbox(_), CallStage::Allowed)));
        results.extend(waiting.map(|call| Draft::new(thread.id, call.result(output.clone()))));
    }
    let is_for_clones = |thread| primary.inbox.survey.awaits_clones(primary.state, thread);
    let turn_waits = results.is_empty() && !primary.state.threads.iter().any(is_for_clones);
    // Nobody mends the user's machine in mid-turn, so the model is not paid to go on trying.
    if turn_waits || matches!(primary.state.session.place, Place::Directory(_)) {
        // A hook of any thread may be what waits, and would only ask for the sandbox again.
        let has_hooks = primary.state.threads.iter().any(|thread| !thread.agent.harness.hooks.is_empty());
        let ending = match has_hooks {
            true => vec![primary.draft(fault.into_final()), primary.draft(Event::TurnAbandoned)],
            false => give_up(primary, fault),
        };
        return results.into_iter().chain(ending).collect();
    }
    [primary.draft(fault.into_final())].into_iter().chain(results).collect()
}
