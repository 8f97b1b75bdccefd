//! A past session as plain text for a dream: what its primary thread said and did, from before any compaction too.

use std::collections::HashMap;

use reinsman_protocol::{Entry, Event, EventId, Undone, Withheld, abridged, text_of};
use reinsman_store::{Result, Store, StoredSession};
use serde_json::json;

const MAX_MESSAGE_BYTES: usize = 20_000;
const MAX_TOOL_BYTES: usize = 2_000;

/// Past this, the oldest steps are left out.
const MAX_BYTES: usize = 4 << 20;

struct Step {
    position: u64,
    /// The message, or the call that this is the result of.
    subject: EventId,
    text: String,
}

pub(super) async fn of(store: &dyn Store, stored: &StoredSession) -> Result<String> {
    let session = &stored.session;
    let (mut steps, mut rewinds) = (Vec::<Step>::new(), Vec::new());
    let mut hooks = HashMap::new();
    let read = |entry: Entry| {
        rewinds.extend(entry.as_rewind());
        match &entry.event {
            _ if entry.thread_id != session.id.primary_thread() => {}
            Event::HookStarted(run) => _ = hooks.insert(entry.id, run.subject),
            // What a hook kept from the session's model is kept from this one too.
            Event::HookEnded(end) => {
                let subject = hooks.remove(&end.run).flatten();
                let shown = match end.withheld() {
                    Some(Withheld::Message) => String::new(),
                    Some(Withheld::Result { replacement }) => line("result", replacement, MAX_TOOL_BYTES),
                    None => return,
                };
                if let Some(step) = steps.iter_mut().rfind(|step| Some(step.subject) == subject) {
                    step.text = shown;
                }
            }
            event => {
                let subject = event.as_result().map_or(entry.id, |(call, _)| call);
                steps.extend(describe(&entry).map(|text| Step { position: entry.position, subject, text }));
            }
        }
    };
    store.scan(session.id, 0..stored.length, read).await?;
    let undone = Undone::as_of(u64::MAX, &rewinds);
    steps.retain(|step| !undone.contains(step.position));
    let mut bytes = 0;
    let left_out = steps.iter().rposition(|step| {
        bytes += step.text.len();
        bytes > MAX_BYTES
    });
    let title = session.title.as_deref().unwrap_or("(none)");
    let mut text = format!("Session {}\nAgent: {}\nTitle: {title}\n\n", session.id, session.agent.name);
    text.extend(left_out.map(|last| format!("[The first {} steps are left out.]\n\n", last + 1)));
    text.extend(steps.into_iter().skip(left_out.map_or(0, |last| last + 1)).map(|step| step.text));
    Ok(text)
}

fn describe(entry: &Entry) -> Option<String> {
    let message = |who: &str, text: &str| line(who, text, MAX_MESSAGE_BYTES);
    let user = || format!("user, {}", entry.processed_at);
    Some(match &entry.event {
        Event::UserMessage { content, .. } => message(&user(), &text_of(content)),
        Event::UserDefineOutcome(outcome) => message(&user(), &outcome.description),
        Event::UserInterrupt { .. } => message("user", "(interrupted the agent)"),
        Event::AgentMessage { content } => message("agent", &text_of(content)),
        Event::ThreadMessageReceived { content, .. } => message("another agent", &text_of(content)),
        Event::WorkflowEnded { raw: Some(report), .. } => message("workflow", report),
        Event::OutcomeEvaluationEnd { evaluation, .. } => message("grader", &evaluation.explanation),
        event if let Some(call) = event.as_tool_use() => {
            line("call", &format!("{} {}", call.name, json!(call.input)), MAX_TOOL_BYTES)
        }
        event if let Some((_, output)) = event.as_result() => {
            line(if output.is_error { "error" } else { "result" }, &text_of(&output.content), MAX_TOOL_BYTES)
        }
        _ => return None,
    })
}

/// Its later lines are indented, so that no text can pass for a step of someone else's.
fn line(who: &str, text: &str, most: usize) -> String {
    format!("[{who}] {}\n\n", abridged(text.trim(), most).replace('\n', "\n  "))
}
