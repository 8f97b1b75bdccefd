//! Runs a recording's sandbox calls again, in a throw-away copy that has no network and no secrets.
//!
//! The model's replies, and whatever came from the web, an MCP server or a client, are taken as recorded.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use reinsman_harness::Harness;
use reinsman_history::{HistoryError, Recording, Result, off_thread};
use reinsman_protocol::{
    Builtin, Entry, Event, EventId, Files, HandId, Place, ResourceSource, Session, SessionId, ToolOutput,
    ToolUse, Undone,
};
use reinsman_runtime::Effects;
use reinsman_sandbox::{Hand, Lost};
use reinsman_snapshot::{Change, Directory, Look, Scope};
use tokio_util::task::AbortOnDropHandle;

use super::{Live, Owner, Services};

/// How a recording is replayed and judged.
pub struct Replay<'a> {
    /// The files to start from, in place of the recorded ones.
    pub start: Option<PathBuf>,
    pub compares_files: bool,
    /// What of a result is compared.
    pub mask: &'a (dyn Fn(ToolOutput) -> ToolOutput + Sync),
    /// Told of each call that gave the recorded result.
    pub progress: &'a (dyn Fn(EventId, &ToolUse) + Sync),
}

#[derive(Debug, Default)]
pub struct Replayed {
    /// The calls that were run.
    pub calls: usize,
    /// The times that the files were compared.
    pub snapshots: usize,
    pub divergence: Option<Divergence>,
}

/// The first call that went differently.
#[derive(Debug)]
pub struct Divergence {
    pub event: EventId,
    pub call: ToolUse,
    pub how: Diverged,
}

#[derive(Debug)]
pub enum Diverged {
    Result {
        recorded: ToolOutput,
        replayed: ToolOutput,
    },
    /// From the recorded files to the replayed ones.
    Files {
        changes: Vec<Change>,
        patch: String,
    },
}

impl Services {
    /// `cancelled` ends it early, which unlike dropping the future also erases the copy.
    pub async fn replay(
        &self,
        recording: Recording,
        options: Replay<'_>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<Option<Replayed>> {
        let Recording { mut session, log, .. } = recording;
        let entries = log.read_all().await?;
        session.place = match session.place {
            Place::Directory(path) | Place::DirectoryCopy(path) => Place::DirectoryCopy(path),
            Place::Environment(_) | Place::Copy { .. } => Place::offline_copy(session.id),
        };
        session.id = SessionId::random();
        session.vault_ids = Vec::new();
        session.agent.mcp_servers = Vec::new();
        session.resources.retain(|resource| matches!(resource.source, ResourceSource::File { .. }));
        // It has none of the hosts and secrets of this process's owner.
        let live = Live::new(self.clone(), Owner::default());
        let (id, (hands, running, replayed)) = (session.id, Default::default());
        let replayer = Replayer { live: live.clone(), session, options, hands, running, replayed };
        let replayed = tokio::select! {
            replayed = replayer.play(&entries) => replayed.map(Some),
            () = cancelled => Ok(None),
        };
        live.discard(id).await;
        self.snapshot_store().note_loose_snapshots().await;
        replayed
    }
}

struct Replayer<'a> {
    live: Arc<Live>,
    session: Session,
    options: Replay<'a>,
    /// The recorded hand, and the one that stands in for it.
    hands: Option<(HandId, Hand)>,
    /// Calls overlap as they did then.
    running: HashMap<EventId, AbortOnDropHandle<Result<ToolOutput, Lost>>>,
    replayed: Replayed,
}

