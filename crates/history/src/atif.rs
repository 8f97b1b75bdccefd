//! A session as a trajectory in ATIF, the format in which Harbor and its tools read an agent's work.

use std::collections::HashMap;

use reinsman_protocol::{
    Agent, Block, Charge, Edit, Entry, Event, EventId, Rubric, Source, ThreadId, ToolSpec, ToolUse, Undone,
};
use reinsman_runtime::SessionHandle;
use serde_json::{Value, json};

use crate::{HistoryError, Result};

/// One thread's trajectory, as far as the log has been read.
struct Thread {
    id: ThreadId,
    agent: Agent,
    steps: Vec<Value>,
    tools: Vec<ToolSpec>,
    /// The step of the model's latest request.
    reply: Option<usize>,
    /// The step that made each call.
    calls: HashMap<EventId, usize>,
    used: Charge,
}

/// What a rewind undid is in no step. The totals are all that the session has spent, with its threads and side work.
pub async fn trajectory(session: &SessionHandle) -> Result<Value> {
    let stored = session.stored().await?;
    let undone: Undone = session.fold(stored.length).await?.undone();
    let mut threads = vec![Thread::new(session.id().primary_thread(), stored.session.agent)];
    let mut indexes = HashMap::from([(threads[0].id, 0)]);
    let mut helpers = HashMap::new();
    let read = |entry: Entry| {
        let Some(&index) = indexes.get(&entry.thread_id).filter(|_| !undone.contains(entry.position)) else {
            return;
        };
        if let Event::ThreadCreated { thread, raw, .. } = &entry.event {
            indexes.insert(thread.session_thread_id, threads.len());
            threads.push(Thread::new(thread.session_thread_id, raw.agent.clone()));
            helpers.extend(raw.call.map(|call| (call, thread.session_thread_id)));
        }
        threads[index].read(&entry, &helpers);
    };
    session.store().scan(session.id(), 0..stored.length, read).await?;
    threads[0].used = Charge { tokens: stored.summary.spend.tokens, cost: stored.summary.spend.cost };
    let mut documents = threads.into_iter().map(|thread| thread.into_document(session));
    let mut root =
        documents.next().flatten().ok_or(HistoryError::NothingTo("export: it has had no message"))?;
    let others = Vec::from_iter(documents.flatten());
    if !others.is_empty() {
        root["subagent_trajectories"] = others.into();
    }
    Ok(root)
}

impl Thread {
    fn new(id: ThreadId, agent: Agent) -> Self {
        Self {
            id,
            agent,
            steps: Vec::new(),
            tools: Vec::new(),
            reply: None,
            calls: HashMap::new(),
            used: Charge::default(),
        }
    }

    /// `helpers` has the thread that each `subagent` call started.
    fn read(&mut self, entry: &Entry, helpers: &HashMap<EventId, ThreadId>) {
        self.used += entry.event.charge().unwrap_or_default();
        let step = |source, message: &str| json!({ "timestamp": entry.processed_at, "source": source, "message": message });
        match &entry.event {
            Event::UserMessage { content, .. } | Event::ThreadMessageReceived { content, .. } => {
                self.steps.push(step("user", &text(content)));
            }
            Event::UserDefineOutcome(outcome) => {
                let rubric =
                    if let Rubric::Text { content } = &outcome.rubric { content.as_str() } else { "" };
                self.steps.push(step("user", &format!("{}\n\n{rubric}", outcome.description)));
            }
            Event::SystemMessage { content } => self.steps.push(step("system", &text(content))),
            Event::ModelTold(telling) => self.steps.push(step("system", &telling.text)),
            Event::WorkflowEnded { raw: Some(report), .. } => self.steps.push(step("system", report)),
            Event::OutcomeEvaluationEnd { evaluation, .. } => {
                self.steps.push(step("system", &evaluation.explanation))
            }
            Event::ContextEdited { edit: Edit::Drop { note, .. } | Edit::Condense { note, .. } } => {
                self.steps.push(step("system", note));
            }
            Event::PromptFramed(frame) => {
                let paragraphs = Vec::from_iter(frame.instructions.iter().map(|it| it.text.as_str()));
                // The log has the first message before the first prompt.
                let index = if self.reply.is_none() { 0 } else { self.steps.len() };
                if !paragraphs.is_empty() {
                    self.steps.insert(index, step("system", &paragraphs.join("\n\n")));
                }
                self.tools.clone_from(&frame.tools);
            }
            Event::ModelRequestStart { raw } => {
                self.reply = Some(self.steps.len());
                let mut reply = step("agent", "");
                reply["model_name"] = json!(raw.model);
                self.steps.push(reply);
            }
            event if let Some((call, output)) = event.as_result() => {
                let Some(&index) = self.calls.get(&call) else { return };
                let mut result = json!({ "source_call_id": call, "content": text(&output.content) });
                if output.is_error {
                    result["extra"] = json!({ "is_error": true });
                }
                if let Some(thread) = helpers.get(&call) {
                    result["subagent_trajectory_ref"] = json!([{ "trajectory_id": thread }]);
                }
                push(&mut self.steps[index]["observation"]["results"], result);
            }
            _ => self.add_to_reply(entry),
        }
    }

