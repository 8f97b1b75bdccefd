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

/// Markup that is quoted, or that no call follows, is someone explaining it. Plain JSON or Python counts only where
/// it ends the reply and names a real tool. After other words, it must have one of that tool's arguments too.
pub(super) fn is_in(text: &str, tools: &[ToolSpec]) -> bool {
    if tools.is_empty() {
        return false;
    }
    let ending = last_block(text);
    let is_alone = text.trim().trim_matches('`').trim().len() <= ending.len() + "python\n".len();
    let fits = |name: &str, arguments: &[&str]| {
        let takes = |tool: &ToolSpec, argument: &str| {
            tool.input_schema.get("properties").is_some_and(|it| it.get(argument).is_some())
        };
        let tool = tools.iter().find(|tool| tool.name == name);
        tool.is_some_and(|tool| {
            is_alone || arguments.is_empty() || arguments.iter().any(|it| takes(tool, it))
        })
    };
    let opens_call = |rest: &str| {
        let rest = rest.trim_start();
        rest.starts_with(['{', '[', '<', '"', '_', '▁', '|'])
            || rest.starts_with("s_")
            || rest.starts_with("s▁")
            || tools.iter().any(|tool| rest.starts_with(&tool.name))
    };
    let has_markup = |prose: &str| MARKUP.iter().any(|markup| prose.split(markup).skip(1).any(opens_call));
    text.split('`').step_by(2).any(has_markup)
        || serde_json::from_str(ending).is_ok_and(|value| is_json_call(&value, &fits))
        || is_python_call(ending, &fits)
}

/// Whether a name and these arguments make a call.
type Fits<'a> = &'a dyn Fn(&str, &[&str]) -> bool;

/// The code block that ends the text, or else all from the last line that opens something at its very start.
fn last_block(text: &str) -> &str {
    let text = text.trim();
    if let Some((_, block)) = text.strip_suffix("```").and_then(|rest| rest.rsplit_once("```")) {
        return block.split_once('\n').map_or(block, |(_language, code)| code).trim();
    }
    let start = ["\n{", "\n["].iter().filter_map(|opening| text.rfind(opening)).max();
    text[start.unwrap_or(0)..].trim()
}

fn is_json_call(value: &Value, fits: Fits<'_>) -> bool {
    if let Some(inner) =
        value.get(0).or(value.get("tool_calls")).or(value.get("function").filter(|it| it.is_object()))
    {
        return is_json_call(inner, fits);
    }
    let name = ["name", "tool", "function"].iter().find_map(|key| value.get(key)?.as_str());
    let arguments = ["arguments", "parameters", "input", "args"].iter().find_map(|key| value.get(key));
    let Some((name, arguments)) = name.zip(arguments) else { return false };
    let names =
        Vec::from_iter(arguments.as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)));
    // A tool's definition has a description, and a call has none.
    fits(name, &names) && value.get("description").is_none()
}

/// Such as `[bash(command="ls")]`.
fn is_python_call(text: &str, fits: Fits<'_>) -> bool {
    let call = text.trim_start_matches('[').trim_end_matches(']').strip_suffix(')');
    let Some((name, arguments)) = call.and_then(|call| call.split_once('(')) else { return false };
    let keyword = arguments.split_once('=').map(|(keyword, _)| keyword.trim());
    keyword.is_some_and(|word| {
        word.chars().all(|letter| letter.is_alphanumeric() || letter == '_') && fits(name, &[word])
    })
}
