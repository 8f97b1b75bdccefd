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
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use reinsman_egress::Local;
use reinsman_harness::{Answer, Heard, Opening, Word};
use reinsman_protocol::{Event, EventId, Fault, HarnessKind, ModelError, ModelErrorKind, Session, SessionId};
use reinsman_sandbox::Hand;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

pub use self::own::{Harness, HarnessTurn};
use self::{gateway::Gateway, program::Launcher};

/// How long a guest waits in a paused session. After that, the next one is handed what it waited for.
const PATIENCE: Duration = Duration::from_mins(5);

/// The guests that have a turn in this process. One outlives its session's driver during a pause.
#[derive(Clone, Default)]
pub struct Guests(Arc<Mutex<HashMap<SessionId, Arc<Guest>>>>);

struct Guest {
    turn: EventId,
    gateway: Arc<Gateway>,
    ear: tokio::sync::Mutex<Ear>,
    dismissal: Mutex<Option<AbortOnDropHandle<()>>>,
    _work: AbortOnDropHandle<()>,
}

struct Ear {
    words: mpsc::Receiver<(Word, oneshot::Sender<Answer>)>,
    unanswered: Option<(Arc<Heard>, oneshot::Sender<Answer>)>,
}

/// A guest's end of the talk.
#[derive(Clone)]
struct Line(mpsc::Sender<(Word, oneshot::Sender<Answer>)>);

/// Why a guest's turn was not finished.
enum Trouble {
    Lost,
    Failed(String),
}

/// What a guest is started with.
pub struct Setup<'a> {
    pub session: &'a Session,
    /// The sandbox that a program runs in.
    pub hand: Option<Hand>,
    pub workdir: String,
    /// For `kind: own`.
    pub own: Option<Arc<dyn Harness>>,
}

impl Guests {
    /// Gives the session's guest the `answer` to what it said last, and waits for what it says next. An `opening`
    /// starts it.
    pub async fn hear(
        &self,
        setup: Setup<'_>,
        turn: EventId,
        opening: Option<Box<Opening>>,
        answer: Option<(EventId, Answer)>,
    ) -> Arc<Heard> {
        let present = self.of(setup.session.id).filter(|guest| guest.turn == turn);
        match present.or_else(|| self.start(setup, turn, *opening?)) {
            Some(guest) => guest.ear.lock().await.next(answer).await,
            None => heard(Word::Lost),
        }
    }

    /// Ends a guest that is left in mid-turn, as when another node takes the session. One in a pause may wait.
    pub fn abandon(&self, session: SessionId, turn: EventId) {
        if self.of(session).is_some_and(|guest| guest.turn == turn && lock(&guest.dismissal).is_none()) {
            self.dismiss(session);
        }
    }

    fn start(&self, setup: Setup<'_>, turn: EventId, opening: Opening) -> Option<Arc<Guest>> {
        let Setup { session, hand, workdir, own } = setup;
        let (sender, words) = mpsc::channel(1);
        let line = Line(sender);
        let gateway = Arc::new(Gateway::new(line.clone()));
        let launcher = || Some(Launcher::new(hand?, gateway.clone(), session, workdir));
        let work: BoxFuture<'_, _> = match session.agent.harness.kind {
            HarnessKind::ClaudeCode => claude::turn(launcher()?, line.clone(), opening).boxed(),
            HarnessKind::Acp => acp::turn(launcher()?, line.clone(), opening).boxed(),
            _ => own::turn(own, line.clone(), opening).boxed(),
        };
        let work = tokio::spawn(async move {
            let last_word = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(())) => Word::Done,
                Ok(Err(Trouble::Lost)) => Word::Lost,
                Ok(Err(Trouble::Failed(why))) => Word::Failed(Fault::harness(why)),
                Err(_) => Word::Failed(Fault::harness("it panicked")),
            };
            line.tell(last_word).await;
        });
        let guest = Arc::new(Guest {
            turn,
            gateway,
            ear: Ear { words, unanswered: None }.into(),
            dismissal: Mutex::default(),
            _work: AbortOnDropHandle::new(work),
        });
        lock(&self.0).insert(session.id, guest.clone());
        Some(guest)
    }

    /// Ends a guest when the log says that its turn is over, or that it has been kept waiting.
    pub fn follow(&self, session: SessionId, event: &Event) {
        match event {
            Event::GuestEnded { .. } => self.dismiss(session),
            Event::ThreadIdle { stop, .. } if !stop.stop_reason.is_pause() => self.dismiss(session),
            Event::SessionRunning if let Some(guest) = self.of(session) => *lock(&guest.dismissal) = None,
            Event::SessionIdle(_) if let Some(guest) = self.of(session) => {
                let guests = self.clone();
                *lock(&guest.dismissal) = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    tokio::time::sleep(PATIENCE).await;
                    guests.dismiss(session);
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
        let guests = self.clone();
        Arc::new(move |request| {
            gateway::serve(guests.of(session).map(|guest| guest.gateway.clone()), request).boxed()
        })
    }

    fn of(&self, session: SessionId) -> Option<Arc<Guest>> {
        lock(&self.0).get(&session).cloned()
    }
}

impl Ear {
    /// It is safe to cancel, and to give the same answer again.
    async fn next(&mut self, answer: Option<(EventId, Answer)>) -> Arc<Heard> {
        if let Some((word, answer)) = answer
            && let Some((_, asker)) = self.unanswered.take_if(|(heard, _)| heard.id == word)
        {
            asker.send(answer).ok();
        }
        if self.unanswered.is_none() {
            self.unanswered = self.words.recv().await.map(|(word, asker)| (heard(word), asker));
        }
        self.unanswered.as_ref().map_or_else(|| heard(Word::Lost), |(heard, _)| heard.clone())
    }
}

fn heard(word: Word) -> Arc<Heard> {
    Arc::new(Heard { id: EventId::random(), word })
}

impl Line {
    /// Returns once what the word led to is on disk.
    async fn tell(&self, word: Word) -> Answer {
        self.send(word).await.await.unwrap_or_else(|_| turn_is_over())
    }

    async fn send(&self, word: Word) -> oneshot::Receiver<Answer> {
        let (asker, answer) = oneshot::channel();
        self.0.send((word, asker)).await.ok();
        answer
    }
}

fn turn_is_over() -> Answer {
    Answer {
        reply: Err(ModelError::new(ModelErrorKind::Rejected, "the turn is over")),
        closed: HashMap::new(),
    }
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
