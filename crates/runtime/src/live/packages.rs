//! An environment's packages.

use reinsman_protocol::{Packages, Session};
use reinsman_sandbox::Spec;

use super::performer::Actor;

impl Actor {
    /// Gives a sandbox that is about to start the packages of the session's environment.
    pub(super) async fn add_packages(&self, session: &Session, _spec: &mut Spec) -> Result<(), String> {
        match self.live.environment(session).await?.packages == Packages::default() {
            true => Ok(()),
            false => Err("sandbox: `packages` is not supported yet".into()),
        }
    }
}
