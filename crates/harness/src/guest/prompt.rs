//! A guest's request, as the model gets it.

use std::sync::Arc;

use reinsman_protocol::{Body, CallResult, Message, Part, Prompt};

use super::{Word, tools};
use crate::{part::At, prompt, state::Guest};

/// `None` unless a guest is waiting for the model.
pub(crate) fn build(at: At<'_>) -> Option<Prompt> {
    let word = &at.inbox.guest.unanswered()?.word;
    let (Word::Step(theirs) | Word::Request(theirs)) = word else { return None };
    let (ours, mut prompt) = (prompt::frame(at), theirs.clone());
    prompt.messages.iter_mut().for_each(|message| restore(message, &at.thread.guest));
    (prompt.stall, prompt.serving) = (ours.stall, ours.serving);
    if matches!(word, Word::Step(_)) {
        prompt.system =
            prompt::paragraphs([&theirs.system, &ours.system].into_iter().map(|it| it.to_string())).into();
        let shown = theirs.tools.iter().filter(|tool| tools::is_shown(at, &tool.name));
        prompt.tools = shown.chain(ours.tools.iter()).cloned().collect();
        (prompt.reminder, prompt.effort) = (ours.reminder, ours.effort.or(theirs.effort));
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
    *message = Message::new(match &message.body {
        Body::Assistant(parts) => Body::Assistant(parts.iter().map(part).collect()),
        Body::Results(results) => Body::Results(results.iter().map(result).collect()),
        Body::User(_) => return,
    });
}
