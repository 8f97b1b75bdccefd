//! What an ACP agent says of its own work. It is all that we know of one that has a model of its own.

use std::collections::HashMap;

use reinsman_harness::{OutsideMessage, Runner};
use reinsman_protocol::{Block, Call, EventId, Lenient, Object, ReplyPart, Thinking, ToolOutput};
use serde_json::Value;

use crate::{Channel, messages::output};

/// Longer text is logged in pieces.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_OPEN_CALLS: usize = 1024;

pub(super) struct Reports {
    line: Channel,
    /// Chunks that are not logged yet.
    text: String,
    is_thought: bool,
    /// By the agent's id.
    calls: HashMap<String, Reported>,
}

#[derive(Default)]
struct Reported {
    /// Each update sets some of these.
    fields: Object,
    stage: CallProgress,
}

#[derive(Default)]
enum CallProgress {
    #[default]
    Unasked,
    /// With its id in the log.
    Allowed(String),
    Denied,
}

impl Reports {
    pub(super) fn new(line: Channel) -> Self {
        Self { line, text: String::new(), is_thought: false, calls: HashMap::new() }
    }

    /// `is_known` if the agent's steps reach the log by way of the model.
    pub(super) async fn take(&mut self, update: &Value, is_known: bool) {
        match update["sessionUpdate"].as_str() {
            Some(kind @ ("agent_message_chunk" | "agent_thought_chunk")) if !is_known => {
                let is_thought = kind == "agent_thought_chunk";
                if is_thought != self.is_thought || self.text.len() > MAX_TEXT_BYTES {
                    self.flush().await;
                }
                self.is_thought = is_thought;
                self.text += update["content"]["text"].text();
            }
            Some("tool_call" | "tool_call_update") => {
                self.flush().await;
                let id = self.merge(update);
                if matches!(update["status"].as_str(), Some("completed" | "failed"))
                    && let Some(call) = self.calls.remove(&id)
                {
                    self.finish(call, is_known).await;
                }
            }
            _ => {}
        }
    }

    /// Whether the agent may run this call.
    pub(super) async fn ask(&mut self, call: &Value) -> bool {
        self.flush().await;
        let id = self.merge(call);
        let Some(call) = self.calls.get_mut(&id) else { return false };
        call.stage = propose(&self.line, &call.fields, Runner::Outside).await;
        matches!(call.stage, CallProgress::Allowed(_))
    }

    pub(super) async fn flush(&mut self) {
        let text = std::mem::take(&mut self.text);
        if !text.trim().is_empty() {
            let part = if self.is_thought {
                ReplyPart::Thinking(Thinking::new(text, None))
            } else {
                ReplyPart::Text(text)
            };
            self.line.tell(OutsideMessage::Said(part)).await;
        }
    }

    fn merge(&mut self, update: &Value) -> String {
        let id = update["toolCallId"].text().to_owned();
        if self.calls.len() < MAX_OPEN_CALLS || self.calls.contains_key(&id) {
            let given = update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            self.calls
                .entry(id.clone())
                .or_default()
                .fields
                .extend(given.map(|(key, it)| (key.clone(), it.clone())));
        }
        id
    }

    async fn finish(&self, Reported { fields, stage }: Reported, is_known: bool) {
        let stage = match stage {
            CallProgress::Unasked if !is_known => propose(&self.line, &fields, Runner::Unasked).await,
            stage => stage,
        };
        if let CallProgress::Allowed(id) = stage {
            self.line.tell(OutsideMessage::Result(id, result(&fields.into()))).await;
        }
    }
}

async fn propose(line: &Channel, fields: &Object, runner: Runner) -> CallProgress {
    let call = call(&fields.clone().into());
    let id = call.id.clone();
    let answer = line.tell(OutsideMessage::Call(call, runner)).await;
    let is_it = |part: &ReplyPart| matches!(part, ReplyPart::Call(call) if call.id == id);
    let is_allowed =
        answer.closed.is_empty() && answer.reply.is_ok_and(|reply| reply.parts.iter().any(is_it));
    if is_allowed { CallProgress::Allowed(id) } else { CallProgress::Denied }
}

/// The protocol has no names for tools, only kinds and titles.
fn call(fields: &Value) -> Call {
    let mut input = fields["rawInput"].as_object().cloned().unwrap_or_default();
    let name = match fields["kind"].as_str() {
        Some("execute") => "bash",
        Some("read") => "read",
        Some("edit" | "delete" | "move") => "edit",
        Some("search") => "grep",
        Some("fetch") => "web_fetch",
        _ => fields["title"].as_str().unwrap_or("other"),
    };
    if name == "bash" && !input.get("command").is_some_and(Value::is_string) {
        let quoted = |message: &Value| format!("'{}'", message.text().replace('\'', r"'\''"));
        let words = Vec::from_iter(fields["rawInput"]["command"].items().iter().map(quoted));
        input.insert(
            "command".into(),
            if words.is_empty() { fields["title"].clone() } else { words.join(" ").into() },
        );
    }
    if let ("read" | "edit", Some(path)) = (name, fields["locations"][0].get("path")) {
        input.entry("file_path").or_insert(path.clone());
    }
    Call::new(EventId::random().to_string(), name, input)
}

fn result(fields: &Value) -> ToolOutput {
    let texts = fields["content"].items().iter().filter_map(|item| match item["type"].as_str()? {
        "diff" => Some(format!("Changed {}", item["path"].text())),
        _ => item["content"]["text"].as_str().map(str::to_owned),
    });
    let mut content = Vec::from_iter(texts.filter(|text| !text.trim().is_empty()).map(Block::text));
    if let (true, Some(raw)) = (content.is_empty(), fields.get("rawOutput")) {
        content.push(Block::text(raw.as_str().map_or_else(|| raw.to_string(), str::to_owned)));
    }
    output(content, fields["status"] == "failed")
}
