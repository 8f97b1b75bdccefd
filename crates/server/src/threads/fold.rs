//! Threads have no records of their own: all that is shown of them is read off the log.

use std::collections::HashMap;

use reinsman_protocol::{
    Agent, AgentDefinition, AgentId, Amount, Entry, Event, SessionId, SessionUsage, Spend, Status, ThreadId,
    Timestamp, WorkflowRunId,
};
use reinsman_store::StoredSession;

use crate::{
    App,
    http::{Result, replies, typed_replies},
    sessions::Stats,
};

const PAGE: usize = 128;

typed_replies! {
    "session_thread" =>
    #[schemars(rename = "Thread")]
    pub(super) struct ThreadReply {
        id: ThreadId,
        session_id: SessionId,
        parent_thread_id: Option<ThreadId>,
        workflow_run_id: Option<WorkflowRunId>,
        agent: ThreadAgent,
        status: Status,
        stats: Stats,
        usage: SessionUsage,
        created_at: Timestamp,
        updated_at: Timestamp,
        archived_at: Option<Timestamp>,
    }
}

replies! {
    #[serde(tag = "type")]
    enum ThreadAgent {
        Agent { id: AgentId, version: u32, #[serde(flatten)] definition: AgentDefinition },
        /// One that a model described.
        Inline { #[serde(flatten)] definition: AgentDefinition },
        Advisor { model: String },
    }
}

pub(super) struct Thread {
    pub(super) id: ThreadId,
    parent: Option<ThreadId>,
    pub(super) workflow_run_id: Option<WorkflowRunId>,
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

/// The threads that were made from position `start` on, oldest first. A thread that has ended changes no more, so
/// the rest of the log is not read once these are `enough`.
pub(super) async fn fold(
    app: &App,
    stored: &StoredSession,
    start: u64,
    enough: impl Fn(&[Thread]) -> bool,
) -> Result<Vec<Thread>> {
    let session = &stored.session;
    let primary = Thread::new(session.id.primary_thread(), session.agent.clone(), 0, session.created_at);
    let mut threads = Vec::from_iter((start == 0).then_some(primary));
    let mut indexes = HashMap::<_, _>::from_iter(threads.iter().map(|primary| (primary.id, 0)));
    let of_threads =
        Event::KINDS.iter().map(|(kind, _)| kind).filter(|kind| kind.starts_with("session.thread_"));
    let kinds = Vec::from_iter(of_threads.chain(Event::CHARGED_KINDS).copied());
    let mut next = Some(start);
    while let Some(from) = next.filter(|_| !enough(&threads)) {
        let page = app.store().entries_of_kinds(session.id, &kinds, from, PAGE).await?;
        next = page.get(PAGE - 1).map(|last| last.position + 1);
        for entry in page {
            if let Event::ThreadCreated { thread, workflow_run_id, raw } = entry.event {
                let is_inline = raw.call.is_some() || raw.agent.version == 0;
                let child =
                    Thread::new(thread.session_thread_id, raw.agent, entry.position, entry.processed_at);
                indexes.insert(child.id, threads.len());
                threads.push(Thread { parent: Some(entry.thread_id), workflow_run_id, is_inline, ..child });
            } else if let Some(&index) = indexes.get(&entry.thread_id) {
                threads[index].apply(&entry);
            }
        }
    }
    if let Some(at) = stored.archived_at {
        threads.iter_mut().for_each(|thread| thread.set_status(Status::Terminated, at));
    }
    Ok(threads)
}

impl Thread {
    fn new(id: ThreadId, agent: Agent, position: u64, at: Timestamp) -> Self {
        Self {
            id,
            parent: None,
            workflow_run_id: None,
            agent,
            is_inline: false,
            status: Status::Idle,
            is_paused: false,
            spend: Spend::default(),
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

    pub(super) fn has_ended(&self) -> bool {
        self.status == Status::Terminated
    }

    pub(super) fn set_status(&mut self, status: Status, at: Timestamp) {
        if !self.has_ended() {
            self.spend = self.spend_at(at);
            self.status = status;
            self.updated_at = at;
        }
    }

    fn spend_at(&self, now: Timestamp) -> Spend {
        let running = (self.status == Status::Running).then(|| now.since(self.updated_at));
        Spend { active: self.spend.active + running.unwrap_or_default(), ..self.spend }
    }

    pub(super) fn to_public(&self, session: SessionId) -> ThreadReply {
        let archived_at = self.has_ended().then_some(self.updated_at);
        let end = archived_at.unwrap_or_else(Timestamp::now);
        let spend = self.spend_at(end);
        let definition = self.agent.public_definition();
        let agent = match self.is_inline {
            _ if self.agent.is_advisor() => ThreadAgent::Advisor { model: self.agent.model.id.clone() },
            true => ThreadAgent::Inline { definition },
            false => ThreadAgent::Agent { id: self.agent.id, version: self.agent.version, definition },
        };
        let mut usage = spend.to_public();
        // Running time is charged to the session, once.
        usage.list_cost = Amount(spend.cost);
        ThreadReply {
            id: self.id,
            session_id: session,
            parent_thread_id: self.parent,
            workflow_run_id: self.workflow_run_id,
            agent,
            status: self.status,
            stats: Stats {
                active_seconds: spend.active.as_secs_f64(),
                duration_seconds: end.since(self.created_at).as_secs_f64(),
            },
            usage,
            created_at: self.created_at,
            updated_at: self.updated_at,
            archived_at,
        }
    }
}
