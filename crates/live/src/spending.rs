//! Holds each tenant to the spend that the operator has granted it. The count is kept apart from the sessions, so
//! deleting or forking one changes nothing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use reinsman_protocol::{Amount, Cost, lock};
use reinsman_store::{Error, MonthlySpend, Store, TenantName};
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Accounts(Mutex<HashMap<TenantName, Arc<Account>>>);

pub(super) struct Account {
    store: Arc<dyn Store>,
    unsaved: Mutex<Unsaved>,
    /// What the requests under way on this node are expected to cost.
    expected: Mutex<Cost>,
    saving: tokio::sync::Mutex<()>,
    request_ended: Notify,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Unsaved {
    cost: Cost,
    /// Earlier counts of the same requests, which `cost` replaces.
    replaced: Cost,
}

/// One paid request. Whatever it has cost is counted when it is dropped, so also if it is cancelled.
pub(super) struct Payment {
    account: Arc<Account>,
    expected: Cost,
    cost: Cost,
    counted: Cost,
}

impl Accounts {
    pub(super) fn of(&self, store: &dyn Store, tenant: &TenantName) -> Arc<Account> {
        let open = || Account {
            store: store.within(tenant),
            unsaved: Mutex::default(),
            expected: Mutex::default(),
            saving: tokio::sync::Mutex::default(),
            request_ended: Notify::new(),
        };
        lock(&self.0).entry(tenant.clone()).or_insert_with(|| Arc::new(open())).clone()
    }
}

impl Account {
    /// `None` once `limit` is spent. Near it, requests take turns, so that many at once cannot pass it far.
    pub(super) async fn begin(
        self: Arc<Self>,
        limit: Option<Amount>,
        expected: Cost,
    ) -> Result<Option<Payment>, Error> {
        loop {
            let ended = self.request_ended.notified();
            // In the order in which a cost moves, so that it may be counted twice but never missed.
            let under_way = *lock(&self.expected);
            let mut spent = lock(&self.unsaved).cost;
            if let Some(Amount(limit)) = limit {
                spent += MonthlySpend::of(&*self.store).await?;
                if spent >= limit {
                    self.save().await?;
                    if MonthlySpend::of(&*self.store).await? >= limit {
                        return Ok(None);
                    }
                    continue;
                }
            }
            let is_admitted = {
                let mut now_under_way = lock(&self.expected);
                spent += under_way.max(*now_under_way);
                let fits = limit.is_none_or(|Amount(limit)| spent < limit);
                *now_under_way += if fits { expected } else { Cost::default() };
                fits
            };
            if is_admitted {
                let (cost, counted) = Default::default();
                return Ok(Some(Payment { account: self.clone(), expected, cost, counted }));
            }
            ended.await;
        }
    }

    async fn save(&self) -> Result<(), Error> {
        let _turn = self.saving.lock().await;
        let saved = *lock(&self.unsaved);
        if saved != Unsaved::default() {
            MonthlySpend::add(&*self.store, saved.cost, saved.replaced).await?;
            let mut unsaved = lock(&self.unsaved);
            unsaved.cost -= saved.cost;
            unsaved.replaced -= saved.replaced;
        }
        Ok(())
    }
}

impl Payment {
    /// Takes what the request has cost so far. That is counted as it grows, since a kill drops nothing.
    pub(super) fn report(&mut self, cost: Cost) {
        self.cost = cost;
        if cost.has_doubled(self.counted) {
            self.count();
        }
    }

    fn count(&mut self) {
        let account = self.account.clone();
        {
            let mut unsaved = lock(&account.unsaved);
            unsaved.cost += self.cost;
            unsaved.replaced += std::mem::replace(&mut self.counted, self.cost);
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            if let Err(error) = account.save().await {
                tracing::warn!("a workspace's spend is counted on this node alone for now: {error}");
            }
        });
    }
}

impl Drop for Payment {
    fn drop(&mut self) {
        self.count();
        *lock(&self.account.expected) -= self.expected;
        self.account.request_ended.notify_waiters();
    }
}
