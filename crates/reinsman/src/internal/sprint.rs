//! A sprint as one turn of an agent, whose settings are its generator's.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use reinsman_protocol::{Charge, Entry, Session, SessionId};
use reinsman_quality::{
    self as quality, Contract, RoleRunner, Watcher,
    sprint::{Progress, Sprint, Terms},
};
use reinsman_runtime::AwaitedCall;
use serde_json::json;

use crate::{Agent, Error, Event, Turn, agent::Components, event::Listeners, lock, turn::Narrator};

/// Starts the agent's sprint, or goes on with it. Its [`Progress`] comes as [`Event::Logged`].
pub fn sprint(agent: &Agent, terms: Terms, contract: Option<Contract>) -> Turn<Sprint> {
    agent.spawn(|components, session, cancel| async move {
        let relay = Relay {
            listeners: components.listeners.clone(),
            used: Mutex::default(),
            narrator: Mutex::default(),
        };
        Ok(of(&components).watched_by(relay).until(cancel).sprint(&session, terms, contract).await?)
    })
}

/// Where checks and evaluators run with the agent's models, sandboxes and hosts, and the agent's definition.
pub fn role_runner(agent: &Agent) -> (RoleRunner, Session) {
    let (components, session) = agent.components();
    (of(&components), session)
}

fn of(components: &Arc<Components>) -> RoleRunner {
    RoleRunner::new(components.sessions.clone(), components.live.clone())
}

struct Relay {
    listeners: Listeners,
    /// By all the roles.
    used: Mutex<Charge>,
    narrator: Mutex<Narrator>,
}

#[async_trait]
impl Watcher for Relay {
    fn progress(&self, progress: Progress) {
        self.listeners.tell(Event::Logged(json!(progress)));
    }

    fn entry(&self, session: SessionId, entry: &Entry) {
        if entry.is_listed(session) {
            let mut shown = serde_json::Value::from(entry.to_public(session));
            shown["session_id"] = json!(session);
            self.listeners.tell(Event::Logged(shown));
        }
        let mut used = lock(&self.used);
        *used += entry.event.charge().unwrap_or_default();
        for event in lock(&self.narrator).read(entry, session, *used) {
            self.listeners.tell(event);
        }
    }

    async fn approve(&self, call: &AwaitedCall) -> Result<(), String> {
        self.listeners.approve(call).await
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
