//! Notes when an agent is at work in someone's directory, so that its changes can be told from theirs.

use std::{
    io,
    path::Path,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use reinsman_protocol::{Files, Place, Session};
use reinsman_sandbox::Hand;
use reinsman_snapshot::{Look, Recorder, Since, Touches};
use tokio::runtime::Handle;

use crate::{
    Services,
    files::{folders, off_thread},
    lock,
};

/// For a session in someone's directory that has snapshots.
#[derive(Clone)]
pub(crate) struct Work(Arc<Shared>);

#[derive(Default)]
struct Shared {
    recorders: OnceLock<Mutex<Vec<(String, Recorder)>>>,
    /// Unless its sandboxes cannot tell which paths they write to.
    touches: Mutex<Option<Touches>>,
    has_list: bool,
    calls: AtomicUsize,
    /// Whether there has been a call since the session last rested, so that its turn ends with a snapshot.
    has_begun: AtomicBool,
    /// How far the sandbox had come at the turn's last snapshot.
    progress: Mutex<Option<Progress>>,
}

#[derive(Clone)]
enum Progress {
    Listed(Since),
    /// Its [activity](Hand::activity), for a sandbox that lists no paths.
    Counted(u64),
}

/// A call that may change files is running for as long as this is held.
pub(crate) struct Call(Work);

impl Work {
    pub(crate) fn new(touches: Option<Touches>) -> Self {
        Self(Arc::new(Shared { has_list: touches.is_some(), touches: touches.into(), ..Shared::default() }))
    }

    pub(crate) fn is_recorded(session: &Session) -> bool {
        matches!(session.place, Place::Directory(_)) && session.agent.harness.snapshots
    }

    /// An error means that the call's changes could not be taken back, so it must not run.
    pub(crate) async fn begin(
        &self,
        services: &Services,
        session: &Session,
        hand: Option<Hand>,
    ) -> io::Result<Option<Call>> {
        if !Self::is_recorded(session) {
            return Ok(None);
        }
        self.0.calls.fetch_add(1, SeqCst);
        self.0.has_begun.store(true, SeqCst);
        let call = Call(self.clone());
        self.each(services, session, hand, |recorder, now, had_jobs| recorder.begin(now, had_jobs))
            .await
            .map_err(unsaved)?;
        Ok(Some(call))
    }

    /// The files now, and what they would be without the agent's latest changes if others have made some too.
    pub(crate) async fn snapshot(
        &self,
        services: &Services,
        session: &Session,
        hand: Option<Hand>,
        look: Look,
    ) -> io::Result<(Files, Option<Files>)> {
        let work = self.clone();
        let end = move |recorder: &mut Recorder, now, had_jobs: &dyn Fn() -> bool| {
            recorder.end(look, now, had_jobs, || work.0.calls.load(SeqCst) > 0)
        };
        let activity = async { hand.as_ref().filter(|_| !self.0.has_list)?.activity().await };
        let (taken, activity) = tokio::join!(self.each(services, session, hand.clone(), end), activity);
        let (taken, now) = taken?;
        *lock(&self.0.progress) = now.map(Progress::Listed).or(activity.map(Progress::Counted));
        let has_others = taken.iter().any(|(_, span)| span.by_others);
        let by_others = has_others.then(|| taken.iter().map(|(root, it)| (root, it.before)).collect());
        Ok((taken.iter().map(|(root, it)| (root, it.after)).collect(), by_others))
    }

    /// This process is about to write a file for the agent.
    pub(crate) fn touch(&self, file: &Path) -> io::Result<()> {
        lock(&self.0.touches).iter().try_for_each(|touches| touches.add(file))
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.0.has_begun.load(SeqCst)
    }

    pub(crate) fn logged(&self) {
        // A snapshot that has begun meanwhile must not hold up the driver. It is logged in its turn.
        if let Some(mut recorders) = self.0.recorders.get().and_then(|it| it.try_lock().ok()) {
            recorders.iter_mut().for_each(|(_, recorder)| recorder.logged());
        }
    }

    /// `step` can ask whether the sandbox's background jobs have done anything since the last snapshot.
    async fn each<T: Send + 'static>(
        &self,
        services: &Services,
        session: &Session,
        hand: Option<Hand>,
        step: impl Fn(&mut Recorder, Option<Since>, &dyn Fn() -> bool) -> reinsman_snapshot::Result<T>
        + Send
        + 'static,
    ) -> io::Result<(Vec<(String, T)>, Option<Since>)> {
        self.0.recorders.get_or_init(|| {
            let folders = folders(&services.sandboxes, session).into_iter();
            Mutex::new(folders.map(|it| (it.root, services.snapshots.recorder(it.directory))).collect())
        });
        let shared = self.0.clone();
        let then = lock(&shared.progress).clone();
        let tokio = Handle::current();
        off_thread(move || {
            let had_jobs = || match (&then, &hand) {
                (Some(Progress::Listed(since)), _) => since.has_changes(),
                (Some(Progress::Counted(then)), Some(hand)) => tokio.block_on(hand.activity()) != Some(*then),
                _ => false,
            };
            let mut recorders = lock(shared.recorders.get().expect("they were just made"));
            let now = lock(&shared.touches).as_mut().and_then(Touches::since_now);
            let steps = recorders
                .iter_mut()
                .map(|(root, recorder)| Ok((root.clone(), step(recorder, now.clone(), &had_jobs)?)));
            Ok((steps.collect::<reinsman_snapshot::Result<_>>()?, now))
        })
        .await
    }

    /// Between turns, the directory is the user's.
    pub(crate) fn rest(&self) {
        *lock(&self.0.progress) = None;
        if self.0.has_begun.swap(false, SeqCst) {
            // A snapshot that is still under way must not hold up the driver.
            self.0.touches.try_lock().iter().flat_map(|touches| &**touches).for_each(Touches::trim);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.0.calls.fetch_sub(1, SeqCst);
    }
}

pub(crate) fn unsaved(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "nothing was run, because the directory cannot be saved for undo: {error}. To work without undo, the user \
         can set `harness.snapshots = false` in their own settings"
    ))
}
