//! The life of each session's sandbox: found or provisioned, held, and released when idle.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use reinsman_hand::lock;
use reinsman_protocol::SessionId;
use tokio::sync::OwnedMutexGuard;

use crate::{Backend, Config, Error, Hand, Spec, Tunnel, link::Link, local::Launcher, packages::Cache};

/// All the sandboxes of one data directory.
#[derive(Clone)]
pub struct Sandboxes(Arc<Shared>);

struct Shared {
    launcher: Launcher,
    layers: Cache,
    seats: Mutex<HashMap<SessionId, Arc<Slot>>>,
}

type Slot = tokio::sync::Mutex<Option<Arc<Link>>>;

/// The sole right to start or end a session's hand.
struct Seat {
    sandboxes: Sandboxes,
    session: SessionId,
    link: OwnedMutexGuard<Option<Arc<Link>>>,
}

impl Sandboxes {
    /// Touches no file and starts no process.
    pub fn new(config: Config) -> Result<Self, Error> {
        let launcher = Launcher::new(config)?;
        let layers = Cache::new(&launcher.config.data_dir, launcher.root());
        Ok(Self(Arc::new(Shared { launcher, layers, seats: Mutex::default() })))
    }

    /// The session's live hand, or else a new one. `token` is the fencing token of the caller's lease.
    pub async fn open(&self, spec: &Spec, token: u64) -> Result<Hand, Error> {
        let mut seat = self.seat(spec.session).await;
        if let Some(link) = seat.live() {
            return Hand::hold(link, token);
        }
        let spec = spec.clone();
        finish(async move {
            let link = match seat.attach(token, spec.tunnel.clone()).await? {
                Some(link) => link,
                None => {
                    let link = seat.sandboxes.0.launcher.launch(spec, token).await?;
                    seat.sandboxes.layers().collect_if_due();
                    seat.install(link)
                }
            };
            Hand::hold(link, token)
        })
        .await
    }

    /// The session's live hand. This never provisions one.
    pub async fn find(&self, spec: &Spec, token: u64) -> Option<Hand> {
        let (mut seat, tunnel) = (self.seat(spec.session).await, spec.tunnel.clone());
        let link = finish(async move { seat.attach(token, tunnel).await }).await;
        Hand::hold(link.ok()??, token).ok()
    }

    /// Ends the session's hand and its processes. Its files stay.
    pub async fn close(&self, session: SessionId) {
        self.seat(session).await.end().await;
    }

    /// Ends every hand that this process is connected to. Call it before exiting, unless they are to outlive it.
    pub async fn close_all(&self) {
        let sessions: Vec<_> = lock(&self.0.seats).keys().copied().collect();
        for session in sessions {
            self.close(session).await;
        }
    }

    /// Ends the session's hand and erases [`Self::session_dir`]. A user's directory is never touched.
    pub async fn discard(&self, session: SessionId) -> Result<(), Error> {
        let mut seat = self.seat(session).await;
        finish(async move {
            seat.end().await;
            Ok(seat.sandboxes.0.launcher.erase(session).await?)
        })
        .await
    }

    /// Where the session's files are kept; it may not exist yet. These names in it are taken: `workspace`,
    /// `outputs`, `home`, `tmp`, `gitconfig` and `hand.*`.
    pub fn session_dir(&self, session: SessionId) -> PathBuf {
        self.0.launcher.session_dir(session)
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

    async fn seat(&self, session: SessionId) -> Seat {
        let slot = lock(&self.0.seats).entry(session).or_default().clone();
        Seat { sandboxes: self.clone(), session, link: slot.lock_owned().await }
    }

    /// Releases the sandbox once nothing has held it for the linger time, and forgets it when it ends.
    async fn keep(self, session: SessionId, link: Arc<Link>) {
        let linger = self.0.launcher.config.linger;
        while !link.is_ended() {
            tokio::select! {
                () = link.ended() => {}
                () = link.idle_for(linger) => {
                    let _seat = self.seat(session).await;
                    if link.is_idle_for(linger) {
                        link.retire().await;
                    }
                }
            }
        }
        self.seat(session).await.link.take_if(|seated| Arc::ptr_eq(seated, &link));
    }
}

impl Seat {
    fn live(&self) -> Option<Arc<Link>> {
        self.link.clone().filter(|link| link.is_connected())
    }

    async fn attach(&mut self, token: u64, tunnel: Option<Tunnel>) -> Result<Option<Arc<Link>>, Error> {
        if let Some(link) = self.live() {
            return Ok(Some(link));
        }
        // The last sandbox must be gone before another uses its files.
        if let Some(dead) = self.link.take() {
            dead.ended().await;
        }
        let link = self.sandboxes.0.launcher.attach(self.session, token, tunnel).await?;
        Ok(link.map(|link| self.install(link)))
    }

    fn install(&mut self, link: Arc<Link>) -> Arc<Link> {
        tokio::spawn(self.sandboxes.clone().keep(self.session, link.clone()));
        self.link.insert(link).clone()
    }

    async fn end(&mut self) {
        if let Ok(Some(link)) = self.attach(u64::MAX, None).await {
            link.end().await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut seats = lock(&self.sandboxes.0.seats);
        // The map and this guard each hold the slot. Any other holder is waiting for it.
        if self.link.is_none() && Arc::strong_count(OwnedMutexGuard::mutex(&self.link)) == 2 {
            seats.remove(&self.session);
        }
    }
}

/// Runs work to its end even if the caller gives up, so that nothing is left half made.
async fn finish<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(work).await.map_err(io::Error::other)?
}
