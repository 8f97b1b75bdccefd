//! Hooks that say all that a hook can, and what must hold of their events.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use reinsman_protocol::*;
use serde_json::{Value, json};

pub(crate) fn one_of_each() -> Value {
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    events.iter().map(|event| json!({ "event": event, "command": "check" })).collect()
}

pub(crate) fn random(dice: &mut Rng) -> HookOutput {
    let (exit, stdout) = match dice.u8(..24) {
        0..=2 => (HookExit::Status(2), String::new()),
        3 => (HookExit::Status(1), String::new()),
        4 => (HookExit::TimedOut, String::new()),
        5 => (HookExit::Status(0), json!({ "continue": false }).to_string()),
        6..=11 => {
            let specific = [
                json!({ "permissionDecision": "ask" }),
                json!({ "additionalContext": "mind the step" }),
                json!({ "updatedToolOutput": "" }),
            ];
            (HookExit::Status(0), json!({ "hookSpecificOutput": dice.choice(specific) }).to_string())
        }
        _ => (HookExit::Status(0), "fine".into()),
    };
    HookOutput { exit, stdout, stderr: "it says so".into() }
}

/// Each run has one end, and no hook gives two results for one message or call.
pub(crate) fn assert_each_runs_once<'a>(log: impl Iterator<Item = &'a Entry>) {
    let mut open = HashMap::new();
    let mut done = HashSet::new();
    for entry in log {
        match &entry.event {
            Event::HookStarted(run) => _ = open.insert(entry.id, run.subject.map(|id| (id, run.index))),
            Event::SandboxLost { unsent: Some(id), .. } => _ = open.remove(id),
            Event::HookEnded(end) => {
                let occasion = open.remove(&end.run).expect("a hook ends that is not running");
                let counted = occasion.filter(|_| end.output.exit != HookExit::Interrupted);
                assert!(counted.is_none_or(|occasion| done.insert(occasion)), "a hook runs twice");
            }
            _ => {}
        }
    }
    assert!(open.is_empty(), "a hook is left running");
}
