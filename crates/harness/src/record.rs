//! The events that say how a task ended, or that it died with its brain.

use reinsman_protocol::{
    ErrorKind, Event, EventId, Failure, HandId, ModelError, OutcomeResult, ReplyDetail, RetryStatus,
    SessionError, ToolOutput, Usage,
};

use crate::{
    Graded, Outcome,
    decide::{Draft, World, fail_guest, finished},
    part::At,
    state::{Stage, State, Target},
};

pub(crate) const STOPPED_MIDWAY: &str =
    "The turn was interrupted. This call was stopped and may have partly run.";

pub(crate) fn outcome(world: World<'_>, outcome: Outcome) -> Vec<Draft> {
    let primary = At { world, thread: world.state.primary() };
    let errors = |errors: Vec<SessionError>| {
        errors.into_iter().map(|error| primary.draft(Event::SessionError { error }))
    };
    match outcome {
        Outcome::Replied { thread, request, reply } => Vec::from_iter(reply.err().map(|error| Draft {
            id: None,
            thread,
            event: failed(request, &error),
        })),
        Outcome::Answered { thread, aside } => {
            vec![Draft { id: None, thread, event: Event::AsideAnswered(aside) }]
        }
        Outcome::Called { call, output, used } => {
            let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
            let at = At { world, thread };
            let events =
                used.map(Event::WebUsed).into_iter().chain([call.result(finished(at, call, output))]);
            events.map(|event| at.draft(event)).collect()
        }
        Outcome::Interrupted { call, printed } => {
            let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
            let at = At { world, thread };
            let output = ToolOutput::error(match printed {
                Some(printed) => format!("{}\n[{STOPPED_MIDWAY}]", printed.trim_end()),
                None => STOPPED_MIDWAY.into(),
            });
            vec![at.draft(call.result(finished(at, call, output)))]
        }
        Outcome::HandLost { call, hand, sent } => hand_lost(world, call, hand, sent),
        Outcome::Listed { server, tools } => {
            let (tools, failure) = match tools {
                Ok(tools) => (tools, None),
                Err(error) => (Vec::new(), Some(error)),
            };
            let is_news = world.state.mcp.get(&server).is_none_or(|listing| listing.tools != tools);
            let listed = primary.draft(Event::McpListed { server, tools: is_news.then_some(tools) });
            errors(Vec::from_iter(failure)).chain([listed]).collect()
        }
        Outcome::Provisioned { hand: Ok(hand), errors: problems } => {
            errors(problems).chain([primary.draft(Event::SandboxReady { hand })]).collect()
        }
        Outcome::Provisioned { hand: Err(message), .. } if primary.thread.is_guest() => {
            fail_guest(primary, message)
        }
        Outcome::Provisioned { hand: Err(message), .. } => no_sandbox(primary, None, message),
        Outcome::ProvisionedExtra { name, hand: Ok(hand) } => {
            vec![primary.draft(Event::ExtraReady { name, hand })]
        }
        Outcome::ProvisionedExtra { name, hand: Err(message) } => no_sandbox(primary, Some(&name), message),
        Outcome::Settled { errors: problems } => {
            errors(problems).chain([primary.draft(Event::SandboxSettled)]).collect()
        }
        Outcome::Remembered { thread, error } => errors(Vec::from_iter(error))
            .chain([Draft { id: None, thread, event: Event::MemorySaved }])
            .collect(),
        Outcome::Snapshotted { covers, files } => vec![primary.draft(Event::SnapshotTaken { covers, files })],
        Outcome::Restored { error } => {
            errors(Vec::from_iter(error)).chain([primary.draft(Event::FilesRestored)]).collect()
        }
        Outcome::Graded(Graded { verdict, usage, cost }) => {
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
        Outcome::Surveyed(_) | Outcome::Heard(_) | Outcome::Slept => Vec::new(),
    }
}

/// A request that was under way is closed, so that it starts again at once.
pub(crate) fn recovery(state: &State) -> Vec<Draft> {
    let recovered = Draft { id: None, thread: state.primary().id, event: Event::Recovered };
    let closed = state.threads.iter().filter_map(|thread| {
        let event = abandoned(thread.request.as_ref()?.id, true);
        Some(Draft { id: None, thread: thread.id, event })
    });
    let lost = Draft { id: None, thread: state.primary().id, event: Event::GuestEnded { lost: true } };
    [recovered].into_iter().chain(closed).chain(state.primary().guest.turn.map(|_| lost)).collect()
}

/// The ends of the thread's request and evaluation, which an interrupt does not wait for.
pub(crate) fn cut_short(at: At<'_>) -> impl Iterator<Item = Event> {
    let request = at.thread.request.as_ref().map(|request| abandoned(request.id, false));
    let outcome = at.state.outcomes.open.as_ref().filter(|_| at.thread.parent.is_none());
    let evaluation = outcome.and_then(|open| open.evaluated(OutcomeResult::Interrupted, String::new()));
    let (usage, raw) = Default::default();
    request.into_iter().chain(evaluation.map(|evaluation| Event::OutcomeEvaluationEnd {
        evaluation,
        usage,
        raw,
    }))
}

/// The end of a request whose reply will never come.
fn abandoned(request: EventId, is_error: bool) -> Event {
    let (model_usage, raw) = (Usage::default(), ReplyDetail::default());
    Event::ModelRequestEnd { model_request_start_id: request, is_error, model_usage, raw }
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
    let Some((thread, call)) = world.state.call(call) else { return Vec::new() };
    let at = At { world, thread };
    // A brain that died may have sent it, whatever this one knows.
    let may_have_run = sent || matches!(call.stage, Stage::Running { orphaned: true, .. });
    if !may_have_run && world.state.sandbox.losses < MAX_LOSSES {
        return vec![at.draft(Event::SandboxLost { hand, unsent: Some(call.id) })];
    }
    let files = if call.extra().is_some() { "may be gone" } else { "are kept" };
    let output = ToolOutput::error(format!(
        "sandbox: the sandbox was lost during this call, which may have partly run. The workspace's files \
         {files}; running processes and the shell's state are gone. Check what was done before repeating it.",
    ));
    vec![at.draft(Event::SandboxLost { hand, unsent: None }), at.draft(call.result(output))]
}

/// Tells the client, and fails the calls that wait for the sandbox. The next call tries again.
fn no_sandbox(primary: At<'_>, extra: Option<&str>, message: String) -> Vec<Draft> {
    let output = ToolOutput::error(&message);
    let error = SessionError { kind: ErrorKind::UnknownError, message, retry_status: RetryStatus::Exhausted };
    let mut drafts = vec![primary.draft(Event::SessionError { error })];
    for thread in &primary.state.threads {
        let calls = thread.calls.iter().filter(|call| call.extra() == extra);
        let waiting =
            calls.filter(|call| matches!((&call.target, &call.stage), (Target::Sandbox(_), Stage::Allowed)));
        drafts.extend(waiting.map(|call| Draft {
            id: None,
            thread: thread.id,
            event: call.result(output.clone()),
        }));
    }
    drafts
}
