//! A sprint as one turn of an agent, whose settings are its generator's.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use reinsman_protocol::{Entry, Event as Logged, EventId, Session, SessionId, ToolUse};
use reinsman_quality::{
    self as quality, Watcher, Workshop,
    sprint::{Progress, Sprint, Terms},
};
use serde_json::json;

use crate::{Agent, Call, Error, Event, Subject, Turn, agent::Parts, event::Audience, lock, turn::Digest};

/// Starts the agent's sprint, or goes on with it. Its [`Progress`] comes as [`Event::Logged`].
pub fn sprint(agent: &Agent, terms: Terms) -> Turn<Sprint> {
    agent.spawn(|parts, session, cancel| async move {
        let relay = Relay { audience: parts.audience.clone(), digest: Mutex::default() };
        Ok(of(&parts).watched_by(relay).until(cancel).sprint(&session, terms).await?)
    })
}

/// Where checks and evaluators run with the agent's models, sandboxes and hosts, and the agent's definition.
pub fn workshop(agent: &Agent) -> (Workshop, Session) {
    let (parts, session) = agent.parts();
    (of(&parts), session)
}

fn of(parts: &Arc<Parts>) -> Workshop {
    Workshop::new(parts.runtime.clone(), parts.live.clone())
}

struct Relay {
    audience: Audience,
    /// One for all the roles, so that it sums up what they use.
    digest: Mutex<Digest>,
}

#[async_trait]
impl Watcher for Relay {
    fn progress(&self, progress: Progress) {
        self.audience.tell(Event::Logged(json!(progress)));
    }

    fn entry(&self, session: SessionId, entry: &Entry) {
        if entry.is_listed(session) {
            let mut shown = entry.to_public(session);
            shown["session_id"] = json!(session);
            self.audience.tell(Event::Logged(shown));
        }
        if !matches!(entry.event, Logged::UserMessage { .. })
            && let Some(event) = lock(&self.digest).read(entry, session)
        {
            self.audience.tell(event);
        }
    }

    async fn approve(&self, id: EventId, call: &ToolUse) -> Result<(), String> {
        let reason = call.raw.reason.clone().unwrap_or_else(|| "This tool needs approval.".into());
        self.audience.ask(Subject::Call { call: Call::new(id, call, false), reason }).await
    }
}

impl From<quality::Error> for Error {
    fn from(error: quality::Error) -> Self {
        match error {
            quality::Error::Invalid(why) => Self::Invalid(why),
            quality::Error::Store(error) => error.into(),
            error => Self::Session(error.to_string()),
        }
    }
}
