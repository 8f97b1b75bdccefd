//! Workspaces divide a store among teams. Each session and each record belongs to one.

use std::{fmt, num::NonZeroU32, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Kind, Result, Store};

const MAX_NAME_BYTES: usize = 64;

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
}

impl Default for TenantName {
    fn default() -> Self {
        Self("default".into())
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
