//! What a hook's exit status and output mean, by Claude Code's rules, and the events that follow from that.

use reinsman_protocol::{
    Event, Fault, HookDecision, HookEnd, HookEvent, HookExit, HookOutput, HookRun, Nudge,
};
use serde_json::Value;

use super::{MAX_BLOCKS, input};
use crate::{
    decide::{Draft, give_up},
    part::At,
    parts::guardrails,
    state::RunningHook,
    tell,
    text::abridged,
};

/// The most bytes of one text of a hook's that are logged or shown.
const MAX_TEXT: usize = 10_000;

/// The keys of `hookSpecificOutput` that are acted on. Skills are always read after `SessionStart`.
const KNOWN_KEYS: [&str; 8] = [
    "hookEventName",
    "additionalContext",
    "permissionDecision",
    "permissionDecisionReason",
    "updatedInput",
    "updatedToolOutput",
    "updatedMCPToolOutput",
    "reloadSkills",
];

/// What a hook has said.
#[derive(Default)]
struct Verdict {
    /// The reason to block.
    block: Option<String>,
    /// The reason to ask a person.
    ask: Option<String>,
    /// The reason to end the whole turn.
    halt: Option<String>,
    replacement: Option<String>,
    for_model: Option<String>,
    /// Each goes on from the hook's name.
    for_user: Vec<String>,
}

/// The events that record how the thread's running hook ended.
pub(crate) fn ended(
    at: At<'_>,
    RunningHook { id, run, .. }: &RunningHook,
    mut output: HookOutput,
) -> Vec<Draft> {
    guardrails::hide_secrets(at, &mut output.stdout);
    guardrails::hide_secrets(at, &mut output.stderr);
    let Verdict { block, ask, halt, replacement, mut for_model, mut for_user } = Verdict::of(run, &output);
    let event = run.hook.event;
    let mut decision = None;
    let mut failure = None;
    match event {
        HookEvent::PreToolUse => {
            if let Some(reason) = block {
                let reason = format!("A PreToolUse hook blocked this call: {reason}");
                decision = Some(HookDecision::Block { reason });
            } else if let Some(reason) = ask {
                for_user.push(format!("asks for approval: {reason}"));
                decision = Some(HookDecision::Ask);
            }
        }
        HookEvent::PostToolUse => {
            for_model = join(block, for_model);
            // A program gets the answer of a run's agent, so no model is there to be told.
            if at.thread.hooks.answer.as_ref().is_some_and(|answer| Some(answer.call) == run.subject) {
                for_user
                    .extend(for_model.take().map(|remark| format!("says of an agent's answer: {remark}")));
            }
            decision = replacement.map(|text| HookDecision::Replace { text });
        }
        HookEvent::UserPromptSubmit if let Some(reason) = block.clone().or(halt.clone()) => {
            let news = format!("kept the message from the model: {reason}");
            let mut messages = at.thread.hooks.messages.iter();
            if messages.any(|message| Some(message.id) == run.subject && message.is_only_news) {
                failure = Some(news);
            } else {
                for_user.push(news);
            }
            for_model = None;
            decision = Some(HookDecision::Block { reason });
        }
        HookEvent::Stop => match join(block, for_model.take()).filter(|_| halt.is_none()) {
            Some(reason) if at.thread.hooks.blocked_stops >= MAX_BLOCKS => {
                failure =
                    Some(format!("still blocks after {MAX_BLOCKS} tries, so the turn was ended: {reason}"));
            }
            Some(reason) => {
                for_model = Some(format!("You cannot end your turn yet.\n{reason}"));
                decision = Some(HookDecision::Block { reason });
            }
            None => {}
        },
        _ => for_user.extend(block.map(|reason| format!("failed: {reason}"))),
    }

    let command = abridged(run.hook.command.trim().lines().next().unwrap_or_default(), 200);
    let fault = |news: String| Fault::harness(format_args!("the {event} hook `{command}` {news}"));
    let mut events = Vec::from_iter(for_user.into_iter().map(|news| fault(news).into_warning()));
    if let Some(text) = for_model {
        let about = run.input.get("tool_name").and_then(Value::as_str).map(|tool| format!(" on {tool}"));
        let text = format!("From the user's {event} hook{}:\n{text}", about.unwrap_or_default());
        events.push(tell::nudge(Nudge::Hook, &text));
    }
    output.stdout = abridged(&output.stdout, MAX_TEXT);
    output.stderr = abridged(&output.stderr, MAX_TEXT);
    events.push(Event::HookEnded(Box::new(HookEnd { run: *id, event, output, decision })));
    if let Some(halt) = halt.filter(|_| failure.is_none()).map(|why| fault(format!("ended the turn: {why}")))
    {
        // At the stop, the work is done and the turn was ending anyway.
        match event {
            HookEvent::Stop => events.push(halt.into_warning()),
            _ => events.extend([halt.into_final(), Event::TurnAbandoned]),
        }
    }
    let ending = failure.into_iter().flat_map(|news| give_up(at, fault(news)));
    events.into_iter().map(|event| at.draft(event)).chain(ending).collect()
}

