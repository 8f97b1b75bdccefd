//! The fold: a session's state as a function of its log, and of nothing else.

mod call;
mod file_location;
mod files;
mod hooks;
mod named;
mod news;
mod outcomes;
mod outside;
mod sandboxes;
mod script;
mod thread;
mod told;
mod urls;
mod view;
mod workflows;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reinsman_protocol::{
    Charge, Entry, Event, EventId, Layer, Permission, Place, RetryStatus, Session, SessionError,
    SessionUpdate, Spend, Status, StopReason, Summary, ThreadDetail, ThreadId, Timestamp, ToolSpec, Undone,
    WorkflowRunId,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    call::{CallStage, OpenCall, Target},
    hooks::{NewMessage, NewResult, RunningHook},
    outside::Outside,
    script::Script,
    thread::{Loop, Parent, Reported, Thread},
    told::Head,
    view::{Item, Origin, View, plain_text},
    workflows::{Run, RunStatus, Start},
};

pub use self::file_location::FileLocation;
use self::{
    files::{FileState, Sign},
    named::Named,
    outcomes::Outcomes,
    sandboxes::Sandboxes,
    urls::ShownUrls,
};
use crate::{surroundings::sees_project, text::digest, toolbox, transcript};

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub session: Arc<Session>,
    pub length: u64,
    pub last_at: Timestamp,
    pub status: Status,
    /// A thread has gone idle since the session last said so.
    pub owes_idle: bool,
    pub spend: Spend,
    pub running_since: Option<Timestamp>,
    /// What has been used since the user's last message.
    pub turn: Tally,
    /// The primary one comes first.
    pub threads: Vec<Thread>,
    /// The runs that have not ended.
    pub workflows: Vec<Run>,
    pub sandboxes: Sandboxes,
    pub files: FileState,
    pub file_location: FileLocation,
    pub outcomes: Outcomes,
    /// Noted only while an agent of the session has `url_sources`.
    pub urls: ShownUrls,
    pub named: Named,
    /// The digests of the warnings that the user has had from parts.
    pub warned: BTreeSet<String>,
    /// The position of each rewind, and the one that it went to.
    pub rewinds: Vec<(u64, u64)>,
    pub mcp: BTreeMap<String, Listing>,
    /// By tool, for all threads together, without the denied ones.
    pub calls_made: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub replies: u64,
    pub used: Charge,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub tools: Vec<ToolSpec>,
    /// Whether the server has been asked in this run.
    pub is_fresh: bool,
    /// Roughly the bytes that `tools` take in a request.
    pub weight: u64,
}

