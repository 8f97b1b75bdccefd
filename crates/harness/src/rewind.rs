//! The harness's share in going back. None of it starts any work.

use std::sync::Arc;

use reinsman_protocol::{
    Entry, Event, EventId, Files, Prompt, Rewind, Session, SessionUpdate, ThreadId, Timestamp, ToolOutput,
    Undone,
};

use crate::{
    Harness,
    decide::{Draft, finished},
    part::At,
    prompt,
};

impl Harness {
    /// Passes over an entry of the stored log that a rewind has undone.
    pub fn skip(&mut self, entry: &Entry) {
        self.state.skip(entry);
    }

    pub fn undone(&self) -> Undone {
        self.state.undone()
    }

    /// The position after which files changed, if no snapshot has covered it yet.
    pub fn snapshot_due(&self) -> Option<u64> {
        self.state.snapshot_due()
    }

    /// The files that a rewind has yet to put in place, and those that it found.
    pub fn files_to_restore(&self) -> Option<(&Files, Option<&Files>)> {
        self.state.files.to_restore.as_ref().map(|(files, found)| (files, found.as_ref()))
    }

    /// What the thread's model would be asked now, and whether the log has all of that. It lacks another
    /// harness's own words, and what release 0.1 showed of the workspace.
    pub fn prompt(&self, thread: ThreadId) -> Option<(Prompt, bool)> {
        let thread = self.state.thread(thread)?;
        let is_exact = thread.told.head.is_some() && thread.outside().is_none();
        Some((prompt::build(At { world: self.world(self.state.last_at), thread }), is_exact))
    }

    /// What would be logged if an open call gave `output`.
    pub fn as_logged(&self, call: EventId, output: ToolOutput) -> ToolOutput {
        let Some((thread, call)) = self.state.call(call) else { return output };
        finished(At { world: self.world(self.state.last_at), thread }, call, output)
    }

    /// Closes all that is open and records the present `files`, so that there is a moment to come back to.
    /// `by_others` is given if a process was killed while it was changing them.
    pub fn wind_up(
        &mut self,
        files: Option<Files>,
        by_others: Option<Files>,
        now: Timestamp,
    ) -> Vec<Arc<Entry>> {
        self.recall_charges();
        let covers = self.state.length - 1;
        let cut_off = files.clone().zip(by_others).map(|(files, by_others)| Event::SnapshotTaken {
            covers,
            files: Ok(files),
            by_others: Some(by_others.into()),
        });
        let to = covers + u64::from(cut_off.is_some());
        let rewind = Rewind { to, files, spend: self.state.spend, ..Rewind::default() };
        self.stop_with(cut_off.into_iter().chain([Event::Rewound(Box::new(rewind))]), now)
    }

    /// Logs a rewind to the state that has been folded, under the definition that the session has now.
    pub fn rewind(&mut self, rewind: Rewind, session: &Session, now: Timestamp) -> Vec<Arc<Entry>> {
        let folded = &self.state.session;
        let update = SessionUpdate::between(folded, session);
        let resources = session.resources.clone();
        let updated = (update != SessionUpdate::default()).then(|| Event::SessionUpdated(Box::new(update)));
        let changed = (resources != folded.resources).then_some(Event::ResourcesChanged { resources });
        self.stop_with([Event::Rewound(Box::new(rewind))].into_iter().chain(updated).chain(changed), now)
    }

    /// Records that [`files_to_restore`](Self::files_to_restore) have been put in place.
    pub fn restored(&mut self, now: Timestamp) -> Vec<Arc<Entry>> {
        self.stop_with([Event::FilesRestored], now)
    }

    /// Records that the session goes on without any files.
    pub fn drop_files(&mut self, now: Timestamp) -> Vec<Arc<Entry>> {
        self.stop_with([Event::FilesDropped], now)
    }

    fn stop_with(&mut self, events: impl IntoIterator<Item = Event>, now: Timestamp) -> Vec<Arc<Entry>> {
        let thread = self.state.primary().id;
        self.log(events.into_iter().map(|event| Draft { id: None, thread, event }).collect(), now);
        self.advance(now).0
    }
}
