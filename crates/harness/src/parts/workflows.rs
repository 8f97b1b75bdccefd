//! The tools with which the primary agent starts and manages workflows: programs that start many agents.

mod agents;
mod run;
mod start;

use std::{num::NonZeroU64, time::Duration};

use reinsman_protocol::{
    Agent, Event, PhaseId, ToolOutput, ToolSpec, WorkflowDetail, WorkflowError, WorkflowErrorKind,
    WorkflowPhase, WorkflowResult, WorkflowRun, WorkflowRunId,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::run::{paused_at, step};
use crate::{
    decide::Next,
    part::{At, Briefing, Part},
    state::{OpenCall, Run, RunStatus, Script},
    toolbox::tool_spec,
};

pub(crate) const RUN: &str = "run_workflow";
const MANAGE: &str = "manage_workflow";

const MAX_OPEN_RUNS: usize = 10;
const MAX_TIME: Duration = Duration::from_hours(24);
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Workflows;

#[derive(Deserialize)]
struct Start {
    #[serde(rename = "script")]
    _script: String,
    name: Option<String>,
    timeout_seconds: Option<NonZeroU64>,
}

#[derive(Deserialize)]
struct Manage {
    action: Action,
    id: Option<WorkflowRunId>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Stop,
    Continue,
}

/// Clients see a run's events, not its program or the calls that manage it.
pub(crate) fn is_own(tool: &str) -> bool {
    [RUN, MANAGE].contains(&tool)
}

fn is_offered(at: At<'_>) -> bool {
    let Agent { team, harness, .. } = &at.thread.agent;
    let is_in_team = harness.preset.is_none() && team.as_ref().is_some_and(|team| team.workflows.is_some());
    at.thread.parent.is_none() && (harness.offers_workflows() || is_in_team)
}

/// It is on in every thread, since those of a run's agents begin here.
impl Part for Workflows {
    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        if !is_offered(at) {
            return Vec::new();
        }
        let run = format!(
            "Runs JavaScript that starts up to 1000 agents, for a large job of many like parts. `await agent(prompt, \
             options?)` gives one's answer, or null if it failed; it shares your files but not your conversation. \
             `pipeline(items, fn)` maps in parallel, and `phase(\"name\")` marks progress. It returns at once; what the \
             script returns comes later as a message, so end your turn to wait. {}",
            agents::describe_options(at)
        );
        let string = json!({ "type": "string" });
        let start = json!({ "script": string, "name": string, "timeout_seconds": { "type": "integer" } });
        let manage =
            json!({ "action": { "type": "string", "enum": ["list", "stop", "continue"] }, "id": string });
        vec![
            tool_spec(RUN, &run, start, &["script"]),
            tool_spec(MANAGE, "Manages open workflows.", manage, &["action"]),
        ]
    }

    /// Or else it would wait for a result that never comes.
    fn briefings(&self, at: At<'_>) -> Vec<Briefing> {
        let held = at.state.workflows.iter().filter(|run| run.is_held && at.thread.parent.is_none());
        let briefing = |run: &Run| Briefing {
            topic: format!("The pause of {}", run.id),
            text: format!(
                "The user's interrupt has paused the workflow {:?}. Continue or stop it with {MANAGE}, as the user wishes.",
                run.name
            ),
        };
        held.map(briefing).collect()
    }

    fn before_step(&self, at: At<'_>, _: &[&OpenCall]) -> Option<Next> {
        start::hold(at)
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        match call.tool.name.as_str() {
            _ if !is_offered(at) => start::run(at, call),
            RUN => Some(at.with_input(call, |input| start(at, call, input))),
            MANAGE => Some(at.with_input(call, |input| manage(at, call, input))),
            _ => None,
        }
    }
}

/// The program takes its first step before the run is made, since that step gives the run its name and phases.
fn start(at: At<'_>, call: &OpenCall, input: Start) -> Result<Next, String> {
    let id = WorkflowRunId::from_bits(call.id.bits());
    let time = input.timeout_seconds.map_or(MAX_TIME, |seconds| Duration::from_secs(seconds.get()));
    if time > MAX_TIME {
        return Err(format!("timeout_seconds: at most {}", MAX_TIME.as_secs()));
    }
    let started = ToolOutput::text(format!("Started {id}. Its result will come as a message."));
    // The run has it already.
    let Some(script) = &call.script else { return Ok(at.answer(call, [], started)) };
    if at.state.workflows.len() >= MAX_OPEN_RUNS {
        let message = format!("A session may have at most {MAX_OPEN_RUNS} open workflow runs.");
        let refusal = ToolOutput::error(format!("harness: {message} Wait for one to end, or stop one."));
        let error = WorkflowError { kind: WorkflowErrorKind::TooManyRuns, message };
        return Ok(at.answer(call, [Event::WorkflowFailed { workflow_run_id: None, error }], refusal));
    }
    Ok(match script.steps {
        0 => Next::Wait(vec![script.task(call.id)]),
        _ => at.answer(
            call,
            [created(id, script, input.name, WorkflowDetail { deadline: at.now + time })],
            started,
        ),
    })
}

fn created(id: WorkflowRunId, script: &Script, name: Option<String>, raw: WorkflowDetail) -> Event {
    let cut = |text: &str, most| String::from_iter(text.chars().take(most));
    let describe = |text: &Option<String>| text.as_ref().map(|text| cut(text, MAX_DESCRIPTION));
    let outline = &script.outline;
    let name = name.iter().chain(&outline.name).map(|name| name.trim()).find(|name| !name.is_empty());
    let phases = (0..).zip(&outline.phases).map(|(number, phase)| WorkflowPhase {
        id: PhaseId::from_bits(id.script().of_script(number).bits()),
        name: cut(&phase.name, MAX_NAME),
        description: describe(&phase.description),
    });
    Event::WorkflowCreated(Box::new(WorkflowRun {
        workflow_run_id: id,
        name: cut(name.unwrap_or("workflow"), MAX_NAME),
        description: describe(&outline.description),
        phases: phases.collect(),
        raw,
    }))
}

fn manage(at: At<'_>, call: &OpenCall, Manage { action, id }: Manage) -> Result<Next, String> {
    let mut named = at.state.workflows.iter().filter(|run| id.is_none_or(|id| id == run.id));
    if action == Action::List {
        return Ok(at.answer(
            call,
            [],
            ToolOutput::text(json!(Vec::from_iter(named.map(listed))).to_string()),
        ));
    }
    let run = match (named.next(), named.next()) {
        (Some(run), None) => run,
        (None, _) => return Err("there is no such open run".into()),
        _ => return Err("id: say which run".into()),
    };
    if action == Action::Continue {
        let continued = Event::WorkflowContinued { workflow_run_id: run.id };
        return Ok(at.answer(call, [continued], ToolOutput::text("It goes on.")));
    }
    let mut drafts = run::end(at, run, WorkflowResult::Stopped, None);
    drafts.push(at.draft(call.result(ToolOutput::text("It is stopped. What its agents did remains."))));
    Ok(Next::Log(drafts))
}

fn listed(run: &Run) -> serde_json::Value {
    json!({
        "id": run.id,
        "name": run.name,
        "status": if run.status == RunStatus::Idle { "paused" } else { "running" },
        "agents_started": run.script.taken,
        "agents_at_work": run.threads.len(),
    })
}
