//! Workspaces divide a store among teams. Each session and each record belongs to one.

use std::{fmt, num::NonZeroU32, str::FromStr, sync::Arc};

use reinsman_protocol::{Amount, Cost, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Error, Kind, Record, Result, Store, Write};

const MAX_NAME_BYTES: usize = 64;
const OPERATOR: &str = "default";

/// A tenant exists as soon as anything is in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantName(pub(crate) Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error("a workspace's name has 1 to {MAX_NAME_BYTES} of a-z, 0-9, `-` and `_`")]
pub struct InvalidTenantName;

impl TenantName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_operator(&self) -> bool {
        self.as_str() == OPERATOR
    }
}

impl Default for TenantName {
    fn default() -> Self {
        Self(OPERATOR.into())
    }
}

impl FromStr for TenantName {
    type Err = InvalidTenantName;

    fn from_str(name: &str) -> Result<Self, InvalidTenantName> {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
        let is_valid = is_plain && (1..=MAX_NAME_BYTES).contains(&name.len());
        is_valid.then(|| Self(name.into())).ok_or(InvalidTenantName)
    }
}

impl fmt::Display for TenantName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a tenant may use. It is kept in the tenant, as the record whose kind and id are [`Self::KIND`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantLimits {
    pub requests_per_second: Option<NonZeroU32>,
    /// The store itself refuses the turn that would pass this, so that it holds across processes.
    pub running_sessions: Option<NonZeroU32>,
    pub disk_mebibytes: Option<NonZeroU32>,
    /// A session in which nothing has happened for this long is deleted.
    pub retention_seconds: Option<NonZeroU32>,
}

impl TenantLimits {
    pub const KIND: Kind = "workspace_limits";

    /// Those of a store that is narrowed to one tenant.
    pub async fn of(tenant: &dyn Store) -> Result<Self> {
        tenant.record(Self::KIND, Self::KIND).await?.map_or(Ok(Self::default()), |record| record.parse())
    }
}

/// What the operator has let a tenant do. It is kept in the tenant, as the record whose kind and id are
/// [`Self::KIND`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TenantGrants {
    /// The networks off the public internet, such as `10.0.0.0/8`, in which it may name hosts.
    pub private_networks: Vec<String>,
    /// Whether it may have `local/` models downloaded and started.
    pub local_models: bool,
    /// What its models may cost in a calendar month.
    pub monthly_spend: Option<Amount>,
}

impl TenantGrants {
    pub const KIND: Kind = "workspace_grants";

    const USUAL_MONTHLY_DOLLARS: f64 = 100.0;

    /// What a tenant has until the operator says otherwise.
    pub fn usual(tenant: &TenantName) -> Self {
        if tenant.is_operator() {
            let private_networks = vec!["0.0.0.0/0".into(), "::/0".into()];
            return Self { private_networks, local_models: true, monthly_spend: None };
        }
        let monthly_spend = Some(Amount(Cost::from_dollars(Self::USUAL_MONTHLY_DOLLARS)));
        Self { private_networks: Vec::new(), local_models: false, monthly_spend }
    }

    /// The operator's own are fixed, so they cost no read.
    pub async fn of(store: &dyn Store, tenant: &TenantName) -> Result<Self> {
        if tenant.is_operator() {
            return Ok(Self::usual(tenant));
        }
        let record = store.within(tenant).record(Self::KIND, Self::KIND).await?;
        record.map_or_else(|| Ok(Self::usual(tenant)), |record| record.parse())
    }
}

/// What a tenant's models and searches have cost in one calendar month, in UTC. The month is the record's id.
pub struct MonthlySpend;

impl MonthlySpend {
    const KIND: Kind = "workspace_spend";

    /// This month's, in a store that is narrowed to one tenant.
    pub async fn of(tenant: &dyn Store) -> Result<Cost> {
        tenant.record(Self::KIND, &Self::month()).await?.map_or(Ok(Cost::default()), |record| record.parse())
    }

    /// Adds `cost`, in place of an `estimate` that was added before.
    pub async fn add(tenant: &dyn Store, cost: Cost, estimate: Cost) -> Result<()> {
        loop {
            let month = Self::month();
            let record = tenant.record(Self::KIND, &month).await?;
            let mut sum: Cost = record.as_ref().map(Record::parse).transpose()?.unwrap_or_default();
            sum += cost;
            sum -= estimate;
            let write = match record {
                Some(record) => Write::Replace(record.with_body(&sum)),
                None => Write::Insert(Record::new(Self::KIND, month, &sum)),
            };
            match tenant.commit(vec![write]).await {
                Err(Error::Stale | Error::Duplicate(_)) => {}
                done => return done,
            }
        }
    }

    fn month() -> String {
        format!("{:.7}", Timestamp::now().to_string())
    }
}
