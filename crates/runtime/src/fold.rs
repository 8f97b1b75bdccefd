//! Reading a log into a harness, a page at a time, so that only the folded state is ever held whole.

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, SessionId, Undone};
use reinsman_store::{Error, Result};

use crate::Shared;

impl Shared {
    /// The session as it was when its log had `length` entries, or as it is if it has fewer.
    pub(crate) async fn fold(&self, session: SessionId, length: u64) -> Result<Harness> {
        let harness = self.fold_without(session, length, &Undone::default()).await?;
        // Only a first reading shows what has been rewound.
        match harness.undone() {
            undone if undone.is_empty() => Ok(harness),
            undone => self.fold_without(session, harness.length(), &undone).await,
        }
    }

    async fn fold_without(&self, session: SessionId, length: u64, undone: &Undone) -> Result<Harness> {
        let mut harness: Option<Harness> = None;
        let fold = |entry: Entry| match &mut harness {
            None => harness = Harness::new(&entry, self.effects.clone(), self.effects.seed()),
            Some(harness) if undone.contains(entry.position) => harness.skip(&entry),
            Some(harness) => harness.replay(&entry),
        };
        self.store.scan(session, 0..length, fold).await?;
        harness.ok_or(Error::NotFound)
    }
}
