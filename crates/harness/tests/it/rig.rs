//! A session with no I/O: a scripted model, a pretend sandbox, and a clock that jumps.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use reinsman_harness::{Effect, Graded, Harness, Host, Question, Surroundings, Task, TaskResult};
use reinsman_protocol::*;
use serde_json::{Value, json};

use crate::{hook_outputs, prefix::assert_grows, validity::assert_valid};

pub(crate) type Script = Box<dyn FnMut(&Prompt) -> Result<Reply, ModelError>>;

type Companion = Box<dyn FnMut(&Question) -> Result<String, String>>;

pub(crate) struct Rig {
    pub harness: Harness,
    pub log: Vec<Entry>,
    pub queue: Vec<Input>,
    pub now: Timestamp,
    pub model: Script,
    pub companion: Companion,
    /// What a sandbox call with this input prints.
    pub tool: Box<dyn FnMut(&Object) -> String>,
    pub surroundings: Surroundings,
    pub mcp_tools: Vec<ToolSpec>,
    pub hand: HandId,
    /// The last request, and the model that each went to.
    pub prompt: Prompt,
    pub models: Vec<String>,
    pub questions: Vec<Question>,
    /// The calls and hooks that reached the sandbox or an MCP server.
    pub executed: Vec<EventId>,
    pub remembered: Vec<String>,
    /// Each thread's last request, and the length of the log then.
    asked: HashMap<ThreadId, (Prompt, usize)>,
}

struct Machine;

impl Host for Machine {
    fn check_model(&self, _: &str) -> Result<(), ModelError> {
        Ok(())
    }

    fn facts(&self, model: &str) -> ModelFacts {
        ModelFacts {
            window_tokens: if model == "vast" { 1_000_000 } else { 200_000 },
            adds_tools: model == "vast",
            priced: true,
            companion: "small".into(),
            ..ModelFacts::default()
        }
    }

    fn can_search(&self, _: &str, _: &reinsman_protocol::Place) -> bool {
        false
    }

    fn workdir(&self, _: &Session) -> String {
        "/workspace".into()
    }
}

/// An agent with the built-in tools and this `harness` object.
pub(crate) fn agent(harness: Value) -> Agent {
    Agent { harness: serde_json::from_value(harness).unwrap(), ..Agent::new("agent", "large") }
}

pub(crate) fn with_custom_tool(mut agent: Agent) -> Agent {
    let tool = json!({ "type": "custom", "name": "weather", "description": "d", "input_schema": { "type": "object" } });
    agent.tools.push(serde_json::from_value(tool).unwrap());
    agent
}

pub(crate) fn with_mcp_server(mut agent: Agent) -> Agent {
    agent.mcp_servers.push(McpServer::Url { name: "kb".into(), url: "https://kb.example/mcp".into() });
    let toolset =
        McpToolset { mcp_server_name: "kb".into(), default_config: Access::default(), configs: Vec::new() };
    agent.tools.push(Tool::Mcp(toolset));
    agent
}

pub(crate) fn mcp_tool(name: &str, description: &str) -> ToolSpec {
    ToolSpec::new(name, description, Object::new())
}

impl Rig {
    pub(crate) fn new(
        agent: Agent,
        model: impl FnMut(&Prompt) -> Result<Reply, ModelError> + 'static,
    ) -> Self {
        Self::of(Session::new(agent, Place::Environment(EnvironmentId::from_bits(1))), model)
    }

    pub(crate) fn of(
        mut session: Session,
        model: impl FnMut(&Prompt) -> Result<Reply, ModelError> + 'static,
    ) -> Self {
        session.id = SessionId::from_bits(1);
        let first = Entry {
            position: 0,
            id: EventId::from_bits(0),
            thread_id: session.id.primary_thread(),
            processed_at: Timestamp::from_micros(1_800_000_000_000_000),
            event: Event::SessionCreated { session: Box::new(session) },
        };
        Self::woken(vec![first], Box::new(model))
    }

    /// A new brain on a stored log.
    pub(crate) fn woken(log: Vec<Entry>, model: Script) -> Self {
        Self::woken_at(log.len(), log, model)
    }

