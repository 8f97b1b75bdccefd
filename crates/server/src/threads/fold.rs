//! Threads have no records of their own: all that is shown of them is read off the log.

use std::collections::HashMap;

use reinsman_protocol::{Agent, Entry, Event, SessionId, Spend, Status, ThreadId, Timestamp};
use reinsman_store::StoredSession;
use serde_json::{Value, json};

use crate::{App, http::Result};

pub(super) struct Thread {
    id: ThreadId,
    parent: Option<ThreadId>,
    pub(super) agent: Agent,
    /// Whether a model described its agent.
    is_inline: bool,
    pub(super) status: Status,
    /// Idle in the middle of a turn.
    pub(super) is_paused: bool,
    spend: Spend,
    /// Of the entry that made it.
    pub(super) position: u64,
    pub(super) created_at: Timestamp,
    /// When its status last changed.
    updated_at: Timestamp,
}

pub(super) async fn fold(app: &App, stored: &StoredSession) -> Result<HashMap<ThreadId, Thread>> {
    let session = &stored.session;
    let primary = Thread::new(session.id.primary_thread(), session.agent.clone(), 0, session.created_at);
    let mut threads = HashMap::from([(primary.id, primary)]);
    let apply = |entry: Entry| {
        if let Event::ThreadCreated { thread, raw } = entry.event {
            let is_inline = raw.call.is_some() || raw.agent.version == 0;
            let child = Thread::new(thread.session_thread_id, raw.agent, entry.position, entry.processed_at);
            threads.insert(child.id, Thread { parent: Some(entry.thread_id), is_inline, ..child });
        } else if let Some(thread) = threads.get_mut(&entry.thread_id) {
            thread.apply(&entry);
        }
    };
    app.store().scan(session.id, 1..stored.length, apply).await?;
    if let Some(at) = stored.archived_at {
        threads.values_mut().for_each(|thread| thread.set_status(Status::Terminated, at));
    }
    Ok(threads)
}

impl Thread {
    fn new(id: ThreadId, agent: Agent, position: u64, at: Timestamp) -> Self {
        let (parent, is_inline, status, is_paused, spend) = Default::default();
        Self {
            id,
            parent,
            agent,
            is_inline,
            status,
            is_paused,
            spend,
            position,
            created_at: at,
            updated_at: at,
        }
    }

    fn apply(&mut self, entry: &Entry) {
        let at = entry.processed_at;
        match &entry.event {
            Event::ThreadRunning(_) => self.set_status(Status::Running, at),
            Event::ThreadRescheduled { .. } => self.set_status(Status::Rescheduling, at),
            Event::ThreadTerminated(_) => self.set_status(Status::Terminated, at),
            Event::ThreadIdle { stop, .. } => {
                self.set_status(Status::Idle, at);
                self.is_paused = stop.stop_reason.is_pause();
            }
            event => self.spend.count(event),
        }
    }

    pub(super) fn set_status(&mut self, status: Status, at: Timestamp) {
        if self.status != Status::Terminated {
            (self.spend, self.status, self.updated_at) = (self.spend_at(at), status, at);
        }
    }

    fn spend_at(&self, now: Timestamp) -> Spend {
        let running = (self.status == Status::Running).then(|| now.since(self.updated_at));
        Spend { active: self.spend.active + running.unwrap_or_default(), ..self.spend }
    }

    pub(super) fn to_public(&self, session: SessionId) -> Value {
        let archived_at = (self.status == Status::Terminated).then_some(self.updated_at);
        let end = archived_at.unwrap_or_else(Timestamp::now);
        let (spend, mut agent) = (self.spend_at(end), self.agent.to_public());
        if let Some(fields) = agent.as_object_mut() {
            fields.retain(|name, _| {
                name != "multiagent" && !(self.is_inline && matches!(&**name, "id" | "version"))
            });
            fields["type"] = json!(if self.is_inline { "inline" } else { "agent" });
        }
        // Running time is charged to the session, once.
        let mut usage = Spend { active: Default::default(), ..spend }.to_public();
        usage["active_seconds"] = json!(spend.active.as_secs_f64());
        json!({
            "id": self.id,
            "type": "session_thread",
            "session_id": session,
            "parent_thread_id": self.parent,
            "workflow_run_id": null,
            "agent": agent,
            "status": self.status,
            "stats": {
                "active_seconds": spend.active.as_secs_f64(),
                "duration_seconds": end.since(self.created_at).as_secs_f64(),
            },
            "usage": usage,
            "created_at": self.created_at,
            "updated_at": self.updated_at,
            "archived_at": archived_at,
        })
    }
}
