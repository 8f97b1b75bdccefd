//! A log up to some event, which is read a page at a time, from a store or from a checked export.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    sync::Arc,
};

use reinsman_protocol::{Entry, EventId, Files, ForkPoint, Session, SessionId, Undone};
use reinsman_runtime::SessionHandle;
use reinsman_store::{self as store, Store};

use crate::{
    Extent, HistoryError, Result, SnapshotStore, Timeline, entry, export::shared, off_thread,
    outside_effects, timeline::files_as_of,
};

/// A page is copied in one transaction, which other sessions wait for.
const PAGE_ENTRIES: u64 = 256;
const PAGE_BYTES: u64 = 256 << 10;

/// The snapshots that it names are in this machine's store.
pub struct Recording {
    /// Its definition. That of an export may be anyone's work.
    pub session: Session,
    pub files: Option<Files>,
    pub undone: Undone,
    pub log: Pages,
    pub(crate) outside_effects: Vec<String>,
}

pub struct Pages {
    source: Source,
    next: u64,
    length: u64,
}

enum Source {
    Stored(Arc<dyn Store>, SessionId),
    /// One entry on each line.
    Spooled(Arc<tokio::sync::Mutex<BufReader<File>>>),
}

impl Recording {
    /// A stored session as of `event`.
    pub async fn of(parent: &SessionHandle, event: EventId, extent: Extent) -> Result<Self> {
        let position = entry(parent, event).await?.position;
        let then = parent.fold(position + 1).await?;
        let files = match extent {
            Extent::Everything => files_as_of(parent, &then).await?.files()?,
            Extent::Conversation => None,
        };
        let forked_from = Some(ForkPoint { session_id: parent.id(), event_id: event });
        Ok(Self {
            session: Session { forked_from, ..(**then.session()).clone() },
            files,
            undone: then.undone(),
            log: Pages::stored(parent, position + 1),
            outside_effects: outside_effects(parent, position).await?,
        })
    }

    /// For a copy in another directory, which gets none of the private files of `parent`'s.
    pub async fn leave_private_files(
        &mut self,
        parent: &SessionHandle,
        snapshots: &SnapshotStore,
    ) -> Result<()> {
        let Some(files) = &self.files else { return Ok(()) };
        snapshots.holding([files]).await?;
        let timeline = Timeline::of(parent.store(), parent.id()).await?;
        let first_and_last = Vec::from_iter(timeline.named().take(1).chain([files]));
        self.files = shared(&snapshots.copies_to_share(first_and_last, &self.session.place).await?, files);
        Ok(())
    }

    /// The start of a session's log and nothing more, with these files.
    pub fn blank(like: &SessionHandle, session: Session, files: Option<Files>) -> Self {
        Self {
            session,
            files,
            undone: Undone::default(),
            log: Pages::stored(like, 1),
            outside_effects: Vec::new(),
        }
    }

    /// As long as the API allows.
    pub fn title(&self) -> Option<String> {
        self.session.title.as_ref().map(|title| title.chars().take(2048).collect())
    }

    pub fn has_files(&self) -> bool {
        self.files.is_some()
    }
}

impl Pages {
    pub(crate) fn stored(session: &SessionHandle, length: u64) -> Self {
        Self { source: Source::Stored(session.sessions().store().clone(), session.id()), next: 0, length }
    }

    pub(crate) fn spooled(lines: File, length: u64) -> Self {
        Self { source: Source::Spooled(Arc::new(BufReader::new(lines).into())), next: 0, length }
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.next == self.length
    }

    /// At least one entry. It must not be asked at the end.
    pub(crate) async fn next(&mut self) -> Result<Vec<Entry>> {
        let end = self.length.min(self.next + PAGE_ENTRIES);
        let page = match &self.source {
            Source::Stored(store, session) => {
                store.slice_up_to(*session, self.next, end, PAGE_BYTES).await?.0
            }
            Source::Spooled(lines) => {
                let mut lines = lines.clone().lock_owned().await;
                off_thread(move || read_page(&mut lines).map_err(HistoryError::failed)).await?
            }
        };
        self.next += page.len() as u64;
        // The session was deleted meanwhile.
        if page.is_empty() { Err(store::Error::NotFound.into()) } else { Ok(page) }
    }

    pub async fn read_all(mut self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while !self.is_at_end() {
            entries.extend(self.next().await?);
        }
        Ok(entries)
    }
}

fn read_page(lines: &mut BufReader<File>) -> std::io::Result<Vec<Entry>> {
    let mut page = Vec::new();
    let mut bytes = 0;
    for line in lines.lines().take(PAGE_ENTRIES as usize) {
        let line = line?;
        page.push(Entry::from_stored(&line)?);
        bytes += line.len() as u64;
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}
