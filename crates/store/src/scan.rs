//! Reading a log of any length, so that only a few pages of it are ever held.

use std::{mem, ops::Range};

use futures::{future::try_join_all, join};
use reinsman_protocol::{Entry, SessionId};

use crate::{Result, Store};

const PAGE: u64 = 512;

/// Decoding takes longer than most visits do.
const PAGES_AT_ONCE: usize = 2;

impl dyn Store + '_ {
    /// Visits the entries at these positions, in order.
    pub async fn scan(
        &self,
        session: SessionId,
        range: Range<u64>,
        mut visit: impl FnMut(Entry),
    ) -> Result<()> {
        let read = |from: u64| self.slice(session, from, range.end.min(from.saturating_add(PAGE)));
        let mut starts = range.clone().step_by(PAGE as usize);
        // Most logs are one page.
        let mut pages = try_join_all(starts.next().map(read)).await?;
        while !pages.is_empty() {
            // The log may have grown between two reads, so what follows a short page could leave a gap.
            let last = pages.iter().position(|page| (page.len() as u64) < PAGE);
            pages.truncate(last.map_or(usize::MAX, |last| last + 1));
            let wanted = if last.is_some() { 0 } else { PAGES_AT_ONCE };
            let next = try_join_all(Vec::from_iter(starts.by_ref().take(wanted).map(read)));
            let (next, ()) =
                join!(next, async { mem::take(&mut pages).into_iter().flatten().for_each(&mut visit) });
            pages = next?;
        }
        Ok(())
    }
}
