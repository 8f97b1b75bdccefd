//! Reading a log into a harness, a page at a time, so that only the folded state is ever held whole.

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, SessionId, Undone};
use reinsman_store::{Error, Result};

use crate::Shared;

impl Shared {
    /// The session as it was when its log had `length` entries, or as it is if it has fewer.
    pub(crate) async fn fold(&self, session: SessionId, length: u64) -> Result<Harness> {
        let short = self.effects.checkpoint_interval();
        let mut undone = Undone::default();
        let mut harness = self.fold_on(None, session, length.min(short), &undone).await?;
        let mut resumed = None;
        if harness.length() == short {
            if let Some(checkpoint) = self.checkpoint(session, length).await?
                && harness.resume(&checkpoint)
            {
                undone = harness.undone();
                resumed = Some((checkpoint, harness.length()));
            }
            harness = self.fold_on(Some(harness), session, length, &undone).await?;
        }
        // Only a first reading shows what has been rewound.
        let (found, length) = (harness.undone(), harness.length());
        if found == undone {
            return Ok(harness);
        }
        let is_resumed = resumed
            .is_some_and(|(checkpoint, end)| found.within(end) == undone && harness.resume(&checkpoint));
        self.fold_on(is_resumed.then_some(harness), session, length, &found).await
    }

    async fn fold_on(
        &self,
        mut harness: Option<Harness>,
        session: SessionId,
        length: u64,
        undone: &Undone,
    ) -> Result<Harness> {
        let from = harness.as_ref().map_or(0, Harness::length);
        let fold = |entry: Entry| match &mut harness {
            None => harness = Harness::new(&entry, self.effects.clone(), self.effects.seed()),
            Some(harness) if undone.contains(entry.position) => harness.skip(&entry),
            Some(harness) => harness.replay(&entry),
        };
        self.store.scan(session, from..length, fold).await?;
        harness.ok_or(Error::NotFound)
    }
}
