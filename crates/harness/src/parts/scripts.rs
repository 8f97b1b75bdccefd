//! `run_script`: the model calls its tools from a program, and reads only what that prints.
//!
//! The program runs in rounds. Some of the calls that it has asked for are announced, judged and run as a reply's are,
//! and when all of those are done it is given their results.

use reinsman_protocol::{
    Agent, Call, Finish, Limit, ScriptCall, ScriptProgram, ScriptRequest, StopReason, ToolOutput, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    decide::{Draft, Next, announce, limit_reached},
    part::{At, Part},
    state::{OpenCall, Script, Thread},
    text::abridged,
    toolbox::tool_spec,
};

pub(crate) const TOOL: &str = "run_script";

const MAX_CALLS_A_ROUND: usize = 16;
/// Each is a process on the brain's machine. A thread runs one at a time.
const MAX_SCRIPTS: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Scripts;

#[derive(Deserialize)]
struct Input {
    #[serde(rename = "script")]
    _script: String,
}

impl Part for Scripts {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.scripts
    }

    fn tools(&self, _: At<'_>) -> Vec<ToolSpec> {
        let description = "Runs JavaScript that calls your other tools, to loop over calls or to filter long results. \
                           `await tools.NAME(input)` gives the result's text or throws. You get only what it prints \
                           with console.log. It has no imports, files, network or clock.";
        vec![tool_spec(TOOL, description, json!({ "script": { "type": "string" } }), &["script"])]
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        (call.tool.name == TOOL).then(|| match &call.script {
            _ if call.is_by_script() => {
                at.answer(call, [], ToolOutput::error("harness: scripts do not nest."))
            }
            Some(script) => advance(at, call, script),
            None => at.with_input(call, |_: Input| Err("script: give the program".into())),
        })
    }
}

fn advance(at: At<'_>, call: &OpenCall, script: &Script) -> Next {
    let fail = |why: &str| {
        let mut text = format!("{}The script failed: {}", script.printed, abridged(why, 4_000));
        if script.taken > 1 {
            text += &format!("\nIt had made {} calls, whose effects remain.", script.taken);
        }
        at.answer(call, [], ToolOutput::error(text))
    };
    let round = Vec::from_iter(at.thread.calls.iter().filter(|call| call.is_by_script()));
    match &script.end {
        _ if script.asks_too_much() => {
            return fail(&format!("it asked for more than {} calls", ScriptProgram::MAX_REQUESTS));
        }
        Some(Err(why)) => return fail(why),
        Some(Ok(_)) if script.printed.is_empty() => {
            return at.answer(call, [], ToolOutput::text("The script printed nothing."));
        }
        Some(Ok(_)) => return at.answer(call, [], ToolOutput::text(&script.printed)),
        None if script.steps == 0 && earlier_scripts(at, script) >= MAX_SCRIPTS => {
            return fail(&format!("a session runs at most {MAX_SCRIPTS} scripts at once"));
        }
        None => {}
    }
    // Calls can cost money and tokens, and no request to the model stands between the rounds.
    if round.is_empty()
        && script.taken > 0
        && let Some(limit) = limit_reached(at).filter(|limit| *limit != Limit::Turns)
    {
        return Next::Stop(StopReason::BudgetReached { limit });
    }
    match script.waiting.front().filter(|_| round.len() < MAX_CALLS_A_ROUND) {
        Some(ScriptRequest::Call { name, input }) => start(
            at,
            ScriptCall { script: call.id, number: script.taken },
            &Call::new("", name, input.clone()),
        ),
        // The round's own calls say what the thread waits for.
        None if round.iter().any(|call| !call.is_done()) => {
            Next::Stop(StopReason::RequiresAction { event_ids: Vec::new() })
        }
        None if script.steps == 0 || !round.is_empty() => Next::Wait(vec![script.task(call.id)]),
        _ => fail("its engine broke the rules"),
    }
}

fn start(at: At<'_>, made: ScriptCall, call: &Call) -> Next {
    let id = made.script.of_script(made.number);
    match announce(at, id, call, Finish::default(), &[]) {
        Ok(mut event) => {
            event.as_tool_use_mut().expect("a call is announced as a tool's use").raw.script = Some(made);
            Next::Log(vec![Draft { id: Some(id), ..at.draft(event) }])
        }
        Err(judging) => Next::Wait(vec![judging]),
    }
}

fn earlier_scripts(at: At<'_>, script: &Script) -> usize {
    let has_one = |thread: &&Thread| {
        let mut open = thread.calls.iter().filter(|call| !call.is_done());
        open.any(|call| call.script.as_ref().is_some_and(|other| other.since < script.since))
    };
    at.state.threads.iter().filter(has_one).count()
}
