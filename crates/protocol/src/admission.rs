//! The rules for what a client may send to a session. A store asks inside the transaction that queues it.

use crate::{Awaited, Budget, Decision, Event, EventId, Fault, Input, Status, Summary, ToolOutput};

/// A session as a store finds it when inputs arrive.
pub struct Admission<'a> {
    /// As lists show it.
    pub status: Status,
    /// `None` if it cannot be read.
    pub summary: Option<&'a Summary>,
    pub budget: Option<Budget>,
    /// Whether it counts towards its tenant's limit on running sessions.
    pub is_served: bool,
    /// The [outlines](Input::outline) of the inputs that wait already.
    pub queued: &'a [Input],
}

/// What costs a store a query, and so is asked only when it matters.
pub trait Occupancy {
    type Error: From<Refusal>;

    fn queued_bytes(&self) -> Result<u64, Self::Error>;

    /// `None` if the tenant has no limit. The count must hold until the transaction ends.
    fn running_sessions(&self) -> Result<Option<RunningSessions>, Self::Error>;
}

pub struct RunningSessions {
    pub tenant: String,
    pub count: u64,
    pub limit: u32,
}

impl Admission<'_> {
    /// Whether `inputs` may join the queue.
    pub fn check<O: Occupancy>(&self, inputs: &[Input], occupancy: &O) -> Result<(), O::Error> {
        match self.summary {
            _ if self.status == Status::Terminated => Err(Refusal::Terminated),
            Some(summary) => summary.admits(self.budget, self.queued, inputs),
            None => {
                // Only the harness can tell now which calls are awaited, and it ignores an answer to any other.
                let others = inputs.iter().filter(|input| answer(&mut Vec::new(), &input.event).is_ok());
                let summary = Summary { status: self.status, ..Summary::default() };
                summary.admits(self.budget, self.queued, &Vec::from_iter(others.cloned()))
            }
        }?;
        if !inputs.iter().any(|input| input.event.starts_turn()) {
            return Ok(());
        }
        if !self.queued.is_empty() && occupancy.queued_bytes()? >= MAX_QUEUED_MIB << 20 {
            return Err(Refusal::QueueFull.into());
        }
        if self.is_served
            && self.status == Status::Idle
            && let Some(RunningSessions { tenant, count, limit }) = occupancy.running_sessions()?
            && count >= limit.into()
        {
            return Err(Refusal::TooManyRunning { tenant, limit }.into());
        }
        Ok(())
    }
}

impl Input {
    /// This input without its content, which is all that admission reads.
    pub fn outline(self) -> Self {
        let emptied = |output: ToolOutput| ToolOutput::new(Vec::new(), output.is_error);
        let event = match self.event {
            Event::UserMessage { .. } => Event::message_of(Vec::new()),
            Event::SystemMessage { .. } => Event::SystemMessage { content: Vec::new() },
            Event::UserCustomToolResult { custom_tool_use_id, output } => {
                Event::UserCustomToolResult { custom_tool_use_id, output: emptied(output) }
            }
            Event::UserToolResult { tool_use_id, output } => {
                Event::UserToolResult { tool_use_id, output: emptied(output) }
            }
            other => other,
        };
        Self { id: self.id, event }
    }

    /// Whether it only ends the session's work, so that a store should take it even on a full disk.
    pub fn stops_session(&self) -> bool {
        self.event == Event::INTERRUPT
    }

    /// What is logged in place of a queued input that cannot be read, so that its client learns of the loss.
    pub fn unreadable(id: EventId, fault: Fault) -> Self {
        Self { id, event: fault.into_final() }
    }
}

/// Why a session does not take an input now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the session is terminated and takes no more events")]
    Terminated,
    #[error("the session is running; interrupt it or wait until it is idle")]
    Running,
    #[error("the session is waiting on responses to events [{}]", .0.iter().map(EventId::to_string).collect::<Vec<_>>().join(", "))]
    Waiting(Vec<EventId>),
    #[error("{0} is not a tool call that waits for a confirmation")]
    NoConfirmationAwaited(EventId),
    #[error("{0} is not a custom tool call that waits for a result")]
    NoResultAwaited(EventId),
    #[error("{0} is not a built-in tool call that waits for a result")]
    NoWorkerAwaited(EventId),
    #[error("the session has reached its budget; raise or remove the budget to go on")]
    OverBudget,
    #[error(
        "the session already has {MAX_QUEUED} events, or {MAX_QUEUED_MIB} MiB of them, waiting to be processed"
    )]
    QueueFull,
    #[error("the session is still working on an outcome; wait for it or interrupt it")]
    OutcomeOpen,
    #[error("the workspace {tenant} is at its limit of {limit} running sessions; wait for one to go idle")]
    TooManyRunning { tenant: String, limit: u32 },
}

