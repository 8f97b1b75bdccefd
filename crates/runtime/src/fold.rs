//! Reading a log into a harness, a page at a time, so that only the folded state is ever held whole.

use std::ops::Range;

use futures::{TryStreamExt, stream::FuturesOrdered};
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
        self.scan(session, 0..length, fold).await?;
        harness.ok_or(Error::NotFound)
    }

    pub(crate) async fn scan(
        &self,
        session: SessionId,
        range: Range<u64>,
        mut visit: impl FnMut(Entry),
    ) -> Result<()> {
        const PAGE: u64 = 512;
        const READ_AHEAD: usize = 3;
        let mut starts = range.clone().step_by(PAGE as usize);
        let read = |from: u64| self.store.slice(session, from, range.end.min(from + PAGE));
        // Most logs are one page. In a longer one, decoding is most of the work, and is spread over the cores.
        let mut reading = FuturesOrdered::from_iter(starts.next().map(read));
        while let Some(page) = reading.try_next().await? {
            let is_last = (page.len() as u64) < PAGE;
            if !is_last {
                reading.extend(starts.by_ref().take(READ_AHEAD - reading.len()).map(read));
            }
            page.into_iter().for_each(&mut visit);
            if is_last {
                break;
            }
        }
        Ok(())
    }
}
