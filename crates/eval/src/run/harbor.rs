//! The container of one run of a Harbor task, and the tests that judge it there.

use std::{collections::BTreeMap, time::Duration};

use reinsman_protocol::SessionId;
use reinsman_quality::RoleRunner;
use reinsman_sandbox::{Blueprint, Container};
use serde_json::Value;
use tokio::time::timeout;

use super::Plan;
use crate::{
    Error, Result, Task,
    suite::harbor::{HarborTask, Phase},
};

/// Harbor's own, for a build and for the tests.
const USUAL_TIME: Duration = Duration::from_secs(600);
const BRIEF: Duration = Duration::from_secs(60);

/// Beyond the task's own limits, for the time that is spent waiting for a provider.
const SPARE_TIME: Duration = Duration::from_hours(2);

pub(super) struct TaskContainer<'a> {
    task: &'a Task,
    harbor: &'a HarborTask,
    role_runner: &'a RoleRunner,
    container: Container,
}

pub(super) struct Reward {
    /// From 0 to 1.
    pub value: f64,
    /// Why it is no pass.
    pub fault: Option<String>,
}

impl Plan {
    /// Fails if a Harbor task cannot run as it asks to.
    pub fn check_containers(&self, role_runner: &RoleRunner) -> Result<()> {
        let mut tasks =
            self.suite.tasks.iter().filter_map(|task| Some((&task.name, task.harbor.as_ref()?))).peekable();
        if tasks.peek().is_none() && self.task_network.is_some() {
            return Err(Error::Invalid("--task-network applies only to Harbor's tasks".into()));
        }
        for (name, harbor) in tasks {
            let refuse = |why| Error::Invalid(format!("{name}: {why}"));
            role_runner.live().check_for_container(&self.agent).map_err(refuse)?;
            for env in [&harbor.environment.env, &harbor.verifier.env, &harbor.solution.env] {
                resolved(env, role_runner).map_err(refuse)?;
            }
            if harbor.wants_network() && self.task_network.is_none() {
                return Err(refuse(
                    "it asks for an open network, which no proxy of reinsman's would guard. Allow that with \
                     `--task-network bridge`, or run it without one with `--task-network none`"
                        .into(),
                ));
            }
        }
        Ok(())
    }
}

impl<'a> TaskContainer<'a> {
    /// `None` for a task of our own format. Nothing is started yet.
    pub(super) fn of(task: &'a Task, run: SessionId, role_runner: &'a RoleRunner) -> Option<Self> {
        let harbor = task.harbor.as_ref()?;
        let container = Container {
            engine: role_runner.services().sandboxes.backend(),
            name: format!("reinsman-task-{:032x}", run.bits()),
            user: None,
            workdir: harbor.environment.workdir.clone(),
            env: resolved(&harbor.environment.env, role_runner).unwrap_or_default(),
        };
        Some(Self { task, harbor, role_runner, container })
    }

    /// Builds the task's image if this process has not, and starts the container.
    pub(super) async fn start(&self, plan: &Plan) -> Result<(), String> {
        let environment = &self.harbor.environment;
        let context = self.task.folder.join("environment");
        let network = plan.task_network.as_deref().unwrap_or("none");
        let start_time = environment.build_timeout_sec.map_or(USUAL_TIME, |time| time.0);
        let image = environment.docker_image.clone();
        let image = image.unwrap_or_else(|| format!("localhost/reinsman-task:{}", self.task.fingerprint));
        if environment.docker_image.is_none() {
            let build = async || {
                let built =
                    Container::build(self.container.engine, &context, &image, network, start_time).await;
                built.map_err(|error| error.to_string())
            };
            self.task.built.get_or_init(build).await.clone()?;
        }
        let blueprint = Blueprint {
            image,
            network: if self.harbor.wants_network() { network } else { "none" }.into(),
            cpus: environment.cpus,
            memory_mb: environment.memory_mb,
            lifetime: self.task.timeout() + self.test_time() + SPARE_TIME,
            start_time,
        };
        let started = async {
            self.container.start(&blueprint).await?;
            self.as_root()
                .run("mkdir -p /logs/{agent,verifier,artifacts} && chmod 777 /logs/*", BRIEF)
                .await?;
            // With nothing to build, the folder holds the starting files.
            if context.is_dir() && !context.join("Dockerfile").exists() {
                self.container.copy_in(&context, &self.container.find_workdir().await?).await?;
            }
            Ok::<_, reinsman_sandbox::Error>(())
        };
        started.await.map_err(|error| error.to_string())
    }

    pub(super) async fn lend_to(&self, session: SessionId) -> Result<(), String> {
        let container = self.during(&self.harbor.agent);
        self.role_runner.live().lend_container(session, container).await.map_err(|fault| fault.message)
    }

