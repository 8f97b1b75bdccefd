//! Sessions that work in a container of someone else's making, in place of a sandbox.

use std::collections::BTreeMap;

use reinsman_protocol::{Agent, Fault, SessionId};
use reinsman_sandbox::Container;

use crate::Live;

impl Live {
    /// The variables that the user passes to sandboxes.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.owner.doors.variables
    }

    /// Names a setting that such a container could not obey, if there is one.
    pub fn check_for_container(&self, agent: &Agent) -> Result<(), String> {
        let setting = match () {
            () if !self.owner.doors.directories.is_empty() => "--add-dir",
            () if !self.owner.doors.published.both_ends().is_empty() => "--publish",
            () if !self.owner.secrets.is_empty() => "--secret",
            () if agent.harness.kind.is_outside() => "--harness",
            () => return Ok(()),
        };
        Err(format!("{setting} does not apply to a task's own container"))
    }

    /// From now on the session's commands run in `container`. Its directory on this machine only stands for that.
    pub async fn lend_container(&self, session: SessionId, mut container: Container) -> Result<(), Fault> {
        container.env.extend(self.variables().clone());
        container.workdir = Some(container.find_workdir().await?);
        self.services.sandboxes.lend(session, container);
        Ok(())
    }
}
