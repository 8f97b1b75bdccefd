//! One conversation with a model. A session has a primary thread, and one for each subagent.

use std::{collections::BTreeMap, sync::OnceLock};

use reinsman_protocol::{
    Agent, Builtin, CallResult, Charge, Entry, Event, EventId, Failure, Finish, HandId, MAIN_ENVIRONMENT,
    ModelErrorKind, Nudge, PartName, Reply, ReplyDetail, ReplyPart, Said, Status, StopReason, Subject,
    ThreadId, ThreadRef, Timestamp, ToolOutput, ToolUse, UnbilledUsage, Usage, WorkflowRunId, text_of,
};
use serde::{Deserialize, Serialize};

use super::{CallStage, Item, OpenCall, Outside, Target, View, hooks::HookState, news, told::Told};
use crate::{checkpoint, part::Part, parts, toolbox::Toolbox};

#[derive(Serialize, Deserialize)]
pub(crate) struct Thread {
    pub id: ThreadId,
    pub agent: Agent,
    /// `None` for the primary thread.
    pub parent: Option<Parent>,
    /// The fallback model that has taken over this turn.
    pub stand_in: Option<String>,
    #[serde(with = "checkpoint::parts")]
    parts: Vec<Box<dyn Part>>,
    pub status: Status,
    /// Why it last went idle.
    pub stopped: Option<StopReason>,
    /// Set when the turn must end, whatever is under way.
    pub halt: Option<StopReason>,
    /// The halt is a user's interrupt, which waits to hear what its commands had printed.
    is_interrupted: bool,
    /// An interrupt has ended its last turn.
    pub was_interrupted: bool,
    pub told: Told,
    /// The smallest window that the provider of its own model has named in a refusal.
    pub named_window: Option<u64>,
    /// What it was told was measured for a larger window than that.
    pub has_outdated_opening: bool,
    pub view: View,
    pub said: Said,
    /// The view has been compacted in this turn, and the model has made no message or call since.
    pub is_just_compacted: bool,
    pub reported: Reported,
    /// A script of the last reply has submitted its result, by a call that is over.
    pub(super) has_script_submitted: bool,
    /// What `system.message` events have added to the system prompt.
    pub system_messages: Vec<String>,
    /// The view ends on something that the model has not answered.
    pub owes_reply: bool,
    pub request: Option<Request>,
    /// What has been reported of work that no event has charged for yet.
    pub unbilled: UnbilledUsage,
    /// The calls of the last reply, until all have results.
    pub calls: Vec<OpenCall>,
    pub hooks: HookState,
    pub retry: RetryState,
    pub agent_loop: Loop,
    /// Built on first use, from the agent, the parts and the MCP servers' listings.
    #[serde(skip)]
    pub toolbox: OnceLock<Toolbox>,
    /// Messages that came while a reply or its results were due, which nothing may stand between.
    pub(super) deferred: Vec<Item>,
    /// The hand that has its shell, by sandbox, unless the model knows that the shell is gone.
    pub shells: BTreeMap<String, HandId>,
}

/// Whose loop takes a thread from step to step.
#[derive(Serialize, Deserialize)]
pub(crate) enum Loop {
    Native,
    Outside(Box<Outside>),
}