impl Replayer<'_> {
    async fn play(mut self, entries: &[Entry]) -> Result<Replayed> {
        let script = Script::of(entries);
        let live = self.live.clone();
        if script.calls.values().any(|call| call.raw.by_outside_harness) {
            return Err(HistoryError::failed(
                "the session's calls were made by another harness, whose tools a replay cannot run",
            ));
        }
        if script.calls.values().any(|call| call.raw.extra.is_some()) {
            return Err(HistoryError::failed(
                "the session ran calls in an extra environment, whose files were not recorded",
            ));
        }
        let mut harness = Harness::new(&entries[0], live, 0).expect("a recording begins with its session");
        let follows_files = self.options.start.is_none();
        if let Some(files) = self.first_files(&script).await? {
            self.restore(&files).await?;
        }
        self.copy_repository().await?;
        for entry in &entries[1..] {
            if script.undone.contains(entry.position) {
                harness.skip(entry);
                continue;
            }
            let mut ended = None;
            match &entry.event {
                &Event::ToolStarted { call, hand: Some(hand) } if script.finished.contains(&(call, hand)) => {
                    self.start(entry, call, hand, script.calls.get(&call).copied()).await?;
                }
                event if let Some((call, recorded)) = event.as_result() => {
                    ended = self.running.remove(&call).map(|task| (call, recorded, task));
                }
                _ => {}
            }
            let files =
                script.files.get(&entry.position).filter(|_| follows_files && self.running.is_empty());
            if let Some((event, recorded, task)) = ended {
                let call = script.calls[&event];
                let lost = |_| ToolOutput::error("sandbox: the sandbox was lost during this call.");
                let output = task.await.map_err(HistoryError::failed)?.unwrap_or_else(lost);
                self.hands.iter().for_each(|(_, hand)| hand.release(event));
                let mut how = self.compare_result(recorded, harness.as_logged(event, output));
                if let (None, Some(files), true) = (&how, files, self.options.compares_files) {
                    how = self.compare_files(files).await?;
                }
                if let Some(how) = how {
                    self.replayed.divergence = Some(Divergence { event, call: call.clone(), how });
                    break;
                }
                (self.options.progress)(event, call);
            } else if let Some(files) = files {
                // Something else changed them: the user between turns, a rewind, or a call that was cut off.
                self.restore(files).await?;
            }
            harness.replay(entry);
        }
        Ok(self.replayed)
    }

    async fn first_files(&self, script: &Script<'_>) -> Result<Option<Files>> {
        let Some(directory) = self.options.start.clone() else {
            return Ok(script
                .files
                .iter()
                .min_by_key(|(position, _)| **position)
                .map(|(_, files)| (*files).clone()));
        };
        let snapshots = self.live.services.snapshots.clone();
        let path = directory
            .canonicalize()
            .map_err(|error| HistoryError::failed(format!("{directory:?}: {error}")))?;
        let directory = Directory { path, scope: Scope::Users, owner: String::new() };
        let taken = off_thread(move || Ok(snapshots.take(&directory, Look::Thorough)?)).await?;
        Ok(Some(Files::from_iter([("", taken)])))
    }

    /// No copy of a snapshot has it, and most sessions ask git something.
    async fn copy_repository(&self) -> Result<()> {
        let repository = self.options.start.as_ref().map(|start| std::path::absolute(start.join(".git")));
        let Some(repository) = repository.transpose().map_err(HistoryError::failed)?.filter(|it| it.is_dir())
        else {
            return Ok(());
        };
        let mut copy = tokio::process::Command::new("cp");
        copy.args(["-RPp", "--"]).arg(repository).arg(self.live.workspace(&self.session)).kill_on_drop(true);
        let copied = copy.output().await.map_err(HistoryError::failed)?;
        if copied.status.success() {
            Ok(())
        } else {
            Err(HistoryError::failed(String::from_utf8_lossy(&copied.stderr)))
        }
    }

    async fn restore(&self, files: &Files) -> Result<()> {
        self.live.restore(&self.session, files, None).await.map(drop).map_err(HistoryError::unavailable)
    }

    async fn start(
        &mut self,
        entry: &Entry,
        id: EventId,
        recorded: HandId,
        call: Option<&ToolUse>,
    ) -> Result<()> {
        let Some(call) = call else { return Ok(()) };
        let Some(tool) = Builtin::named(&call.name) else {
            return Ok(());
        };
        let hand = self.stand_in(recorded).await?;
        let thread = entry.thread_id;
        let input = call.input.clone();
        let task = reinsman_task::spawn(async move { hand.execute(id, thread, tool, &input).await });
        self.running.insert(id, AbortOnDropHandle::new(task));
        Ok(())
    }

    /// Where the recording lost its shell and processes, so does the replay.
    async fn stand_in(&mut self, recorded: HandId) -> Result<Hand> {
        if let Some((_, hand)) = self.hands.as_ref().filter(|(known, _)| *known == recorded) {
            return Ok(hand.clone());
        }
        self.live.retire(self.session.id).await;
        let hand = self.live.bare_sandbox(&self.session).await.map_err(HistoryError::failed)?;
        Ok(self.hands.insert((recorded, hand)).1.clone())
    }

    fn compare_result(&mut self, recorded: &ToolOutput, replayed: ToolOutput) -> Option<Diverged> {
        self.replayed.calls += 1;
        let [recorded, replayed] = [recorded.clone(), replayed].map(self.options.mask);
        (recorded != replayed).then_some(Diverged::Result { recorded, replayed })
    }

    async fn compare_files(&mut self, recorded: &Files) -> Result<Option<Diverged>> {
        self.replayed.snapshots += 1;
        let replayed = self.live.snapshot(&self.session).await.map_err(HistoryError::unavailable)?;
        // Programs keep their caches in the home folder, and no two are alike.
        let recorded = Files { others: Default::default(), ..recorded.clone() };
        let difference = self.live.services.snapshot_store().difference(recorded, replayed, true).await?;
        let changes = difference.changes;
        let patch = difference.patch;
        Ok((!changes.is_empty()).then_some(Diverged::Files { changes, patch }))
    }
}

