//! What a hook reads on its standard input, under the names that Claude Code gives it.

use std::path::{Component, Path, PathBuf};

use reinsman_protocol::{Action, Builtin, EventId, HookEvent, Object, ToolUse};
use serde_json::{Value, json};

use crate::{
    part::At,
    parts::{subagents, todos},
    state::{NewMessage, NewResult},
};

pub(super) fn common(at: At<'_>, event: HookEvent) -> Object {
    let mut input = object(json!({
        "session_id": at.state.session.id,
        // The conversation is not in the sandbox. Scripts that open this find it empty.
        "transcript_path": "/dev/null",
        "cwd": at.host.workdir(&at.state.session),
        "permission_mode": "default",
        "hook_event_name": event,
    }));
    if at.thread.parent.is_some() {
        input.extend(object(json!({ "agent_id": at.thread.id, "agent_type": at.thread.agent.name })));
    }
    input
}

pub(super) fn of_start(at: At<'_>, source: &str) -> Object {
    object(json!({ "source": source, "model": at.model() }))
}

pub(super) fn of_message(message: &NewMessage) -> Object {
    object(json!({ "prompt": message.text }))
}

pub(super) fn of_stop(at: At<'_>) -> Object {
    object(json!({
        "stop_hook_active": at.thread.hooks.blocked_stops > 0,
        "last_assistant_message": at.thread.said.answer(),
    }))
}

pub(super) fn of_call(at: At<'_>, id: EventId, tool: &ToolUse) -> Object {
    object(json!({ "tool_name": tool_names(tool)[0], "tool_input": tool_input(at, tool), "tool_use_id": id }))
}

pub(super) fn of_result(at: At<'_>, NewResult { call, tool, text, .. }: &NewResult) -> Object {
    let mut input = of_call(at, *call, tool);
    let path = &input["tool_input"]["file_path"];
    let response = match builtin(tool).map(Builtin::action) {
        Some(Action::RunsCommand) => {
            json!({ "stdout": text, "stderr": "", "interrupted": false, "isImage": false })
        }
        Some(Action::WritesFile) => json!({ "filePath": path, "success": true }),
        Some(Action::ReadsFile) => json!({ "type": "text", "file": { "filePath": path, "content": text } }),
        _ => json!(text),
    };
    input.insert("tool_response".into(), response);
    input
}

/// The text in a value that has the shape of a `tool_response`.
pub(super) fn text_of_response(response: &Value) -> String {
    let parts = match response {
        Value::Array(blocks) => Vec::from_iter(blocks.iter().map(|block| &block["text"])),
        _ => vec![response, &response["stdout"], &response["stderr"], &response["file"]["content"]],
    };
    let texts = Vec::from_iter(parts.into_iter().filter_map(Value::as_str));
    if texts.is_empty() { response.to_string() } else { texts.join("\n").trim_end().to_owned() }
}

/// The names by which a matcher finds a tool. The first is the one that a hook is told.
pub(super) fn tool_names(tool: &ToolUse) -> Vec<&str> {
    let ours = tool.judged_name();
    let theirs: &[&str] = match builtin(tool) {
        Some(builtin) => &[builtin.called_in_hooks()],
        None if ours == todos::TOOL => &["TodoWrite"],
        None if ours == subagents::TOOL => &["Agent", "Task"],
        None => &[],
    };
    theirs.iter().copied().chain([ours]).collect()
}

/// The call's own arguments, with its path made absolute, and beside them those that Claude Code names otherwise.
fn tool_input(at: At<'_>, tool: &ToolUse) -> Object {
    let mut input = tool.input.clone();
    let given = |key: &str| tool.input.get(key).cloned();
    let mut set = |key: &str, value: Option<Value>| input.extend(value.map(|value| (key.to_owned(), value)));
    match builtin(tool).map(Builtin::action) {
        Some(Action::RunsCommand) => {
            set("command", given("command").or(Some("".into())));
            set("timeout", given("timeout_ms"));
        }
        Some(Action::ReadsFile | Action::WritesFile) => {
            let path = tool.input.get("file_path").and_then(Value::as_str);
            set("file_path", path.map(|path| absolute(at, path).into()));
        }
        None if tool.judged_name() == subagents::TOOL => set("prompt", given("task")),
        _ => {}
    }
    input
}

/// Only the sandbox knows where `~` is, so such a path stays as it is.
fn absolute(at: At<'_>, path: &str) -> String {
    if Path::new(path).starts_with("~") {
        return path.to_owned();
    }
    let mut whole = PathBuf::new();
    for component in Path::new(&at.host.workdir(&at.state.session)).join(path).components() {
        match component {
            Component::ParentDir => _ = whole.pop(),
            _ => whole.push(component),
        }
    }
    whole.display().to_string()
}

fn builtin(tool: &ToolUse) -> Option<Builtin> {
    Builtin::named(tool.judged_name())
}

fn object(value: Value) -> Object {
    if let Value::Object(fields) = value { fields } else { Object::new() }
}