impl State {
    pub(crate) fn new(first: &Entry) -> Option<Self> {
        let Event::SessionCreated { session } = &first.event else { return None };
        Some(Self {
            threads: vec![Thread::new(session.id.primary_thread(), session.agent.clone(), None)],
            session: Arc::new((**session).clone()),
            length: 1,
            last_at: first.processed_at,
            status: Status::Idle,
            owes_idle: false,
            spend: Spend::default(),
            running_since: None,
            turn: Tally::default(),
            workflows: Vec::new(),
            sandboxes: Sandboxes::default(),
            files: FileState::default(),
            file_location: FileLocation::default(),
            outcomes: Outcomes::default(),
            urls: ShownUrls::default(),
            named: Named::default(),
            warned: BTreeSet::new(),
            rewinds: Vec::new(),
            mcp: BTreeMap::new(),
            calls_made: BTreeMap::new(),
        })
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        let answered = entry.event.as_result().and_then(|(call, _)| self.call(call));
        let changes = answered.is_some_and(|(by, call)| call.has_started() && call.changes_files(&by.agent));
        let changes = changes || matches!(entry.event, Event::HookEnded(_));
        let is_users = matches!(self.session.place, Place::Directory(_));
        let sign = match &entry.event {
            _ if changes => Sign::Change,
            Event::OutsideEnded { .. } => Sign::Change,
            Event::SessionRunning if self.status == Status::Idle => Sign::RunStarts,
            Event::ThreadIdle { stop, .. }
                if is_users
                    && entry.thread_id == self.primary().id
                    && !stop.stop_reason.is_pause()
                    && self.runs_at_work() == 0 =>
            {
                Sign::TurnEnds
            }
            // The turn lasts as long as a workflow does, whose agents still need the sandbox.
            Event::WorkflowIdle { .. }
                if is_users && self.runs_at_work() == 1 && self.primary().has_ended_turn() =>
            {
                Sign::TurnEnds
            }
            _ => Sign::None,
        };
        self.files.apply(entry, sign);
        if changes {
            self.file_location.changed_at(entry.position);
        }
        if self.session.agent.with_team().any(|agent| agent.url_sources().is_some()) {
            let mut urls = std::mem::take(&mut self.urls);
            let answered = entry.event.as_result().and_then(|(call, _)| self.call(call));
            urls.apply(&entry.event, answered.map(|(_, call)| call));
            self.urls = urls;
        }
        if entry.thread_id == self.primary().id {
            self.outcomes.apply(entry);
            self.named.note_message(&entry.event);
        }
        if let Some(call) = entry.event.as_tool_use()
            && self.thread(entry.thread_id).is_some_and(|by| sees_project(&by.agent, &self.session.place))
        {
            self.named.note_call(entry.thread_id, call);
        }
        self.apply_to_workflows(entry);
        self.sandboxes.apply(&entry.event);
        self.spend.count(&entry.event);
        self.turn.used += entry.event.charge().unwrap_or_default();
        match &entry.event {
            event if event.starts_turn() => self.turn = Tally::default(),
            Event::Rewound(rewind) => {
                self.spend = rewind.spend;
                self.running_since = None;
                self.threads.iter_mut().for_each(|thread| thread.halt_at_once(StopReason::EndTurn));
            }
            Event::UserStopWorkflows => self.threads[0].halt_at_once(StopReason::EndTurn),
            Event::TurnAbandoned => {
                self.threads.iter_mut().for_each(|thread| thread.halt_at_once(StopReason::RetriesExhausted));
            }
            Event::UserInterrupt { session_thread_id: named } => {
                let threads = self.threads.iter_mut();
                threads.filter(|thread| thread.is_reached_by(*named)).for_each(Thread::interrupt);
            }
            Event::ModelRequestEnd { raw, .. } => self.turn.replies += u64::from(raw.finish.is_some()),
            Event::SessionError { error: SessionError { fault, retry_status: RetryStatus::Retrying } }
                if fault.layer == Layer::Harness =>
            {
                self.warned.insert(digest(&fault.message));
            }
            Event::SessionRunning => self.set_status(Status::Running, entry.processed_at),
            Event::SessionRescheduled => self.set_status(Status::Rescheduling, entry.processed_at),
            Event::SessionIdle(_) => {
                self.set_status(Status::Idle, entry.processed_at);
                self.owes_idle = false;
                self.mcp.values_mut().for_each(|listing| listing.is_fresh = false);
            }
            Event::ThreadIdle { .. } => self.owes_idle = true,
            Event::ThreadCreated { thread, workflow_run_id, raw } => {
                self.spawn(entry, thread.session_thread_id, *workflow_run_id, raw)
            }
            Event::ThreadTerminated(ended) => {
                self.threads.retain(|thread| thread.id != ended.session_thread_id || thread.parent.is_none());
            }
            event
                if let Some(call) = event.as_tool_use()
                    && call.evaluated_permission != Permission::Deny =>
            {
                *self.calls_made.entry(call.judged_name().to_owned()).or_default() += 1;
            }

            Event::Recovered => {
                // The time for which no brain ran is not active time.
                self.set_status(self.status, self.last_at);
                self.running_since = self.running_since.map(|_| entry.processed_at);
                self.threads.iter_mut().flat_map(|thread| &mut thread.calls).for_each(OpenCall::orphan);
                let hooks = self.threads.iter_mut().flat_map(|thread| &mut thread.hooks.running);
                hooks.for_each(|hook| hook.is_orphaned = true);
            }
            Event::McpListed { server, tools } => {
                let listing = self.mcp.entry(server.clone()).or_default();
                listing.is_fresh = true;
                if let Some(tools) = tools {
                    listing.tools = tools.clone();
                    listing.weight = toolbox::weight(tools);
                    self.threads.iter_mut().for_each(Thread::forget_toolbox);
                }
            }
            _ => {}
        }
        if let Some(thread) = self.threads.iter_mut().rfind(|thread| thread.id == entry.thread_id) {
            thread.apply(entry);
        }
        self.skip(entry);
    }

