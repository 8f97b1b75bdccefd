//! Finished layers on disk, and the locks by which processes take turns to make or remove one.
//!
//! A layer is a directory that appears by a rename. Beside it is its lock file, whose time is that of its
//! last use, and whose text is why it could last not be made.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use reinsman_hand::lock;
use reinsman_protocol::SessionId;
use reinsman_task::spawn_blocking;

use super::Layers;
use crate::{
    Error, about, entries,
    local::{SOCKET, erase, make_private},
};

const KEPT_UNUSED: Duration = Duration::from_hours(14 * 24);
const COLLECT_EVERY: Duration = Duration::from_hours(1);
const POLL: Duration = Duration::from_millis(25);

/// In a session's directory: the names of the layers that its sandbox was started with.
const USES: &str = "hand.layers";

pub(crate) struct Cache {
    dir: PathBuf,
    sandboxes: PathBuf,
    collected_at: Mutex<Option<Instant>>,
}

pub(super) enum Found {
    Layer(PathBuf),
    Claim(Claim),
}

/// The sole right to make a layer.
pub(super) struct Claim {
    pub(super) key: SessionId,
    layer: PathBuf,
    lock: File,
}

impl Cache {
    pub(crate) fn new(data_dir: &Path, sandboxes: PathBuf) -> Self {
        Self { dir: data_dir.join("layers"), sandboxes, collected_at: Mutex::default() }
    }

    /// Waits for whoever is making this layer, and shares their failure. A later call tries again.
    pub(super) async fn find(&self, key: SessionId) -> Result<Found, Error> {
        make_private(&self.dir)?;
        let layer = self.dir.join(format!("{:032x}", key.bits()));
        let mut has_waited = false;
        let lock = loop {
            match try_lock(&layer)? {
                Some(lock) => break lock,
                None => tokio::time::sleep(POLL).await,
            }
            has_waited = true;
        };
        lock.set_modified(SystemTime::now())?;
        if layer.exists() {
            // A child that another thread is starting may hold the file open a little longer.
            lock.unlock()?;
            return Ok(Found::Layer(layer));
        }
        let failure = io::read_to_string(&lock)?;
        if has_waited && !failure.is_empty() {
            return Err(Error::Refused(failure));
        }
        lock.set_len(0)?;
        Ok(Found::Claim(Claim { key, layer, lock }))
    }

    /// Removes unused layers in the background, unless that was done lately.
    pub(crate) fn collect_if_due(&self) {
        let mut last = lock(&self.collected_at);
        if last.is_none_or(|last| last.elapsed() > COLLECT_EVERY) {
            *last = Some(Instant::now());
            let dir = self.dir.clone();
            let sandboxes = self.sandboxes.clone();
            drop(spawn_blocking(move || {
                collect(&dir, &sandboxes)
                    .inspect_err(|error| tracing::warn!("cannot remove old layers: {error}"))
            }));
        }
    }
}

impl Claim {
    pub(super) async fn publish(&self, draft: PathBuf) -> io::Result<PathBuf> {
        let written = File::open(&draft)?;
        spawn_blocking(move || rustix::fs::syncfs(written)).await??;
        fs::rename(draft, &self.layer).map_err(about(&self.layer))?;
        Ok(self.layer.clone())
    }

    /// Tells those who wait. If it cannot, each finds out for itself.
    pub(super) fn report(&self, error: &Error) {
        let _ = (&self.lock).write_all(error.to_string().trim_start_matches("sandbox: ").as_bytes());
    }
}

/// A sandbox can outlive the process that started it, so its claim on its layers is on disk.
pub(crate) fn note_users(session_dir: &Path, Layers { system, languages }: &Layers) -> io::Result<()> {
    let names = system.iter().chain(languages).filter_map(|layer| layer.file_name()?.to_str());
    let names = Vec::from_iter(names);
    if names.is_empty() { Ok(()) } else { fs::write(session_dir.join(USES), names.join("\n")) }
}

/// `None` if someone else holds the layer's lock.
fn try_lock(layer: &Path) -> io::Result<Option<File>> {
    let path = layer.with_extension("lock");
    let file = File::options().read(true).append(true).create(true).open(&path).map_err(about(&path))?;
    match file.try_lock() {
        // The collector may have removed the file since it was opened.
        Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(about(&path)(error)),
    }
}

fn collect(dir: &Path, sandboxes: &Path) -> io::Result<()> {
    let is_old = |lock: &Path| {
        let age = fs::metadata(lock).and_then(|lock| lock.modified()).ok().and_then(|at| at.elapsed().ok());
        lock.extension().is_some_and(|it| it == "lock") && age.is_some_and(|age| age > KEPT_UNUSED)
    };
    let old = Vec::from_iter(entries(dir).filter(|lock| is_old(lock)));
    let in_use = if old.is_empty() { HashSet::new() } else { in_use(dir, sandboxes) };
    for lock in old {
        let layer = lock.with_extension("");
        let Some(_held) = try_lock(&layer)?.filter(|_| is_old(&lock) && !in_use.contains(&layer)) else {
            continue;
        };
        // It moves first, so that a crash leaves no half of it under its name.
        let doomed = lock.with_extension("old");
        erase(&doomed)?;
        if layer.exists() {
            fs::rename(&layer, &doomed)?;
            erase(&doomed)?;
        }
        if let Some(key) = layer.file_name().and_then(|name| u128::from_str_radix(name.to_str()?, 16).ok()) {
            erase(&sandboxes.join(SessionId::from_bits(key).to_string()))?;
        }
        fs::remove_file(lock)?;
    }
    Ok(())
}

fn in_use(dir: &Path, sandboxes: &Path) -> HashSet<PathBuf> {
    let live = entries(sandboxes).filter(|session| session.join(SOCKET).exists());
    let lists = Vec::from_iter(live.flat_map(|session| fs::read_to_string(session.join(USES))));
    lists.iter().flat_map(|list| list.lines()).map(|name| dir.join(name)).collect()
}
