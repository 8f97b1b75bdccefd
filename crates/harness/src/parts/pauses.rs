//! Stops between the model and its tools until told to go on, which any process may do.

use reinsman_protocol::{Agent, Entry, Event, PausePoint, StopReason};
use serde::{Deserialize, Serialize};

use crate::{
    decide::Next,
    part::{At, Part},
};

/// The point that the thread has come to and not yet been let past.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pauses(Option<PausePoint>);

impl Pauses {
    fn hold(&self, at: At<'_>, after: PausePoint) -> Option<StopReason> {
        let holds =
            self.0 == Some(after) && at.thread.parent.is_none() && at.config().pause_after.contains(&after);
        holds.then_some(StopReason::Paused { after })
    }
}

impl Part for Pauses {
    fn is_on(&self, agent: &Agent) -> bool {
        !agent.harness.pause_after.is_empty()
    }

    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::UserResume | Event::UserMessage { .. } | Event::ModelRequestStart { .. } => self.0 = None,
            event if event.as_tool_use().is_some_and(|call| call.raw.script.is_none()) => {
                self.0 = Some(PausePoint::Model)
            }
            // A denied call gets its result before the pause that follows the model.
            event if event.as_result().is_some() => self.0 = self.0.or(Some(PausePoint::Tools)),
            _ => {}
        }
    }

    fn after_model(&self, at: At<'_>) -> Option<Next> {
        self.hold(at, PausePoint::Model).map(Next::Stop)
    }

    fn stops(&self, at: At<'_>) -> Option<StopReason> {
        Self(self.0.map(|_| PausePoint::Tools)).hold(at, PausePoint::Tools)
    }
}
