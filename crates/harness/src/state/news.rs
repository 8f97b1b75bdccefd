//! The events that give a thread's model something to answer, in the words that it is shown.

use reinsman_protocol::{Block, Entry, Event, OutcomeDefinition, OutcomeResult};

use super::{Item, plain_text};
use crate::text::quoted;

pub(super) fn of(entry: &Entry, is_primary: bool) -> Option<Item> {
    let from_user = |content| Item::from_user(entry.position, content);
    let note = |text| Item::note(entry.position, text);
    Some(match &entry.event {
        Event::UserMessage { content, .. } => from_user(content.clone()),
        Event::ThreadMessageReceived {
            content,
            from_session_thread_id: from,
            from_agent_name: Some(name),
        } if is_primary => note(format!(
            "Message from {name} (thread {from}). {}",
            quoted("agent-message", &plain_text(content))
        )),
        // To any other thread, whoever gives it its task is the user.
        Event::ThreadMessageReceived { content, .. } => from_user(content.clone()),
        Event::UserDefineOutcome(OutcomeDefinition { description, rubric, .. }) => {
            from_user(vec![Block::text(format!(
                "{description}\n\nLeave what you deliver in /mnt/session/outputs. When you end your turn, the work \
                 is graded against this rubric:\n{}",
                rubric.text()
            ))])
        }
        Event::OutcomeEvaluationEnd { evaluation, .. } => {
            let ask = match evaluation.result {
                OutcomeResult::NeedsRevision => "Revise the work.",
                OutcomeResult::MaxIterationsReached => {
                    "It will not be graded again. Finish, and say what is left."
                }
                _ => return None,
            };
            note(format!("The grader is not satisfied:\n{}\n\n{ask}", evaluation.explanation))
        }
        Event::WorkflowEnded { raw: Some(report), .. } => note(report.clone()),
        Event::Rewound(rewind) if !rewind.outside_effects.is_empty() => note(format!(
            "[An attempt that was undone here had effects that remain: {}.]",
            rewind.outside_effects.join("; ")
        )),
        _ => return None,
    })
}
