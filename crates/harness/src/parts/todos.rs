//! A plan that the model keeps. It is shown with each change, and again once that has left the view.

use reinsman_protocol::{Agent, Edit, Entry, Event, Nudge, Subject, Todo, TodoStatus, ToolOutput, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    decide::Next,
    part::{At, Part},
    state::OpenCall,
    tell,
    toolbox::tool_spec,
};

pub(super) const TOOL: &str = "todo_write";
const MAX_BYTES: usize = 8_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Todos {
    list: Vec<Todo>,
    /// Where the model was last shown the list.
    shown_at: u64,
    has_left_view: bool,
}

#[derive(Deserialize)]
struct Input {
    todos: Vec<Todo>,
}

impl Part for Todos {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.todos
    }

    fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::TodosWritten { todos } => self.list.clone_from(todos),
            Event::ModelTold(told) if told.about == (Subject::Nudge { cause: Nudge::Todos }) => {}
            Event::ContextEdited { edit: Edit::Drop { before, .. } | Edit::Condense { before, .. } } => {
                return self.has_left_view |= self.shown_at < *before;
            }
            _ => return,
        }
        self.shown_at = entry.position;
        self.has_left_view = false;
    }

    fn tools(&self, _: At<'_>) -> Vec<ToolSpec> {
        let status = json!({ "type": "string", "enum": ["pending", "in_progress", "completed"] });
        let todo = json!({
            "type": "object",
            "properties": { "content": { "type": "string" }, "status": status },
            "required": ["content", "status"],
        });
        let description = "Replaces your list of things to do. For tasks of several steps.";
        vec![tool_spec(TOOL, description, json!({ "todos": { "type": "array", "items": todo } }), &["todos"])]
    }

    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        (call.tool.name == TOOL).then(|| {
            at.with_input(call, |Input { todos }| match render(&todos) {
                list if list.len() > MAX_BYTES => Err(format!("the list may take at most {MAX_BYTES} bytes")),
                list => {
                    let output = ToolOutput::text(format!("Saved.\n{list}"));
                    Ok(at.answer(call, [Event::TodosWritten { todos }], output))
                }
            })
        })
    }

    fn before_model(&self, at: At<'_>) -> Option<Next> {
        let is_due = self.has_left_view && self.list.iter().any(|todo| todo.status != TodoStatus::Completed);
        is_due
            .then(|| at.log([tell::nudge(Nudge::Todos, &format!("Your todo list:\n{}", render(&self.list)))]))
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
