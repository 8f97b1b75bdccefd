//! `retrieve_context`: reading back from the log what has left the view.

use std::{fmt::Write, ops::Range};

use regex::{Regex, RegexBuilder};
use reinsman_protocol::{Entry, Event, EventId, ScriptAnswer, ThreadId, ToolOutput, Undone};
use serde::Deserialize;

use crate::{
    state::{Thread, plain_text},
    text::abridged,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    position: Option<u64>,
    from: Option<u64>,
    to: Option<u64>,
    reference: Option<String>,
    pattern: Option<String>,
    #[serde(default)]
    offset: usize,
}

/// A search of one thread's log. The runtime feeds it the entries of [`range`](Self::range) in order.
#[derive(Clone, Debug)]
pub struct Retrieval {
    thread: ThreadId,
    range: Range<u64>,
    undone: Undone,
    /// The positions that hooks have kept from the model.
    withheld: Vec<u64>,
    reference: Option<String>,
    /// The referenced call, once seen, so that its result is shown too.
    referenced: Option<EventId>,
    /// The scripts of the workflows seen. Their agents' answers are nowhere else in this thread.
    workflows: Vec<EventId>,
    pattern: Option<Regex>,
    /// The bytes of findings to pass over, which an earlier call has shown.
    offset: usize,
    max_bytes: usize,
    found: String,
}

impl PartialEq for Retrieval {
    // A call's retrieval is always made from the same input, so the call alone tells two tasks apart.
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Retrieval {
    pub(crate) fn new(
        query: Query,
        thread: &Thread,
        undone: Undone,
        before: u64,
        max_bytes: usize,
    ) -> Result<Self, String> {
        let build = |pattern: String| RegexBuilder::new(&pattern).size_limit(1 << 20).build();
        let pattern = query.pattern.map(build).transpose().map_err(|error| format!("pattern: {error}"))?;
        let range = match query.position {
            Some(position) => position..position.saturating_add(1),
            None => query.from.unwrap_or(0)..query.to.unwrap_or(before),
        };
        let range = range.start..range.end.min(before);
        let reference = query.reference;
        let offset = query.offset;
        Ok(Self {
            thread: thread.id,
            range,
            undone,
            withheld: thread.hooks.withheld.clone(),
            reference,
            referenced: None,
            workflows: Vec::new(),
            pattern,
            offset,
            max_bytes,
            found: String::new(),
        })
    }

    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub fn is_full(&self) -> bool {
        self.found.len() > self.offset.saturating_add(self.max_bytes)
    }

    pub fn read(&mut self, entry: &Entry) {
        if entry.thread_id != self.thread
            || self.undone.contains(entry.position)
            || self.withheld.contains(&entry.position)
            || self.is_full()
            || !self.is_referenced(entry)
        {
            return;
        }
        match &entry.event {
            Event::WorkflowCreated(run) => self.workflows.push(run.workflow_run_id.script()),
            Event::ScriptStepped(step) if self.workflows.contains(&step.script) => {
                for ScriptAnswer { number, result } in &step.answers {
                    if let Ok(Some(answer)) = result {
                        self.add(&format!("answer of agent {number}"), entry.position, answer);
                    }
                }
            }
            _ => {}
        }
        describe(&entry.event).into_iter().for_each(|(kind, text)| self.add(kind, entry.position, &text));
    }

    fn add(&mut self, kind: &str, position: u64, text: &str) {
        match &self.pattern {
            None => drop(writeln!(self.found, "[{kind} at position {position}]\n{text}")),
            Some(pattern) => {
                for (index, line) in text.lines().enumerate().filter(|(_, line)| pattern.is_match(line)) {
                    let line = abridged(line, 400);
                    writeln!(self.found, "{kind} at position {position}, line {}: {line}", index + 1).ok();
                }
            }
        }
    }

    fn is_referenced(&mut self, entry: &Entry) -> bool {
        let Some(reference) = &self.reference else { return true };
        let is_named = entry.id.to_string() == *reference
            || entry.event.as_tool_use().is_some_and(|call| call.raw.provider_id == *reference);
        if is_named {
            self.referenced = Some(entry.id);
        }
        is_named || entry.event.as_result().is_some_and(|(call, _)| self.referenced == Some(call))
    }

    pub fn finish(self) -> ToolOutput {
        let start = self.found.floor_char_boundary(self.offset);
        let end = self.found.floor_char_boundary(start + self.max_bytes);
        match &self.found[start..end] {
            "" => ToolOutput::text("Nothing in the log matches."),
            page if end == self.found.len() => ToolOutput::text(page),
            page => ToolOutput::text(format!("{page}\n[There is more: repeat this call with offset {end}.]")),
        }
    }
}

fn describe(event: &Event) -> Option<(&'static str, String)> {
    Some(match event {
        Event::ThreadMessageReceived { content, from_agent_name: Some(_), .. } => {
            ("another agent", plain_text(content))
        }
        Event::UserMessage { content, .. } | Event::ThreadMessageReceived { content, .. } => {
            ("user", plain_text(content))
        }
        Event::AgentMessage { content } => ("agent", plain_text(content)),
        Event::ScriptStepped(step) => {
            ("result", step.made.end.clone()?.ok().filter(|text| !text.is_empty())?)
        }
        _ if let Some(call) = event.as_tool_use() => {
            ("call", format!("{} {}", call.name, serde_json::json!(call.input)))
        }
        _ if let Some((_, output)) = event.as_result() => ("result", plain_text(&output.content)),
        _ => return None,
    })
}
