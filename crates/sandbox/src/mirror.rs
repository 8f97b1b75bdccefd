//! The files of a sandbox that shares no file system with this process.
//!
//! The session's directory holds a copy of them, where all else in reinsman finds them as it finds those of a
//! local sandbox. The copy fills a new sandbox. While a hand lives, its files are the true ones.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use reinsman_hand::{Step, Stream, ToHand, Transfer, lock, mirror::Replica};
use reinsman_task::spawn_blocking;
use tokio::time::timeout;

use crate::{
    Mount, Spec,
    link::Link,
    local::{HOME, OUTPUTS, WORKSPACE, make_private},
    packages,
};

/// A hand that takes longer over one copy is given up.
const COPY_TIME: Duration = Duration::from_mins(20);

pub(crate) struct Mirror {
    /// The session's directory.
    dir: PathBuf,
    /// By path in the sandbox. Whoever holds the lock may copy.
    places: Mutex<BTreeMap<PathBuf, Mirrored>>,
}

struct Mirrored {
    mount: Mount,
    /// `None` until it is agreed with the hand, and after an error.
    replica: Option<Replica>,
}

pub(crate) enum Job {
    /// Copies everything into a new sandbox.
    Fill(Vec<Mount>),
    /// Takes note of a live sandbox's mounts, and makes the read-only ones equal to ours again.
    Refresh(Vec<Mount>),
    /// Copies here all that the sandbox may write, but for its home.
    PullWork,
    /// A home holds large caches, so it is copied only as its sandbox ends.
    PullHome,
    /// Copies there what has changed here since that was pulled.
    PushWork,
    Pull(Mount),
    Push(Mount),
}

/// What a sandbox gets beside its own directories.
pub(crate) fn mounts_of(spec: &Spec) -> Vec<Mount> {
    let layer = spec.layers.languages.iter();
    let layer =
        layer.map(|host| Mount { host: host.clone(), inside: packages::INSIDE.into(), writable: false });
    layer.chain(spec.mounts.iter().cloned()).collect()
}

/// Does nothing for a sandbox whose files are on this machine. It goes on if the caller gives up.
pub(crate) async fn run(link: &Arc<Link>, job: Job) -> io::Result<()> {
    let Some(mirror) = link.mirror.clone() else { return Ok(()) };
    let peer = link.clone();
    let done = timeout(COPY_TIME, spawn_blocking(move || mirror.work(&peer, job))).await;
    done.inspect_err(|_| link.give_up())
        .map_err(|_| io::Error::other("copying its files took too long"))??
}

impl Mirror {
    pub(crate) fn new(dir: PathBuf) -> Arc<Self> {
        let own = [("workspace", WORKSPACE), ("outputs", OUTPUTS), ("home", HOME)].map(|(name, inside)| {
            let mount = Mount { host: dir.join(name), inside: inside.into(), writable: true };
            (inside.into(), Mirrored { mount, replica: None })
        });
        Arc::new(Self { dir, places: Mutex::new(own.into()) })
    }

    fn work(&self, link: &Link, job: Job) -> io::Result<()> {
        let mut places = lock(&self.places);
        let named = match &job {
            Job::Fill(mounts) | Job::Refresh(mounts) => mounts,
            Job::Pull(mount) | Job::Push(mount) => std::slice::from_ref(mount),
            Job::PullWork | Job::PullHome | Job::PushWork => &[],
        };
        for mount in named {
            if places.get(&mount.inside).is_none_or(|known| known.mount != *mount) {
                places.insert(mount.inside.clone(), Mirrored { mount: mount.clone(), replica: None });
            }
        }
        make_private(&self.dir)?;
        let mut outcome = Ok(());
        for (inside, place) in places.iter_mut() {
            let is_home = inside == Path::new(HOME);
            let writable = place.mount.writable;
            let done = match &job {
                Job::Fill(_) => place.overwrite(link),
                Job::Refresh(_) if !writable => place.overwrite(link),
                Job::PullWork if writable && !is_home => place.pull(link),
                Job::PushWork if writable && !is_home => place.push(link),
                Job::PullHome if is_home => place.pull(link),
                Job::Pull(mount) if mount.inside == *inside && writable => place.pull(link),
                Job::Push(mount) if mount.inside == *inside => place.push(link),
                _ => continue,
            };
            let explain = |error| io::Error::other(format!("{} was not copied: {error}", inside.display()));
            outcome = outcome.and(done.map_err(explain));
        }
        outcome
    }
}

impl Mirrored {
    fn overwrite(&mut self, link: &Link) -> io::Result<()> {
        self.replica = None;
        let mut replica = self.fresh()?;
        replica.learn(&self.ask(link, Step::Tell)?)?;
        self.give(link, Step::Receive, |stream| replica.send(stream))?;
        self.replica = Some(replica);
        Ok(())
    }

    fn pull(&mut self, link: &Link) -> io::Result<()> {
        let mut replica = match self.replica.take() {
            Some(replica) => replica,
            None => {
                let mut replica = self.fresh()?;
                self.give(link, Step::Learn, |stream| replica.tell(stream))?;
                replica
            }
        };
        replica.receive(&self.ask(link, Step::Send)?)?;
        self.replica = Some(replica);
        Ok(())
    }

    fn push(&mut self, link: &Link) -> io::Result<()> {
        if !self.mount.writable {
            return self.overwrite(link);
        }
        let mut replica =
            self.replica.take().ok_or_else(|| io::Error::other("it has not been read first"))?;
        self.give(link, Step::Receive, |stream| replica.send(stream))?;
        self.replica = Some(replica);
        Ok(())
    }

    fn fresh(&self) -> io::Result<Replica> {
        if self.mount.writable {
            make_private(&self.mount.host)?;
        }
        let mut replica = Replica::new(self.mount.host.canonicalize()?);
        replica.read_only = !self.mount.writable;
        Ok(replica)
    }

    fn ask(&self, link: &Link, step: Step) -> io::Result<Stream> {
        let stream = link.open_stream()?;
        let transfer =
            Transfer { root: self.mount.inside.clone(), is_directory: self.mount.host.is_dir(), step };
        link.send(&ToHand::Copy { transfer, stream: stream.id() })?;
        Ok(stream)
    }

    /// Returns once the hand has taken all that `write` gives it.
    fn give(&self, link: &Link, step: Step, write: impl FnOnce(&Stream) -> io::Result<()>) -> io::Result<()> {
        let stream = self.ask(link, step)?;
        match write(&stream) {
            // The hand has stopped reading, and says why.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written?,
        }
        stream.end(Ok(()));
        io::copy(&mut &stream, &mut io::sink()).map(drop)
    }
}