impl Verdict {
    fn of(run: &HookRun, output: &HookOutput) -> Self {
        let mut verdict = Self::default();
        let event = run.hook.event;
        let stderr = text(&output.stderr);
        let status = match output.exit {
            HookExit::Status(status) => status,
            HookExit::TimedOut => {
                let seconds = run.hook.timeout_seconds();
                verdict
                    .for_user
                    .push(format!("was stopped at its timeout of {seconds} s, and decided nothing"));
                return verdict;
            }
            // The script is not at fault, so what it guards does not get past it.
            HookExit::Lost | HookExit::Interrupted => {
                let why = stderr.unwrap_or_default();
                match event {
                    HookEvent::PreToolUse | HookEvent::UserPromptSubmit => {
                        verdict.block = Some(format!("it gave no result ({why}). Try again."));
                    }
                    _ => verdict.for_user.push(format!("gave no result: {why}")),
                }
                return verdict;
            }
        };
        match serde_json::from_str(&output.stdout).ok().filter(Value::is_object) {
            Some(json) => verdict.read(run, &json, stderr.as_deref()),
            None if status == 0 && matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) => {
                verdict.for_model = text(&output.stdout);
            }
            None if status == 0 || status == 2 => {}
            None => {
                let said = stderr.as_ref().map(|said| format!(": {}", abridged(said, 1_000)));
                verdict.for_user.push(format!("failed with status {status}{}", said.unwrap_or_default()));
            }
        }
        if status == 2 && verdict.block.is_none() {
            // Linters and test runners print what they found on standard output.
            verdict.block = stderr.or_else(|| text(&output.stdout)).or(Some(NO_REASON.into()));
        }
        verdict
    }

    fn read(&mut self, run: &HookRun, json: &Value, stderr: Option<&str>) {
        let string = |value: &Value| value.as_str().and_then(text);
        let reason = |value: &Value| string(value).unwrap_or_else(|| stderr.unwrap_or(NO_REASON).into());
        let specific = &json["hookSpecificOutput"];
        self.for_user.extend(string(&json["systemMessage"]).map(|message| format!("says: {message}")));
        self.for_model = string(&specific["additionalContext"]);
        self.halt = (json["continue"] == false).then(|| reason(&json["stopReason"]));
        let decisions = [
            (&json["decision"], &json["reason"]),
            (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
        ];
        for (decision, why) in decisions.into_iter().filter(|(decision, _)| !decision.is_null()) {
            match decision.as_str() {
                Some("block" | "deny") => self.block = Some(reason(why)),
                Some("ask" | "defer") => self.ask = Some(reason(why)),
                Some("allow" | "approve") => {}
                _ => {
                    let decision = abridged(&decision.to_string(), 100);
                    self.for_user.push(format!("gave the decision {decision}, which is not known"));
                }
            }
        }
        // The call that is logged, judged and approved is the one that runs, so the model must make it anew.
        let updated = &specific["updatedInput"];
        if updated.is_object() && Some(updated) != run.input.get("tool_input") {
            let updated = abridged(&updated.to_string(), MAX_TEXT);
            self.block.get_or_insert(format!("make it again with this input instead: {updated}"));
        }
        let replacements = [&specific["updatedToolOutput"], &specific["updatedMCPToolOutput"]];
        self.replacement = replacements.into_iter().find(|it| !it.is_null()).map(input::text_of_response);
        let keys = specific.as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str));
        let unknown = Vec::from_iter(keys.filter(|key| !KNOWN_KEYS.contains(key)));
        if !unknown.is_empty() {
            let keys = abridged(&unknown.join(", "), 200);
            self.for_user.push(format!("set {keys}, which reinsman does not act on"));
        }
    }
}

const NO_REASON: &str = "it gave no reason";

/// `None` if it is blank.
fn text(printed: &str) -> Option<String> {
    Some(abridged(printed.trim(), MAX_TEXT)).filter(|text| !text.is_empty())
}

fn join(first: Option<String>, second: Option<String>) -> Option<String> {
    first.into_iter().chain(second).reduce(|first, second| format!("{first}\n{second}"))
}
