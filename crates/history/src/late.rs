//! Files that were saved after a session's last snapshot: by a node as it left, or by a backup. Neither may append
//! to the log.

use reinsman_protocol::{Files, SessionId};
use reinsman_store::{Kind, Record, Result, Store, Write};
use serde::{Deserialize, Serialize};

use crate::collect::NAMED;

const LATE: Kind = "late_files";

#[derive(Serialize, Deserialize)]
pub struct LateFiles {
    /// That of the log then. Any later snapshot in it takes the place of these.
    pub length: u64,
    pub files: Files,
}

impl LateFiles {
    pub(crate) async fn of(store: &dyn Store, session: SessionId) -> Result<Option<Self>> {
        Ok(store.record(LATE, &session.to_string()).await?.and_then(|record| record.parse_or_skip()))
    }

    pub async fn save(&self, store: &dyn Store, session: SessionId) -> Result<()> {
        let write = store.putting(Record::new(LATE, session, self).under(session)).await?;
        // That record is read again only when the log has grown.
        let named = store.record(NAMED, &session.to_string()).await?;
        let outdated = named.map(|Record { kind, id, .. }| Write::Remove { kind, id });
        store.commit(outdated.into_iter().chain([write]).collect()).await
    }
}
