//! An event with its place in a log, and one that still waits for a place.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Event, EventId, Permission, Session, SessionId, ThreadId, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Entry {
    /// Dense, from 0.
    pub position: u64,
    pub id: EventId,
    pub thread_id: ThreadId,
    /// Never earlier than that of the entry before.
    pub processed_at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// Position 0 of this session's log.
    pub fn first(session: &Session) -> Self {
        Self {
            position: 0,
            id: EventId::random(),
            thread_id: session.id.primary_thread(),
            processed_at: session.created_at,
            event: Event::SessionCreated { session: Box::new(session.clone()) },
        }
    }

    /// If it is a rewind, its position and the one that it went to.
    pub fn as_rewind(&self) -> Option<(u64, u64)> {
        if let Event::Rewound(rewind) = &self.event { Some((self.position, rewind.to)) } else { None }
    }

    /// Renames a thread wherever the entry names it, for a copy of a log that another session owns.
    pub fn move_thread(&mut self, from: ThreadId, to: ThreadId) {
        let named = match &mut self.event {
            Event::ThreadRunning(thread)
            | Event::ThreadRescheduled { thread, .. }
            | Event::ThreadIdle { thread, .. } => Some(&mut thread.session_thread_id),
            Event::UserInterrupt { session_thread_id } => session_thread_id.as_mut(),
            Event::ThreadMessageSent { to_session_thread_id: id, .. }
            | Event::ThreadMessageReceived { from_session_thread_id: id, .. } => Some(id),
            _ => None,
        };
        named.into_iter().chain([&mut self.thread_id]).filter(|id| **id == from).for_each(|id| *id = to);
    }

    /// Whether the session's own event list shows it: the primary thread's public events, and those of
    /// other threads that concern the client.
    pub fn is_listed(&self, session: SessionId) -> bool {
        let concerns_client = match &self.event {
            Event::ThreadRunning(_)
            | Event::ThreadRescheduled { .. }
            | Event::ThreadIdle { .. }
            | Event::ThreadCreated { .. }
            | Event::ThreadTerminated(_)
            | Event::UserToolConfirmation { .. }
            | Event::UserCustomToolResult { .. }
            | Event::UserToolResult { .. }
            | Event::AgentCustomToolUse(_) => true,
            Event::AgentToolUse(call) if call.raw.by_worker => true,
            event => event.as_tool_use().is_some_and(|call| call.evaluated_permission == Permission::Ask),
        };
        self.event.is_public() && (self.thread_id == session.primary_thread() || concerns_client)
    }
}

/// A client's event, acknowledged and on disk. It keeps its id when the harness moves it into the log.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Input {
    pub id: EventId,
    #[serde(flatten)]
    pub event: Event,
}

impl Input {
    pub fn new(event: Event) -> Self {
        Self { id: EventId::random(), event }
    }
}
