//! Acts for one session: hands each effect to the module that performs it.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use reinsman_connectors::McpClient;
use reinsman_harness::{
    Effect, FileLocation, Graded, Host, Opening, OutsideAnswer, OutsideMessage, Received, Retrieval,
    TaskResult,
};
use reinsman_history::latest_files;
use reinsman_outside::Setup;
use reinsman_protocol::{
    Builtin, Entry, Event, EventId, Fault, Files, HandId, MAIN_ENVIRONMENT, McpServer, Move, Place, Session,
    Timestamp, ToolOutput, Unrestored,
};
use reinsman_runtime::{Performer, Previews};
use reinsman_sandbox::{CallOptions, Hand};
use reinsman_snapshot::{Look, Touches};
use reinsman_store::{Lease, TenantName};
use tokio::sync::OnceCell;

use super::{Live, arrival::can_move, network::CachedGate, work::Work};
use crate::lock;

pub(super) struct SessionPerformer {
    pub live: Arc<Live>,
    pub lease: Lease,
    pub tenant: OnceCell<TenantName>,
    /// By name. They are held while the session runs, which keeps their sandboxes from being released.
    pub hands: Mutex<BTreeMap<String, Hand>>,
    /// Stands for the owner's own sandbox. It is new for each lease, so a call begun under another finds it gone.
    pub own_hand: HandId,
    pub gate: CachedGate,
    /// Remote MCP servers, by URL.
    pub remote_servers: Mutex<HashMap<String, McpClient>>,
    /// The turn of the outside harness that it last heard.
    pub outside: Mutex<Option<EventId>>,
    pub work: Work,
    #[cfg(feature = "scripts")]
    pub scripts: reinsman_script::Scripts,
    /// The last snapshot, which the next is shared as a change to.
    shared: Mutex<Option<Files>>,
}

impl SessionPerformer {
    pub(super) fn new(live: Arc<Live>, lease: Lease) -> Self {
        let touches =
            live.services.sandboxes.touches_of(lease.session).filter(|_| live.owner.sandbox.is_none());
        Self {
            live,
            lease,
            tenant: OnceCell::new(),
            hands: Mutex::default(),
            own_hand: HandId::random(),
            gate: CachedGate::default(),
            remote_servers: Mutex::default(),
            outside: Mutex::default(),
            work: Work::new(touches.map(Touches::new)),
            #[cfg(feature = "scripts")]
            scripts: Default::default(),
            shared: Mutex::default(),
        }
    }

    pub(super) fn hands(&self) -> Vec<Hand> {
        lock(&self.hands).values().cloned().collect()
    }

    pub(super) fn main_hand(&self) -> Option<Hand> {
        lock(&self.hands).get(MAIN_ENVIRONMENT).cloned()
    }

    /// Runs a call that may change files.
    async fn at_work(
        &self,
        session: &Session,
        call: EventId,
        run: impl Future<Output = TaskResult>,
    ) -> TaskResult {
        match Box::pin(self.work.begin(&self.live.services, session, self.main_hand())).await {
            Ok(_call) => run.await,
            Err(why) => {
                TaskResult::Called { call, output: ToolOutput::error(format!("sandbox: {why}")), used: None }
            }
        }
    }

    /// In a cluster it counts as taken once every node can reach it.
    async fn snapshot(&self, session: &Session, is_last: bool) -> io::Result<(Files, Option<Files>)> {
        let services = &self.live.services;
        let look = if is_last { Look::Thorough } else { Look::Quick };
        if is_last && self.live.owner.has_one_turn {
            // What a job wrote after this snapshot would pass for the user's.
            let _call = self.work.begin(services, session, self.main_hand()).await?;
            lock(&self.hands).clear();
            services.sandboxes.close(session.id).await;
        }
        let (files, by_others) = match Work::is_recorded(session) {
            true => self.work.snapshot(services, session, self.main_hand(), look).await?,
            false => (self.live.take_snapshot(session, look).await?, None),
        };
        let store = services.snapshot_store();
        if let Some(packs) = store.shared_packs().filter(|_| can_move(session)) {
            let mut earlier = lock(&self.shared).clone();
            if earlier.as_ref() != Some(&files) {
                if earlier.is_none() {
                    let latest =
                        latest_files(&*services.store, session.id).await.map_err(io::Error::other)?;
                    earlier = latest.map(|(files, _)| files);
                }
                packs.share(session.id, &files, earlier.as_ref()).await.map_err(io::Error::other)?;
                *lock(&self.shared) = Some(files.clone());
            }
        }
        store.keep_within_budget().await;
        Ok((files, by_others))
    }

