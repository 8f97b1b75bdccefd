//! How far a model's program has got. The answers that it has had are only in the log.

use std::collections::VecDeque;

use reinsman_protocol::{
    EventId, ScriptAnswer, ScriptJob, ScriptKind, ScriptProgram, ScriptRequest, ScriptStep, ToolUse,
    WorkflowOutline, note_of_cut,
};
use serde::{Deserialize, Serialize};

use super::{CallStage, OpenCall, Thread};
use crate::{
    Task,
    parts::{scripts, team, workflows},
    text::abridged,
};

/// The engine keeps to less, unless a script has broken it.
const MAX_PRINTED_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Script {
    program: ScriptProgram,
    /// The positions of the call that brought it, and of its last step.
    pub since: u64,
    pub stepped_at: u64,
    pub steps: usize,
    /// What it has asked for that has not been started.
    pub waiting: VecDeque<ScriptRequest>,
    /// How many calls or agents it has asked for, and how many of those have been started.
    asked: usize,
    pub taken: u32,
    pub printed: String,
    pub outline: WorkflowOutline,
    pub end: Option<Result<String, String>>,
}

impl Script {
    /// The program that a call of one of the harness's own tools brings.
    pub(super) fn of(tool: &ToolUse, position: u64) -> Option<Self> {
        let kind = match tool.name.as_str() {
            scripts::TOOL => ScriptKind::Calls,
            workflows::RUN => ScriptKind::Workflow,
            _ => return None,
        };
        Some(Self {
            program: ScriptProgram { kind, source: tool.input.get("script")?.as_str()?.into() },
            since: position,
            stepped_at: position,
            steps: 0,
            waiting: VecDeque::new(),
            asked: 0,
            taken: 0,
            printed: String::new(),
            outline: WorkflowOutline::default(),
            end: None,
        })
    }

    pub(super) fn apply(&mut self, position: u64, step: &ScriptStep) {
        let made = step.made.clone();
        self.steps += 1;
        self.stepped_at = position;
        self.asked += made.requests.iter().filter(|it| !matches!(it, ScriptRequest::Phase { .. })).count();
        self.waiting.extend(made.requests);
        if self.printed.len() < MAX_PRINTED_BYTES {
            self.printed += &made.printed;
        }
        if let Some(outline) = made.outline {
            self.outline = outline;
        }
        self.end = made.end;
    }

    /// The first request that waited has been started. Gives its number.
    pub(super) fn take(&mut self) -> u32 {
        self.waiting.pop_front();
        self.taken += 1;
        self.taken - 1
    }

    pub(crate) fn asks_too_much(&self) -> bool {
        self.asked > ScriptProgram::MAX_REQUESTS as usize
    }

    pub(crate) fn task(&self, id: EventId) -> Task {
        Task::Script { script: id, steps: self.steps }
    }

    pub(crate) fn job(&self, id: EventId, answers: Vec<ScriptAnswer>) -> ScriptJob {
        ScriptJob { script: id, program: self.program.clone(), steps: self.steps, since: self.since, answers }
    }
}

impl Thread {
    /// A script's call is open like any other, but is no part of the view.
    pub(super) fn open_script_call(&mut self, call: OpenCall, script: EventId) {
        if let Some(script) = self.script_mut(script) {
            script.take();
            for advice in call.tool.raw.guidance.iter().map(|advice| format!("[{advice}]\n")) {
                if !script.printed.contains(&advice) {
                    script.printed += &advice;
                }
            }
        }
        self.calls.push(call);
    }

    /// The calls whose results the script has had are over.
    pub(super) fn step_script(&mut self, position: u64, step: &ScriptStep) {
        let is_its = |tool: &ToolUse| tool.raw.script.is_some_and(|made| made.script == step.script);
        let cuts = Vec::from_iter(self.calls.iter().filter(|call| is_its(&call.tool)).filter_map(cut_of));
        let Some(script) = self.script_mut(step.script) else { return };
        // The script may take a part for the whole, and the model would not see that.
        for (warning, note) in cuts {
            if !script.printed.contains(&warning) {
                script.printed += &format!("{warning} {note}\n");
            }
        }
        script.apply(position, step);
        self.has_script_submitted |=
            self.calls.iter().any(|call| is_its(&call.tool) && team::is_submission(call));
        self.calls.retain(|call| !(call.is_done() && is_its(&call.tool)));
        self.hooks.results.retain(|result| !is_its(&result.tool));
    }

    fn script_mut(&mut self, id: EventId) -> Option<&mut Script> {
        self.calls.iter_mut().find(|call| call.id == id)?.script.as_deref_mut()
    }
}

/// A warning that is the same for each call of the tool, and the tool's own note.
fn cut_of(call: &OpenCall) -> Option<(String, String)> {
    let CallStage::Done { output, .. } = &call.stage else { return None };
    let note = output.content.iter().find_map(|block| note_of_cut(block.as_text()?))?;
    Some((format!("[The script got only a part of a result of {}.]", call.tool.name), abridged(note, 200)))
}
