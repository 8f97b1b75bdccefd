//! A sprint and its record, which candidates that work side by side change in turn.

use reinsman_protocol::{Cost, SprintId};
use reinsman_store::{self as store, Record, Write};
use tokio::sync::Mutex;

use super::{SPRINT, Sprint};
use crate::{Result, RoleRunner};

pub(super) struct Ledger<'a> {
    pub roles: &'a RoleRunner,
    saved: Mutex<(Record, Sprint)>,
}

impl<'a> Ledger<'a> {
    pub(super) async fn open(roles: &'a RoleRunner, id: SprintId) -> Result<Self> {
        let record = roles.store().record(SPRINT, &id.to_string()).await?.ok_or(store::Error::NotFound)?;
        let sprint = record.parse()?;
        Ok(Self { roles, saved: Mutex::new((record, sprint)) })
    }

    pub(super) async fn read(&self) -> Sprint {
        self.saved.lock().await.1.clone()
    }

    /// Puts a change on disk, with what the sprint's sessions have spent by now.
    pub(super) async fn save(&self, change: impl FnOnce(&mut Sprint)) -> Result<Sprint> {
        let mut saved = self.saved.lock().await;
        let (record, mut sprint) = saved.clone();
        change(&mut sprint);
        let mut cost = Cost::default();
        for session in Vec::from_iter(sprint.sessions()) {
            cost += self.roles.spend(session).await?.cost;
        }
        sprint.cost = cost.dollars();
        let record = record.with_body(&sprint);
        self.roles.store().commit(vec![Write::Replace(record.clone())]).await?;
        *saved = (Record { revision: record.revision + 1, ..record }, sprint.clone());
        Ok(sprint)
    }
}
