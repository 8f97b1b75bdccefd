//! A session's open workflow runs.

use std::collections::BTreeMap;

use reinsman_protocol::{
    Entry, Event, EventId, Object, PhaseId, ScriptAnswer, ScriptRequest, StopReason, ThreadId, Timestamp,
    ToolOutput, ToolUse, WorkflowPhase, WorkflowRun, WorkflowRunId,
};
use serde::{Deserialize, Serialize};

use super::{CallStage, Script, State, Thread};

/// Keeps each logged step small.
const MAX_ANSWERS_A_STEP: usize = 64;

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: WorkflowRunId,
    pub name: String,
    pub phases: Vec<WorkflowPhase>,
    pub deadline: Timestamp,
    pub script: Script,
    pub status: RunStatus,
    /// The phase under way, and the event that started it.
    pub phase: Option<(PhaseId, EventId)>,
    pub threads: BTreeMap<ThreadId, RunAgent>,
    /// Those that the script has not had yet.
    answers: Vec<ScriptAnswer>,
    /// How many agents have ended with none.
    pub unanswered: u32,
    /// An interrupt has paused it, until the agent lets it go on.
    pub is_held: bool,
    pub must_stop: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunAgent {
    /// That of the request which it answers.
    pub number: u32,
    pub start: Start,
}

/// How the call of `subagent` stands with which an agent's thread begins.
#[derive(Serialize, Deserialize)]
pub(crate) enum Start {
    /// After an interruption, it is made anew.
    Asked {
        input: Object,
        interruptions: u32,
    },
    Allowed,
    Denied(String),
}

/// What clients have last been told.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum RunStatus {
    Created,
    Running,
    Idle,
}

impl Run {
    pub(crate) fn is_step_due(&self) -> bool {
        !self.is_held && !self.answers.is_empty()
    }

    pub(crate) fn next_answers(&self) -> Vec<ScriptAnswer> {
        self.answers.iter().take(MAX_ANSWERS_A_STEP).cloned().collect()
    }
}

impl State {
    /// Folds an entry that the threads have yet to fold.
    pub(super) fn apply_to_workflows(&mut self, entry: &Entry) {
        match &entry.event {
            Event::WorkflowCreated(created) => self.open_run(created),
            Event::WorkflowEnded { workflow_run_id, .. } => {
                self.workflows.retain(|run| run.id != *workflow_run_id)
            }
            Event::UserInterrupt { session_thread_id: None } => {
                self.workflows.iter_mut().for_each(|run| run.is_held = true)
            }
            Event::Rewound(_) | Event::TurnAbandoned | Event::UserStopWorkflows => {
                self.workflows.iter_mut().for_each(|run| run.must_stop = true)
            }
            Event::ThreadTerminated(ended) => self.take_answer(ended.session_thread_id),
            event if let Some((call, output)) = event.as_result() => {
                self.settle_start(entry.thread_id, call, output)
            }
            _ => self.workflows.iter_mut().for_each(|run| run.apply(entry)),
        }
    }

    pub(crate) fn run_agent(&self, thread: ThreadId) -> Option<(&Run, &RunAgent)> {
        self.workflows.iter().find_map(|run| Some((run, run.threads.get(&thread)?)))
    }

    /// Whether a run's result will wake the agent.
    pub(crate) fn has_running_workflow(&self) -> bool {
        self.workflows.iter().any(|run| !run.is_held)
    }

    pub(super) fn runs_at_work(&self) -> usize {
        self.workflows.iter().filter(|run| run.status != RunStatus::Idle).count()
    }

    /// The script, which has taken its first step, passes from its call to the run.
    fn open_run(&mut self, created: &WorkflowRun) {
        let id = created.workflow_run_id;
        let call = self.threads[0].calls.iter_mut().find(|call| call.id == id.script());
        let Some(script) = call.and_then(|call| call.script.take()) else { return };
        self.workflows.push(Run {
            id,
            name: created.name.clone(),
            phases: created.phases.clone(),
            deadline: created.raw.deadline,
            script: *script,
            status: RunStatus::Created,
            phase: None,
            threads: BTreeMap::new(),
            answers: Vec::new(),
            unanswered: 0,
            is_held: false,
            must_stop: false,
        });
    }

    /// Until an agent has started, its thread has no other call.
    fn settle_start(&mut self, thread: ThreadId, call: EventId, output: &ToolOutput) {
        let Some(agent) = self.workflows.iter_mut().find_map(|run| run.threads.get_mut(&thread)) else {
            return;
        };
        let Start::Asked { interruptions, .. } = &mut agent.start else { return };
        let call = self.threads.iter().flat_map(|thread| &thread.calls).find(|open| open.id == call);
        match call.map(|call| &call.stage) {
            Some(CallStage::Denied { reason }) => agent.start = Start::Denied(reason.clone()),
            _ if output.is_error => *interruptions += 1,
            _ => agent.start = Start::Allowed,
        }
    }

    fn take_answer(&mut self, id: ThreadId) {
        let has_answered = self.thread(id).filter(|thread| thread.stopped == Some(StopReason::EndTurn));
        let answer = has_answered.map(|thread| match &thread.hooks.answer {
            Some(seen_by_hooks) => seen_by_hooks.text.clone(),
            None => thread.said.last_words().unwrap_or_default(),
        });
        for run in &mut self.workflows {
            if let Some(RunAgent { number, start }) = run.threads.remove(&id) {
                let result = if let Start::Denied(why) = start { Err(why) } else { Ok(answer.clone()) };
                run.unanswered += u32::from(result == Ok(None));
                run.answers.push(ScriptAnswer { number, result });
            }
        }
    }
}

impl Thread {
    /// Whether this is the call with which the thread of a run's agent begins.
    pub(crate) fn is_started_by(&self, call: &ToolUse) -> bool {
        self.workflow_run().zip(call.raw.script).is_some_and(|(run, made)| made.script == run.script())
    }
}

impl Run {
    fn apply(&mut self, entry: &Entry) {
        let own = self.id;
        match entry.event {
            Event::WorkflowRunning { workflow_run_id: id } if id == own => self.status = RunStatus::Running,
            Event::WorkflowIdle { workflow_run_id: id } if id == own => self.status = RunStatus::Idle,
            Event::WorkflowContinued { workflow_run_id: id } if id == own => self.is_held = false,
            Event::PhaseStarted { workflow_run_id: id, workflow_run_phase_id: phase, .. } if id == own => {
                self.script.waiting.pop_front();
                self.phase = Some((phase, entry.id));
            }
            Event::PhaseEnded { workflow_run_id: id, .. } if id == own => self.phase = None,
            Event::ThreadCreated { ref thread, workflow_run_id: Some(id), .. } if id == own => {
                let mut input = Object::new();
                if let Some(ScriptRequest::Agent { prompt, options }) = self.script.waiting.front() {
                    input.insert("task".into(), prompt.as_str().into());
                    input.extend(options.clone());
                }
                let start = Start::Asked { input, interruptions: 0 };
                self.threads.insert(thread.session_thread_id, RunAgent { number: self.script.take(), start });
            }
            Event::ScriptStepped(ref step) if step.script == own.script() => {
                self.script.apply(entry.position, step);
                self.answers.drain(..step.answers.len().min(self.answers.len()));
            }
            _ => {}
        }
    }
}