    /// The same, by way of a checkpoint of the log's first `length` entries if there are more.
    pub(crate) fn woken_at(length: usize, log: Vec<Entry>, model: Script) -> Self {
        let now = log[log.len() - 1].processed_at;
        let new = || Harness::new(&log[0], Arc::new(Machine), log.len() as u64).unwrap();
        let mut harness = new();
        let undone = Undone::as_of(u64::MAX, &Vec::from_iter(log.iter().filter_map(Entry::as_rewind)));
        for entry in &log[1..] {
            if entry.position == length as u64 {
                let checkpoint = std::mem::replace(&mut harness, new()).checkpoint(1).unwrap();
                assert!(harness.resume(&checkpoint));
            }
            if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
        }
        if harness.summary().status != Status::Idle {
            harness.recover(now);
        }
        Self {
            harness,
            log,
            queue: Vec::new(),
            now,
            model,
            companion: Box::new(|_| Ok("NONE".into())),
            tool: Box::new(|input| format!("ran {}", json!(input))),
            surroundings: Surroundings::default(),
            mcp_tools: vec![mcp_tool("docs.search", "Search the docs")],
            hand: HandId::from_bits(1),
            prompt: Prompt::default(),
            models: Vec::new(),
            questions: Vec::new(),
            executed: Vec::new(),
            remembered: Vec::new(),
            asked: HashMap::new(),
        }
    }

    /// Kills the brain, and wakes another on what the log holds once it has been through JSON.
    pub(crate) fn restart(&mut self) {
        let json = self.log.iter().map(|entry| serde_json::to_string(entry).unwrap());
        let stored = Vec::from_iter(json.map(|json| Entry::from_stored(&json).unwrap()));
        self.harness = Self::woken(stored, Box::new(|_| unreachable!())).harness;
    }

    pub(crate) fn send(&mut self, mut event: Event) -> Result<(), Refusal> {
        // No id is random, so that two runs from one seed can be compared.
        let used = self.log.iter().map(|entry| entry.id).chain(self.queue.iter().map(|input| input.id));
        let used = HashSet::<u128>::from_iter(used.map(|id| id.bits()));
        let bits = (0..=u128::MAX).find(|bits| !used.contains(bits)).unwrap();
        if let Event::UserDefineOutcome(outcome) = &mut event {
            outcome.outcome_id = OutcomeId::from_bits(bits);
        }
        let input = Input { id: EventId::from_bits(bits), event };
        self.harness.summary().admits(
            self.harness.session().budget,
            &self.queue,
            std::slice::from_ref(&input),
        )?;
        self.queue.push(input);
        Ok(())
    }

    /// Sends a message and runs until the session is idle.
    pub(crate) fn turn(&mut self, text: &str) -> StopReason {
        self.then(message(text))
    }

    pub(crate) fn then(&mut self, event: Event) -> StopReason {
        self.send(event).unwrap();
        self.run()
    }

    pub(crate) fn run(&mut self) -> StopReason {
        self.run_until(|_| false);
        let stop = self.log.iter().rev().find_map(|entry| match &entry.event {
            Event::SessionIdle(stop) => Some(stop.stop_reason.clone()),
            _ => None,
        });
        stop.unwrap()
    }

    /// Performs tasks until one that `is_it` is asked for, and returns all that are asked for then.
    pub(crate) fn run_until(&mut self, is_it: impl Fn(&Task) -> bool) -> Vec<Task> {
        for _ in 0..100_000 {
            let tasks = self.advance();
            if tasks.is_empty() || tasks.iter().any(&is_it) {
                return tasks;
            }
            self.perform(&tasks[0]);
        }
        panic!("the session never ends");
    }