    async fn receive(
        &self,
        session: &Session,
        turn: EventId,
        opening: Option<Box<Opening>>,
        answer: Option<(EventId, OutsideAnswer)>,
    ) -> Arc<Received> {
        let hand = self.main_hand();
        // Its calls run once they are answered. If they cannot be recorded, the next snapshot says why.
        let _call = match answer {
            Some(_) => self.work.begin(&self.live.services, session, hand.clone()).await.ok(),
            None => None,
        };
        let own = self.live.owner.harness.clone();
        let setup = Setup { session, hand, workdir: self.live.workdir(session), own };
        *lock(&self.outside) = Some(turn);
        let received = self.live.outside_harnesses.receive(setup, turn, opening, answer).await;
        // These bring results, and none is logged while its files could be lost with the sandbox.
        let hand = self.main_hand();
        if let (Some(hand), OutsideMessage::Step(_) | OutsideMessage::Result(..) | OutsideMessage::Done) =
            (hand, &received.message)
            && let Err(error) = hand.pull_work().await
        {
            tracing::warn!("the files of {} were not copied from its sandbox: {error}", session.id);
        }
        received
    }

    async fn retrieve(&self, mut retrieval: Retrieval) -> ToolOutput {
        const PAGE: u64 = 256;
        let range = retrieval.range();
        for from in range.clone().step_by(PAGE as usize) {
            match self.live.services.store.slice(self.lease.session, from, range.end.min(from + PAGE)).await {
                Ok(entries) => entries.iter().for_each(|entry| retrieval.read(entry)),
                Err(error) => return ToolOutput::error(error.to_string()),
            }
            if retrieval.is_full() {
                break;
            }
        }
        retrieval.finish()
    }
}

