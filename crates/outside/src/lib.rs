//! Outside harnesses: starts Claude Code, an ACP agent or a Rust program's own loop for a turn, passes on what it
//! says, and ends it. What is made of that is the harness's decision, and it knows nothing of the log.

mod acp;
mod claude;
mod gateway;
pub mod lend;
mod messages;
mod own;
mod program;

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use reinsman_egress::Local;
use reinsman_harness::{Opening, OutsideAnswer, OutsideMessage, Received};
use reinsman_protocol::{
    Event, EventId, Fault, HarnessKind, ModelError, ModelErrorKind, Session, SessionId, lock,
};
use reinsman_sandbox::Hand;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub use self::own::{HarnessTurn, OwnHarness};
use self::{gateway::Gateway, program::Launcher};

/// How long an outside harness waits in a paused session. After that, the next one is handed what it waited for.
const PATIENCE: Duration = Duration::from_mins(5);

/// The outside harnesses that have a turn in this process. One outlives its session's driver during a pause.
#[derive(Clone, Default)]
pub struct OutsideHarnesses(Arc<Mutex<HashMap<SessionId, Arc<Outside>>>>);

struct Outside {
    turn: EventId,
    gateway: Arc<Gateway>,
    inbox: tokio::sync::Mutex<Inbox>,
    dismissal: Mutex<Option<AbortOnDropHandle<()>>>,
    _work: AbortOnDropHandle<()>,
}

struct Inbox {
    words: mpsc::Receiver<(OutsideMessage, oneshot::Sender<OutsideAnswer>)>,
    unanswered: Option<(Arc<Received>, oneshot::Sender<OutsideAnswer>)>,
}

/// An outside harness's end of the talk.
#[derive(Clone)]
struct Channel(mpsc::Sender<(OutsideMessage, oneshot::Sender<OutsideAnswer>)>);

/// Why an outside harness's turn was not finished.
enum Unfinished {
    Lost,
    Failed(String),
}

/// What an outside harness is started with.
pub struct Setup<'a> {
    pub session: &'a Session,
    /// The sandbox that a program runs in.
    pub hand: Option<Hand>,
    pub workdir: String,
    /// For `kind: own`.
    pub own: Option<Arc<dyn OwnHarness>>,
}

impl OutsideHarnesses {
    /// Gives the session's harness the `answer` to what it said last, and waits for what it says next. An `opening`
    /// starts it.
    pub async fn receive(
        &self,
        setup: Setup<'_>,
        turn: EventId,
        opening: Option<Box<Opening>>,
        answer: Option<(EventId, OutsideAnswer)>,
    ) -> Arc<Received> {
        let present = self.of(setup.session.id).filter(|outside| outside.turn == turn);
        match present.or_else(|| self.start(setup, turn, *opening?)) {
            Some(outside) => outside.inbox.lock().await.next(answer).await,
            None => received(OutsideMessage::Lost),
        }
    }

    /// Ends an outside harness that is left in mid-turn, as when another node takes the session. One in a pause may wait.
    pub fn abandon(&self, session: SessionId, turn: EventId) {
        if self.of(session).is_some_and(|outside| outside.turn == turn && lock(&outside.dismissal).is_none())
        {
            self.dismiss(session);
        }
    }

    fn start(&self, setup: Setup<'_>, turn: EventId, opening: Opening) -> Option<Arc<Outside>> {
        let Setup { session, hand, workdir, own } = setup;
        let (sender, words) = mpsc::channel(1);
        let line = Channel(sender);
        let gateway = Arc::new(Gateway::new(line.clone()));
        let launcher =
            || Some(Launcher { hand: hand?, gateway: gateway.clone(), session: session.clone(), workdir });
        let work: BoxFuture<'_, _> = match session.agent.harness.kind {
            HarnessKind::ClaudeCode => claude::turn(launcher()?, line.clone(), opening).boxed(),
            HarnessKind::Acp => acp::turn(launcher()?, line.clone(), opening).boxed(),
            _ => own::turn(own, line.clone(), opening).boxed(),
        };
        let work = reinsman_task::spawn(async move {
            let last_message = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(())) => OutsideMessage::Done,
                Ok(Err(Unfinished::Lost)) => OutsideMessage::Lost,
                Ok(Err(Unfinished::Failed(why))) => OutsideMessage::Failed(Fault::harness(why)),
                Err(_) => OutsideMessage::Failed(Fault::harness("it panicked")),
            };
            line.tell(last_message).await;
        });
        let outside = Arc::new(Outside {
            turn,
            gateway,
            inbox: Inbox { words, unanswered: None }.into(),
            dismissal: Mutex::default(),
            _work: AbortOnDropHandle::new(work),
        });
        lock(&self.0).insert(session.id, outside.clone());
        Some(outside)
    }

    /// Ends an outside harness when the log says that its turn is over, or that it has been kept waiting.
    pub fn follow(&self, session: SessionId, event: &Event) {
        match event {
            Event::OutsideEnded { .. } => self.dismiss(session),
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => self.dismiss(session),
            Event::SessionRunning if let Some(outside) = self.of(session) => *lock(&outside.dismissal) = None,
            Event::SessionIdle(_) if let Some(outside) = self.of(session) => {
                let outside_harnesses = self.clone();
                *lock(&outside.dismissal) = Some(AbortOnDropHandle::new(reinsman_task::spawn(async move {
                    tokio::time::sleep(PATIENCE).await;
                    outside_harnesses.dismiss(session);
                })));
            }
            _ => {}
        }
    }

    pub fn dismiss(&self, session: SessionId) {
        lock(&self.0).remove(&session);
    }

    pub fn dismiss_all(&self) {
        lock(&self.0).clear();
    }

    /// What answers the requests that a session's sandbox makes to its proxy port itself.
    pub fn model_endpoint(&self, session: SessionId) -> Local {
        let outside_harnesses = self.clone();
        Arc::new(move |request| {
            gateway::serve(outside_harnesses.of(session).map(|outside| outside.gateway.clone()), request)
                .boxed()
        })
    }

    fn of(&self, session: SessionId) -> Option<Arc<Outside>> {
        lock(&self.0).get(&session).cloned()
    }
}

impl Inbox {
    /// It is safe to cancel, and to give the same answer again.
    async fn next(&mut self, answer: Option<(EventId, OutsideAnswer)>) -> Arc<Received> {
        if let Some((message, answer)) = answer
            && let Some((_, asker)) = self.unanswered.take_if(|(received, _)| received.id == message)
        {
            asker.send(answer).ok();
        }
        if self.unanswered.is_none() {
            self.unanswered = self.words.recv().await.map(|(message, asker)| (received(message), asker));
        }
        self.unanswered
            .as_ref()
            .map_or_else(|| received(OutsideMessage::Lost), |(received, _)| received.clone())
    }
}

fn received(message: OutsideMessage) -> Arc<Received> {
    Arc::new(Received { id: EventId::random(), message })
}

impl Channel {
    /// Returns once what the message led to is on disk.
    async fn tell(&self, message: OutsideMessage) -> OutsideAnswer {
        self.send(message).await.await.unwrap_or_else(|_| turn_is_over())
    }

    async fn send(&self, message: OutsideMessage) -> oneshot::Receiver<OutsideAnswer> {
        let (asker, answer) = oneshot::channel();
        self.0.send((message, asker)).await.ok();
        answer
    }
}

fn turn_is_over() -> OutsideAnswer {
    OutsideAnswer {
        reply: Err(ModelError::new(ModelErrorKind::Rejected, "the turn is over")),
        closed: HashMap::new(),
    }
}
