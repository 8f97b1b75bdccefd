//! Which of a thread's hooks have something to look at, which have run, and what they decided.

use std::collections::BTreeSet;

use reinsman_protocol::{
    Entry, Event, EventId, HandId, HookDecision, HookEnd, HookEvent, HookExit, HookRun, Permission,
    ToolOutput, ToolUse, Withheld,
};
use serde::{Deserialize, Serialize};

use super::{CallStage, Thread, plain_text};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct HookState {
    /// A thread runs one at a time.
    pub running: Option<RunningHook>,
    /// What the model has yet to see. A message stays here past an interrupt, so none gets by unchecked.
    pub messages: Vec<NewMessage>,
    pub results: Vec<NewResult>,
    /// In a run's thread, its answer so far, as the result of the call that started it.
    pub answer: Option<NewResult>,
    /// The hooks that have run since the last request, by their subject and their place in the list.
    pub ran: BTreeSet<(Option<EventId>, usize)>,
    pub has_made_request: bool,
    /// A message has come, and the sandbox may not be the one of the last request.
    pub may_resume: bool,
    pub is_compacted: bool,
    /// The model has replied in this turn.
    pub has_replied: bool,
    /// How often `Stop` hooks have kept this turn from ending.
    pub blocked_stops: u32,
    /// The positions of the messages and results that a hook has kept from the model.
    pub withheld: Vec<u64>,
    /// The last sandbox, and what that was at the last request.
    hand: Option<HandId>,
    pub hand_at_request: Option<HandId>,
    /// Replies in a row, before the last, of which a hook blocked a call and no call succeeded.
    blocked_replies: u32,
    has_blocked_call: bool,
    has_good_result: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunningHook {
    pub id: EventId,
    pub run: HookRun,
    /// The brain that started it has died.
    pub is_orphaned: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewMessage {
    pub id: EventId,
    position: u64,
    pub text: String,
    /// Without it, the model has nothing to answer.
    pub is_only_news: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewResult {
    pub call: EventId,
    position: u64,
    pub tool: ToolUse,
    pub text: String,
}

impl HookState {
    /// Replies in a row of which a hook blocked a call and no call succeeded.
    pub(crate) fn blocked_replies(&self) -> u32 {
        if self.has_blocked_call && !self.has_good_result { self.blocked_replies + 1 } else { 0 }
    }

    fn start_counting_afresh(&mut self) {
        self.blocked_stops = 0;
        self.blocked_replies = 0;
        self.has_blocked_call = false;
    }
}

impl Thread {
    /// Folds an entry that the rest of the thread has yet to fold.
    pub(super) fn apply_to_hooks(&mut self, entry: &Entry) {
        let has = |event| self.agent.harness.hooks.iter().any(|hook| hook.event == event);
        let hooks = &mut self.hooks;
        let position = entry.position;
        match &entry.event {
            event if event.starts_turn() => {
                hooks.may_resume = true;
                hooks.start_counting_afresh();
                if let Event::UserMessage { content, .. } = event
                    && has(HookEvent::UserPromptSubmit)
                {
                    let is_only_news = !self.owes_reply && self.calls.is_empty();
                    let text = plain_text(content);
                    hooks.messages.push(NewMessage { id: entry.id, position, text, is_only_news });
                }
            }
            Event::SandboxReady { hand } => {
                hooks.hand = Some(*hand);
                hooks.may_resume &= hooks.hand != hooks.hand_at_request;
            }
            Event::ContextEdited { edit } => hooks.is_compacted |= edit.drops_messages(),
            Event::ModelRequestStart { .. } => {
                *hooks = HookState {
                    has_made_request: true,
                    blocked_stops: hooks.blocked_stops,
                    withheld: std::mem::take(&mut hooks.withheld),
                    answer: hooks.answer.take(),
                    hand: hooks.hand,
                    hand_at_request: hooks.hand,
                    blocked_replies: hooks.blocked_replies(),
                    ..HookState::default()
                }
            }
            Event::ModelRequestEnd { raw, .. } => hooks.has_replied = raw.finish.is_some(),
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => {
                hooks.running = None;
                hooks.results.clear();
                hooks.has_replied = false;
                hooks.messages.iter_mut().for_each(|message| message.is_only_news = false);
                hooks.start_counting_afresh();
            }
            Event::HookStarted(run) => {
                hooks.running = Some(RunningHook { id: entry.id, run: (**run).clone(), is_orphaned: false });
            }
            Event::SandboxLost { unsent: Some(id), .. } => _ = hooks.running.take_if(|hook| hook.id == *id),
            Event::HookEnded(end) => self.end_hook(end),
            event if let Some((id, output)) = event.as_result().filter(|(_, output)| !output.is_error) => {
                hooks.has_good_result = true;
                if has(HookEvent::PostToolUse)
                    && let Some(call) = self.calls.iter().find(|call| call.id == id && !call.is_done())
                {
                    let text = plain_text(&output.content);
                    let result = NewResult { call: id, position, tool: call.tool.clone(), text };
                    match self.is_started_by(&call.tool) {
                        true => self.hooks.answer = Some(result),
                        false => self.hooks.results.push(result),
                    }
                }
            }
            _ => {}
        }
    }

    fn end_hook(&mut self, end: &HookEnd) {
        let Some(RunningHook { run, .. }) = self.hooks.running.take_if(|hook| hook.id == end.run) else {
            return;
        };
        if end.output.exit != HookExit::Interrupted {
            self.hooks.ran.insert((run.subject, run.index));
        }
        let is_subject = |id| run.subject == Some(id);
        let call = self.calls.iter_mut().find(|call| is_subject(call.id) && call.is_waiting());
        match (end.event, &end.decision, call) {
            (HookEvent::PreToolUse, Some(HookDecision::Block { reason }), Some(call)) => {
                call.stage = CallStage::Denied { reason: reason.clone() };
                self.hooks.has_blocked_call = true;
            }
            // Nobody is asked twice about one call.
            (HookEvent::PreToolUse, Some(HookDecision::Ask), Some(call))
                if call.tool.evaluated_permission == Permission::Allow =>
            {
                call.tool.evaluated_permission = Permission::Ask;
                call.stage = CallStage::AwaitingApproval;
            }
            (HookEvent::Stop, Some(HookDecision::Block { .. }), _) => self.hooks.blocked_stops += 1,
            _ => {}
        }
        match end.withheld() {
            Some(Withheld::Message) => {
                let blocked = self.hooks.messages.extract_if(.., |message| is_subject(message.id)).next();
                let Some(NewMessage { position, .. }) = blocked else { return };
                self.hooks.withheld.push(position);
                self.deferred.retain(|item| item.position != position);
                self.view.remove_message(position);
            }
            Some(Withheld::Result { replacement })
                if let Some(answer) = self.hooks.answer.as_mut().filter(|it| is_subject(it.call)) =>
            {
                answer.text = replacement.into();
            }
            Some(Withheld::Result { replacement }) => {
                let Some(result) = self.hooks.results.iter_mut().find(|it| is_subject(it.call)) else {
                    return;
                };
                result.text = replacement.into();
                self.hooks.withheld.push(result.position);
                self.view.replace_result(result.position, replacement);
                if let Some(call) = self.calls.iter_mut().find(|call| is_subject(call.id)) {
                    call.stage =
                        CallStage::Done { output: ToolOutput::text(replacement), position: result.position };
                }
            }
            None => {}
        }
    }
}
