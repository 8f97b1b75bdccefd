//! The life of each session's sandbox: found or provisioned, held, and released when idle.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use reinsman_hand::{ToHand, lock};
use reinsman_protocol::SessionId;
use tokio::sync::OwnedMutexGuard;

use crate::{
    Backend, Config, Container, Error, Hand, Pipe, Spec, Tunnel,
    link::{Hold, Link},
    local::Launcher,
    mirror::{self, Job},
    packages::Cache,
    remote,
};

/// All the sandboxes of one data directory.
#[derive(Clone)]
pub struct Sandboxes(Arc<Shared>);

struct Shared {
    launcher: Launcher,
    /// In place of the local one, which still keeps the sessions' directories.
    remote: Option<remote::Launcher>,
    layers: Cache,
    slots: Mutex<HashMap<SessionId, Arc<Slot>>>,
    /// The containers that some sessions have in place of a sandbox.
    lent: Mutex<HashMap<SessionId, Container>>,
}

type Slot = tokio::sync::Mutex<Option<Arc<Link>>>;

/// The sole right to start or end a session's hand.
struct HandSlot {
    sandboxes: Sandboxes,
    session: SessionId,
    link: OwnedMutexGuard<Option<Arc<Link>>>,
}

impl Sandboxes {
    /// Touches no file and starts no process.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.placement.check(config.backend)?;
        let launcher = Launcher::new(config)?;
        let remote = remote::Launcher::new(&launcher);
        let layers = Cache::new(&launcher.config.data_dir, launcher.root());
        Ok(Self(Arc::new(Shared {
            launcher,
            remote,
            layers,
            slots: Mutex::default(),
            lent: Mutex::default(),
        })))
    }

    /// The session's live hand, or else a new one. `token` is the fencing token of the caller's lease.
    pub async fn open(&self, spec: &Spec, token: u64) -> Result<Hand, Error> {
        self.admit(spec)?;
        let mut slot = self.slot(spec.session).await;
        if let Some(link) = slot.live().filter(|link| link.mirror.is_none()) {
            return Hand::hold(link.clone(), token).inspect(|_| link.reroute(spec.tunnel.clone()));
        }
        let spec = spec.clone();
        finish(async move {
            if let Some(link) = slot.attach(token, spec.tunnel.clone(), false).await? {
                let hand = Hand::hold(link.clone(), token)?;
                link.reroute(spec.tunnel.clone());
                match mirror::run(&link, Job::Refresh(mirror::mounts_of(&spec))).await {
                    Ok(()) => return Ok(hand),
                    Err(error) if link.is_connected() => return Err(error.into()),
                    Err(_) => link.ended().await,
                }
            }
            let link = match (slot.sandboxes.lent_to(spec.session), &slot.sandboxes.0.remote) {
                (Some(container), _) => container.launch(token).await,
                (None, Some(remote)) => remote.launch(spec, token).await,
                (None, None) => slot.sandboxes.0.launcher.launch(spec, token).await,
            };
            let link = link.inspect_err(|_| slot.sandboxes.forget_proof())?;
            slot.sandboxes.layers().collect_if_due();
            Hand::hold(slot.install(link), token)
        })
        .await
    }

    /// Has the session's hands start in `container`, until it is discarded. Closing one leaves its processes running.
    pub fn lend(&self, session: SessionId, container: Container) {
        lock(&self.0.lent).insert(session, container);
    }

    pub fn lent_to(&self, session: SessionId) -> Option<Container> {
        lock(&self.0.lent).get(&session).cloned()
    }

    /// The session's live hand. This never provisions one.
    pub async fn find(&self, spec: &Spec, token: u64) -> Option<Hand> {
        self.admit(spec).ok()?;
        let mut slot = self.slot(spec.session).await;
        let tunnel = spec.tunnel.clone();
        let link = finish(async move { slot.attach(token, tunnel, true).await }).await;
        Hand::hold(link.ok()??, token).ok()
    }

    /// A connection to a port of the sandbox's loopback, if this process has the sandbox. If no server takes it,
    /// reading fails.
    pub async fn connect(&self, session: SessionId, port: u16) -> Option<Pipe> {
        let hold = Hold::new(self.slot(session).await.live()?);
        let [pipe] = Pipe::request(&hold, |[stream]| ToHand::Connect { port, stream });
        Some(pipe)
    }

    /// Lets `work` change the workspace and the outputs in [`Self::session_dir`]. Where those are copies, it finds
    /// them up to date, and a live sandbox gets its changes. One that this process is not connected to is ended.
    pub async fn change_files<T>(&self, session: SessionId, work: impl Future<Output = T>) -> io::Result<T> {
        if self.0.remote.is_none() {
            return Ok(work.await);
        }
        let mut slot = self.slot(session).await;
        let Some(link) = slot.live() else {
            if let Some(link) = slot.attach(u64::MAX, None, false).await.map_err(io::Error::other)? {
                save_files(&link).await;
                link.end().await;
            }
            return Ok(work.await);
        };
        mirror::run(&link, Job::PullWork).await?;
        let done = work.await;
        mirror::run(&link, Job::PushWork).await.and(Ok(done))
    }

    /// Ends the session's hand and its processes. Its files stay.
    pub async fn close(&self, session: SessionId) {
        let mut slot = self.slot(session).await;
        match slot.seize().await {
            Some(link) if self.lent_to(session).is_some() => link.leave().await,
            Some(link) => {
                save_files(&link).await;
                link.end().await;
            }
            None => {}
        }
    }

    /// Ends every hand that this process is connected to. Call it before exiting, unless they are to outlive it.
    pub async fn close_all(&self) {
        let sessions: Vec<_> = lock(&self.0.slots).keys().copied().collect();
        for session in sessions {
            self.close(session).await;
        }
    }

    /// Ends the session's hand and erases [`Self::session_dir`]. A user's directory is never touched.
    pub async fn discard(&self, session: SessionId) -> Result<(), Error> {
        let mut slot = self.slot(session).await;
        lock(&self.0.lent).remove(&session);
        finish(async move {
            let removed = match (slot.seize().await, &slot.sandboxes.0.remote) {
                (Some(link), _) => {
                    link.end().await;
                    Ok(())
                }
                (None, Some(remote)) => remote.remove(session).await,
                (None, None) => Ok(()),
            };
            slot.sandboxes.0.launcher.erase(session).await?;
            removed
        })
        .await
    }

    /// Like [`Self::discard`], for a session that has moved: a sandbox that another node may have is left alone.
    pub async fn forget(&self, session: SessionId) -> Result<(), Error> {
        if self.0.remote.is_none() {
            return self.discard(session).await;
        }
        let slot = self.slot(session).await;
        // A hand hangs up on its brain when another comes.
        if let Some(link) = slot.live() {
            link.end().await;
        }
        Ok(self.0.launcher.erase(session).await?)
    }

    /// Where the session's files are kept; it may not exist yet. These names in it are taken: `workspace`,
    /// `outputs`, `home`, `computer`, `installs`, `tmp`, `gitconfig`, `empty` and `hand.*`.
    pub fn session_dir(&self, session: SessionId) -> PathBuf {
        self.0.launcher.session_dir(session)
    }

    /// The file in which the session's sandboxes list the paths of the user's that they write to, if they can.
    pub fn touches_of(&self, session: SessionId) -> Option<PathBuf> {
        self.0.launcher.touches_of(session)
    }

    /// The sandboxes of the session's extra environments that have files here.
    pub fn extras_of(&self, session: SessionId) -> Vec<SessionId> {
        session.extra_sandboxes().filter(|&extra| self.session_dir(extra).exists()).collect()
    }

    /// Those, and then its own.
    pub fn all_of(&self, session: SessionId) -> impl Iterator<Item = SessionId> + use<> {
        self.extras_of(session).into_iter().chain([session])
    }

    pub fn data_dir(&self) -> &Path {
        &self.config().data_dir
    }

    pub fn backend(&self) -> Backend {
        self.config().backend
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.launcher.config
    }

    pub(crate) fn layers(&self) -> &Cache {
        &self.0.layers
    }

    fn admit(&self, spec: &Spec) -> Result<(), Error> {
        self.0.remote.as_ref().map_or(Ok(()), |remote| remote.admit(spec))
    }

    async fn slot(&self, session: SessionId) -> HandSlot {
        let slot = lock(&self.0.slots).entry(session).or_default().clone();
        HandSlot { sandboxes: self.clone(), session, link: slot.lock_owned().await }
    }

    /// Releases the sandbox once nothing has held it for the linger time, and forgets it when it ends.
    async fn keep(self, session: SessionId, link: Arc<Link>) {
        let linger = self.0.launcher.config.linger;
        while !link.is_ended() {
            tokio::select! {
                () = link.ended() => {}
                () = link.idle_for(linger) => {
                    let _slot = self.slot(session).await;
                    if link.is_idle_for(linger) && self.lent_to(session).is_some() {
                        link.leave().await;
                    } else if link.is_idle_for(linger) {
                        save_files(&link).await;
                        link.retire().await;
                    }
                }
            }
        }
        self.slot(session).await.link.take_if(|seated| Arc::ptr_eq(seated, &link));
    }
}

