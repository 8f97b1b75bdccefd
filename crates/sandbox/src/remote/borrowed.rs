//! Containers that are not sandboxes of our making, such as those of a benchmark's tasks.
//!
//! A hand is sent into one as it runs. Its files, user, network and limits are whatever its maker gave it.

use std::{path::Path, sync::Arc, time::Duration};

use reinsman_hand::Setup;
use reinsman_protocol::HandId;
use tokio::{process::Command, time::timeout};

use super::{
    LABEL, PATIENCE,
    program::{BRIEF, Program, output},
    relay::Relay,
};
use crate::{
    Backend, Error,
    link::{Link, greeting},
    local::{ENV, HAND_SIZE, unpack_hand},
};

/// How long an agent's servers go on after its brain has left, for whatever is to test them.
const LINGER: Duration = Duration::from_hours(24);

/// A running container, and how commands are started in it.
#[derive(Clone, Debug)]
pub struct Container {
    /// Podman for [`Backend::Podman`], and otherwise Docker.
    pub engine: Backend,
    pub name: String,
    /// By default the container's own.
    pub user: Option<String>,
    /// By default the container's own.
    pub workdir: Option<String>,
    /// Over the container's own.
    pub env: Vec<(String, String)>,
}

/// What a new [`Container`] is made of.
pub struct Blueprint {
    pub image: String,
    /// As the engine names it.
    pub network: String,
    pub cpus: Option<f64>,
    pub memory_mb: Option<u64>,
    /// It removes itself after this long, so that a killed process leaves none for good.
    pub lifetime: Duration,
    /// For pulling the image too.
    pub start_time: Duration,
}

impl Container {
    /// Builds the Dockerfile in `context` as `tag`.
    pub async fn build(
        engine: Backend,
        context: &Path,
        tag: &str,
        network: &str,
        time: Duration,
    ) -> Result<(), Error> {
        let mut build = program(engine);
        build.args(["build", "--quiet", "--force-rm", "--tag", tag]);
        // A builder has a default of its own, and no name for that.
        build.args((network != "bridge").then(|| format!("--network={network}")));
        output(build.arg("--").arg(context), "", time).await.map(drop)
    }

    /// It has the engine's usual capabilities, and runs its image's entry point.
    pub async fn start(&self, blueprint: &Blueprint) -> Result<(), Error> {
        let Blueprint { image, network, cpus, memory_mb, lifetime, start_time } = blueprint;
        let mut run = program(self.engine);
        run.args(["run", "--detach", "--rm", "--name", &self.name, "--network", network]);
        run.arg(format!("--label={}={}", LABEL.0, LABEL.1));
        run.args(self.workdir.iter().map(|workdir| format!("--workdir={workdir}")));
        run.args(cpus.map(|cpus| format!("--cpus={cpus}")));
        run.args(memory_mb.map(|size| format!("--memory={size}m")));
        run.args(self.env.iter().map(|(name, value)| format!("--env={name}={value}")));
        run.args(["--", image, "sh", "-c", &format!("sleep {}", lifetime.as_secs())]);
        output(&mut run, "", *start_time).await.map(drop)
    }

    /// What a script prints. It fails unless the script succeeds within `time`.
    pub async fn run(&self, script: &str, time: Duration) -> Result<String, Error> {
        output(&mut self.exec(script), "", time).await
    }

    /// Where commands start.
    pub async fn find_workdir(&self) -> Result<String, Error> {
        self.run("pwd", BRIEF).await
    }

    /// Copies what is in the folder `from` into the folder `to`.
    pub async fn copy_in(&self, from: &Path, to: &str) -> Result<(), Error> {
        let mut copy = program(self.engine);
        copy.args(["cp", "--"]).arg(from.join(".")).arg(format!("{}:{to}", self.name));
        output(&mut copy, "", 10 * BRIEF).await.map(drop)
    }

    pub async fn remove(&self) -> Result<(), Error> {
        let mut remove = program(self.engine);
        remove
            .args(["rm", "--force", "--volumes"])
            .args((self.engine == Backend::Podman).then_some("--time=0"));
        output(remove.args(["--", &self.name]), "", BRIEF).await.map(drop)
    }

    /// Starts a hand, which stays when its brain leaves. With no `workdir`, its commands start at the root.
    pub(crate) async fn launch(&self, token: u64) -> Result<Arc<Link>, Error> {
        let id = HandId::random().bits();
        let script = format!(
            "set -e; mkdir -m 700 /tmp/.reinsman-{id:x}; cd /tmp/.reinsman-{id:x}
             head -c {HAND_SIZE} >hand; chmod +x hand; (./hand listen socket </dev/null &>log &)
             exec ./hand relay socket 30"
        );
        let relay = Relay::open(self.exec(&script), &unpack_hand()?).await?;
        let relay = relay.ok_or_else(|| Error::Refused("its hand did not start".into()))?;
        let is_kept =
            |(name, _): &&(String, String)| !["PWD", "OLDPWD", "SHLVL", "_"].contains(&name.as_str());
        let usual = ENV.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        let setup = Setup {
            id,
            workdir: self.workdir.as_deref().unwrap_or("/").into(),
            roots: vec!["/".into()],
            keeps_to_roots: false,
            read_only: Vec::new(),
            scratch: "/tmp".into(),
            env: usual.chain(relay.env.iter().filter(is_kept).cloned()).collect(),
            linger: Some(LINGER),
            provisional: false,
            watchdog: None,
            git_guard: None,
            tunnel: None,
            forwarded: Vec::new(),
            startup: None,
        };
        let (transport, mut child) = relay.greet(&greeting(token, Some(&setup))?, true).await?;
        Ok(Link::start(transport, token, None, None, move |_| async move {
            reinsman_task::spawn(async move { timeout(PATIENCE, child.wait()).await });
        }))
    }

    fn exec(&self, script: &str) -> Command {
        let mut exec = program(self.engine);
        exec.args(["exec", "--interactive"]);
        // It would end the connection at two bytes that any file may hold.
        exec.args((self.engine == Backend::Podman).then_some("--detach-keys="));
        exec.args(self.workdir.iter().map(|workdir| format!("--workdir={workdir}")));
        exec.args(self.user.iter().map(|user| format!("--user={user}")));
        exec.args(self.env.iter().map(|(name, value)| format!("--env={name}={value}")));
        exec.args(["--", &self.name, "bash", "-c", script]);
        exec
    }
}

fn program(engine: Backend) -> Command {
    let engine = if engine == Backend::Podman { engine } else { Backend::Docker };
    Program::of(engine).expect("both have a program").command()
}
