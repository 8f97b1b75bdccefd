//! Runs a model's JavaScript a step at a time. A script does nothing itself: it makes requests, and is given answers.
//!
//! It has no clock and no randomness, so a lost script is recovered by giving a new engine the answers that are in the
//! log. This crate does not know what a request means, or where the log is kept.

mod engine;

use std::{collections::HashMap, sync::Mutex};

use reinsman_protocol::{Entry, Event, EventId, ScriptJob, ScriptProgress, ScriptStep, lock};

use self::engine::Engine;

/// One session's scripts that wait for answers, each with the number of steps that its engine has taken.
#[derive(Default)]
pub struct Scripts(Mutex<HashMap<EventId, (Engine, usize)>>);

impl Scripts {
    /// Takes a script's next step. `earlier` gives its logged steps, and is awaited only if its engine was lost. Whatever
    /// goes wrong with the engine ends the script.
    pub async fn step<E>(
        &self,
        job: ScriptJob,
        earlier: impl Future<Output = Result<Vec<ScriptStep>, E>>,
    ) -> Result<ScriptStep, E> {
        // An engine that is ahead took a step which was never logged.
        let waiting = lock(&self.0).remove(&job.script).filter(|(_, steps)| *steps == job.steps);
        let made = match waiting {
            Some((engine, _)) => engine.send(&job.answers).await,
            None if job.steps == 0 => Engine::start(&job.program).await,
            None => recover(&job, earlier.await?).await,
        };
        let made = made.map_or_else(ScriptProgress::failed, |(engine, made)| {
            if made.end.is_none() {
                lock(&self.0).insert(job.script, (engine, job.steps + 1));
            }
            made
        });
        Ok(ScriptStep { script: job.script, answers: job.answers, made })
    }

    /// Ends the engine of a script that this entry closes.
    pub fn follow(&self, entry: &Entry) {
        let mut scripts = lock(&self.0);
        match &entry.event {
            Event::WorkflowEnded { workflow_run_id, .. } => drop(scripts.remove(&workflow_run_id.script())),
            // A workflow outlives the call that starts it, unless that call fails.
            event
                if let Some((call, output)) = event.as_result()
                    && output.is_error =>
            {
                drop(scripts.remove(&call))
            }
            _ => {}
        }
    }
}

async fn recover(job: &ScriptJob, earlier: Vec<ScriptStep>) -> Result<(Engine, ScriptProgress), String> {
    let mut steps = earlier.iter().take(job.steps);
    let (mut engine, mut made) = Engine::start(&job.program).await?;
    let mut logged = steps.next();
    loop {
        if made.end.is_some() || logged.is_none_or(|logged| logged.made.requests != made.requests) {
            return Err("after a restart it did not do what it had done before".into());
        }
        logged = steps.next();
        let Some(step) = logged else { return engine.send(&job.answers).await };
        (engine, made) = engine.send(&step.answers).await?;
    }
}
