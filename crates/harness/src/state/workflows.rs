//! A session's open workflow runs.

use std::collections::BTreeMap;

use reinsman_protocol::{
    Entry, Event, EventId, PhaseId, ScriptAnswer, StopReason, ThreadId, Timestamp, WorkflowRun, WorkflowRunId,
};
use serde::{Deserialize, Serialize};

use super::{Script, State};

/// Keeps each logged step small.
const MAX_ANSWERS_A_STEP: usize = 64;

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: WorkflowRunId,
    pub name: String,
    pub phases: Vec<PhaseId>,
    pub deadline: Timestamp,
    pub script: Script,
    pub status: RunStatus,
    /// The phase under way, and the event that started it.
    pub phase: Option<(PhaseId, EventId)>,
    /// Its threads, each with the number of the request that it answers.
    pub threads: BTreeMap<ThreadId, u32>,
    /// Those that the script has not had yet.
    answers: Vec<ScriptAnswer>,
    /// An interrupt has paused it, until the agent lets it go on.
    pub is_held: bool,
    pub must_stop: bool,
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
            _ => self.workflows.iter_mut().for_each(|run| run.apply(entry)),
        }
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
            phases: created.phases.iter().map(|phase| phase.id).collect(),
            deadline: created.raw.deadline,
            script: *script,
            status: RunStatus::Created,
            phase: None,
            threads: BTreeMap::new(),
            answers: Vec::new(),
            is_held: false,
            must_stop: false,
        });
    }

    fn take_answer(&mut self, id: ThreadId) {
        let has_answered = self.thread(id).filter(|thread| thread.stopped == Some(StopReason::EndTurn));
        let answer = has_answered.map(|thread| thread.said.last_words().unwrap_or_default());
        for run in &mut self.workflows {
            if let Some(number) = run.threads.remove(&id) {
                run.answers.push(ScriptAnswer { number, result: Ok(answer.clone()) });
            }
        }
    }
}

impl Run {
    fn apply(&mut self, entry: &Entry) {
        let own = self.id;
        match entry.event {
            Event::WorkflowRunning { workflow_run_id: id } if id == own => self.status = RunStatus::Running,
            Event::WorkflowIdle { workflow_run_id: id } if id == own => self.status = RunStatus::Idle,
            Event::WorkflowContinued { workflow_run_id: id } if id == own => self.is_held = false,
            Event::PhaseStarted { workflow_run_id: id, workflow_run_phase_id: phase } if id == own => {
                self.script.waiting.pop_front();
                self.phase = Some((phase, entry.id));
            }
            Event::PhaseEnded { workflow_run_id: id, .. } if id == own => self.phase = None,
            Event::ThreadCreated { ref thread, workflow_run_id: Some(id), .. } if id == own => {
                self.threads.insert(thread.session_thread_id, self.script.take());
            }
            Event::ScriptStepped(ref step) if step.script == own.script() => {
                self.script.apply(entry.position, step);
                self.answers.drain(..step.answers.len().min(self.answers.len()));
            }
            _ => {}
        }
    }
}
