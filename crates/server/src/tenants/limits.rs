//! Holds a tenant to its limits on requests and disk. The store holds it to the one on running sessions.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use reinsman_live::Services;
use reinsman_store::{self as store, TenantLimits, TenantName, Write};
use tokio::sync::Mutex;

use super::disk::DiskUsage;
use crate::http::{Error, Result, erases};

/// How soon a change of the limits takes effect.
const READ_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Limits {
    tenant: TenantName,
    services: Arc<Services>,
    known: Mutex<Option<(TenantLimits, Instant)>>,
    /// When the requests so far will have been paid for, at the allowed rate.
    paid_at: Mutex<Instant>,
    meter: Mutex<DiskUsage>,
}

impl Limits {
    pub(super) fn new(tenant: TenantName, services: Arc<Services>) -> Self {
        Self {
            tenant,
            services,
            known: Mutex::default(),
            paid_at: Instant::now().into(),
            meter: Mutex::default(),
        }
    }

    /// A second's worth may come at once.
    pub(super) async fn admit_request(&self) -> Result<()> {
        const BURST: Duration = Duration::from_secs(1);
        let limits = match self.current().await {
            // New work is refused until they are set again, but what runs can still be read and stopped.
            Err(store::Error::Damaged(_)) => TenantLimits::default(),
            limits => limits?,
        };
        let Some(rate) = limits.requests_per_second else { return Ok(()) };
        let mut paid_at = self.paid_at.lock().await;
        let now = Instant::now();
        let next = now.max(*paid_at) + BURST / rate.get();
        if next > now + BURST {
            let message =
                format!("the workspace {} is at its limit of {rate} requests a second", self.tenant);
            return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        *paid_at = next;
        Ok(())
    }

    /// A full tenant can still be read, interrupted, archived and cleared out.
    pub(crate) async fn admit_writes(&self, writes: &[Write]) -> Result<()> {
        let growth = |write: &Write| match write {
            Write::Insert(record) => Some(record.blob().map_or(0, |blob| blob.size)),
            Write::CreateSession(_) | Write::CopySession { .. } => Some(0),
            Write::Enqueue { inputs, .. } => {
                inputs.iter().any(|input| input.event.starts_turn()).then_some(0)
            }
            _ => None,
        };
        match writes.iter().filter_map(growth).reduce(u64::saturating_add) {
            Some(bytes) if !erases(writes) => self.admit_bytes(bytes).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn admit_bytes(&self, bytes: u64) -> Result<()> {
        let Some(limit) = self.current().await?.disk_mebibytes else { return Ok(()) };
        let mut meter = self.meter.lock().await;
        let too_much = (u64::from(limit.get()) << 20).saturating_sub(bytes);
        let used = meter.read(&self.services, too_much).await?;
        if used >= too_much {
            let tenant = &self.tenant;
            let used = used as f64 / f64::from(1 << 20);
            let message = format!(
                "the workspace {tenant} has no room: it uses {used:.1} of its {limit} MiB; delete sessions or files"
            );
            return Err(Error::new(StatusCode::FORBIDDEN, message).coded(Some("disk_limit")));
        }
        meter.add(bytes);
        Ok(())
    }

    pub(crate) async fn note_erasure(&self) {
        self.meter.lock().await.note_erasure();
    }

    /// One request reads them again, and the others do not queue behind it.
    async fn current(&self) -> store::Result<TenantLimits> {
        if let Some((limits, read_at)) = &mut *self.known.lock().await {
            if read_at.elapsed() < READ_EVERY {
                return Ok(*limits);
            }
            *read_at = Instant::now();
        }
        let limits = TenantLimits::of(&*self.services.store).await?;
        *self.known.lock().await = Some((limits, Instant::now()));
        Ok(limits)
    }
}
