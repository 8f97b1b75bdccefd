//! Sandboxes on another machine, which bubblewrap isolates there.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use super::{
    Engine, Plan, State, attach_script,
    program::{BRIEF, Program, output},
};
use crate::{
    Error, Placement,
    local::{CAPABILITIES, ETC, HAND_SIZE, ISOLATION, SYSTEM},
};

/// Nobody is there to answer a prompt, and nothing of this machine is lent to the host.
const OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=15",
    "ForwardAgent=no",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveInterval=15",
    "EscapeChar=none",
];

pub(super) struct Host {
    pub(super) program: Arc<Program>,
    pub(super) placement: Placement,
}

#[async_trait]
impl Engine for Host {
    /// A login is slow, and starting or attaching finds out all the same.
    async fn state(&self, _: &str) -> Result<State, Error> {
        Ok(State::Unknown)
    }

    async fn create(&self, name: &str, _: &Plan<'_>) -> Result<Command, Error> {
        let shown = SYSTEM.map(String::from).into_iter().chain(ETC.map(|name| format!("/etc/{name}")));
        let shown = Vec::from_iter(shown.flat_map(|path| ["--ro-bind-try".into(), path.clone(), path]));
        let options =
            ISOLATION.split_whitespace().chain(CAPABILITIES).chain(shown.iter().map(String::as_str));
        Ok(self.act(&Vec::from_iter(["start", name, HAND_SIZE].into_iter().chain(options))))
    }

    fn attach(&self, name: &str) -> Command {
        self.bash(&attach_script(&format!("~/.cache/reinsman/{name}")), &[])
    }

    async fn remove(&self, name: &str) -> Result<(), Error> {
        output(&mut self.act(&["remove", name]), "", BRIEF).await.map(drop)
    }

    async fn collect(&self) -> Result<(), Error> {
        output(&mut self.act(&["collect"]), "", BRIEF).await.map(drop)
    }
}

impl Host {
    fn act(&self, arguments: &[&str]) -> Command {
        self.bash(include_str!("host.sh"), arguments)
    }

    fn bash(&self, script: &str, arguments: &[&str]) -> Command {
        // The host's login shell reads these words.
        let words = ["bash", "-c", script, "reinsman"].into_iter().chain(arguments.iter().copied());
        let quoted = Vec::from_iter(words.map(|word| format!("'{}'", word.replace('\'', r"'\''"))));
        let mut command = self.program.command();
        command.args(&self.placement.arguments).args(OPTIONS.map(|option| format!("-o{option}")));
        command.arg("--").args(&self.placement.host).arg(format!("exec {}", quoted.join(" ")));
        command
    }
}
