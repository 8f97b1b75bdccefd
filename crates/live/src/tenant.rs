//! The tenant that a session belongs to, whose grants bind its network and its models.

use reinsman_egress::Rules;
use reinsman_protocol::{Fault, Networking, Place, Session};
use reinsman_store::{Error, TenantName};

use super::performer::SessionPerformer;

impl SessionPerformer {
    pub(super) async fn tenant(&self, session: &Session) -> Result<&TenantName, Error> {
        let store = &self.live.services.store;
        let stored = async |id| Ok::<_, Error>(store.session(id).await?.map(|stored| stored.tenant));
        let find = || async {
            match session.place {
                Place::Directory(_) | Place::DirectoryCopy(_) => Ok(TenantName::default()),
                Place::Environment(_) => stored(session.id).await?.ok_or(Error::NotFound),
                // The operator's replay of an export has no original here, and no network.
                Place::Copy { of } => Ok(stored(of).await?.or(stored(session.id).await?).unwrap_or_default()),
            }
        };
        self.tenant.get_or_try_init(find).await
    }

    /// Rules with no secrets.
    pub(super) async fn rules(&self, session: &Session, networking: Networking) -> Result<Rules, Fault> {
        Ok(Rules { tenant: self.tenant(session).await?.clone(), ..Rules::new(session.id, networking) })
    }
}
