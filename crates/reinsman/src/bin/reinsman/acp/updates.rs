//! A turn's events, as an editor is told of them.

use std::{collections::HashMap, fs, mem, path::PathBuf};

use agent_client_protocol::v1::schema::*;
use reinsman::{Agent, Approval, Call, Event, Subject, internal::directory};
use reinsman_protocol::{Action, Builtin};

use crate::calls;

const TITLE_WIDTH: usize = 200;

/// A larger file that is replaced is shown as if it were new.
const MAX_OLD_BYTES: u64 = 1 << 20;

pub(super) struct Updates {
    directory: PathBuf,
    /// Otherwise the events are past ones, and the files have changed since.
    is_live: bool,
    /// What the editor has of the message that is being written.
    shown: String,
    /// The calls that have no result yet, and whether each is shown as a change.
    open: HashMap<String, bool>,
}

impl Updates {
    pub(super) fn new(agent: &Agent) -> Self {
        Self {
            directory: directory(agent).unwrap_or_default(),
            is_live: false,
            shown: String::new(),
            open: HashMap::new(),
        }
    }

    pub(super) fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    pub(super) fn of(&mut self, event: Event) -> Option<SessionUpdate> {
        match event {
            Event::Text(text) => {
                self.shown += &text;
                say(text)
            }
            // An editor cannot take back a preview that was started again.
            Event::Message(whole) => match whole.strip_prefix(&mem::take(&mut self.shown)) {
                Some(rest) => say(rest.into()),
                None => say(format!("\n\n{whole}")),
            },
            Event::Logged(event) if !self.is_live && event["type"] == "user.message" => {
                let texts = event["content"].as_array()?.iter().filter_map(|block| block["text"].as_str());
                Some(SessionUpdate::UserMessageChunk(ContentChunk::new(String::from_iter(texts).into())))
            }
            Event::Warning(warning) => {
                self.shown.clear();
                say(format!("\n\nWarning: {warning}\n\n"))
            }
            Event::Call(call) if calls::name(&call) == "todo_write" => {
                (!call.by_subagent).then(|| plan(&call))?
            }
            Event::Call(call) => {
                let shown = self.call(&call).status(ToolCallStatus::InProgress);
                self.open.insert(call.id, !shown.content.is_empty());
                Some(SessionUpdate::ToolCall(shown))
            }
            Event::Result { call_id, text, is_error, .. } => {
                let keeps_diff = self.open.remove(&call_id)? && !is_error;
                let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
                let content = (!keeps_diff).then(|| vec![fenced(&text).into()]);
                let fields = ToolCallUpdateFields::new()
                    .status(status)
                    .content(content)
                    .raw_output(serde_json::Value::from(text));
                Some(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(call_id, fields)))
            }
            _ => None,
        }
    }

    pub(super) fn question(&self, approval: &Approval) -> ToolCallUpdate {
        let shown = match approval.subject() {
            Subject::Call { call, reason, .. } => {
                let mut shown = self.call(call);
                // The title is cut short, and whoever approves must see all.
                if shown.content.is_empty() {
                    let lines = calls::in_full(call).into_iter().map(|(_, line)| line + "\n");
                    shown.content.push(fenced(&String::from_iter(lines)).into());
                }
                shown.content.push(reason.as_str().into());
                shown
            }
            Subject::Host(host) => {
                ToolCall::new(format!("host {host}"), format!("Reach {host}")).kind(ToolKind::Fetch)
            }
            other => ToolCall::new("question", format!("{other:?}")),
        };
        shown.status(ToolCallStatus::Pending).into()
    }

    fn call(&self, call: &Call) -> ToolCall {
        let text = |key| call.input[key].as_str();
        let kind = match Builtin::named(&calls::name(call)).map(Builtin::action) {
            Some(Action::ReadsFile) => ToolKind::Read,
            Some(Action::WritesFile) => ToolKind::Edit,
            Some(Action::ListsFiles | Action::SearchesFiles) => ToolKind::Search,
            Some(Action::RunsCommand) => ToolKind::Execute,
            Some(Action::FetchesPage | Action::SearchesWeb) => ToolKind::Fetch,
            None => ToolKind::Other,
        };
        let path = text("file_path").filter(|_| call.server.is_none()).map(|path| self.directory.join(path));
        let diff = path.as_ref().filter(|_| kind == ToolKind::Edit).and_then(|path| match text("content") {
            Some(new) => {
                let is_small = self.is_live
                    && fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() <= MAX_OLD_BYTES);
                let old = is_small.then(|| fs::read_to_string(path).ok()).flatten();
                Some(Diff::new(path, new).old_text(old.filter(|old| old != new)))
            }
            None => Some(Diff::new(path, text("new_string")?).old_text(text("old_string")?)),
        });
        ToolCall::new(call.id.clone(), calls::headline(call, TITLE_WIDTH))
            .kind(kind)
            .content(Vec::from_iter(diff.map(ToolCallContent::from)))
            .locations(Vec::from_iter(path.map(ToolCallLocation::new)))
            .raw_input(call.input.clone())
    }
}

fn say(text: String) -> Option<SessionUpdate> {
    (!text.is_empty()).then(|| SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())))
}

fn plan(call: &Call) -> Option<SessionUpdate> {
    let entry = |todo: &serde_json::Value| {
        let status = serde_json::from_value(todo["status"].clone()).ok()?;
        Some(PlanEntry::new(todo["content"].as_str()?, PlanEntryPriority::Medium, status))
    };
    Some(SessionUpdate::Plan(Plan::new(
        call.input["todos"].as_array()?.iter().map(entry).collect::<Option<_>>()?,
    )))
}

/// Editors draw text as Markdown, so a tool's goes between more backticks than it holds in a row.
fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
