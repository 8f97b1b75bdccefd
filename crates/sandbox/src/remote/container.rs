//! Sandboxes as containers of Docker or Podman, whose command lines are alike.

use std::{fs, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use rustix::process::{getgid, getuid};
use tokio::{process::Command, time::sleep};

use super::{
    Engine, HAND_DIR, LABEL, Plan, START_TIME, State, attach_script, install_script,
    program::{BRIEF, Program, output},
    wait_script,
};
use crate::{
    Backend, Error, Placement, Workspace, about,
    local::{Source, View},
};

const ISOLATION: &str = "--network none --cap-drop ALL --security-opt no-new-privileges --hostname sandbox \
                         --add-host sandbox:127.0.0.1 --no-healthcheck --log-driver none";

/// Both programs would pass on the user's own proxies, whose addresses may hold passwords.
const PROXIES: [&str; 5] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"];

pub(super) struct Containers {
    pub(super) program: Arc<Program>,
    pub(super) placement: Placement,
    pub(super) backend: Backend,
}

#[async_trait]
impl Engine for Containers {
    async fn state(&self, name: &str) -> Result<State, Error> {
        let filter = format!("name={name}");
        let state = self.ask(&["ps", "--all", "--filter", &filter, "--format", "{{.Status}}"]).await?;
        Ok(match state {
            _ if state.is_empty() => State::Absent,
            _ if state.starts_with("Up") => State::Running,
            _ => State::Stale,
        })
    }

    async fn create(&self, name: &str, Plan { spec, view, ceiling }: &Plan<'_>) -> Result<Command, Error> {
        let mut run = self.program.command();
        run.args(["run", "--detach", "--rm", "--name", name]).args(ISOLATION.split_whitespace());
        run.arg(format!("--label={}={}", LABEL.0, LABEL.1));
        run.args(["memory", "memory-swap"].map(|limit| format!("--{limit}={}", ceiling.memory)));
        run.arg(format!("--pids-limit={}", ceiling.processes));
        run.arg(format!("--tmpfs={HAND_DIR}:exec,mode=1777,size=64m"));
        run.args(
            PROXIES
                .iter()
                .flat_map(|name| [format!("--env={name}="), format!("--env={}=", name.to_uppercase())]),
        );
        run.args(self.placement.runtime.iter().map(|runtime| format!("--runtime={runtime}")));
        match spec.workspace {
            // With no capabilities, that is only the owner of the image's files.
            Workspace::Own => run.arg("--user=0:0"),
            // Relabelling would change the user's files for good.
            Workspace::Directory(_) | Workspace::CopyOf(_) => {
                run.arg(self.user().await?).arg("--security-opt=label=disable").args(binds(view)?)
            }
        };
        run.args(&self.placement.arguments).args(["--entrypoint=bash", "--", self.placement.image(), "-c"]);
        output(run.arg(wait_script()), "", START_TIME).await?;
        // Podman's root directory is not writable, which stops a root without capabilities.
        Ok(self.exec(name, &format!("chmod u+w / 2>/dev/null; {}", install_script())))
    }

    fn attach(&self, name: &str) -> Command {
        self.exec(name, &attach_script(HAND_DIR))
    }

    async fn remove(&self, name: &str) -> Result<(), Error> {
        // Podman would first ask nicely, for ten seconds.
        let haste = if self.backend == Backend::Podman { &["--time=0"][..] } else { &[] };
        let removed = self.ask(&[&["rm", "--force", "--volumes"], haste, &[name]].concat()).await;
        // It fails while the engine is removing the container itself, and afterwards.
        for _ in 0..100 {
            if removed.is_ok() || self.state(name).await? == State::Absent {
                return Ok(());
            }
            sleep(Duration::from_millis(50)).await;
        }
        removed.map(drop)
    }

    /// The engine removes a container that has run. This is for those that never did, or were cut off with it.
    async fn collect(&self) -> Result<(), Error> {
        let ours = format!("label={}={}", LABEL.0, LABEL.1);
        let old = format!("until={}s", START_TIME.as_secs());
        self.ask(&["container", "prune", "--force", "--filter", &ours, "--filter", &old]).await.map(drop)
    }
}

impl Containers {
    async fn ask(&self, arguments: &[&str]) -> Result<String, Error> {
        output(self.program.command().args(arguments), "", BRIEF).await
    }

    fn exec(&self, name: &str, script: &str) -> Command {
        let mut command = self.program.command();
        command.args(["exec", "--interactive"]);
        // It would end the connection at two bytes that any file may hold.
        command.args((self.backend == Backend::Podman).then_some("--detach-keys="));
        command.args([name, "bash", "-c", script]);
        command
    }

    /// Who in the container is this user outside it.
    async fn user(&self) -> Result<String, Error> {
        let (question, sign) = match self.backend {
            Backend::Podman => ("{{.Host.Security.Rootless}}", "true"),
            _ => ("{{.SecurityOptions}}", "rootless"),
        };
        let is_rootless = self.ask(&["info", "--format", question]).await?.contains(sign);
        let (uid, gid) = if is_rootless { (0, 0) } else { (getuid().as_raw(), getgid().as_raw()) };
        Ok(format!("--user={uid}:{gid}"))
    }
}

fn binds(view: &View) -> Result<Vec<String>, Error> {
    // The option is a line of CSV.
    let field = |key: &str, path: &Path| match path.to_str() {
        Some(path) => Ok(format!("\"{key}={}\"", path.replace('"', "\"\""))),
        None => Err(Error::Refused(format!("a container cannot mount {path:?}, whose name is not UTF-8"))),
    };
    let mut options = Vec::new();
    for (inside, source) in &view.layout {
        let target = field("target", inside)?;
        options.push(match source {
            Source::Writable(host) => format!("--mount=type=bind,{},{target}", field("source", host)?),
            Source::ReadOnly(host) => {
                format!("--mount=type=bind,{},{target},readonly", field("source", host)?)
            }
            Source::Hidden | Source::Link(_) | Source::Memory | Source::Overlay(_) | Source::Stack(_) => {
                continue;
            }
        });
        // The engine would make the way to it as root, and the user could then not erase their session.
        if let Some((base, Source::Writable(host))) = inside.parent().and_then(|up| view.mount_of(up))
            && let (Source::Writable(dir) | Source::ReadOnly(dir), Ok(rest)) =
                (source, inside.strip_prefix(base))
            && dir.is_dir()
        {
            fs::create_dir_all(host.join(rest)).map_err(about(inside))?;
        }
    }
    Ok(options)
}
