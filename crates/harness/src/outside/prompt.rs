//! An outside harness's request, as the model gets it.

use std::sync::Arc;

use reinsman_protocol::{Body, CallResult, Message, Prompt, ReplyPart};

use super::{OutsideMessage, tools};
use crate::{
    part::At,
    prompt,
    state::{Item, Outside},
    text::paragraphs,
};

/// `None` unless an outside harness is waiting for the model.
pub(crate) fn build(at: At<'_>) -> Option<Prompt> {
    let outside = at.thread.outside()?;
    let message = &at.inbox.outside.unanswered()?.message;
    let (OutsideMessage::Step(theirs) | OutsideMessage::Request(theirs)) = message else { return None };
    let ours = prompt::without_messages(at);
    let mut prompt = theirs.clone();
    prompt.messages.iter_mut().for_each(|message| restore(message, outside));
    prompt.stall = ours.stall;
    prompt.serving = ours.serving;
    prompt.max_output_tokens = theirs.max_output_tokens.into_iter().chain(ours.max_output_tokens).min();
    if matches!(message, OutsideMessage::Step(_)) {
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

/// Puts back the calls that the outside harness was not shown, and the results that the log has otherwise than it does.
fn restore(message: &mut Arc<Message>, outside: &Outside) {
    let part = |part: &ReplyPart| match part {
        ReplyPart::Call(call) if let Some(made) = outside.calls.get(&call.id) => {
            ReplyPart::Call(made.clone())
        }
        _ => part.clone(),
    };
    let result = |result: &CallResult| {
        CallResult::new(
            result.call_id.clone(),
            outside.calls.get(&result.call_id).map_or(&result.name, |made| &made.name).clone(),
            outside.outputs.get(&result.call_id).unwrap_or(&result.output).clone(),
        )
    };
    *message = match &message.body {
        Body::Assistant(parts) => {
            let seal = message.seal.clone().or_else(|| outside.seal_of(parts));
            Message::with(Body::Assistant(parts.iter().map(part).collect()), None, seal)
        }
        Body::Results(results) => Message::new(Body::Results(results.iter().map(result).collect())),
        Body::User(_) => return,
    };
}
