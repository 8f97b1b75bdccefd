//! Judging the files that a run left, and proving that a task's checks can tell.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_protocol::{SessionId, abridged};
use reinsman_quality::{self as quality, Check, Checks, PASS_THRESHOLD, RoleRunner};
use reinsman_sandbox::Backend;
use reinsman_task::spawn_blocking;
use serde::Serialize;

use super::{
    Evaluation, Plan,
    harbor::TaskContainer,
    ledger::Attempt,
    secrecy::{Judges, Runs},
};
use crate::{Error, Result, Suite, Task, suite::lay_over};

/// Whether a task's checks fail on its starting files, and pass with its solution.
#[derive(Debug, Serialize)]
pub struct Proof {
    pub task: String,
    /// `None` if they do.
    pub fault: Option<String>,
    /// The files of `checks/` that the agent's code could read while it is checked.
    pub exposed: Vec<String>,
}

impl Evaluation {
    /// What is wrong with the work, if anything. A failed check is final, so no grader is paid after one.
    pub(super) async fn judge(
        &self,
        task: &Task,
        attempt: &mut Attempt,
        folder: &Path,
        container: Option<&TaskContainer<'_>>,
        answer: &str,
    ) -> quality::Result<Option<String>> {
        if let Some(container) = container {
            let reward = self.halt.run_until_cancelled(container.test()).await;
            let reward = reward.ok_or(quality::Error::Interrupted)?.map_err(quality::Error::Failed)?;
            attempt.trial.score = Some(10.0 * reward.value);
            return Ok(reward.fault);
        }
        let failure = failed_check(&self.role_runner, task, folder).await?;
        let (None, Some(rubric)) = (&failure, &task.manifest.rubric) else { return Ok(failure) };
        let role_runner = self.role_runner.clone().until(self.halt.clone());
        let grader = self.plan.contestant(&self.plan.grader, &[]);
        let threshold = task.manifest.pass_threshold.unwrap_or(PASS_THRESHOLD);
        let changes = role_runner.describe_changes(attempt.session, [None; 2], &grader.model.id).await;
        let work = format!("{}\n\n{changes}", task.manifest.prompt);
        let grade = role_runner.grade(folder, &grader, &work, rubric, Some(answer), threshold).await?;
        self.charge(attempt, attempt.spent + grade.spend.cost.dollars());
        let verdict = grade
            .verdict
            .map_err(|why| quality::Error::Failed(format!("the grader gave no verdict: {why}")))?;
        attempt.trial.score = Some(verdict.score);
        let has_passed = verdict.passes(threshold);
        Ok((!has_passed).then(|| format!("the rubric is not met. {}", verdict.explain())))
    }
}

/// Asks no model.
pub async fn prove(role_runner: &RoleRunner, plan: &Plan, task: &Task) -> Result<Proof> {
    let fails_with = async |parts: &[&str]| {
        if let Some(container) = TaskContainer::of(task, SessionId::random(), role_runner) {
            let tested = async {
                container.start(plan).await?;
                if parts.contains(&"solution") {
                    container.solve().await?;
                }
                container.test().await
            };
            let reward = tested.await;
            container.remove().await;
            return reward
                .map(|reward| reward.fault)
                .map_err(|why| unavailable(format!("{}: {why}", task.name)));
        }
        let parts = Vec::from_iter(parts.iter().filter_map(|name| task.part(name)));
        let folder = blocking(task, move || {
            let folder = tempfile::tempdir()?;
            parts.iter().try_for_each(|part| lay_over(part, folder.path())).map(|()| folder)
        });
        failed_check(role_runner, task, folder.await?.path()).await.map_err(unavailable)
    };
    let fault = if task.manifest.checks.is_empty() && task.harbor.is_none() {
        Some("it has no checks".into())
    } else if fails_with(&["files"]).await?.is_none() {
        Some("it passes untouched".into())
    } else if task.part("solution").is_none() {
        Some("it has no solution".into())
    } else {
        fails_with(&["files", "solution"]).await?.map(|failure| format!("with its solution, {failure}"))
    };
    let owned = task.clone();
    let exposed = blocking(task, move || owned.exposed()).await?;
    let exposed = exposed.iter().map(|path| path.display().to_string()).collect();
    Ok(Proof { task: task.name.clone(), fault, exposed })
}

async fn failed_check(
    role_runner: &RoleRunner,
    task: &Task,
    folder: &Path,
) -> quality::Result<Option<String>> {
    let failed = |error: Error| quality::Error::Failed(error.to_string());
    let is_sandboxed = role_runner.services().sandboxes.backend() != Backend::None;
    let owned = task.clone();
    let runs = blocking(task, move || Runs::new(&owned, is_sandboxed)).await.map_err(failed)?;
    let ran = role_runner.check(folder, &runs.checks).await?;

    // The sandbox that had the work has ended by now.
    let owned = task.clone();
    let prepared = blocking(task, move || Judges::new(&owned, &ran).map(|judges| (judges, ran)));
    let (judges, mut results) = prepared.await.map_err(failed)?;
    let verdicts = role_runner.check(judges.folder.path(), &judges.checks).await?;
    for (&index, verdict) in judges.indexes.iter().zip(verdicts) {
        let run = &results[index];
        let printed = || format!("It printed {:?}.", abridged(&String::from_utf8_lossy(&run.captured), 500));
        let why = if verdict.output.is_empty() { printed() } else { verdict.output };
        results[index] = Check { output: format!("{}{why}", run.output), ..verdict };
    }
    Ok(results.into_iter().zip(&task.manifest.checks).find(|(check, _)| !check.passed).map(
        |(check, written)| {
            let described = Check { command: written.written(), ..check }.describe();
            described.replace(&runs.path, "$CHECKS").trim_end().to_owned()
        },
    ))
}

/// A sandbox sees the system's programs and the user's toolchains, and a suite may have been put among them.
pub(super) async fn is_visible(role_runner: &RoleRunner, suite: &Suite) -> Result<bool> {
    let folders = suite
        .tasks
        .iter()
        .filter(|task| task.harbor.is_none())
        .filter_map(|task| task.folder.canonicalize().ok());
    let one_of_each_place =
        BTreeMap::from_iter(folders.map(|folder| (folder.parent().map(Path::to_owned), folder)));
    let probes = one_of_each_place
        .values()
        .map(|folder| format!("test ! -e '{}/task.toml'", folder.to_string_lossy().replace('\'', r"'\''")));
    let empty = tempfile::tempdir().map_err(unavailable)?;
    let checks =
        role_runner.check(empty.path(), &Checks::new(probes.collect(), Duration::from_secs(60))).await;
    Ok(checks.map_err(unavailable)?.iter().any(|check| !check.passed))
}

/// Copies files of `task` off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    task: &Task,
    copy: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let copied = spawn_blocking(copy).await.unwrap_or_else(|error| Err(error.into()));
    copied.map_err(|error| unavailable(format!("cannot copy the files of {}: {error}", task.name)))
}

pub(super) async fn erase(folder: PathBuf) {
    let erase = move || match fs::remove_dir_all(&folder) {
        Err(error) if folder.exists() => tracing::warn!("cannot remove {}: {error}", folder.display()),
        _ => {}
    };
    spawn_blocking(erase).await.ok();
}

fn unavailable(error: impl ToString) -> Error {
    Error::Unavailable(error.to_string())
}
