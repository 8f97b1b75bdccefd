//! Planning: the agent reads and proposes, and changes nothing until the user accepts.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use reinsman::extend::Ruling;
use reinsman_protocol::Builtin;

/// It goes with each message, since the rule that holds the model to it is not stored.
pub(super) const NOTE: &str = "For this message you are planning. Read what you need, but run no command and change \
    no file: such calls are denied. End with a short plan of concrete steps, which the user will accept or correct.";

pub(super) const ACCEPTED: &str = "I accept the plan. Planning is over: carry it out.";

/// Clones are the same switch.
#[derive(Clone, Default)]
pub(super) struct Planning(Arc<AtomicBool>);

impl Planning {
    pub(super) fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn set(&self, is_on: bool) {
        self.0.store(is_on, Ordering::Relaxed);
    }

    pub(super) fn rule(&self, tool: &str) -> Ruling {
        match Builtin::named(tool) {
            _ if !self.is_on() => Ruling::Allow,
            Some(tool) if tool.changes_files() => Ruling::Deny(
                "the user wants a plan first. Look with read, glob and grep, and then propose one.".into(),
            ),
            None if tool.starts_with("mcp__") => {
                Ruling::Ask("It may change something, and this is planning.".into())
            }
            _ => Ruling::Allow,
        }
    }
}