    fn add_to_reply(&mut self, entry: &Entry) {
        let Some(index) = self.reply else { return };
        let reply = &mut self.steps[index];
        match &entry.event {
            Event::AgentMessage { content } => append(&mut reply["message"], &text(content)),
            Event::AgentThinking { raw } => append(&mut reply["reasoning_content"], &raw.text),
            Event::ModelRequestEnd { model_usage: usage, raw, .. } => {
                reply["metrics"] = json!({
                    "prompt_tokens": usage.prompt_tokens(),
                    "completion_tokens": usage.output_tokens,
                    "cached_tokens": usage.cache_read_input_tokens,
                    "cost_usd": raw.cost.dollars(),
                });
                if let Some(failure) = &raw.failure {
                    reply["extra"] = json!({ "error": failure.message });
                }
            }
            event if let Some(ToolUse { name, input, raw, .. }) = event.as_tool_use() => {
                let name = raw.called_as.as_ref().unwrap_or(name);
                let mut call = json!({ "tool_call_id": entry.id, "function_name": name, "arguments": input });
                if raw.script.is_some() {
                    call["extra"] = json!({ "by_script": true });
                }
                push(&mut reply["tool_calls"], call);
                self.calls.insert(entry.id, index);
            }
            _ => {}
        }
    }

    /// `None` without a step, which the format does not allow.
    fn into_document(mut self, session: &SessionHandle) -> Option<Value> {
        (1..).zip(&mut self.steps).for_each(|(number, step): (u64, _)| step["step_id"] = number.into());
        let tools = self.tools.iter().map(|ToolSpec { name, description, input_schema, .. }| {
            json!({
                "type": "function",
                "function": { "name": name, "description": description, "parameters": input_schema },
            })
        });
        let Charge { tokens, cost } = self.used;
        let count = self.steps.len();
        let mut document = json!({
            "schema_version": "ATIF-v1.8",
            "session_id": session.id(),
            "trajectory_id": self.id,
            "agent": {
                "name": "reinsman",
                "version": env!("CARGO_PKG_VERSION"),
                "model_name": self.agent.model.id,
                "tool_definitions": Vec::from_iter(tools),
                "extra": { "name": self.agent.name },
            },
            "final_metrics": {
                "total_prompt_tokens": tokens.prompt_tokens(),
                "total_completion_tokens": tokens.output_tokens,
                "total_cached_tokens": tokens.cache_read_input_tokens,
                "total_cost_usd": cost.dollars(),
                "total_steps": count,
            },
        });
        document["steps"] = self.steps.into();
        (count > 0).then_some(document)
    }
}

/// The format keeps media in files beside the document, and this is one document. So they are only named.
fn text(content: &[Block]) -> String {
    let each = content.iter().map(|block| match block {
        Block::Text { text } | Block::Document { source: Source::Text { data: text, .. }, .. } => {
            text.clone()
        }
        Block::SearchResult { source, title, content, .. } => {
            format!("{title} ({source})\n{}", text(content))
        }
        Block::Image { .. } => "[an image]".into(),
        _ => "[a document]".into(),
    });
    Vec::from_iter(each).join("\n")
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = vec![item].into(),
    }
}

fn append(field: &mut Value, more: &str) {
    match field {
        Value::String(text) if !text.is_empty() => text.extend(["\n", more]),
        _ => *field = more.into(),
    }
}