    /// Folds only what no rewind undoes: the session's definition, where its files are, and the log's own shape.
    pub(crate) fn skip(&mut self, entry: &Entry) {
        match &entry.event {
            Event::SessionUpdated(update) => self.update(update),
            Event::ResourcesChanged { resources } => {
                Arc::make_mut(&mut self.session).resources.clone_from(resources);
                // Provisioning is what brings the mounts up to date.
                self.sandboxes.forget_main();
            }
            _ => self.rewinds.extend(entry.as_rewind()),
        }
        self.file_location.apply(entry);
        self.length = entry.position + 1;
        self.last_at = entry.processed_at;
    }

    fn spawn(&mut self, entry: &Entry, id: ThreadId, run: Option<WorkflowRunId>, detail: &ThreadDetail) {
        let Some(parent) = self.thread(entry.thread_id) else { return };
        let link = Parent { thread: parent.id, call: detail.call, run };
        let mut child = Thread::new(id, detail.agent.clone(), Some(link));
        child.system_messages.clone_from(&parent.system_messages);
        if let Some(shared) = transcript::shared(&parent.view, detail.context) {
            child.view.add(Item::note(entry.position, shared));
        }
        self.threads.push(child);
    }

    fn set_status(&mut self, status: Status, at: Timestamp) {
        self.spend = self.spend_at(at);
        self.running_since = (status == Status::Running).then_some(at);
        self.status = status;
    }

    fn update(&mut self, update: &SessionUpdate) {
        let SessionUpdate { agent, budget, title, metadata } = update.clone();
        let session = Arc::make_mut(&mut self.session);
        if let Some(agent) = agent {
            self.threads[0].reconfigure(agent.clone());
            session.agent = agent;
            self.mcp.clear();
        }
        session.budget = budget.unwrap_or(session.budget);
        session.title = title.unwrap_or(session.title.take());
        session.metadata = metadata.unwrap_or(std::mem::take(&mut session.metadata));
    }

    /// The spend with the time of the present run counted in.
    pub(crate) fn spend_at(&self, now: Timestamp) -> Spend {
        let running = self.running_since.map(|since| now.since(since)).unwrap_or_default();
        Spend { active: self.spend.active + running, ..self.spend }
    }

    /// The position that a snapshot must cover before any call may change files again.
    pub(crate) fn snapshot_due(&self) -> Option<u64> {
        self.files
            .unsaved
            .filter(|_| self.session.agent.harness.snapshots && self.session.self_hosted.is_none())
    }

    pub(crate) fn undone(&self) -> Undone {
        Undone::as_of(self.length, &self.rewinds)
    }

    pub(crate) fn primary(&self) -> &Thread {
        &self.threads[0]
    }

    pub(crate) fn thread(&self, id: ThreadId) -> Option<&Thread> {
        self.threads.iter().rfind(|thread| thread.id == id)
    }

    /// A call that has no result yet, and its thread.
    pub(crate) fn call(&self, id: EventId) -> Option<(&Thread, &OpenCall)> {
        self.threads.iter().find_map(|thread| {
            thread.calls.iter().find(|call| call.id == id && !call.is_done()).map(|call| (thread, call))
        })
    }

    /// A hook that is running, and its thread.
    pub(crate) fn hook(&self, id: EventId) -> Option<(&Thread, &RunningHook)> {
        self.threads.iter().find_map(|thread| {
            thread.hooks.running.as_ref().filter(|hook| hook.id == id).map(|hook| (thread, hook))
        })
    }

    pub(crate) fn summary(&self) -> Summary {
        let calls =
            self.threads.iter().flat_map(|thread| thread.calls.iter().map(|call| call.awaited(thread.id)));
        Summary {
            status: self.status,
            spend: self.spend,
            running_since: self.running_since,
            awaited: calls.flatten().collect(),
            outcomes: self.outcomes.all.clone(),
            home: self.file_location.home(),
            has_open_workflows: !self.workflows.is_empty(),
        }
    }
}