    /// Runs the task's solution as the agent's user. Only the tests say whether it worked.
    pub(super) async fn solve(&self) -> Result<(), String> {
        let container = Container { user: self.harbor.agent.user(), ..self.during(&self.harbor.solution) };
        self.run_script(&container, "solution", "solve.sh", self.task.timeout()).await.map(drop)
    }

    /// The tests are copied in only now. Whatever keeps them from writing a reward may be the agent's doing, so
    /// that is a failure and no error.
    pub(super) async fn test(&self) -> Result<Reward, String> {
        let failed = |error: reinsman_sandbox::Error| error.to_string();
        let root = self.as_root();
        let clear =
            "mkdir -p /logs/verifier && chmod 777 /logs/verifier && rm -rf /logs/verifier/reward.{txt,json}";
        root.run(clear, BRIEF).await.map_err(failed)?;
        let container = self.during(&self.harbor.verifier);
        let Some(output) = self.run_script(&container, "tests", "test.sh", self.test_time()).await? else {
            let fault = format!("its tests were stopped after {} s", self.test_time().as_secs());
            return Ok(Reward { value: 0.0, fault: Some(fault) });
        };
        let read = "for file in /logs/verifier/reward.{json,txt}; do [ ! -f $file ] || exec head -c 65536 $file; done";
        let value = reward(&root.run(read, BRIEF).await.map_err(failed)?);
        let fault = match value {
            Some(value) if value >= 1.0 => None,
            Some(value) => Some(format!("its reward is {value}:\n{output}")),
            None => Some(format!("its tests wrote no reward:\n{output}")),
        };
        Ok(Reward { value: value.unwrap_or(0.0).clamp(0.0, 1.0), fault })
    }

    /// One that never started, or has ended, is gone already.
    pub(super) async fn remove(&self) {
        if let Err(error) = self.container.remove().await {
            tracing::debug!("{} was not removed: {error}", self.container.name);
        }
    }

    /// Copies a folder of the task's to the top of the container, and runs a script in it. Gives the end of its
    /// output, or `None` if it took too long.
    async fn run_script(
        &self,
        container: &Container,
        folder: &str,
        name: &str,
        time: Duration,
    ) -> Result<Option<String>, String> {
        let ran = async {
            container.copy_in(&self.task.folder.join(folder), &format!("/{folder}")).await?;
            self.as_root()
                .run(&format!("chmod -R a+rX /{folder} && chmod a+x /{folder}/{name}"), BRIEF)
                .await?;
            // A file, since a server that the script starts would hold a pipe open.
            let log = format!("/logs/verifier/{name}.txt");
            let script = format!("/{folder}/{name} </dev/null &>{log}; tail -c 2000 {log} || true");
            timeout(time, container.run(&script, time + BRIEF)).await.ok().transpose()
        };
        ran.await.map_err(|error| error.to_string())
    }

    fn during(&self, phase: &Phase) -> Container {
        let mut container = Container { user: phase.user(), ..self.container.clone() };
        container.env.extend(resolved(&phase.env, self.role_runner).unwrap_or_default());
        container
    }

    fn as_root(&self) -> Container {
        Container { user: Some("0".into()), ..self.container.clone() }
    }

    fn test_time(&self) -> Duration {
        self.harbor.verifier.timeout_sec.map_or(USUAL_TIME, |time| time.0)
    }
}

/// A number, or named numbers: that of `reward`, or else the lowest.
fn reward(text: &str) -> Option<f64> {
    let value = match serde_json::from_str(text) {
        Ok(Value::Object(named)) if named.contains_key("reward") => named["reward"].as_f64(),
        Ok(Value::Object(named)) => {
            named.values().map(Value::as_f64).collect::<Option<Vec<_>>>()?.into_iter().reduce(f64::min)
        }
        _ => text.trim().parse().ok(),
    };
    value.filter(|value| value.is_finite())
}

/// `${NAME}` and `${NAME:-DEFAULT}` take only what the user has passed, so that no task helps itself to their keys.
fn resolved(
    env: &BTreeMap<String, String>,
    role_runner: &RoleRunner,
) -> Result<Vec<(String, String)>, String> {
    let each = env.iter().map(|(key, value)| {
        let Some(template) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
            return Ok((key.clone(), value.clone()));
        };
        let (name, usual) =
            template.split_once(":-").map_or((template, None), |(name, usual)| (name, Some(usual)));
        let value = role_runner.live().variables().get(name).map(String::as_str).or(usual);
        let value = value
            .ok_or_else(|| format!("it asks for your variable {name}; pass that with `--env {name}`"))?;
        Ok((key.clone(), value.to_owned()))
    });
    each.collect()
}
