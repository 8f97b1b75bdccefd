//! Begins a turn from whatever state the session was left in.

use std::sync::Arc;

use reinsman_protocol::{
    Block, Entry, Event, EventId, Input, Place, SessionUpdate, Status, StopReason, Undone,
};
use reinsman_store::{StoredSession, Write};

use super::{Client, client::INTERRUPT, digest::Digest};
use crate::{Error, Result, Stop};

pub(crate) enum Opening {
    Message(String),
    Resume,
    Compact,
}

impl Client {
    /// Queues what starts the turn, and returns the position from which the log is news.
    pub(super) async fn open(&mut self, opening: Opening) -> Result<u64> {
        if matches!(&opening, Opening::Message(prompt) if prompt.trim().is_empty()) {
            return Err(Error::invalid("the prompt is empty"));
        }
        let Some(stored) = self.store().session(self.session.id).await? else {
            let Opening::Message(prompt) = opening else {
                return Err(Error::Session("the session has no messages yet".into()));
            };
            self.session.title = prompt.trim().lines().next().map(|line| line.chars().take(80).collect());
            self.send(vec![Write::CreateSession(Box::new(self.session.clone()))], vec![message(prompt)])
                .await?;
            return Ok(0);
        };
        if let Place::Directory(directory) = &stored.session.place
            && !directory.exists()
        {
            let fork = format!("reinsman sessions fork {} --no-files --dir DIR", stored.session.id);
            return Err(Error::invalid(format!(
                "{} is gone; to go on elsewhere: {fork}",
                directory.display()
            )));
        }
        let events = match opening {
            // A new message stands in for the answers that were never given.
            Opening::Message(prompt) if !stored.summary.awaited.is_empty() => {
                vec![INTERRUPT, message(prompt)]
            }
            Opening::Message(prompt) => vec![message(prompt)],
            Opening::Compact => vec![Event::UserCompact],
            Opening::Resume => Vec::from_iter(self.pick_up(&stored).await?),
        };
        if stored.session.agent == self.session.agent {
            self.send(Vec::new(), events).await?;
        } else {
            self.redefine(&stored, events).await?;
        }
        Ok(stored.length)
    }

    /// Reads what has happened so far, and returns the input that goes on from there, if one is needed.
    async fn pick_up(&mut self, stored: &StoredSession) -> Result<Option<Event>> {
        let undone = self.read_log(stored.length, &Undone::default()).await?;
        if !undone.is_empty() {
            self.read_log(stored.length, &undone).await?;
        }
        let queued = self.store().queued(self.session.id).await?;
        self.unlogged = queued.iter().rfind(|input| input.event.starts_work()).map(|input| input.id);
        if stored.status != Status::Idle {
            self.digest.idle = None;
        }
        Ok(match self.digest.idle {
            None | Some(StopReason::RequiresAction { .. }) => None,
            Some(StopReason::Paused { .. }) => Some(Event::UserResume),
            _ if self.digest.answer().is_ok_and(|answer| answer.stop == Stop::Done) => None,
            _ => Some(message("Continue.".into())),
        })
    }

    /// Digests all that is not `skipped`, and gives what the log's rewinds have undone.
    async fn read_log(&mut self, length: u64, skipped: &Undone) -> Result<Undone> {
        let (mut rewinds, mut digest) = (Vec::new(), Digest::default());
        let read = |entry: Entry| {
            rewinds.extend(entry.as_rewind());
            if !skipped.contains(entry.position) {
                digest.read(&entry, self.session.id);
            }
        };
        self.store().scan(self.session.id, 0..length, read).await?;
        self.digest = digest;
        Ok(Undone::as_of(u64::MAX, &rewinds))
    }

    /// Puts this process's model, tools and rules in force before the session takes another step.
    async fn redefine(&mut self, stored: &StoredSession, events: Vec<Event>) -> Result<()> {
        let mut session = Box::new(stored.session.clone());
        session.agent = self.session.agent.clone();
        let change = SessionUpdate { agent: Some(session.agent.clone()), ..SessionUpdate::default() };
        let (event, id) = (Event::SessionUpdated(Box::new(change)), session.id);
        let cached = Write::UpdateSession { session, revision: stored.revision };
        if stored.status == Status::Idle {
            let queued = Write::Enqueue { session: id, inputs: vec![Input::new(event)] };
            return self.send(vec![cached, queued], events).await;
        }
        // The queue refuses a new agent in mid-turn, but this turn's brain is dead and the log is ours to write.
        let lease = self.store().acquire(id).await?;
        let lease = lease.ok_or_else(|| Error::Session(format!("{id} is driven by another process")))?;
        let (position, processed_at) = (stored.length, stored.updated_at);
        let entry =
            Entry { position, id: EventId::random(), thread_id: id.primary_thread(), processed_at, event };
        let logged = Write::Append { lease, entries: vec![Arc::new(entry)], summary: stored.summary.clone() };
        self.send(vec![cached, logged], events).await
    }
}

fn message(text: String) -> Event {
    Event::UserMessage { content: vec![Block::text(text)] }
}
