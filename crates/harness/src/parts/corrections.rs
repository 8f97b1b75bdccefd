//! A reply that is cut off, is empty, or only writes out a call is no answer. The model is told so a few
//! times, and then the turn fails.

mod written_call;

use reinsman_protocol::{Entry, ErrorKind, Event, Failure, Fault, Finish, ModelErrorKind, Nudge, Subject};
use serde::{Deserialize, Serialize};

use crate::{
    decide::{Next, give_up},
    part::{At, Part},
    state::Reported,
    tell,
};

/// How often in a row a reply that is cut off is continued.
const MAX_CONTINUATIONS: u32 = 4;
/// How often in a row any other flaw is pointed out.
const MAX_CORRECTIONS: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Corrections {
    /// The last reply, until the model is given something new to answer.
    last: Option<Finish>,
    has_text: bool,
    has_calls: bool,
    /// Replies in a row that were cut off.
    cut_off: u32,
    /// Corrections of other flaws since the last call.
    made: u32,
}

impl Part for Corrections {
    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::ModelRequestStart { .. } => {
                (self.last, self.has_text, self.has_calls) = (None, false, false)
            }
            Event::AgentMessage { .. } => self.has_text = true,
            Event::ModelRequestEnd { raw, .. } if let Some(finish) = raw.finish => {
                self.last = Some(finish);
                self.cut_off = if finish.is_cut_off() { self.cut_off + 1 } else { 0 };
            }
            Event::ModelTold(told) if told.about == (Subject::Nudge { cause: Nudge::Correction }) => {
                self.made += u32::from(!self.last.take().is_some_and(Finish::is_cut_off));
            }
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => *self = Self::default(),
            event if event.starts_turn() => *self = Self::default(),
            event if event.as_tool_use().is_some() => (self.has_calls, self.made) = (true, 0),
            _ => {}
        }
    }

    /// A call that was cut off has had its correction as its result.
    fn before_model(&self, at: At<'_>) -> Option<Next> {
        let finish = self.last.filter(|_| self.cut_off > MAX_CONTINUATIONS)?;
        Some(self.always_cut_off(at, finish, ErrorKind::ToolUseLimitReachedError))
    }

    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        if failure.kind != ModelErrorKind::MalformedCall {
            return None;
        }
        if self.made >= MAX_CORRECTIONS || at.thread.retry.failures >= at.config().retry.attempts.get() {
            return None;
        }
        let advice = "Your last call was malformed, and nothing ran. Make it again: one of your tools, with \
                      arguments that are valid JSON and fit its schema.";
        let warning = Fault::from(failure).into_warning();
        Some(at.log([warning, tell::nudge(Nudge::Correction, advice)]))
    }

    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        let finish = self.last.filter(|_| !self.has_calls)?;
        if finish.is_cut_off() {
            return Some(self.continue_reply(at, finish));
        }
        let may_be_silent = at.thread.reported != Reported::Nothing || is_waiting_for_team(at);
        let (flaw, advice) = if !self.has_text && !may_be_silent {
            (
                "ends its turn with an empty reply",
                "Your reply was empty. Go on with the task, or give your answer.",
            )
        } else if written_call::is_in(at.thread.said.answer(), &at.toolbox().specs) {
            (
                "writes its calls as text, so none can run; its server may lack a chat template for tools",
                "You wrote a call as text, so nothing ran. Make it as a real tool call. If it was only an \
                 example, say so in words.",
            )
        } else {
            return None;
        };
        Some(match self.made {
            MAX_CORRECTIONS.. => {
                let message = format!("{} {flaw} (corrected {MAX_CORRECTIONS} times)", at.model());
                Next::Log(give_up(at, Fault::model(message)))
            }
            _ => at.log([tell::nudge(Nudge::Correction, advice)]),
        })
    }
}

impl Corrections {
    fn continue_reply(&self, at: At<'_>, finish: Finish) -> Next {
        if self.cut_off > MAX_CONTINUATIONS {
            let kind = match finish {
                Finish::WindowFull if at.thread.is_just_compacted => ErrorKind::CompactionLimitReachedError,
                _ => ErrorKind::ModelRequestFailedError,
            };
            return self.always_cut_off(at, finish, kind);
        }
        let advice = match self.has_text {
            true => "Go on from the exact point where it stopped, and repeat nothing.",
            false => "Nothing of it was kept. Think more briefly, and work in smaller steps.",
        };
        at.log([tell::nudge(Nudge::Correction, &format!("Your reply {}. {advice}", finish.cut_off_cause()))])
    }

    fn always_cut_off(&self, at: At<'_>, finish: Finish, kind: ErrorKind) -> Next {
        let model = at.model();
        let cause = finish.cut_off_cause();
        let remedy = if finish == Finish::MaxTokens {
            "; ask for less at once, or raise harness.reply_tokens"
        } else {
            ""
        };
        let message =
            format!("{} replies in a row from {model} were cut off: the last {cause}{remedy}", self.cut_off);
        Next::Log(give_up(at, Fault::model(message).of_kind(kind)))
    }
}

/// A coordinator has nothing to say until its team answers.
fn is_waiting_for_team(at: At<'_>) -> bool {
    let mut members =
        at.state.threads.iter().filter(|it| it.parent.is_some_and(|parent| parent.thread == at.thread.id));
    members.any(|member| member.is_busy()) || at.thread.parent.is_none() && at.state.has_running_workflow()
}
