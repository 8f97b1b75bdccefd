//! The sealed records that are not credentials, and the change of key that covers them all.
//! Each keeps its secret in a field named `sealed`.

use reinsman_protocol::{ResourceId, SessionId};
use reinsman_store::{self as store, Document, Kind, Order, Page, Record, RecordQuery, Write};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Credential, Result, Vault, check_token, keys::key_id};

const REPOSITORY_TOKEN: Kind = "repository_token";
const KEPT: Kind = "kept_secret";
pub(super) const AUTHORITY: Kind = "proxy_authority";
pub(super) const KINDS: [Kind; 4] = [Credential::KIND, REPOSITORY_TOKEN, KEPT, AUTHORITY];
pub(super) const BATCH: usize = 200;

impl Vault {
    /// Sets or replaces the token of a session's repository. It is erased with the session.
    pub async fn set_repository_token(
        &self,
        session: SessionId,
        resource: ResourceId,
        token: &str,
    ) -> Result<Write> {
        check_token("authorization_token", token)?;
        self.put(REPOSITORY_TOKEN, token_id(session, resource), session.to_string(), &token).await
    }

    /// `None` if the repository has no token.
    pub async fn remove_repository_token(
        &self,
        session: SessionId,
        resource: ResourceId,
    ) -> Result<Option<Write>> {
        let record = self.store.record(REPOSITORY_TOKEN, &token_id(session, resource)).await?;
        Ok(record.map(|record| Write::Remove { kind: REPOSITORY_TOKEN, id: record.id }))
    }

    /// Gives a fork the token of a repository that it inherits. `None` if there is no token.
    pub async fn copy_repository_token(
        &self,
        from: SessionId,
        to: SessionId,
        resource: ResourceId,
    ) -> Result<Option<Write>> {
        let Some(token) = self.repository_token(from, resource).await? else { return Ok(None) };
        self.set_repository_token(to, resource, &token).await.map(Some)
    }

    /// Sets or replaces the one secret of the record `owner`, which the server itself uses. They are erased
    /// together.
    pub async fn keep_secret(&self, owner: &str, secret: &impl Serialize) -> Result<Write> {
        self.put(KEPT, kept_id(owner), owner.into(), secret).await
    }

    pub async fn kept_secret<T: DeserializeOwned>(&self, owner: &str) -> Result<Option<T>> {
        self.store.record(KEPT, &kept_id(owner)).await?.map(|record| self.open(&record)).transpose()
    }

    /// `None` if it has none.
    pub async fn forget_secret(&self, owner: &str) -> Result<Option<Write>> {
        let record = self.store.record(KEPT, &kept_id(owner)).await?;
        Ok(record.map(|record| Write::Remove { kind: KEPT, id: record.id }))
    }

    /// Checks that the keys fit the store, and seals again whatever an older key sealed. Returns how many
    /// records that was. A server calls it as it starts; with one key it reads only a few.
    ///
    /// Every record opens with one of the keys throughout, so after a crash it is enough to call it again.
    pub async fn rotate(&self) -> Result<usize> {
        let mut resealed = 0;
        let left_out = self.keys_left_out().await?;
        for kind in KINDS {
            // A rotation goes from oldest to newest, so the two ends show one that stopped half-way.
            for order in [Order::OldestFirst, Order::NewestFirst] {
                let page = Page { order, limit: 1, ..Page::default() };
                for record in self.store.records(RecordQuery { kind, page, ..RecordQuery::default() }).await?
                {
                    if should_open(&record, &left_out) {
                        self.open::<Value>(&record)?;
                    }
                }
            }
            if self.keys.has_older()? {
                resealed += self.reseal(kind, &left_out).await?;
            }
        }
        Ok(resealed)
    }

    async fn reseal(&self, kind: Kind, left_out: &[String]) -> Result<usize> {
        let mut after = None;
        let mut resealed = 0;
        loop {
            let page = Page { after: after.clone(), limit: BATCH, ..Page::default() };
            let records = self.store.records(RecordQuery { kind, page, ..RecordQuery::default() }).await?;
            let Some(last) = records.last().map(|last| (last.created_at, last.id.clone())) else {
                return Ok(resealed);
            };
            let mut writes = Vec::new();
            for mut record in records {
                if should_open(&record, left_out) && !self.keys.is_current(sealed(&record))? {
                    record.body["sealed"] = self.keys.seal(&record.id, &self.open::<Value>(&record)?)?.into();
                    writes.push(Write::Replace(record));
                }
            }
            let count = writes.len();
            match if count == 0 { Ok(()) } else { self.store.commit(writes).await } {
                Ok(()) => (after, resealed) = (Some(last), resealed + count),
                Err(store::Error::Stale | store::Error::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub(crate) async fn repository_token(
        &self,
        session: SessionId,
        resource: ResourceId,
    ) -> Result<Option<String>> {
        let record = self.store.record(REPOSITORY_TOKEN, &token_id(session, resource)).await?;
        record.map(|record| self.open(&record)).transpose()
    }

    /// The proxy's certificate authority, which is `fresh` unless some process has stored one before.
    pub(crate) async fn authority<T: Serialize + DeserializeOwned>(&self, fresh: T) -> Result<T> {
        loop {
            if let Some(record) = self.store.record(AUTHORITY, AUTHORITY).await? {
                return self.open(&record);
            }
            let record = Record::new(AUTHORITY, AUTHORITY, &self.sealed_body(AUTHORITY, &fresh)?);
            match self.store.commit(vec![Write::Insert(record)]).await {
                Ok(()) => return Ok(fresh),
                Err(store::Error::Duplicate(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn put(&self, kind: Kind, id: String, parent: String, secret: &impl Serialize) -> Result<Write> {
        let body = self.sealed_body(&id, secret)?;
        Ok(self.store.putting(Record::new(kind, id, &body).under(parent)).await?)
    }

    fn sealed_body(&self, id: &str, secret: &impl Serialize) -> Result<Value> {
        Ok(json!({"sealed": self.keys.seal(id, secret)?}))
    }

    fn open<T: DeserializeOwned>(&self, record: &Record) -> Result<T> {
        self.keys.open(&record.id, sealed(record))
    }
}

pub(super) fn sealed(record: &Record) -> &str {
    record.body["sealed"].as_str().unwrap_or_default()
}

/// A damaged record has no secret, which says nothing of the keys.
fn should_open(record: &Record, left_out: &[String]) -> bool {
    if sealed(record).is_empty() {
        tracing::warn!("store: the {} {} is damaged (it is passed over)", record.kind, record.id);
    }
    !sealed(record).is_empty() && !left_out.iter().any(|id| key_id(sealed(record)) == Some(id))
}

fn kept_id(owner: &str) -> String {
    format!("{owner}_secret")
}

fn token_id(session: SessionId, resource: ResourceId) -> String {
    format!("{session}_{resource}")
}
