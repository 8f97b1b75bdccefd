//! A client's side of a session: following its log until it is idle, and answering the calls that wait.

mod answers;
mod bounds;
mod submissions;
mod turn;

use async_trait::async_trait;
use reinsman_protocol::{Entry, Event, EventId, Input, Status, StopReason, ToolOutput, ToolUse, Undone};
use reinsman_store::{Error, Result, StoredSession};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::{
    bounds::{Bound, TurnBounds},
    submissions::Submissions,
    turn::Turn,
};
use crate::{Follower, Mark, SessionHandle, Update};

/// What a model is told of a call that nobody can be asked about.
pub const NOBODY_APPROVES: &str = "it needs approval, and no one is there to give it.";

/// Whoever watches a session's work and answers its calls.
#[async_trait]
pub trait Client: Send {
    /// Something has happened. `turn` has taken it in already.
    fn update(&mut self, _update: &Update, _turn: &Turn) {}

    /// May this call run? The model is told why not. The future is dropped if someone else answers first.
    async fn approve(&mut self, _: &AwaitedCall) -> Result<(), String> {
        Err(NOBODY_APPROVES.into())
    }

    /// Runs a call to a custom tool.
    async fn run(&mut self, _: &AwaitedCall) -> Result<ToolOutput> {
        Ok(ToolOutput::error("harness: there is no such tool."))
    }

    /// Whether it can run this call as a guest too, which otherwise leaves custom tools to the holder.
    async fn runs_as_guest(&mut self, _: &AwaitedCall) -> Result<bool> {
        Ok(false)
    }
}

pub struct AwaitedCall {
    pub id: EventId,
    pub tool: ToolUse,
    pub by_subagent: bool,
}

pub struct Conversation {
    pub session: SessionHandle,
    /// The latest turn, as far as the log has been read.
    pub turn: Turn,
    /// Set if the model is to end its work by submitting a result.
    pub submissions: Option<Submissions>,
    follower: Follower,
    /// How much of the log has been read.
    length: u64,
    /// The position of the last message that has been read.
    last_message: u64,
    cancel: CancellationToken,
    /// It has changed if another process has committed since this began.
    changes_elsewhere: watch::Receiver<()>,
    _live: Option<Mark>,
}

impl SessionHandle {
    /// Reads the log from position `from` on. Once `cancel` is cancelled, a turn under way is interrupted.
    pub fn converse(&self, from: u64, cancel: CancellationToken) -> Conversation {
        Conversation {
            session: self.clone(),
            turn: Turn::default(),
            submissions: None,
            follower: self.follow(from),
            length: from,
            last_message: 0,
            cancel,
            changes_elsewhere: self.store().changes_elsewhere(),
            _live: self.sessions().mark_live(self.id()),
        }
    }
}

impl Conversation {
    /// Takes in what the log had before the position that it is read from. No client is told of that.
    pub async fn recall(&mut self) -> Result<()> {
        let undone = self.read_past(&Undone::default()).await?;
        if !undone.is_empty() {
            self.read_past(&undone).await?;
        }
        Ok(())
    }

    /// Answers the session's calls until it is idle and waits for none, or is paused.
    pub async fn finish_turn(&mut self, client: &mut dyn Client) -> Result<StoredSession> {
        loop {
            let stored = self.until_idle(client).await?;
            if stored.summary.awaited.is_empty() || matches!(self.turn.stop, Some(StopReason::Paused { .. }))
            {
                return Ok(stored);
            }
            let cancel = self.cancel.clone();
            if cancel
                .run_until_cancelled(self.answer_all(&stored.summary.awaited, client))
                .await
                .transpose()?
                .is_none()
            {
                self.session.send(vec![Event::INTERRUPT]).await?;
            }
        }
    }

    /// Waits until the session can do nothing more without its client, and its whole log has been read.
    pub async fn until_idle(&mut self, client: &mut dyn Client) -> Result<StoredSession> {
        // A message that waited in the queue starts the work again, so each one is interrupted anew.
        let mut interrupted_after = None;
        loop {
            // The queue first, since an input can only move from there into the log.
            let queue = self.queue().await?;
            let mut stored = self.session.stored().await?;
            while self.length < stored.length {
                self.read_next(client).await?;
            }
            let mut is_running = stored.summary.status != Status::Idle
                || self.turn.is_ending && stored.summary.awaited.is_empty();
            // A message stays in the queue while a call waits for its answer.
            let is_stuck = |input: &Input| input.event.starts_turn() && !stored.summary.awaited.is_empty();
            if !is_running && queue.iter().all(is_stuck) {
                return Ok(stored);
            }
            // The holder has answers logged only once it has all, and a guest may give the rest.
            if !is_running
                && self.session.sessions().is_guest()
                && let unanswered = stored.summary.awaited_after(&queue)
                && !unanswered.is_empty()
            {
                stored.summary.awaited = unanswered;
                return Ok(stored);
            }
            if !is_running && self.queue().await? != queue {
                continue;
            }
            self.session.wake();
            let cancel = self.cancel.clone();
            loop {
                tokio::select! {
                    biased;
                    () = cancel.cancelled(), if interrupted_after != Some(self.last_message) => {
                        interrupted_after = Some(self.last_message);
                        self.session.send(vec![Event::INTERRUPT]).await?;
                    }
                    update = self.read_next(client) => if let Update::Entry(entry) = update? {
                        is_running = match entry.event {
                            Event::SessionRunning | Event::SessionRescheduled => true,
                            Event::SessionIdle(_) => false,
                            _ => is_running,
                        };
                        if !is_running {
                            break;
                        }
                    },
                }
            }
        }
    }

    /// It is safe to cancel.
    async fn read_next(&mut self, client: &mut dyn Client) -> Result<Update> {
        let update = self.follower.next().await?;
        match &update {
            Update::Entry(entry) => {
                self.length = entry.position + 1;
                if entry.event.starts_turn() {
                    self.last_message = entry.position;
                }
                self.turn.read(entry, self.session.id());
                if let Some(submissions) = &mut self.submissions
                    && entry.thread_id == self.session.id().primary_thread()
                {
                    submissions.read(entry, &self.turn);
                }
            }
            Update::Deleted => return Err(Error::NotFound),
            Update::Started { .. } | Update::Text { .. } | Update::Output { .. } => {}
        }
        client.update(&update, &self.turn);
        Ok(update)
    }

    /// Reads all that is not `skipped`, and gives what the log's rewinds have undone.
    async fn read_past(&mut self, skipped: &Undone) -> Result<Undone> {
        let id = self.session.id();
        let mut rewinds = Vec::new();
        let mut turn = Turn::default();
        let submissions = &mut self.submissions;
        let read = |entry: Entry| {
            rewinds.extend(entry.as_rewind());
            if !skipped.contains(entry.position) {
                turn.read(&entry, id);
                if let Some(submissions) =
                    submissions.as_mut().filter(|_| entry.thread_id == id.primary_thread())
                {
                    submissions.read(&entry, &turn);
                }
            }
        };
        self.session.store().scan(id, 0..self.length, read).await?;
        self.turn = turn;
        Ok(Undone::as_of(u64::MAX, &rewinds))
    }

    async fn queue(&self) -> Result<Vec<Input>> {
        self.session.store().queued(self.session.id()).await
    }
}
