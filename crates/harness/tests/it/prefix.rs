//! A prompt only grows. The runtime's simulation compiles this file too.

use reinsman_protocol::{Entry, Event, Prompt, ThreadId};

/// Fails unless a thread's prompt starts with the whole of its last one, or an entry `between` them gives cause.
pub(crate) fn assert_grows<'a>(
    earlier: &Prompt,
    later: &Prompt,
    thread: ThreadId,
    mut between: impl Iterator<Item = &'a Entry>,
) {
    let has_cause = between.any(|entry| match &entry.event {
        Event::ContextEdited { .. } | Event::ModelSwitched { .. } => entry.thread_id == thread,
        Event::SessionUpdated(update) => update.agent.is_some(),
        Event::Rewound(_) => true,
        _ => false,
    });
    assert!(has_cause || starts_with(later, earlier), "a prompt does not start with the one before");
}

pub(crate) fn starts_with(later: &Prompt, earlier: &Prompt) -> bool {
    let mut pairs = earlier.messages.iter().zip(&later.messages);
    (&earlier.system, &earlier.tools) == (&later.system, &later.tools)
        && earlier.messages.len() <= later.messages.len()
        && pairs.all(|(a, b)| (&a.body, &a.notice, &a.seal) == (&b.body, &b.notice, &b.seal))
}
