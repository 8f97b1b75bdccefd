//! A plan that the model keeps, shown to it at each step.

use reinsman_protocol::{Agent, Entry, Event, Todo, TodoStatus, ToolOutput, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    builtin::tool_spec,
    decide::Next,
    part::{At, Part},
    state::OpenCall,
};

pub(super) const TOOL: &str = "todo_write";
const MAX_BYTES: usize = 8_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Todos(Vec<Todo>);

#[derive(Deserialize)]
struct Input {
    todos: Vec<Todo>,
}

impl Part for Todos {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.todos
    }

    fn observe(&mut self, entry: &Entry) {
        if let Event::TodosWritten { todos } = &entry.event {
            self.0.clone_from(todos);
        }
    }

    fn tools(&self, _: At<'_>) -> Vec<ToolSpec> {
        let status = json!({ "type": "string", "enum": ["pending", "in_progress", "completed"] });
        let todo = json!({
            "type": "object",
            "properties": { "content": { "type": "string" }, "status": status },
            "required": ["content", "status"],
        });
        let description =
            "Replaces your list of things to do, which you see at each step. For tasks of several steps.";
        vec![tool_spec(TOOL, description, json!({ "todos": { "type": "array", "items": todo } }), &["todos"])]
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        (call.tool.name == TOOL).then(|| {
            at.with_input(call, |Input { todos }| match render(&todos).len() {
                ..=MAX_BYTES => {
                    Ok(at.answer(call, [Event::TodosWritten { todos }], ToolOutput::text("Saved.")))
                }
                _ => Err(format!("the list may take at most {MAX_BYTES} bytes")),
            })
        })
    }

    fn reminder(&self, _: At<'_>) -> Option<String> {
        let is_open = self.0.iter().any(|todo| todo.status != TodoStatus::Completed);
        is_open.then(|| format!("Your todo list:\n{}", render(&self.0)))
    }
}

fn render(todos: &[Todo]) -> String {
    let line = |todo: &Todo| match todo.status {
        TodoStatus::Pending => format!("[ ] {}", todo.content),
        TodoStatus::InProgress => format!("[in progress] {}", todo.content),
        TodoStatus::Completed => format!("[x] {}", todo.content),
    };
    todos.iter().map(line).collect::<Vec<_>>().join("\n")
}
