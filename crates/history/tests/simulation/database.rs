//! Logs, queues and leases in memory, by the rules that the store's contract tests hold the real engines to.

use std::{collections::BTreeMap, sync::Arc};

use reinsman_protocol::{Entry, Event, EventId, Input, Session, SessionId, Status, Summary, text_of};
use reinsman_store::{Error, Lease, Record, Result, StoredSession, Write};

use crate::process::Process;

/// A message that stands for any value that could not be read back.
pub(crate) const UNSTORABLE: &str = "unstorable";

#[derive(Default)]
pub(crate) struct Database {
    pub rows: BTreeMap<SessionId, Row>,
    /// The sessions' checkpoints, and the record of each node once a process has served it.
    pub records: BTreeMap<String, Record>,
}

pub(crate) struct Row {
    pub session: Session,
    pub log: Vec<Arc<Entry>>,
    pub queue: Vec<Input>,
    pub summary: Summary,
    token: u64,
    owner: Option<Arc<Process>>,
}

impl Database {
    pub(crate) fn create(&mut self, session: Session) {
        let created = Arc::new(Entry {
            position: 0,
            id: EventId::from_bits(0),
            thread_id: session.id.primary_thread(),
            processed_at: session.created_at,
            event: Event::SessionCreated { session: Box::new(session.clone()) },
        });
        let (queue, summary) = Default::default();
        self.rows
            .insert(session.id, Row { session, log: vec![created], queue, summary, token: 0, owner: None });
    }

    pub(crate) fn row(&mut self, session: SessionId) -> &mut Row {
        self.rows.get_mut(&session).unwrap()
    }
}

impl Row {
    pub(crate) fn write(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Enqueue { inputs, .. } => {
                self.summary.admits(self.session.budget, &self.queue, &inputs)?;
                self.queue.extend(inputs);
            }
            Write::Append { lease, entries, summary } => {
                if entries.iter().any(|entry| is_unstorable(&entry.event)) {
                    return Err(Error::Unstorable("it is nested too deeply".into()));
                }
                if self.owner.is_none() || lease.token != self.token {
                    return Err(Error::Fenced);
                }
                let is_next = (self.log.len() as u64..).zip(&entries).all(|(next, it)| it.position == next);
                assert!(is_next, "the holder of the lease does not know the log's end");
                self.queue.retain(|input| entries.iter().all(|entry| entry.id != input.id));
                self.log.extend(entries);
                self.summary = summary;
            }
            other => unreachable!("nothing here writes {other:?}"),
        }
        Ok(())
    }

    pub(crate) fn acquire(&mut self, process: &Arc<Process>) -> Option<Lease> {
        if self.holder().is_some_and(|holder| holder != process.number) {
            return None;
        }
        (self.token, self.owner) = (self.token + 1, Some(process.clone()));
        Some(Lease { session: self.session.id, token: self.token })
    }

    pub(crate) fn release(&mut self, lease: Lease) {
        self.owner.take_if(|_| lease.token == self.token);
    }

    pub(crate) fn holder(&self) -> Option<usize> {
        self.owner.as_ref().filter(|owner| owner.holds_leases()).map(|owner| owner.number)
    }

    pub(crate) fn has_work(&self) -> bool {
        self.summary.status != Status::Idle || !self.queue.is_empty()
    }

    pub(crate) fn stored(&self) -> StoredSession {
        StoredSession {
            session: self.session.clone(),
            tenant: Default::default(),
            revision: 0,
            summary: self.summary.clone(),
            status: self.summary.status_with(&self.queue),
            length: self.log.len() as u64,
            updated_at: self.log[self.log.len() - 1].processed_at,
            archived_at: None,
            headline: Default::default(),
        }
    }
}

fn is_unstorable(event: &Event) -> bool {
    matches!(event, Event::AgentMessage { content } if text_of(content) == UNSTORABLE)
}
