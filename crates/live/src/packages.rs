//! An environment's packages.

use reinsman_protocol::{EnvironmentConfig, Fault, Networking, Packages, Place, Session};
use reinsman_sandbox::{Installer, Spec};

use super::{performer::SessionPerformer, sandbox};

impl SessionPerformer {
    /// Gives a sandbox that is about to start the packages of its place's environment.
    pub(super) async fn add_packages(
        &self,
        session: &Session,
        place: &Place,
        spec: &mut Spec,
    ) -> Result<(), Fault> {
        let EnvironmentConfig { networking, packages } = self.live.environment(place).await?;
        spec.may_download = !matches!(
            &networking,
            Networking::Limited { allowed_hosts, allow_package_managers: false, .. } if allowed_hosts.is_empty()
        );
        if packages == Packages::default() {
            return Ok(());
        }
        let services = &self.live.services;
        let mut policy = format!("{networking:?}");
        let rules = self.rules(session, networking).await?;
        // A layer may hold what only its tenant was allowed to fetch.
        if !rules.tenant.is_operator() {
            policy = format!("{policy} in {}", rules.tenant);
        }
        // Other sessions get the layer too, so its installer has none of this one's secrets.
        let gate = services.egress.gate(rules);
        let installer = Installer { spec: sandbox::spec(spec.session, place, gate).await?, policy };
        Ok(services.sandboxes.add_packages(spec, &packages, installer).await?)
    }
}
