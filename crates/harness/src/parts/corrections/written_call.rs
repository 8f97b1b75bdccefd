//! Recognises a call that a model wrote into its text, where no server picked it up.

use reinsman_protocol::ToolSpec;
use serde_json::Value;

/// What opens a call in the chat templates of Qwen and Hermes, Llama, Mistral, Claude, DeepSeek, Kimi and Gemma.
const MARKUP: &[&str] = &[
    "<tool_call>",
    "<|tool_call",
    "<function=",
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "<function_calls>",
    "<invoke name=",
    "<｜tool▁call",
];

/// Quoted markup is someone explaining it. Plain JSON counts only where it ends the reply and names a real tool.
pub(super) fn is_in(text: &str, tools: &[ToolSpec]) -> bool {
    if tools.is_empty() {
        return false;
    }
    let is_tool = |name: &str| tools.iter().any(|tool| tool.name == name);
    let mut unquoted = text.split('`').step_by(2);
    let ending = last_block(text);
    unquoted.any(|prose| MARKUP.iter().any(|markup| prose.contains(markup)))
        || serde_json::from_str(ending).is_ok_and(|value| is_json_call(&value, &is_tool))
        || is_python_call(ending, &is_tool)
}

/// The code block that ends the text, or else all from the last line that opens something at its very start.
fn last_block(text: &str) -> &str {
    let text = text.trim();
    if let Some((_, block)) = text.strip_suffix("```").and_then(|rest| rest.rsplit_once("```")) {
        return block.split_once('\n').map_or(block, |(_language, code)| code).trim();
    }
    let start = ["\n{", "\n["].iter().filter_map(|opening| text.rfind(opening)).max();
    text[start.unwrap_or(0)..].trim()
}

fn is_json_call(value: &Value, is_tool: &dyn Fn(&str) -> bool) -> bool {
    if let Some(inner) =
        value.get(0).or(value.get("tool_calls")).or(value.get("function").filter(|it| it.is_object()))
    {
        return is_json_call(inner, is_tool);
    }
    let name = ["name", "tool", "function"].iter().find_map(|key| value.get(key)?.as_str());
    name.is_some_and(is_tool) && ["arguments", "parameters", "input", "args"].iter().any(|key| value.get(key).is_some())
        // A tool's definition has a description, and a call has none.
        && value.get("description").is_none()
}

/// Such as `[bash(command="ls")]`.
fn is_python_call(text: &str, is_tool: &dyn Fn(&str) -> bool) -> bool {
    let call = text.trim_start_matches('[').trim_end_matches(']').strip_suffix(')');
    let Some((name, arguments)) = call.and_then(|call| call.split_once('(')) else { return false };
    let keyword = arguments.split_once('=').map(|(keyword, _)| keyword.trim());
    is_tool(name)
        && keyword.is_some_and(|word| word.chars().all(|letter| letter.is_alphanumeric() || letter == '_'))
}