/// What must be known of a log before playing it.
struct Script<'a> {
    undone: Undone,
    calls: HashMap<EventId, &'a ToolUse>,
    /// The calls whose recorded result is their hand's, and not word of an interruption or a lost sandbox.
    finished: HashSet<(EventId, HandId)>,
    /// By the position since which the files were so.
    files: HashMap<u64, &'a Files>,
}

impl<'a> Script<'a> {
    fn of(entries: &'a [Entry]) -> Self {
        let undone = Undone::in_log(entries);
        let mut started = HashMap::new();
        let mut calls = HashMap::new();
        let mut finished = HashSet::new();
        let mut by_position = HashMap::new();
        let mut last_start = None;
        for entry in entries {
            match &entry.event {
                // It may be logged after the moment that a rewind went back to.
                Event::SnapshotTaken { covers, files: Ok(files), by_others } if !undone.contains(*covers) => {
                    by_position.entry(*covers).or_insert(files);
                    // The user changed them just before that call.
                    by_position
                        .extend(by_others.as_deref().zip(last_start.take()).map(|(files, at)| (at, files)));
                }
                _ if undone.contains(entry.position) => {}
                Event::Rewound(rewind) => {
                    by_position.extend(rewind.files.as_ref().map(|files| (entry.position, files)));
                    started.clear();
                }
                &Event::ToolStarted { call, hand: Some(hand) } => {
                    started.insert(call, (hand, entry.thread_id));
                    last_start = Some(entry.position - 1);
                }
                Event::HookStarted(_) => last_start = Some(entry.position - 1),
                Event::UserInterrupt { session_thread_id: named } => {
                    started.retain(|_, (_, thread)| named.is_some_and(|named| named != *thread));
                }
                Event::SandboxLost { hand, .. } => started.retain(|_, (by, _)| by != hand),
                event if let Some(call) = event.as_tool_use() => {
                    calls.insert(entry.id, call);
                }
                event if let Some((call, _)) = event.as_result() => {
                    finished.extend(started.remove(&call).map(|(hand, _)| (call, hand)));
                }
                _ => {}
            }
        }
        Self { undone, calls, finished, files: by_position }
    }
}
