//! The user's own commands, run in the sandbox at set points of a turn, one at a time.

mod input;
mod matcher;
mod verdict;

use std::{collections::HashMap, sync::Mutex};

use reinsman_protocol::{
    Agent, Event, EventId, Fault, Hook, HookEvent, HookRun, MAIN_ENVIRONMENT, Object, lock,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{matcher::Matcher, verdict::ended};
use crate::{
    Task,
    decide::{Next, give_up},
    part::{At, Part},
    state::{NewResult, OpenCall},
};

/// How often in a row hooks may keep a turn from ending, or keep a reply's calls from running.
const MAX_BLOCKS: u32 = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Hooks {
    /// Parsed matchers, by their text.
    #[serde(skip)]
    matchers: Mutex<HashMap<String, Matcher>>,
}

/// A point of a turn at which hooks run.
struct Occasion<'a> {
    event: HookEvent,
    subject: Option<EventId>,
    /// A matcher must fit one of these.
    names: Vec<&'a str>,
    /// The event's own part of the input.
    fields: &'a dyn Fn() -> Object,
}

impl Part for Hooks {
    fn is_on(&self, agent: &Agent) -> bool {
        !agent.harness.hooks.is_empty()
    }

    fn before_step(&self, at: At<'_>, ready: &[&OpenCall]) -> Option<Next> {
        let thread = at.thread;
        if let Some(running) = &thread.hooks.running {
            return Some(Next::Wait(vec![Task::Hook(running.id)]));
        }
        if !thread.owes_reply && thread.calls.is_empty() {
            return None;
        }
        if thread.calls.is_empty() && thread.hooks.blocked_replies() > MAX_BLOCKS {
            let problem = format!(
                "PreToolUse hooks blocked the calls of {} replies in a row, so the turn was ended",
                thread.hooks.blocked_replies()
            );
            return Some(Next::Log(give_up(at, Fault::harness(problem))));
        }
        self.at_start(at)
            .or_else(|| self.after_messages(at))
            .or_else(|| self.after_results(at))
            .or_else(|| self.before_calls(at, ready))
    }

    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        if let Some(answer) = at.thread.hooks.answer.as_ref().filter(|_| at.thread.hooks.has_replied) {
            return self.after_result(at, answer);
        }
        // Their answers will wake the coordinator, whose work is not done before.
        let is_team_busy = || at.state.threads[1..].iter().any(|it| it.is_busy());
        if at.thread.parent.is_some()
            || !at.thread.hooks.has_replied
            || is_team_busy()
            || at.state.has_running_workflow()
        {
            return None;
        }
        let fields = &|| input::of_stop(at);
        self.next_hook(at, &Occasion { event: HookEvent::Stop, subject: None, names: Vec::new(), fields })
    }
}

impl Hooks {
    fn at_start(&self, at: At<'_>) -> Option<Next> {
        let state = &at.thread.hooks;
        // Whether the sandbox is a new one is known only once it has been found.
        let may_be_new = at.state.sandboxes.main().is_none_or(|hand| Some(hand) != state.hand_at_request);
        let sources = [
            ("startup", !state.has_made_request),
            ("resume", state.has_made_request && state.may_resume && may_be_new),
            ("compact", state.is_compacted),
        ];
        let mut due = sources.into_iter().filter(|(_, is_due)| *is_due && at.thread.parent.is_none());
        due.find_map(|(source, _)| {
            let fields = &|| input::of_start(at, source);
            self.next_hook(
                at,
                &Occasion { event: HookEvent::SessionStart, subject: None, names: vec![source], fields },
            )
        })
    }

    fn after_messages(&self, at: At<'_>) -> Option<Next> {
        at.thread.hooks.messages.iter().find_map(|message| {
            let occasion = Occasion {
                event: HookEvent::UserPromptSubmit,
                subject: Some(message.id),
                names: Vec::new(),
                fields: &|| input::of_message(message),
            };
            self.next_hook(at, &occasion)
        })
    }

    fn after_results(&self, at: At<'_>) -> Option<Next> {
        at.thread.hooks.results.iter().find_map(|result| self.after_result(at, result))
    }

    fn after_result(&self, at: At<'_>, result: &NewResult) -> Option<Next> {
        let occasion = Occasion {
            event: HookEvent::PostToolUse,
            subject: Some(result.call),
            names: input::tool_names(&result.tool),
            fields: &|| input::of_result(at, result),
        };
        self.next_hook(at, &occasion)
    }

    fn before_calls(&self, at: At<'_>, ready: &[&OpenCall]) -> Option<Next> {
        ready.iter().find_map(|call| {
            let occasion = Occasion {
                event: HookEvent::PreToolUse,
                subject: Some(call.id),
                names: input::tool_names(&call.tool),
                fields: &|| input::of_call(at, call.id, &call.tool),
            };
            self.next_hook(at, &occasion)
        })
    }

    /// Starts the first hook that has yet to run on this occasion, or waits for what it needs.
    fn next_hook(&self, at: At<'_>, occasion: &Occasion<'_>) -> Option<Next> {
        let &Occasion { event, subject, .. } = occasion;
        let (index, hook) = at.config().hooks.iter().enumerate().find(|(index, hook)| {
            hook.event == event
                && !at.thread.hooks.ran.contains(&(subject, *index))
                && self.fits(hook, &occasion.names)
        })?;
        Some(match at.state.sandboxes.main() {
            _ if at.state.files.to_restore.is_some() => Next::Wait(vec![Task::Restore]),
            // It may change files.
            _ if at.state.snapshot_due().is_some() => Next::Wait(Vec::new()),
            None => Next::Wait(vec![Task::Provision { name: MAIN_ENVIRONMENT.into() }]),
            Some(hand) => {
                let mut input = input::common(at, event);
                input.extend((occasion.fields)());
                let run = HookRun { hook: hook.clone(), index, subject, input, hand };
                at.log([Event::HookStarted(Box::new(run))])
            }
        })
    }

    fn fits(&self, hook: &Hook, names: &[&str]) -> bool {
        let Some(text) = &hook.matcher else { return true };
        let mut matchers = lock(&self.matchers);
        // One that cannot be read was refused when the agent was made.
        matchers
            .entry(text.clone())
            .or_insert_with(|| Matcher::parse(text).unwrap_or(Matcher::Any))
            .fits(names)
    }
}
