//! A guest's request, as the model gets it.

use std::sync::Arc;

use reinsman_protocol::{Body, CallResult, Message, Part, Prompt};

use super::{Word, tools};
use crate::{
    part::At,
    prompt,
    state::{Guest, Item},
    text::paragraphs,
};

/// `None` unless a guest is waiting for the model.
pub(crate) fn build(at: At<'_>) -> Option<Prompt> {
    let guest = at.thread.guest()?;
    let word = &at.inbox.guest.unanswered()?.word;
    let (Word::Step(theirs) | Word::Request(theirs)) = word else { return None };
    let (ours, mut prompt) = (prompt::without_messages(at), theirs.clone());
    prompt.messages.iter_mut().for_each(|message| restore(message, guest));
    (prompt.stall, prompt.serving) = (ours.stall, ours.serving);
    prompt.max_output_tokens = theirs.max_output_tokens.into_iter().chain(ours.max_output_tokens).min();
    if matches!(word, Word::Step(_)) {
        let opening = Vec::from_iter(at.thread.told.opening.iter().map(Item::text));
        let system = [&*theirs.system, &*ours.system].into_iter().chain(opening.iter().map(String::as_str));
        prompt.system = paragraphs(system).into();
        let shown = theirs.tools.iter().filter(|tool| tools::is_shown(at, &tool.name));
        prompt.tools = shown.chain(ours.tools.iter()).cloned().collect();
        prompt.effort = ours.effort.or(theirs.effort);
        prompt.thread = ours.thread;
    }
    Some(prompt)
}

/// Puts back the calls that the guest was not shown, and the results that the log has otherwise than it does.
fn restore(message: &mut Arc<Message>, guest: &Guest) {
    let part = |part: &Part| match part {
        Part::Call(call) if let Some(made) = guest.calls.get(&call.id) => Part::Call(made.clone()),
        _ => part.clone(),
    };
    let result = |result: &CallResult| {
        CallResult::new(
            result.call_id.clone(),
            guest.calls.get(&result.call_id).map_or(&result.name, |made| &made.name).clone(),
            guest.outputs.get(&result.call_id).unwrap_or(&result.output).clone(),
        )
    };
    *message = match &message.body {
        Body::Assistant(parts) => {
            let seal = message.seal.clone().or_else(|| guest.seal_of(parts));
            Message::with(Body::Assistant(parts.iter().map(part).collect()), None, seal)
        }
        Body::Results(results) => Message::new(Body::Results(results.iter().map(result).collect())),
        Body::User(_) => return,
    };
}
