//! A long session's latest checkpoint. It only saves time: without it, the log gives the same state.

use reinsman_harness::Harness;
use reinsman_protocol::SessionId;
use reinsman_store::{Kind, Record, Result};
use serde::{Deserialize, Serialize};

use crate::Shared;

const KIND: Kind = "checkpoint";

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    build: String,
    /// The number of entries that it stands for.
    length: u64,
    state: String,
}

impl Shared {
    /// The state at a checkpoint within the log's first `length` entries.
    pub(crate) async fn checkpoint(&self, session: SessionId, length: u64) -> Result<Option<String>> {
        let record = self.store.record(KIND, &id(session)).await?;
        let found = record.and_then(|record| record.parse::<Checkpoint>().ok());
        let usable =
            found.filter(|found| self.effects.build() == Some(&found.build) && found.length <= length);
        Ok(usable.map(|checkpoint| checkpoint.state))
    }

    /// Stores one if it is due. It needs no lease, since what a log begins with never changes.
    pub(crate) async fn keep_checkpoint(&self, harness: &mut Harness) {
        let Some(state) = harness.checkpoint(self.effects.checkpoint_interval()) else { return };
        let Some(build) = self.effects.build().map(str::to_owned) else { return };
        let session = harness.session().id;
        let record = Record::new(KIND, id(session), &Checkpoint { build, length: harness.length(), state })
            .under(session);
        let kept = async { self.store.commit(vec![self.store.putting(record).await?]).await };
        if let Err(error) = kept.await {
            tracing::warn!(%session, %error, "a checkpoint was not kept");
        }
    }
}

fn id(session: SessionId) -> String {
    format!("{KIND}_{session}")
}
