//! The events that a client may send. Whether the session takes them now is for the store to say.

use reinsman_protocol::{
    Decision, Event, EventId, Input, OutcomeDefinition, OutcomeId, Rubric, ThreadId, ToolOutput,
};

use super::content::{MESSAGE, RESULT, TEXT, blocks};
use crate::http::{Error, Field, Fields, Result};

const MAX_SENT: usize = 1000;
const MAX_INITIAL: usize = 50;
const MAX_ITERATIONS: u32 = 20;

const KINDS: &[&str] = &[
    "user.message",
    "user.interrupt",
    "user.tool_confirmation",
    "user.custom_tool_result",
    "system.message",
    "user.define_outcome",
    "user.tool_result",
];

pub(crate) fn initial(field: Field, of_deployment: bool) -> Result<Vec<Input>> {
    let kinds = ["user.message", "user.define_outcome", "system.message"];
    let kinds = if of_deployment { &kinds[..] } else { &kinds[..2] };
    in_order("initial_events", field.list(0..=MAX_INITIAL, |it| input(it, kinds))?)
}

pub(super) fn sent(field: Field) -> Result<Vec<Input>> {
    in_order("events", field.list(1..=MAX_SENT, |it| input(it, KINDS))?)
}

fn in_order(path: &str, inputs: Vec<Input>) -> Result<Vec<Input>> {
    match inputs.iter().position(|input| matches!(input.event, Event::SystemMessage { .. })) {
        Some(index) if !ends_with_system_message(&inputs, index) => {
            let problem = "a `system.message` must come last, right after a message or a tool result";
            Err(Error::invalid(&format!("{path}[{index}]"), problem))
        }
        _ => Ok(inputs),
    }
}

fn ends_with_system_message(inputs: &[Input], index: usize) -> bool {
    let before = inputs[..index].last().map(|input| &input.event);
    index + 1 == inputs.len()
        && matches!(
            before,
            Some(
                Event::UserMessage { .. } | Event::UserCustomToolResult { .. } | Event::UserToolResult { .. }
            )
        )
}

fn input(field: Field, kinds: &[&'static str]) -> Result<Input> {
    let event = field.object(|fields| match fields.kind(kinds)? {
        "user.message" => Ok(Event::UserMessage { content: blocks(fields.take("content"), 1, MESSAGE)? }),
        "system.message" => Ok(Event::SystemMessage { content: blocks(fields.take("content"), 1, TEXT)? }),
        "user.interrupt" => {
            let session_thread_id: Option<ThreadId> = fields.take("session_thread_id").parse()?;
            Ok(Event::UserInterrupt { session_thread_id })
        }
        "user.tool_confirmation" => confirmation(fields),
        "user.custom_tool_result" => result(fields, "custom_tool_use_id")
            .map(|(custom_tool_use_id, output)| Event::UserCustomToolResult { custom_tool_use_id, output }),
        "user.tool_result" => result(fields, "tool_use_id")
            .map(|(tool_use_id, output)| Event::UserToolResult { tool_use_id, output }),
        _ => outcome(fields),
    });
    event.map(Input::new)
}

fn outcome(fields: &mut Fields) -> Result<Event> {
    let text = |field: Field| {
        let path = field.path().to_owned();
        check_outcome_text(field.parse()?).map_err(|problem| Error::invalid(&path, problem))
    };
    let description = text(fields.take("description"))?;
    let rubric = fields.take("rubric").object(|fields| match fields.kind(&["text", "file"])? {
        "text" => Ok(Rubric::Text { content: text(fields.take("content"))? }),
        _ => Ok(Rubric::File { file_id: fields.take("file_id").parse()? }),
    })?;
    let max_iterations = fields.take("max_iterations").optional(Field::parse)?.unwrap_or(3);
    if !(1..=MAX_ITERATIONS).contains(&max_iterations) {
        return Err(fields.invalid("max_iterations", format_args!("must be 1 to {MAX_ITERATIONS}")));
    }
    let outcome_id = OutcomeId::random();
    Ok(Event::UserDefineOutcome(OutcomeDefinition { outcome_id, description, rubric, max_iterations }))
}

pub(super) fn check_outcome_text(text: String) -> Result<String, &'static str> {
    match () {
        () if text.trim().is_empty() => Err("must not be blank"),
        () if text.chars().count() > 262_144 => Err("must have at most 262144 characters"),
        () => Ok(text),
    }
}

fn confirmation(fields: &mut Fields) -> Result<Event> {
    skip_thread(fields)?;
    let result = fields.take("result").parse()?;
    let deny_message: Option<String> = fields.take("deny_message").parse()?;
    if result == Decision::Allow && deny_message.is_some() {
        return Err(fields.invalid("deny_message", "is allowed only when `result` is `deny`"));
    }
    Ok(Event::UserToolConfirmation { tool_use_id: fields.take("tool_use_id").parse()?, result, deny_message })
}

fn result(fields: &mut Fields, call: &str) -> Result<(EventId, ToolOutput)> {
    skip_thread(fields)?;
    let content = blocks(fields.take("content"), 0, RESULT)?;
    let is_error = fields.take("is_error").optional(Field::parse)?.unwrap_or(false);
    Ok((fields.take(call).parse()?, ToolOutput::new(content, is_error)))
}

/// Clients may echo a call's thread with their answer. The call's id says the same, and routes it.
fn skip_thread(fields: &mut Fields) -> Result<()> {
    fields.take("session_thread_id").parse::<Option<ThreadId>>().map(drop)
}
