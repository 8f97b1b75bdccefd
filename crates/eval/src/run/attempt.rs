//! One run from its starting files to its result, in a session and a folder of its own.

use std::{fs::DirBuilder, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use reinsman_protocol::{Event, Input, Place, Session, SessionId};
use reinsman_quality::history::{Run, Source};
use reinsman_runtime::Sessions;
use reinsman_store as store;

use super::{
    Evaluation,
    harbor::TaskContainer,
    judge::{blocking, erase},
    ledger::{Attempt, AttemptStage},
    watch::Ending,
};
use crate::{Result, Task, Trial, TrialResult, Used, suite::lay_over};

/// An agent that always brings its sandbox down must not be tried for ever.
const MAX_ATTEMPTS: u32 = 3;

impl Evaluation {
    /// `None` if the evaluation was halted first.
    pub(super) async fn try_task(&self, task: &Task, run: Trial) -> Result<Option<Trial>> {
        for number in 1..=MAX_ATTEMPTS {
            if self.halt.is_cancelled() || self.is_over_budget() {
                break;
            }
            let earlier = self.ledger.begun(&run);
            let is_resumed = earlier.is_some();
            let (mut attempt, folder) = match earlier {
                Some(attempt) => (attempt.clone(), self.folder_of(attempt.session).await?),
                None => self.begin(task, run.clone()).await?,
            };
            let container = TaskContainer::of(task, attempt.session, &self.role_runner);
            let ending = match &container {
                Some(_) if is_resumed => {
                    Ok(Ending::Disturbed("sandbox: its container was left behind".into()))
                }
                container => self.conclude(task, &mut attempt, &folder, container.as_ref()).await,
            };
            if let Some(container) = container {
                self.role_runner.discard(attempt.session).await;
                container.remove().await;
            }
            let ending = ending?;
            attempt.stage = match ending {
                Ending::Halted => AttemptStage::Void,
                Ending::Disturbed(_) if number < MAX_ATTEMPTS => AttemptStage::Void,
                Ending::Disturbed(why) | Ending::Broken(why) => {
                    attempt.trial.outcome = TrialResult::Error;
                    attempt.trial.reason = Some(why);
                    AttemptStage::Ended
                }
                Ending::Worked { .. } => {
                    self.add_to_history(&attempt).await?;
                    AttemptStage::Ended
                }
            };
            self.ledger.note(&attempt, Vec::new()).await?;
            erase(folder).await;
            if attempt.stage == AttemptStage::Ended {
                return Ok(Some(attempt.trial));
            }
        }
        Ok(None)
    }

    /// Notes that an attempt has now cost `total` dollars.
    pub(super) fn charge(&self, attempt: &mut Attempt, total: f64) {
        self.ledger.charge(attempt, total);
        if self.is_over_budget() {
            self.halt();
        }
    }

    /// The folder's name says nothing of the task or the arm, since the model is shown it.
    async fn begin(&self, task: &Task, mut trial: Trial) -> Result<(Attempt, PathBuf)> {
        let id = SessionId::random();
        let files = task.part("files").filter(|_| task.harbor.is_none());
        let folder = blocking(task, move || {
            let folder = std::env::temp_dir().canonicalize()?.join(format!("reinsman-{id}"));
            DirBuilder::new().mode(0o700).create(&folder)?;
            files.iter().try_for_each(|files| lay_over(files, &folder))?;
            io::Result::Ok(folder)
        });
        let folder = folder.await?;
        let agent = self.plan.contestant(&trial.model, &trial.without);
        let mut session = Session { id, ..Session::new(agent, Place::Directory(folder.clone())) };
        session.title = Some(format!("{}/{trial}", self.plan.suite.name));
        session.metadata.insert("eval_id".into(), self.id().into());
        trial.session_id = Some(id);
        let attempt = Attempt { session: id, trial, stage: AttemptStage::Begun, spent: 0.0 };
        // A Harbor task's prompt waits for its container.
        let prompt = task.harbor.is_none().then(|| Input::new(Event::message(&task.manifest.prompt)));
        self.ledger.note(&attempt, Sessions::creation(&session, Vec::from_iter(prompt))).await?;
        Ok((attempt, folder))
    }

    async fn folder_of(&self, session: SessionId) -> Result<PathBuf> {
        match self.role_runner.store().session(session).await?.map(|stored| stored.session.place) {
            Some(Place::Directory(folder)) => Ok(folder),
            _ => Err(store::Error::NotFound.into()),
        }
    }

    async fn conclude(
        &self,
        task: &Task,
        attempt: &mut Attempt,
        folder: &std::path::Path,
        container: Option<&TaskContainer<'_>>,
    ) -> Result<Ending> {
        if !folder.is_dir() {
            return Ok(Ending::Disturbed("sandbox: its files were lost".into()));
        }
        if let Some(container) = container
            && let Some(ending) = self.set_to_work(task, attempt.session, container).await?
        {
            return Ok(ending);
        }
        let (ending, spend) = self.watch(task, attempt).await?;
        // Nothing that the agent started is alive once the checks exist for a sandbox to see. Harbor's tests may be
        // of its servers.
        if container.is_none() {
            self.role_runner.discard(attempt.session).await;
        }
        attempt.trial.used = Used {
            tokens: spend.tokens.total_tokens() as f64,
            cost: spend.cost.dollars(),
            seconds: spend.active.as_secs_f64(),
        };
        let Ending::Worked { answer, stopped } = &ending else { return Ok(ending) };
        let fault = match self.judge(task, attempt, folder, container, answer).await {
            Ok(fault) => fault,
            Err(reinsman_quality::Error::Interrupted) => return Ok(Ending::Halted),
            Err(error) => return Ok(Ending::Broken(error.to_string())),
        };
        let early = stopped.as_ref().map(|why| format!("{why}, and ")).unwrap_or_default();
        attempt.trial.outcome = if fault.is_none() { TrialResult::Passed } else { TrialResult::Failed };
        attempt.trial.reason = fault.map(|fault| early + &fault);
        Ok(ending)
    }

    /// Starts a Harbor task's container, and sends the prompt. Gives the attempt's end if it gets no further.
    async fn set_to_work(
        &self,
        task: &Task,
        id: SessionId,
        container: &TaskContainer<'_>,
    ) -> Result<Option<Ending>> {
        let session = self.role_runner.sessions().get(id).await?;
        let started = async {
            container.start(&self.plan).await?;
            container.lend_to(id).await
        };
        match self.halt.run_until_cancelled(started).await {
            None => return Ok(Some(Ending::Halted)),
            Some(Err(why)) => return Ok(Some(Ending::Broken(why))),
            Some(Ok(())) => session.send(vec![Event::message(&task.manifest.prompt)]).await?,
        };
        Ok(None)
    }

    async fn add_to_history(&self, Attempt { session, trial, spent, .. }: &Attempt) -> Result<()> {
        if trial.without.is_empty() {
            let run = Run {
                source: Source::Eval,
                task: format!("{}/{}", self.plan.suite.name, trial.task),
                model: trial.model.clone(),
                score: trial.score.unwrap_or(if trial.has_passed() { 10.0 } else { 0.0 }),
                passed: trial.has_passed(),
                attempts: 1,
                cost: *spent,
                first_tier: None,
            };
            run.record(self.role_runner.store(), session).await?;
        }
        Ok(())
    }
}