/// The most inputs that may wait for one session. Interrupts and answers to calls pass it.
pub const MAX_QUEUED: usize = 1000;

/// A queue is read whole, so one that has reached this size takes no more messages.
pub const MAX_QUEUED_MIB: u64 = 32;

impl Summary {
    /// The status that a client sees: acknowledged work counts as running before the harness wakes.
    pub fn status_with(&self, queued: &[Input]) -> Status {
        let has_work = queued.iter().any(|input| input.event.starts_work());
        if self.status == Status::Idle && has_work { Status::Running } else { self.status }
    }

    /// The calls that still wait once the `queued` inputs are logged.
    pub fn awaited_after(&self, queued: &[Input]) -> Vec<Awaited> {
        let mut awaited = self.awaited.clone();
        for input in queued {
            // It was admitted against an earlier summary; if it is stale now, the harness drops it.
            answer(&mut awaited, &input.event).ok();
        }
        awaited
    }

    /// The API's further rule, that an idle session takes no message before the answers to its calls. A store does
    /// not ask this, since the harness can keep a message for later.
    pub fn check_answers_come_first(&self, queued: &[Input], inputs: &[Input]) -> Result<(), Refusal> {
        let mut awaited = self.awaited_after(queued);
        for input in inputs {
            answer(&mut awaited, &input.event)?;
            if input.event.starts_turn() && self.status == Status::Idle && !awaited.is_empty() {
                return Err(Refusal::Waiting(awaited.iter().map(|awaited| awaited.call).collect()));
            }
        }
        Ok(())
    }

    /// The part of [`Admission::check`] that the session's own state decides.
    pub fn admits(&self, budget: Option<Budget>, queued: &[Input], inputs: &[Input]) -> Result<(), Refusal> {
        if self.status == Status::Terminated {
            return Err(Refusal::Terminated);
        }
        let mut awaited = self.awaited_after(queued);
        let mut has_outcome = self.outcomes.last().is_some_and(|outcome| outcome.completed_at.is_none());
        for (index, input) in queued.iter().chain(inputs).enumerate() {
            has_outcome = match input.event {
                Event::UserDefineOutcome(_) if has_outcome && index >= queued.len() => {
                    return Err(Refusal::OutcomeOpen);
                }
                Event::UserDefineOutcome(_) => true,
                Event::UserInterrupt { session_thread_id: None } => false,
                _ => has_outcome,
            };
        }
        for input in inputs {
            answer(&mut awaited, &input.event)?;
            match &input.event {
                event
                    if event.starts_turn() && budget.is_some_and(|budget| budget.is_reached(&self.spend)) =>
                {
                    return Err(Refusal::OverBudget);
                }
                event if event.starts_turn() && queued.len() + inputs.len() > MAX_QUEUED => {
                    return Err(Refusal::QueueFull);
                }
                Event::SessionUpdated(update)
                    if update.agent.is_some() && self.status_with(queued) != Status::Idle =>
                {
                    return Err(Refusal::Running);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn answer(awaited: &mut Vec<Awaited>, event: &Event) -> Result<(), Refusal> {
    match *event {
        Event::UserInterrupt { session_thread_id: named } => {
            awaited.retain(|open| named.zip(open.thread).is_some_and(|(named, own)| named != own));
        }
        Event::UserToolConfirmation { tool_use_id: call, result, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && open.confirmation);
            let open = open.ok_or(Refusal::NoConfirmationAwaited(call))?;
            open.confirmation = false;
            open.result &= result == Decision::Allow;
        }
        Event::UserCustomToolResult { custom_tool_use_id: call, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && !open.confirmation);
            open.filter(|open| !open.from_worker).ok_or(Refusal::NoResultAwaited(call))?.result = false;
        }
        Event::UserToolResult { tool_use_id: call, .. } => {
            let open = awaited.iter_mut().find(|open| open.call == call && !open.confirmation);
            open.filter(|open| open.from_worker).ok_or(Refusal::NoWorkerAwaited(call))?.result = false;
        }
        _ => {}
    }
    awaited.retain(|open| open.confirmation || open.result);
    Ok(())
}
