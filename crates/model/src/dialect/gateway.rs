//! The signed reasoning that gateways add to Chat Completions. It is kept as the reply's seal.

use reinsman_protocol::{Lenient, Object};
use serde_json::Value;

use crate::draft::Draft;

/// OpenRouter's field.
const DETAILS: &str = "reasoning_details";
/// LiteLLM's field.
const BLOCKS: &str = "thinking_blocks";
/// The fields of an entry that arrive in pieces.
const TEXTS: [&str; 3] = ["text", "thinking", "summary"];

pub(super) fn read(delta: &Value, draft: &mut Draft) {
    for field in [DETAILS, BLOCKS] {
        for fragment in delta[field].items() {
            if let Some(fields) = fragment.as_object().filter(|_| draft.admit(fragment))
                && let Value::Array(entries) = draft.seal.entry(field).or_insert(Value::Array(Vec::new()))
            {
                add(entries, fragment, fields);
            }
        }
    }
}

fn add(entries: &mut Vec<Value>, fragment: &Value, fields: &Object) {
    let is_signed = |entry: &Value| !entry["signature"].text().is_empty();
    let goes_on = |last: &&mut Value| {
        let is_same = last["type"] == fragment["type"] && last["index"] == fragment["index"];
        is_same && !is_signed(last) && fragment["data"].is_null()
    };
    let Some(last) = entries.last_mut().filter(goes_on) else { return entries.push(fragment.clone()) };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match (&mut last[name], value) {
            // Some gateways repeat the whole text beside its signature.
            (Value::String(start), Value::String(more)) if TEXTS.contains(&name.as_str()) => {
                if !(is_signed(fragment) && start == more) {
                    start.push_str(more);
                }
            }
            (known, _) => *known = value.clone(),
        }
    }
}

/// The fields that carry a seal's reasoning back.
pub(super) fn fields(seal: &Value) -> Object {
    let mut blocks = seal[BLOCKS].items().to_vec();
    // Claude refuses a block without a signature, and the `index` that numbered it in the stream.
    blocks.retain(|block| !block["signature"].text().is_empty() || block["data"].is_string());
    blocks.iter_mut().filter_map(Value::as_object_mut).for_each(|block| _ = block.shift_remove("index"));
    let lists = [(DETAILS, seal[DETAILS].items().to_vec()), (BLOCKS, blocks)];
    lists
        .into_iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(name, list)| (name.into(), list.into()))
        .collect()
}