impl Loop {
    fn of(agent: &Agent, parent: Option<Parent>) -> Self {
        if agent.harness.kind.is_outside() && parent.is_none() {
            Self::Outside(Box::default())
        } else {
            Self::Native
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub thread: ThreadId,
    /// The call whose result is this thread's answer. Without one, it answers with messages.
    pub call: Option<EventId>,
    /// The run that gets its answer, in place of both.
    pub run: Option<WorkflowRunId>,
}

impl Parent {
    pub(crate) fn answers_by_message(self) -> bool {
        self.call.is_none() && self.run.is_none()
    }
}

/// What a member of a team has told its coordinator since it last heard from it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reported {
    Nothing,
    Something,
    /// Its last reply submitted its result, which ends its turn.
    Result,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: EventId,
    position: u64,
    parts: Vec<ReplyPart>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RetryState {
    /// Failed requests in a row.
    pub failures: u32,
    /// The last of them, until it has been dealt with.
    pub failure: Option<Failure>,
    wait_began: Timestamp,
    pub not_before: Timestamp,
}

impl RetryState {
    /// A clock that was set back to well before the wait began ends it.
    pub(crate) fn must_wait(&self, now: Timestamp) -> bool {
        now < self.not_before && now.following(self.wait_began) >= self.wait_began
    }
}

impl Thread {
    pub(super) fn new(id: ThreadId, agent: Agent, parent: Option<Parent>) -> Self {
        Self {
            id,
            parent,
            stand_in: None,
            parts: parts::all(),
            agent_loop: Loop::of(&agent, parent),
            agent,
            status: Status::Idle,
            stopped: None,
            halt: None,
            is_interrupted: false,
            was_interrupted: false,
            told: Told::default(),
            named_window: None,
            has_outdated_opening: false,
            view: View::default(),
            said: Said::default(),
            is_just_compacted: false,
            reported: Reported::Nothing,
            has_script_submitted: false,
            system_messages: Vec::new(),
            owes_reply: false,
            request: None,
            unbilled: UnbilledUsage::default(),
            calls: Vec::new(),
            hooks: HookState::default(),
            retry: RetryState::default(),
            toolbox: OnceLock::new(),
            deferred: Vec::new(),
            shells: BTreeMap::new(),
        }
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        self.apply_to_hooks(entry);
        self.track_unbilled(&entry.event);
        if !parts::advisor::is_advice(self, &entry.event) {
            self.deferred.extend(news::of(entry, self.parent.is_none()));
        }
        match &entry.event {
            Event::UserMessage { .. } if self.stand_in.take().is_some() => self.forget_toolbox(),
            Event::FilesMoved(moved) if let Some(loss) = &moved.loss => {
                let note = Item::note(entry.position, format!("[Check your files: {loss}.]"));
                // It is no reason to start a turn.
                if self.status == Status::Idle && self.calls.is_empty() {
                    self.view.add(note);
                } else {
                    self.deferred.push(note);
                }
            }
            Event::ModelSwitched { model } => {
                self.stand_in = Some(model.clone());
                self.retry = RetryState::default();
                self.forget_toolbox();
            }
            Event::ScriptStepped(step) => self.step_script(entry.position, step),
            Event::ToolsLoaded { .. } => self.forget_toolbox(),
            Event::SystemMessage { content } => self.system_messages.push(text_of(content)),
            Event::OutsideStarted { .. } => self.told.request_sent(),
            Event::PromptFramed(frame) => {
                self.told = Told::framed(frame);
                self.view.forget_standing_notices();
                if std::mem::take(&mut self.has_outdated_opening) {
                    self.retry.failure = None;
                }
            }
            Event::ModelTold(telling) => {
                if telling.about == (Subject::Nudge { cause: Nudge::ShellEnded }) {
                    self.shells.remove(MAIN_ENVIRONMENT);
                }
                self.deferred.extend(self.told.add(entry.position, telling));
                self.retry.failure = None;
            }
            Event::ModelRequestStart { .. } => {
                self.told.request_sent();
                // In an imported log the last request may have no end, and calls that are still open.
                let parts = self.request.take().map(|unended| unended.parts).unwrap_or_default();
                self.request = Some(Request { id: entry.id, position: entry.position, parts });
                self.retry.failure = None;
            }
            Event::AgentThinking { raw } => self.add_to_reply(entry, ReplyPart::Thinking(raw.clone())),
            Event::AgentMessage { content } => self.add_to_reply(entry, ReplyPart::Text(text_of(content))),
            Event::ModelRequestEnd { raw, model_usage, .. } => self.end_request(raw, *model_usage),
            Event::UserToolConfirmation { tool_use_id, result, deny_message } => {
                self.with_call(*tool_use_id, |call| call.confirm(*result, deny_message.as_deref()));
            }
            &Event::ToolStarted { call, hand } => {
                self.with_call(call, |call| call.stage = CallStage::Running { hand, orphaned: false });
                self.track_shell(entry.position, call, hand);
            }
            &Event::SandboxLost { unsent: Some(call), .. } => {
                self.with_call(call, |call| call.stage = CallStage::Allowed)
            }
            Event::SandboxLost { unsent: None, hand } => self.shells.retain(|_, shell| shell != hand),
            // It would part calls from their results.
            Event::ContextEdited { edit } if edit.drops_messages() && !self.calls.is_empty() => {}
            Event::ContextEdited { edit } => {
                self.view.edit(edit);
                // What the model was told may have gone with them.
                self.told.head.take_if(|_| edit.drops_messages());
                self.retry.failure = None;
            }
            Event::ThreadRunning(_) => (self.status, self.stopped) = (Status::Running, None),
            Event::ThreadRescheduled { retry_at, .. } => {
                self.status = Status::Rescheduling;
                self.retry.failure = None;
                self.retry.wait_began = entry.processed_at;
                self.retry.not_before = *retry_at;
            }
            Event::ThreadIdle { stop, .. } => {
                self.status = Status::Idle;
                self.stopped = Some(stop.stop_reason.clone());
                self.halt = None;
                self.was_interrupted = std::mem::take(&mut self.is_interrupted);
                self.retry = RetryState::default();
                self.owes_reply &= self.is_paused();
            }
            event if let Some(tool) = event.as_tool_use() => self.open_call(entry, tool),
            event if let Some((call, output)) = event.as_result() => {
                if let Loop::Outside(outside) = &mut self.agent_loop
                    && let Some(open) = self.calls.iter().find(|open| open.id == call && !open.is_done())
                {
                    outside.close(open, output, self.agent.harness.guardrails.secrets);
                }
                let done = CallStage::Done { output: output.clone(), position: entry.position };
                self.with_call(call, |call| call.stage = done);
            }
            _ => {}
        }
        self.said.read(&entry.event);
        if let (Event::ModelRequestEnd { .. }, Some(answer)) = (&entry.event, &mut self.hooks.answer) {
            answer.text = self.said.last_words().unwrap_or_default();
        }
        self.note_progress(&entry.event);
        if let Loop::Outside(outside) = &mut self.agent_loop {
            outside.apply(entry, &self.agent.harness);
        }
        self.catch_up_view();
        for part in &mut self.parts {
            part.observe(entry);
        }
    }

    fn note_progress(&mut self, event: &Event) {
        match event {
            Event::ContextCompacted => self.is_just_compacted = true,
            Event::ThreadMessageSent { to_session_thread_id: to, .. }
                if self.parent.is_some_and(|parent| parent.thread == *to) =>
            {
                self.reported = Reported::Something
            }
            Event::ThreadMessageReceived { from_session_thread_id: from, .. }
                if self.parent.is_some_and(|parent| parent.thread == *from) =>
            {
                (self.reported, self.is_just_compacted) = (Reported::Nothing, false)
            }
            Event::ModelRequestStart { .. } if self.reported == Reported::Result => {
                self.reported = Reported::Something
            }
            Event::AgentMessage { .. } => self.is_just_compacted = false,
            event if event.starts_turn() || event.as_tool_use().is_some() => self.is_just_compacted = false,
            _ => {}
        }
    }

    fn track_unbilled(&mut self, event: &Event) {
        match event {
            Event::UsageReported(unbilled) => self.unbilled = **unbilled,
            Event::ModelRequestEnd { .. } => self.unbilled.request = Charge::default(),
            Event::ThreadIdle { .. } => self.unbilled = UnbilledUsage::default(),
            event if event.charge().is_some() => self.unbilled.side_work = Charge::default(),
            _ => {}
        }
    }

    /// An outside harness may speak with no request open, and its log may be imported for a native agent.
    fn add_to_reply(&mut self, entry: &Entry, part: ReplyPart) {
        if let Some(request) = &mut self.request {
            return request.parts.push(part);
        }
        if let Loop::Outside(outside) = &mut self.agent_loop {
            outside.hold(Reply::new(vec![part.clone()]), false);
        }
        self.view.push_reply(entry.position, vec![part], None);
    }

    fn open_call(&mut self, entry: &Entry, tool: &ToolUse) {
        if let Some(made) = tool.raw.script {
            return self.open_script_call(OpenCall::new(entry, tool, String::new()), made.script);
        }
        let call = OpenCall::new(entry, tool, self.view.claim_call_id(&tool.raw.provider_id, entry.id));
        self.add_to_reply(entry, ReplyPart::Call(call.as_made()));
        self.calls.push(call);
    }

    fn track_shell(&mut self, position: u64, call: EventId, hand: Option<HandId>) {
        let bash =
            self.calls.iter().find(|open| open.id == call && open.target == Target::Sandbox(Builtin::Bash));
        let Some((bash, hand)) = bash.zip(hand) else { return };
        if self.shells.insert(bash.sandbox().to_owned(), hand).is_some_and(|earlier| earlier != hand) {
            let note = "[The sandbox was replaced before this command. Files are kept; the shell's directory and \
                        variables, and any running processes, were lost.]";
            self.deferred.push(Item::note(position, note.into()));
        }
    }

    /// A result is final: nothing that is logged later changes a call that has one.
    fn with_call(&mut self, id: EventId, change: impl FnOnce(&mut OpenCall)) {
        if let Some(call) = self.calls.iter_mut().find(|call| call.id == id && !call.is_done()) {
            change(call);
        }
    }

    fn end_request(&mut self, end: &ReplyDetail, usage: Usage) {
        let Some(request) = self.request.take() else { return };
        if let Loop::Outside(outside) = &mut self.agent_loop {
            let mut step = Reply::new(request.parts.clone());
            step.usage = usage;
            step.finish = end.finish.unwrap_or_default();
            step.seal.clone_from(&end.seal);
            outside.hold(step, true);
        }
        let said_something = self.view.push_reply(request.position, request.parts, end.seal.clone());
        if said_something || end.finish.is_some() {
            self.owes_reply = false;
            self.retry = RetryState::default();
        } else if let Some(failure) = &end.failure {
            self.retry.failures += 1;
            self.retry.failure = Some(failure.clone());
            if let ModelErrorKind::TooLong { window: Some(window) } = failure.kind
                && self.stand_in.is_none()
                && self.named_window.is_none_or(|known| window < known)
            {
                self.named_window = Some(window);
                self.has_outdated_opening = true;
            }
        }
        if end.finish == Some(Finish::Refusal) {
            self.halt = Some(StopReason::Refusal);
        }
    }

    /// Moves finished results, then deferred messages, into the view, in the one order that providers accept.
    fn catch_up_view(&mut self) {
        if self.request.is_some() || !self.calls.iter().all(OpenCall::is_done) {
            return;
        }
        let has_submitted = std::mem::take(&mut self.has_script_submitted)
            || self.calls.iter().any(parts::team::is_submission);
        if has_submitted {
            self.reported = Reported::Result;
        }
        let (positions, results): (Vec<_>, Vec<_>) = self.calls.drain(..).filter_map(into_result).unzip();
        if !results.is_empty() {
            self.view.push_results(positions, results);
            self.owes_reply = !has_submitted;
        }
        for item in std::mem::take(&mut self.deferred) {
            if let Loop::Outside(outside) = &mut self.agent_loop {
                outside.add_news(item.message.clone());
            }
            self.view.add(item);
            self.owes_reply = true;
        }
    }

    pub(super) fn interrupt(&mut self) {
        if self.status != Status::Idle || self.is_paused() {
            self.halt = Some(StopReason::EndTurn);
            self.is_interrupted = true;
        }
    }

    /// Ends the turn without waiting for anything.
    pub(super) fn halt_at_once(&mut self, reason: StopReason) {
        self.halt = Some(reason);
        self.is_interrupted = false;
    }

    pub(crate) fn commands_to_interrupt(&self) -> impl Iterator<Item = EventId> {
        let is_command = |call: &&OpenCall| match call.stage {
            CallStage::Running { .. } => call.target == Target::Sandbox(Builtin::Bash),
            // The log does not say which of these a worker has begun.
            CallStage::Allowed => call.tool.raw.by_worker,
            _ => false,
        };
        self.calls.iter().filter(|_| self.is_interrupted).filter(is_command).map(|call| call.id)
    }

    pub(super) fn reconfigure(&mut self, agent: Agent) {
        self.told.agent_replaced(&self.agent, &agent);
        if agent.model.id != self.agent.model.id {
            self.named_window = None;
        }
        // Only an imported log can go on under another kind of loop.
        if agent.harness.kind.is_outside() != self.agent.harness.kind.is_outside() {
            self.agent_loop = Loop::of(&agent, self.parent);
        }
        self.agent = agent;
        self.forget_toolbox();
    }

    pub(super) fn forget_toolbox(&mut self) {
        self.toolbox.take();
    }

    /// The harness that has its loop, unless ours has.
    pub(crate) fn outside(&self) -> Option<&Outside> {
        match &self.agent_loop {
            Loop::Native => None,
            Loop::Outside(outside) => Some(outside),
        }
    }

    /// The event that began the turn which that harness has now.
    pub(crate) fn outside_turn(&self) -> Option<EventId> {
        self.outside()?.turn
    }

    /// The last failure, if only a change to the prompt can mend it. That is an outside harness's to make.
    pub(crate) fn failure_for_outside(&self) -> Option<&Failure> {
        self.retry.failure.as_ref().filter(|failure| {
            matches!(
                failure.kind,
                ModelErrorKind::TooLong { .. }
                    | ModelErrorKind::MediaRejected
                    | ModelErrorKind::ReasoningRejected
            ) && self.retry.failures < self.agent.harness.retry.attempts.get()
        })
    }

    /// Idle in the middle of a turn.
    pub(crate) fn is_paused(&self) -> bool {
        self.stopped.as_ref().is_some_and(StopReason::is_pause)
    }

    /// At work, or about to be.
    pub(crate) fn is_busy(&self) -> bool {
        self.status != Status::Idle || self.owes_reply
    }

    /// Idle, with nothing to go on with.
    pub(crate) fn has_ended_turn(&self) -> bool {
        !self.is_busy() && !self.is_paused()
    }

    /// The parts that its agent has switched on.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &dyn Part> {
        let fitting = PartName::ALL
            .iter()
            .zip(&self.parts)
            .filter(|(name, _)| name.serves_any_loop() || self.outside().is_none());
        fitting.map(|(_, part)| &**part).filter(|part| part.is_on(&self.agent))
    }

    /// What a subagent has to say for itself when it stops for `reason`.
    pub(crate) fn report(&self, reason: &StopReason) -> ToolOutput {
        let said = self.said.last_words();
        let why = match reason {
            StopReason::EndTurn => return ToolOutput::text(said.unwrap_or_else(|| "(no answer)".into())),
            StopReason::BudgetReached { .. } => "it reached a limit",
            StopReason::Refusal => "its model refused",
            _ => "its model failed",
        };
        ToolOutput::error(format!("The subagent stopped early: {why}. {}", said.unwrap_or_default()))
    }

    pub(crate) fn workflow_run(&self) -> Option<WorkflowRunId> {
        self.parent?.run
    }

    /// Whether an interrupt that names this thread, or none, stops it. A client cannot stop one of a run's by id.
    pub(crate) fn is_reached_by(&self, named: Option<ThreadId>) -> bool {
        named.is_none_or(|id| id == self.id && self.workflow_run().is_none())
    }

    pub(crate) fn reference(&self) -> ThreadRef {
        ThreadRef { session_thread_id: self.id, agent_name: self.agent.name.clone() }
    }
}

fn into_result(call: OpenCall) -> Option<(u64, CallResult)> {
    if call.is_by_script() {
        return None;
    }
    let name = call.shown_name();
    let CallStage::Done { output, position } = call.stage else { return None };
    Some((position, CallResult::new(call.shown_id, name, output)))
}
