//! The keys that a backup was made without. A server starts on a store that lacks such a key, and only the secrets
//! under it stay closed. Any other key that does not fit is a mistake, which stops the start.

use std::collections::BTreeMap;

use reinsman_store::{self as store, Kind, Page, Record, RecordQuery, Store, Write};

use super::{
    Result, Vault,
    keys::key_id,
    sealed::{AUTHORITY, BATCH, KINDS, sealed},
};

/// Its id is the key's.
const LEFT_OUT: Kind = "key_left_out";

impl Vault {
    /// Notes in a backup's store which keys it needs. Returns whether it has any secret of a user's.
    pub async fn leave_keys_out(backup: &dyn Store) -> Result<bool> {
        let counts = count_by_key(backup).await?;
        for id in counts.keys() {
            if backup.record(LEFT_OUT, id).await?.is_none() {
                backup.commit(vec![Write::Insert(Record::new(LEFT_OUT, id, &()))]).await?;
            }
        }
        Ok(counts.values().any(|count| *count > 0))
    }

    /// The ids of the keys that are still left out. One that is back, or no longer needed, is forgotten.
    pub(super) async fn keys_left_out(&self) -> Result<Vec<String>> {
        let noted = self.store.records(RecordQuery::of(LEFT_OUT)).await?;
        if noted.is_empty() {
            return Ok(Vec::new());
        }
        let counts = count_by_key(&*self.store).await?;
        let authority = self.store.record(AUTHORITY, AUTHORITY).await?;
        let (mut absent, mut writes) = (Vec::new(), Vec::new());
        for Record { id, .. } in noted {
            let is_back = self.keys.has(&id)?;
            // Only live sandboxes trust it, and a backup has none, so a new one does as well.
            if !is_back && authority.as_ref().is_some_and(|it| key_id(sealed(it)) == Some(&id)) {
                writes.push(Write::Remove { kind: AUTHORITY, id: AUTHORITY.into() });
            }
            match counts.get(&id) {
                Some(&count) if count > 0 && !is_back => {
                    tracing::warn!(
                        "vault: this data is from a backup, and {count} of its secrets stay closed until their key is \
                         in REINSMAN_VAULT_KEY or in {}",
                        self.keys.file().display()
                    );
                    absent.push(id);
                }
                _ => writes.push(Write::Remove { kind: LEFT_OUT, id }),
            }
        }
        match if writes.is_empty() { Ok(()) } else { self.store.commit(writes).await } {
            // Another node was quicker.
            Ok(()) | Err(store::Error::NotFound) => Ok(absent),
            Err(error) => Err(error.into()),
        }
    }
}

/// Each key that is in use, with how many secrets of users it seals.
async fn count_by_key(store: &dyn Store) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for kind in KINDS {
        let mut after = None;
        loop {
            let records = store
                .records(RecordQuery::of(kind).page(Page { after, limit: BATCH, ..Page::default() }))
                .await?;
            for id in records.iter().filter_map(|record| key_id(sealed(record))) {
                *counts.entry(id.to_owned()).or_default() += usize::from(kind != AUTHORITY);
            }
            let Some(last) = records.last() else { break };
            after = Some((last.created_at, last.id.clone()));
        }
    }
    Ok(counts)
}
