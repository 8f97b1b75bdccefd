//! What one running session has begun and not ended. It pairs each end in the log with its start.

use std::collections::HashMap;

use reinsman_protocol::{
    Aside, Block, Entry, Event, EventId, Permission, Purpose, Session, StopReason, ThreadId, Timestamp,
    ToolOutput, ToolUse, text_of,
};

use crate::work::{Chat, Contents, Tool, Turn, What, Work, clipped, failure_name, stop_name};

pub(crate) struct Activity {
    primary: ThreadId,
    agent: String,
    since: Timestamp,
    with_content: bool,
    /// It began with a takeover, so nobody has reported the calls that are under way.
    is_recovered: bool,
    threads: HashMap<ThreadId, Run>,
    calls: HashMap<EventId, Open<Tool>>,
}

struct Run {
    turn: Open<Turn>,
    request: Option<Open<Chat>>,
    last_entry_at: Timestamp,
}

struct Open<T> {
    id: u128,
    parent: Option<u128>,
    thread: ThreadId,
    start: Timestamp,
    what: T,
}

impl<T> Open<T> {
    fn begin(entry: &Entry, parent: Option<u128>, what: T) -> Self {
        Self { id: entry.id.bits(), parent, thread: entry.thread_id, start: entry.processed_at, what }
    }

    fn end(self, end: Timestamp, error: Option<&'static str>, kind: fn(T) -> What) -> Work {
        let Self { id, parent, thread, start, what } = self;
        Work { id, parent, thread, start, end, error, what: kind(what) }
    }
}

impl Activity {
    pub(crate) fn new(session: &Session, first: &Entry, with_content: bool) -> Self {
        Self {
            primary: session.id.primary_thread(),
            agent: session.agent.name.clone(),
            since: first.processed_at,
            with_content,
            is_recovered: matches!(first.event, Event::Recovered),
            threads: HashMap::new(),
            calls: HashMap::new(),
        }
    }

    pub(crate) fn observe(&mut self, entry: &Entry, mut ended: impl FnMut(Work)) {
        let now = entry.processed_at;
        match &entry.event {
            Event::Recovered => _ = self.run(entry),
            Event::ThreadRunning(thread) => self.run(entry).turn.what.agent.clone_from(&thread.agent_name),
            Event::ThreadIdle { thread, stop } => {
                if let Some(Run { mut turn, .. }) = self.threads.remove(&entry.thread_id) {
                    turn.what.agent.clone_from(&thread.agent_name);
                    turn.what.stop = stop_name(&stop.stop_reason);
                    let error = (stop.stop_reason == StopReason::RetriesExhausted).then_some(turn.what.stop);
                    ended(turn.end(now, error, What::Turn));
                }
            }
            Event::SessionIdle(_) => {
                for (_, mut call) in self.calls.drain() {
                    call.what.is_waiting = true;
                    ended(call.end(now, None, What::Tool));
                }
            }
            Event::ModelRequestStart { raw } => {
                let run = self.run(entry);
                let chat = Chat { model: raw.model.clone(), ..Chat::default() };
                run.request = Some(Open::begin(entry, Some(run.turn.id), chat));
            }
            Event::ModelRequestEnd { is_error, model_usage, raw, .. } => {
                let run = self.threads.get_mut(&entry.thread_id);
                // One that began before a crash still counts for what it had used.
                let earlier = || Open::begin(entry, None, Chat { model: "other".into(), ..Chat::default() });
                let request = run.and_then(|run| run.request.take());
                let Some(mut request) = request.or_else(|| (model_usage.total_tokens() > 0).then(earlier))
                else {
                    return;
                };
                let chat = &mut request.what;
                chat.usage = *model_usage;
                chat.cost = raw.cost;
                chat.finish = raw.finish;
                chat.response_id.clone_from(&raw.provider_id);
                let failure = raw.failure.as_ref().map_or("abandoned", |failure| failure_name(failure.kind));
                ended(request.end(now, is_error.then_some(failure), What::Chat));
            }
            // It comes in the middle of side work, whose start is that of the entry before.
            Event::UsageReported(_) => return,
            Event::AsideAnswered(aside) => ended(self.side_work(entry, aside)),
            Event::ToolStarted { call, .. } => {
                let open = self.take_call(entry, *call);
                self.calls.insert(*call, Open { start: now, ..open });
            }
            event if let Some(tool) = event.as_tool_use() => self.announce(entry, tool),
            event if let Some((call, output)) = event.as_result() => ended(self.finish(entry, call, output)),
            _ if self.with_content => self.note_content(entry),
            _ => {}
        }
        if let Some(run) = self.threads.get_mut(&entry.thread_id) {
            run.last_entry_at = now;
        }
    }