    pub(crate) fn advance(&mut self) -> Vec<Task> {
        self.now = self.now + Duration::from_millis(1);
        self.harness.set_queue(self.queue.clone());
        let (entries, tasks) = self.harness.advance(self.now);
        for entry in entries {
            assert_eq!(entry.position, self.log.len() as u64);
            self.queue.retain(|input| input.id != entry.id);
            self.log.push((*entry).clone());
        }
        if tasks.is_empty() {
            assert_eq!(
                (self.harness.summary().status, self.queue.len()),
                (Status::Idle, 0),
                "{:?}",
                self.kinds()
            );
        }
        tasks
    }

    pub(crate) fn perform(&mut self, task: &Task) {
        let called = |call, output| TaskResult::Called { call, output, used: None };
        let outcome = match self.harness.effect(task, self.now) {
            Effect::Reply { thread, request, model, prompt, .. } => {
                assert_valid(&prompt);
                if let Some((earlier, length)) = self.asked.insert(thread, (prompt.clone(), self.log.len())) {
                    assert_grows(&earlier, &prompt, thread, self.log[length..].iter());
                }
                self.models.push(model);
                self.prompt = prompt;
                TaskResult::Replied { thread, request, reply: (self.model)(&self.prompt) }
            }
            Effect::Aside { thread, question, .. } => {
                let (answer, (usage, cost)) = ((self.companion)(&question), Default::default());
                self.questions.push(question.clone());
                let aside = Aside { purpose: question.purpose, model: question.model, answer, usage, cost };
                TaskResult::Answered { thread, aside }
            }
            Effect::Execute { call, hand, .. } if hand != self.hand => {
                TaskResult::HandLost { call, hand, sent: false }
            }
            Effect::Execute { call, input, .. } | Effect::Mcp { call, input, .. } => {
                self.executed.push(call);
                called(call, ToolOutput::text((self.tool)(&input)))
            }
            Effect::Hook { id, run, .. } if run.hand != self.hand => {
                TaskResult::HandLost { call: id, hand: run.hand, sent: false }
            }
            Effect::Hook { id, .. } => {
                self.executed.push(id);
                TaskResult::HookEnded {
                    id,
                    output: hook_outputs::random(&mut fastrand::Rng::with_seed(id.bits() as u64)),
                }
            }
            Effect::Interrupt { call, .. } => {
                TaskResult::Interrupted { call, printed: Some("so far\n".into()) }
            }
            Effect::Web { call, .. } => called(call, ToolOutput::text("a page")),
            Effect::ListTools { server } => {
                TaskResult::Listed { server: server.name().into(), tools: Ok(self.mcp_tools.clone()) }
            }
            Effect::Provision { name } => {
                TaskResult::Provisioned { name, hand: Ok(self.hand), errors: Vec::new() }
            }
            Effect::Settle => TaskResult::Settled { errors: Vec::new() },
            Effect::Survey(_) => TaskResult::Surveyed(self.surroundings.clone()),
            Effect::Retrieve { call, mut retrieval } => {
                let range = retrieval.range();
                let entries = self.log.iter().filter(|entry| range.contains(&entry.position));
                entries.for_each(|entry| retrieval.read(entry));
                called(call, retrieval.finish())
            }
            Effect::Remember { thread, notes } => {
                self.remembered.extend(notes.clone());
                TaskResult::Remembered { thread, notes: Ok(notes) }
            }
            Effect::Snapshot { covers, .. } => TaskResult::Snapshotted {
                by_others: None,
                covers,
                files: Ok(Files::from_iter([("", covers)])),
            },
            Effect::Restore { .. } => TaskResult::Restored { error: None },
            Effect::Grade(grading) => {
                let verdict =
                    grading.answer.map(|answer| (answer == "done", format!("{answer} will not do")));
                TaskResult::Graded(Graded {
                    verdict: verdict.ok_or("no answer".into()),
                    ..Graded::failed("")
                })
            }
            Effect::Receive { .. } => unreachable!("the rig has no outside harness"),
            Effect::Script(_) => unreachable!("the rig has no script engine"),
            Effect::Sleep { until } => {
                self.now = self.now.max(until);
                TaskResult::Slept
            }
        };
        self.harness.complete(outcome, self.now);
    }