#[async_trait]
impl Performer for SessionPerformer {
    async fn perform(&self, session: &Session, effect: Effect, mut previews: Previews) -> TaskResult {
        let called = |call, output| TaskResult::Called { call, output, used: None };
        let meter = previews.meter.clone();
        // The rarer effects are boxed, so that a session that waits on a model holds no room for them.
        match effect {
            Effect::Reply { thread, request, model, prompt, is_shown } => {
                let reply = self
                    .reply(session, &model, &prompt, &meter, &mut |delta| {
                        if is_shown {
                            previews.show(thread, request, delta)
                        }
                    })
                    .await;
                TaskResult::Replied { thread, request, reply }
            }
            Effect::Aside { thread, question, retry } => TaskResult::Answered {
                thread,
                aside: Box::pin(self.answer(session, question, retry, &meter)).await,
            },
            Effect::Execute { call, thread, hand, tool, input, shown_bytes } => {
                let shared_since =
                    matches!(session.place, Place::Directory(_)).then(|| session.created_at.micros());
                let run =
                    self.execute(call, thread, hand, tool, &input, CallOptions { shown_bytes, shared_since });
                // Only a person at this machine is shown a running command.
                let is_shown = tool == Builtin::Bash && matches!(session.place, Place::Directory(_));
                let run = async {
                    tokio::select! {
                        biased;
                        result = run => result,
                        never = self.show_output(call, hand, &previews), if is_shown => match never {},
                    }
                };
                if tool.changes_files() { self.at_work(session, call, run).await } else { run.await }
            }
            Effect::Hook { id, thread, run } => Box::pin(self.run_hook(session, id, thread, &run)).await,
            Effect::Interrupt { call, hand } => {
                TaskResult::Interrupted { call, printed: Box::pin(self.interrupt(call, hand)).await }
            }
            Effect::Web { call, request } => {
                let (output, used) = Box::pin(self.use_web(session, request, &meter)).await;
                TaskResult::Called { call, output, used: Some(used) }
            }
            Effect::Mcp { call, server, tool, input } => {
                let run =
                    Box::pin(async { called(call, self.call_mcp(session, &server, &tool, &input).await) });
                if matches!(server, McpServer::Local { .. }) {
                    self.at_work(session, call, run).await
                } else {
                    run.await
                }
            }
            Effect::ListTools { server } => {
                let tools = Box::pin(self.list_tools(session, &server)).await;
                TaskResult::Listed { server: server.name().to_owned(), tools }
            }
            Effect::Receive { turn, opening, answer } => {
                TaskResult::Received(Box::pin(self.receive(session, turn, opening, answer)).await)
            }
            Effect::Provision { name } => Box::pin(self.provision(session, name)).await,
            Effect::Settle => TaskResult::Settled { errors: Box::pin(self.settle(session)).await },
            Effect::Survey(wanted) => {
                Box::pin(self.inquire(session)).await;
                TaskResult::Surveyed(Box::pin(self.survey(session, wanted)).await)
            }
            Effect::Retrieve { call, retrieval } => called(call, self.retrieve(*retrieval).await),
            Effect::Remember { thread, notes } => {
                // Notes on work go when the work is undone. A talk alone is not worth a look at the whole directory.
                let _call = match self.work.has_begun() {
                    true => {
                        Box::pin(self.work.begin(&self.live.services, session, self.main_hand())).await.ok()
                    }
                    false => None,
                };
                let saved = Box::pin(self.remember(session, notes.clone())).await;
                let saved = saved.map_err(|why| Fault::harness(format_args!("memory was not saved: {why}")));
                TaskResult::Remembered { thread, notes: saved.and(Ok(notes)) }
            }
            Effect::Snapshot { covers, is_last } => match Box::pin(self.snapshot(session, is_last)).await {
                Ok((files, by_others)) => {
                    TaskResult::Snapshotted { covers, files: Ok(files), by_others: by_others.map(Box::new) }
                }
                Err(why) => {
                    tracing::warn!("no snapshot was taken: {why}");
                    TaskResult::Snapshotted { covers, files: Err(why.to_string()), by_others: None }
                }
            },
            Effect::Restore { files, found } => {
                let restored = Box::pin(self.live.restore_files(session, &files, found.as_ref())).await;
                let failed =
                    restored.map_or_else(|error| Some(error.to_string()), |left| Unrestored::summary(&left));
                let error =
                    failed.map(|why| Fault::sandbox(format_args!("the files were not all restored: {why}")));
                TaskResult::Restored { error }
            }
            Effect::Grade(_) => TaskResult::Graded(Graded::failed("harness: this process has no grader")),
            #[cfg(feature = "scripts")]
            Effect::Script(job) => Box::pin(self.step_script(job)).await,
            #[cfg(not(feature = "scripts"))]
            Effect::Script(job) => reinsman_harness::Task::Script { script: job.script, steps: job.steps }
                .failed(Fault::harness("this build of reinsman lacks the feature `scripts`")),
            Effect::Sleep { until } => {
                tokio::time::sleep(until.since(Timestamp::now())).await;
                TaskResult::Slept
            }
        }
    }

    async fn arrive(&self, session: &Session, last: &FileLocation) -> reinsman_store::Result<Option<Move>> {
        self.live.arrive(session, last, self.find_hand(session, MAIN_ENVIRONMENT)).await
    }

    async fn take_over(&self, session: &Session, calls: &[EventId]) {
        let extras = session.extra_environments.iter().map(|extra| extra.name.as_str());
        let finding =
            Vec::from_iter(extras.chain([MAIN_ENVIRONMENT]).map(|name| self.find_hand(session, name)));
        futures::future::join_all(finding).await;
        self.hands().iter().for_each(|hand| hand.retain(calls));
    }

    fn logged(&self, session: &Session, entry: &Entry) {
        self.live.services.telemetry.observe(session, entry);
        self.live.outside_harnesses.follow(session.id, &entry.event);
        #[cfg(feature = "scripts")]
        self.scripts.follow(entry);
        match &entry.event {
            Event::AgentToolResult { tool_use_id, .. } => {
                self.hands().iter().for_each(|hand| hand.release(*tool_use_id))
            }
            Event::HookEnded(end) => self.hands().iter().for_each(|hand| hand.release(end.run)),
            Event::SnapshotTaken { files: Ok(_), .. } => self.work.logged(),
            Event::ThreadTerminated(thread) => {
                self.hands().iter().for_each(|hand| hand.close_shell(thread.session_thread_id))
            }
            _ => {}
        }
    }

    fn rest(&self) {
        lock(&self.hands).clear();
        self.work.rest();
    }
}

impl Drop for SessionPerformer {
    fn drop(&mut self) {
        if let Some(turn) = *lock(&self.outside) {
            self.live.outside_harnesses.abandon(self.lease.session, turn);
        }
        self.live.services.telemetry.forget(self.lease.session);
    }
}
