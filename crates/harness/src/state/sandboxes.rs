//! What the log says of a session's sandboxes. Each has a name, and `main` is the one with the workspace.

use std::collections::BTreeMap;

use reinsman_protocol::{Event, HandId, MAIN_ENVIRONMENT};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sandboxes {
    /// The hands that this run's calls go to, by name.
    pub hands: BTreeMap<String, HandId>,
    /// `main` has been started, and so the repositories have been cloned or have failed to be.
    pub has_started: bool,
    /// Calls have run in `main` since what they made was last collected.
    pub unsettled: bool,
    /// How often in a row a hand was gone before a call reached it.
    pub losses: u32,
}

impl Sandboxes {
    pub(crate) fn main(&self) -> Option<HandId> {
        self.hands.get(MAIN_ENVIRONMENT).copied()
    }

    pub(super) fn forget_main(&mut self) {
        self.hands.remove(MAIN_ENVIRONMENT);
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::SandboxReady { hand } => {
                self.hands.insert(MAIN_ENVIRONMENT.into(), *hand);
                self.has_started = true;
            }
            Event::ExtraReady { name, hand } => _ = self.hands.insert(name.clone(), *hand),
            Event::SandboxLost { hand, unsent } => {
                self.hands.retain(|_, current| current != hand);
                self.losses += u32::from(unsent.is_some());
            }
            Event::OutsideEnded { lost: true } => self.forget_main(),
            // The next call must find its hand again, which may have ended meanwhile.
            Event::SessionIdle(_) | Event::Recovered => self.hands.clear(),
            Event::Rewound(_) => *self = Self::default(),
            Event::ToolStarted { hand: Some(hand), .. } => self.unsettled |= self.main() == Some(*hand),
            Event::OutsideStarted { .. } | Event::HookStarted(_) => self.unsettled = true,
            Event::SandboxSettled => self.unsettled = false,
            Event::AgentToolResult { .. } | Event::HookEnded(_) => self.losses = 0,
            _ => {}
        }
    }
}