    /// The types of the events that a client lists.
    pub(crate) fn kinds(&self) -> Vec<&'static str> {
        let listed = self.log.iter().filter(|entry| entry.is_listed(self.harness.session().id));
        listed.map(|entry| entry.event.kind()).collect()
    }

    pub(crate) fn count(&self, kind: &str) -> usize {
        self.log.iter().filter(|entry| entry.event.kind() == kind).count()
    }

    /// The text of each result of any thread, with `error: ` before those that are errors.
    pub(crate) fn results(&self) -> Vec<String> {
        let outputs = self.log.iter().filter_map(|entry| entry.event.as_result());
        outputs
            .map(|(_, output)| {
                if output.is_error { "error: " } else { "" }.to_owned() + &text_of(&output.content)
            })
            .collect()
    }

    pub(crate) fn errors(&self) -> Vec<&str> {
        let errors = self.log.iter().filter_map(|entry| match &entry.event {
            Event::SessionError { error } => Some(error.fault.message.as_str()),
            _ => None,
        });
        errors.collect()
    }

    pub(crate) fn awaited(&self) -> Vec<EventId> {
        self.harness.summary().awaited.iter().map(|awaited| awaited.call).collect()
    }
}

pub(crate) fn message(text: &str) -> Event {
    Event::message_of(vec![Block::text(text)])
}

pub(crate) fn outcome(max_iterations: u32) -> Event {
    let (description, rubric) = ("A report".into(), Rubric::Text { content: "It is ranked".into() });
    Event::UserDefineOutcome(OutcomeDefinition {
        outcome_id: OutcomeId::random(),
        description,
        rubric,
        max_iterations,
    })
}

pub(crate) fn interrupt() -> Event {
    Event::UserInterrupt { session_thread_id: None }
}

pub(crate) fn confirm(tool_use_id: EventId, result: Decision) -> Event {
    Event::UserToolConfirmation { tool_use_id, result, deny_message: None }
}

pub(crate) fn custom_result(custom_tool_use_id: EventId) -> Event {
    Event::UserCustomToolResult { custom_tool_use_id, output: ToolOutput::text("minus four") }
}

pub(crate) fn call(name: &str, input: Value) -> ReplyPart {
    let input = serde_json::from_value(input).unwrap();
    ReplyPart::Call(Call::new("call_0", name, input))
}

pub(crate) fn bash(command: &str) -> ReplyPart {
    call("bash", json!({ "command": command }))
}

pub(crate) fn reply(parts: impl Into<Vec<ReplyPart>>) -> Result<Reply, ModelError> {
    Ok(Reply::new(parts.into()))
}

pub(crate) fn say(text: &str) -> Result<Reply, ModelError> {
    reply([ReplyPart::Text(text.into())])
}

pub(crate) fn fault(kind: ModelErrorKind) -> Result<Reply, ModelError> {
    Err(ModelError::new(kind, "a scripted fault"))
}

/// Answers with these in turn, and then with "done".
pub(crate) fn in_turn<const N: usize>(
    replies: [Result<Reply, ModelError>; N],
) -> impl FnMut(&Prompt) -> Result<Reply, ModelError> {
    let mut replies = replies.into_iter();
    move |_| replies.next().unwrap_or_else(|| say("done"))
}

/// The conversation of a prompt, to search in.
pub(crate) fn shown(prompt: &Prompt) -> String {
    prompt.messages.iter().map(|message| format!("{:?}\n", message.body)).collect()
}

/// The texts of the harness's own messages.
pub(crate) fn notices(prompt: &Prompt) -> Vec<String> {
    let text = |message: &Arc<Message>| match &message.body {
        Body::User(content) if message.notice.is_some() => Some(text_of(content)),
        _ => None,
    };
    prompt.messages.iter().filter_map(text).collect()
}

pub(crate) fn tools(prompt: &Prompt) -> Vec<&str> {
    prompt.tools.iter().map(|tool| tool.name.as_str()).collect()
}

/// How many replies the conversation holds.
pub(crate) fn step(prompt: &Prompt) -> usize {
    prompt.messages.iter().filter(|message| matches!(message.body, Body::Assistant(_))).count()
}
