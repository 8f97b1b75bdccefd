//! The brain, as pure functions: fold the log into state, and decide the next step from that state.
//!
//! Nothing here does I/O or reads a clock. The runtime logs what [`Harness::advance`] decides, keeps
//! the [`Task`]s that it asks for running, and brings back their [`TaskResult`]s. Since tasks are read off
//! the state, a new harness asks for the same ones after a crash, and an interrupt cancels them just
//! by changing the state.

mod arguments;
mod check;
mod checkpoint;
mod decide;
mod effect;
mod extras;
mod host;
mod incidents;
mod outside;
mod part;
mod parts;
mod prompt;
mod record;
mod retrieval;
mod rewind;
mod state;
mod surroundings;
mod tell;
mod text;
mod tool_list;
mod toolbox;
mod transcript;

use std::{collections::HashMap, sync::Arc};

use reinsman_protocol::{
    Charge, Entry, Event, EventId, Input, MAIN_ENVIRONMENT, Reply, Resource, Session, SessionUpdate, Status,
    Summary, ThreadId, Timestamp, UnbilledUsage,
};

pub use self::{
    check::{InvalidAgent, check, unpriced_model},
    decide::backoff,
    effect::{Effect, Graded, Grading, Question, Task, TaskResult, WebRequest},
    host::{ContextView, Host, Ruling, ViewMessage},
    outside::{Opening, OutsideAnswer, OutsideMessage, Received, Runner},
    retrieval::Retrieval,
    state::FileLocation,
    surroundings::{
        Confinement, GitState, InstructionFile, OpenDoors, Scope, SkillCard, Starter, Surroundings, Wanted,
    },
};
use self::{
    decide::{Draft, Step, decide},
    outside::LastMessage,
    state::State,
    surroundings::Survey,
};

/// One live session: its folded log, and what has reached it but is not in the log yet.
pub struct Harness {
    state: State,
    inbox: Inbox,
    host: Arc<dyn Host>,
    random: fastrand::Rng,
    unsaved: Vec<Arc<Entry>>,
    /// The length of the log at its last checkpoint.
    checkpointed: u64,
}

#[derive(Default)]
struct Inbox {
    queue: Vec<Input>,
    /// Replies, by request, whose calls are still being judged.
    replies: HashMap<EventId, Reply>,
    surroundings: Surroundings,
    survey: Survey,
    /// The resources that the main sandbox is being provisioned with, while it is.
    provisioning: Option<Vec<Resource>>,
    outside: LastMessage,
    /// What each thread's running tasks have used so far.
    unbilled: HashMap<ThreadId, Unbilled>,
}

#[derive(Clone, Copy, Default)]
struct Unbilled {
    own: UnbilledUsage,
    /// A grader is a session, which keeps its own count through a crash.
    evaluation: Charge,
}

impl Harness {
    /// Starts folding a log; `None` unless `first` is the entry that creates a session.
    pub fn new(first: &Entry, host: Arc<dyn Host>, seed: u64) -> Option<Self> {
        let state = State::new(first)?;
        let random = fastrand::Rng::with_seed(seed);
        Some(Self { state, inbox: Inbox::default(), host, random, unsaved: Vec::new(), checkpointed: 0 })
    }

    /// Folds the next entry of the stored log.
    pub fn replay(&mut self, entry: &Entry) {
        self.state.apply(entry);
    }

    /// Takes over a session that is not idle, closing whatever died with the brain before.
    pub fn recover(&mut self, now: Timestamp) {
        self.log(record::recovery(&self.state), now);
    }

    /// Tells the harness of all the inputs that are queued. What `advance` has returned must be saved.
    pub fn set_queue(&mut self, queue: Vec<Input>) {
        self.inbox.queue = queue;
    }

    /// The same for those after the first [`queue_length`](Self::queue_length).
    pub fn extend_queue(&mut self, more: Vec<Input>) {
        self.inbox.queue.extend(more);
    }

    pub fn queue_length(&self) -> usize {
        self.inbox.queue.len()
    }

