//! The tenant that a session belongs to, whose grants bind its network and its models.

use reinsman_egress::Rules;
use reinsman_protocol::{
    Amount, Cost, Fault, ModelError, ModelErrorKind, Networking, Online, Place, Session, Usage,
};
use reinsman_store::{Error, TenantGrants, TenantName};

use super::{Services, performer::SessionPerformer, spending::Payment};

/// What a request is expected to use until it has ended.
const LARGE_REQUEST: Usage = Usage::new(100_000, 10_000);

impl Services {
    /// Why a tenant may not use a model at all, if so.
    pub fn model_refusal(&self, tenant: &TenantName, grants: &TenantGrants, model: &str) -> Option<String> {
        let grant = format!("`reinsman workspaces set {tenant}");
        if !grants.local_models && self.models.is_unaliased_local(model) {
            return Some(format!(
                "{model} would run on the server, which the operator must grant with {grant} --local-models yes`"
            ));
        }
        (grants.monthly_spend.is_some() && !self.models.facts(model).priced).then(|| {
            format!(
                "no price is known for {model}, so the workspace's spend could not be counted; the operator can give \
                 one with --price, or lift the limit with {grant} --monthly-spend none`"
            )
        })
    }
}

impl SessionPerformer {
    pub(super) async fn tenant(&self, session: &Session) -> Result<&TenantName, Error> {
        let store = &self.live.services.store;
        let stored = async |id| Ok::<_, Error>(store.session(id).await?.map(|stored| stored.tenant));
        let find = || async {
            match session.place {
                Place::Directory(_) | Place::DirectoryCopy(_) => Ok(TenantName::default()),
                Place::Environment(_) => stored(session.id).await?.ok_or(Error::NotFound),
                // The operator's replay of an export has no original here, and no network.
                Place::Copy { of, .. } => {
                    Ok(stored(of).await?.or(stored(session.id).await?).unwrap_or_default())
                }
            }
        };
        self.tenant.get_or_try_init(find).await
    }

    /// Lets a request to `model` begin. `None` if it is the operator's or free, and so is not counted.
    pub(super) async fn pay_for(
        &self,
        session: &Session,
        model: &str,
    ) -> Result<Option<Payment>, ModelError> {
        let unread = |error: Error| ModelError::new(ModelErrorKind::Transient, error.to_string());
        let tenant = self.tenant(session).await.map_err(unread)?;
        if tenant.is_operator() {
            return Ok(None);
        }
        let services = &self.live.services;
        let grants = TenantGrants::of(&*services.store, tenant).await.map_err(unread)?;
        if let Some(why) = services.model_refusal(tenant, &grants, model) {
            return Err(ModelError::new(ModelErrorKind::Rejected, why));
        }
        let expected = services.models.cost(model, &LARGE_REQUEST).filter(|cost| *cost > Cost::default());
        let Some(expected) = expected else { return Ok(None) };
        let account = self.live.accounts.of(&*services.store, tenant);
        let payment = account.begin(grants.monthly_spend, expected).await.map_err(unread)?;
        payment.map(Some).ok_or_else(|| {
            let limit = grants.monthly_spend.map_or(0.0, |Amount(limit)| limit.dollars());
            let why = format!(
                "the workspace {tenant} has spent its ${limit:.2} for this month; the operator can raise that with \
                 `reinsman workspaces set {tenant} --monthly-spend`"
            );
            ModelError::new(ModelErrorKind::Billing, why)
        })
    }

    /// Rules with no secrets.
    pub(super) async fn rules(&self, session: &Session, networking: Networking) -> Result<Rules, Fault> {
        // A grader is soon erased, so what it reaches goes into the audit trail of the session that it grades.
        let audited = match session.place {
            Place::Copy { of, online: Online::WebTools | Online::Everything } => of,
            _ => session.id,
        };
        Ok(Rules { tenant: self.tenant(session).await?.clone(), ..Rules::new(audited, networking) })
    }
}