    /// The turns that will never be seen to end.
    pub(crate) fn abandon(self, now: Timestamp) -> impl Iterator<Item = Work> {
        self.threads.into_values().map(move |Run { mut turn, .. }| {
            turn.what.stop = "abandoned";
            turn.end(now, None, What::Turn)
        })
    }

    /// The run of the entry's thread, which begins here if its start was not seen.
    fn run(&mut self, entry: &Entry) -> &mut Run {
        self.threads.entry(entry.thread_id).or_insert_with(|| {
            let is_subagent = entry.thread_id != self.primary;
            // A thread's id has the bits of the call that made it, so this holds across pauses and crashes.
            let parent = is_subagent.then(|| entry.thread_id.bits());
            let agent = if is_subagent { String::new() } else { self.agent.clone() };
            let turn = Open::begin(entry, parent, Turn { agent, is_subagent, ..Turn::default() });
            // The entry may begin a request or a call too, whose id is its own.
            Run { turn: Open { id: !turn.id, ..turn }, request: None, last_entry_at: entry.processed_at }
        })
    }

    fn turn_of(&self, entry: &Entry) -> Option<u128> {
        self.threads.get(&entry.thread_id).map(|run| run.turn.id)
    }

    /// The log has only the answer. It was asked for just after the thread's entry before.
    fn side_work(&mut self, entry: &Entry, aside: &Aside) -> Work {
        let purpose = Some(match aside.purpose {
            Purpose::Judge { .. } => "judge",
            Purpose::Summary { .. } => "summary",
            Purpose::Distil => "memory",
        });
        let Aside { usage, cost, .. } = *aside;
        let mut chat = Chat { model: aside.model.clone(), purpose, usage, cost, ..Chat::default() };
        if let (true, Ok(answer)) = (self.with_content, &aside.answer) {
            chat.output.add_text(&[Block::text(answer)]);
        }
        let run = self.run(entry);
        let open = Open { start: run.last_entry_at, ..Open::begin(entry, Some(run.turn.id), chat) };
        open.end(entry.processed_at, aside.answer.is_err().then_some("other"), What::Chat)
    }

    fn announce(&mut self, entry: &Entry, tool: &ToolUse) {
        let with_content = self.with_content;
        if let Some(Open { what: chat, .. }) = &mut self.run(entry).request {
            chat.has_calls = true;
            if with_content {
                chat.output.add_call(entry.id, &tool.name, &tool.input);
            }
        }
        // Only our own tools' names are few enough to be labels, and a denied call may name anything.
        let class = match &entry.event {
            _ if tool.evaluated_permission == Permission::Deny => "denied",
            Event::AgentMcpToolUse(_) => "mcp",
            Event::AgentCustomToolUse(_) => "custom",
            _ => &tool.name,
        };
        let arguments = with_content.then(|| clipped(&serde_json::json!(tool.input).to_string()).to_owned());
        let name = Some(tool.name[..tool.name.floor_char_boundary(256)].to_owned());
        let tool = Tool { name, class: class.to_owned(), arguments, ..unknown_tool(entry.id) };
        self.calls.insert(entry.id, Open::begin(entry, self.turn_of(entry), tool));
    }

    fn finish(&mut self, entry: &Entry, call: EventId, output: &ToolOutput) -> Work {
        let mut open = self.take_call(entry, call);
        open.what.result = self.with_content.then(|| clipped(&text_of(&output.content)).to_owned());
        open.end(entry.processed_at, output.is_error.then_some("tool_error"), What::Tool)
    }

    fn take_call(&mut self, entry: &Entry, call: EventId) -> Open<Tool> {
        self.calls.remove(&call).unwrap_or_else(|| {
            let open = Open::begin(entry, self.turn_of(entry), unknown_tool(call));
            // After a pause the call's own id is taken, by the span that waited.
            if self.is_recovered { Open { id: call.bits(), start: self.since, ..open } } else { open }
        })
    }

    fn note_content(&mut self, entry: &Entry) {
        let Some(Run { turn, request, .. }) = self.threads.get_mut(&entry.thread_id) else { return };
        match (&entry.event, request) {
            (Event::UserMessage { content, .. } | Event::ThreadMessageReceived { content, .. }, _) => {
                turn.what.input.add_text(content);
            }
            (Event::AgentMessage { content }, Some(request)) => {
                request.what.output.add_text(content);
                turn.what.output = Contents::default();
                turn.what.output.add_text(content);
            }
            _ => {}
        }
    }
}

fn unknown_tool(call: EventId) -> Tool {
    Tool { call, name: None, class: "resumed".into(), is_waiting: false, arguments: None, result: None }
}