impl HandSlot {
    fn live(&self) -> Option<Arc<Link>> {
        self.link.clone().filter(|link| link.is_connected())
    }

    async fn attach(
        &mut self,
        token: u64,
        tunnel: Option<Tunnel>,
        is_expected: bool,
    ) -> Result<Option<Arc<Link>>, Error> {
        if let Some(link) = self.live() {
            return Ok(Some(link));
        }
        // The last sandbox must be gone before another uses its files.
        if let Some(dead) = self.link.take() {
            dead.ended().await;
        }
        let link = match &self.sandboxes.0.remote {
            Some(remote) => remote.attach(self.session, token, tunnel, is_expected).await?,
            None => self.sandboxes.0.launcher.attach(self.session, token, tunnel).await?,
        };
        Ok(link.map(|link| self.install(link)))
    }

    fn install(&mut self, link: Arc<Link>) -> Arc<Link> {
        reinsman_task::spawn(self.sandboxes.clone().keep(self.session, link.clone()));
        self.link.insert(link).clone()
    }

    /// The session's hand, whoever held it.
    async fn seize(&mut self) -> Option<Arc<Link>> {
        let link = self.attach(u64::MAX, None, false).await;
        link.inspect_err(|error| tracing::warn!("the hand of {} may live on: {error}", self.session)).ok()?
    }
}

impl Drop for HandSlot {
    fn drop(&mut self) {
        let mut slots = lock(&self.sandboxes.0.slots);
        // The map and this guard each hold the slot. Any other holder is waiting for it.
        if self.link.is_none() && Arc::strong_count(OwnedMutexGuard::mutex(&self.link)) == 2 {
            slots.remove(&self.session);
        }
    }
}

/// Before a sandbox ends, copies what is in it alone.
async fn save_files(link: &Arc<Link>) {
    for job in [Job::PullWork, Job::PullHome] {
        if let Err(error) = mirror::run(link, job).await {
            tracing::warn!(hand = %link.id, "sandbox: {error}");
        }
    }
}

/// Runs work to its end even if the caller gives up, so that nothing is left half made.
async fn finish<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    reinsman_task::spawn(work).await.map_err(io::Error::other)?
}
