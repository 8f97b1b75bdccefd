//! The sandboxes of a session's extra environments. Each has its environment's packages and network and the
//! session's vaults, but none of its resources, and no snapshot holds its files.

use reinsman_egress::Rules;
use reinsman_protocol::{EnvironmentId, HandId, Place, Session, SessionId};
use reinsman_sandbox::Spec;

use super::{performer::Actor, sandbox};
use crate::lock;

impl Actor {
    pub(super) async fn provision_extra(&self, session: &Session, name: &str) -> Result<HandId, String> {
        let found = session.extras().find(|(extra, _)| extra.name == name);
        let (extra, id) = found.ok_or_else(|| format!("sandbox: the session has no environment `{name}`"))?;
        let (services, place) = (&self.live.services, Place::Environment(extra.environment_id));
        let mut spec = self.extra_spec(session, extra.environment_id, id).await?;
        self.add_packages(&place, &mut spec).await?;
        let hand =
            services.sandboxes.open(&spec, self.lease.token).await.map_err(|error| error.to_string())?;
        services.node.iter().for_each(|node| node.mark(session.id));
        lock(&self.extras).insert(id, hand.clone());
        Ok(hand.id())
    }

    /// Takes up the hands that an earlier brain left, if they still live.
    pub(super) async fn find_extras(&self, session: &Session) {
        for (extra, id) in session.extras() {
            if let Ok(spec) = self.extra_spec(session, extra.environment_id, id).await
                && let Some(hand) = self.live.services.sandboxes.find(&spec, self.lease.token).await
            {
                lock(&self.extras).insert(id, hand);
            }
        }
    }

    async fn extra_spec(
        &self,
        session: &Session,
        environment: EnvironmentId,
        id: SessionId,
    ) -> Result<Spec, String> {
        let place = Place::Environment(environment);
        // The audit trail and the limit on rate are the session's.
        let mut rules = Rules::new(session.id, self.live.environment(&place).await?.networking);
        rules.vault_ids.clone_from(&session.vault_ids);
        sandbox::spec(id, &place, self.live.services.egress.gate(rules)).await
    }
}