    /// Tells the harness what the running tasks have used so far, which it logs if it cuts them short.
    pub fn set_charges<'a>(&mut self, charges: impl IntoIterator<Item = (&'a Task, Charge)>) {
        let unbilled = &mut self.inbox.unbilled;
        unbilled.clear();
        for (task, charge) in charges {
            match task {
                Task::Reply { thread, .. } => unbilled.entry(*thread).or_default().own.request += charge,
                Task::Aside { thread, .. } => unbilled.entry(*thread).or_default().own.side_work += charge,
                Task::Call(call) if let Some((thread, _)) = self.state.call(*call) => {
                    unbilled.entry(thread.id).or_default().own.side_work += charge;
                }
                Task::Grade { .. } => {
                    unbilled.entry(self.state.primary().id).or_default().evaluation += charge
                }
                _ => {}
            }
        }
    }

    /// Logs those charges, so that they count after a crash too. Says whether any was worth an entry.
    pub fn log_charges(&mut self, now: Timestamp) -> bool {
        let length = self.length();
        self.log(record::usage_reports(self.world(now)), now);
        self.length() > length
    }

    /// Records how a task ended.
    pub fn complete(&mut self, result: TaskResult, now: Timestamp) {
        match result {
            TaskResult::Replied { request, reply: Ok(reply), .. } => {
                drop(self.inbox.replies.insert(request, reply))
            }
            TaskResult::Received(received) => self.inbox.outside = LastMessage::of(received),
            TaskResult::Surveyed(found) => {
                self.inbox.survey.finish(&self.state, &mut self.inbox.surroundings, found)
            }
            // They changed meanwhile, so it is done again.
            TaskResult::Provisioned { name, .. }
                if name == MAIN_ENVIRONMENT
                    && self
                        .inbox
                        .provisioning
                        .take()
                        .is_some_and(|then| then != self.state.session.resources) => {}
            result => {
                let lacks_sandbox = matches!(&result, TaskResult::Provisioned { name, hand: Err(_), .. } if name == MAIN_ENVIRONMENT);
                self.log(record::task_result(self.world(now), result), now);
                self.inbox.survey.lacks_sandbox |= lacks_sandbox;
            }
        }
    }

    /// Decides all that can be decided now. Returns the entries to append, and the tasks that should be
    /// running once they are on disk. With no task left, the session is idle.
    pub fn advance(&mut self, now: Timestamp) -> (Vec<Arc<Entry>>, Vec<Task>) {
        loop {
            match decide(self.world(now)) {
                Step::Log(drafts) => self.log(drafts, now),
                // A snapshot alone is not worth a write to disk while the model is still replying.
                Step::Wait(tasks) if self.can_put_off_saving(&tasks) => return (Vec::new(), tasks),
                Step::Wait(tasks) => {
                    self.inbox.survey.track(&self.state, tasks.contains(&Task::Survey));
                    let resources = self.inbox.provisioning.take();
                    self.inbox.provisioning = tasks
                        .iter()
                        .any(Task::provisions_main)
                        .then(|| resources.unwrap_or_else(|| self.state.session.resources.clone()));
                    return (std::mem::take(&mut self.unsaved), tasks);
                }
            }
        }
    }

    /// All that is needed to perform a task that the last [`advance`](Self::advance) returned.
    pub fn effect(&self, task: &Task, now: Timestamp) -> Effect {
        effect::of(self.world(now), task)
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.state.session
    }

    /// The number of entries in the log, those not saved yet included.
    pub fn length(&self) -> u64 {
        self.state.length
    }

    pub fn summary(&self) -> Summary {
        self.state.summary()
    }

    pub fn is_running(&self) -> bool {
        self.state.status != Status::Idle
    }

    /// Logs a change to the session's definition, and takes no step.
    pub fn redefine(&mut self, update: SessionUpdate, now: Timestamp) -> Vec<Arc<Entry>> {
        let event = Event::SessionUpdated(Box::new(update));
        self.log(vec![Draft { id: None, thread: self.state.primary().id, event }], now);
        std::mem::take(&mut self.unsaved)
    }

    /// The calls and hooks that have been handed to a sandbox and have no result yet.
    pub fn calls_in_sandbox(&self) -> Vec<EventId> {
        let calls = self.state.threads.iter().flat_map(|thread| &thread.calls);
        let hooks = self.state.threads.iter().flat_map(|thread| &thread.hooks.running).map(|hook| hook.id);
        calls.filter(|call| call.hand().is_some()).map(|call| call.id).chain(hooks).collect()
    }

    /// For ending work that an earlier brain began.
    fn recall_charges(&mut self) {
        for thread in &self.state.threads {
            self.inbox.unbilled.entry(thread.id).or_default().own = thread.unbilled;
        }
    }

    fn can_put_off_saving(&self, tasks: &[Task]) -> bool {
        !self.host.is_clustered()
            && matches!(tasks, [Task::Reply { .. }])
            && self.unsaved.iter().all(|entry| matches!(entry.event, Event::SnapshotTaken { .. }))
    }

    fn world(&self, now: Timestamp) -> decide::World<'_> {
        decide::World {
            state: &self.state,
            queue: &self.inbox.queue,
            inbox: &self.inbox,
            host: &*self.host,
            now,
        }
    }

    fn log(&mut self, drafts: Vec<Draft>, now: Timestamp) {
        for Draft { id, thread, event } in drafts {
            // The time comes first in an id, as in a version 7 UUID.
            let fresh = ((now.micros() / 1000) as u128) << 80 | self.random.u128(..1 << 80);
            let id = id.unwrap_or(EventId::from_bits(fresh));
            self.inbox.queue.retain(|input| input.id != id);
            let mut reply = None;
            match &event {
                Event::ModelRequestEnd { model_request_start_id: request, .. } => {
                    reply = self.inbox.replies.remove(request);
                }
                Event::AsideStopped { .. } => {
                    self.inbox.unbilled.entry(thread).or_default().own.side_work = Charge::default();
                }
                event if event.starts_turn() => self.inbox.survey.is_fresh = false,
                // A repository that was just cloned may bring skills and notes.
                Event::SandboxReady { .. } => {
                    self.inbox.survey.is_fresh &= self.state.session.resources.is_empty()
                }
                _ => {}
            }
            let processed_at = now.following(self.state.last_at);
            let entry = Entry { position: self.state.length, id, thread_id: thread, processed_at, event };
            self.state.apply(&entry);
            self.inbox.outside.follow(&entry, self.state.primary(), reply);
            self.unsaved.push(Arc::new(entry));
        }
    }
}
