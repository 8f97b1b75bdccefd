//! Passes on what other processes commit, to the drivers and followers that it concerns and to no others.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use reinsman_protocol::SessionId;
use reinsman_store::{News, Result};
use tokio::{
    runtime::Handle,
    sync::broadcast::{Receiver, error::RecvError},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Runtime, Shared, follow::Signal, lock};

/// How soon a look that failed is taken again. No further news may come to prompt one.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Runtime {
    /// Whatever is committed after this returns is heard of.
    pub(crate) fn listen(&self) {
        let mut listener = lock(&self.0.listener);
        if listener.as_ref().is_none_or(AbortOnDropHandle::is_finished)
            && let Ok(tokio) = Handle::try_current()
        {
            let task = tokio.spawn(relay(Arc::downgrade(&self.0), self.0.store.news()));
            *listener = Some(AbortOnDropHandle::new(task));
        }
    }

    fn hear_of(&self, session: SessionId) {
        self.0.followers.publish(session, || Signal::Length(u64::MAX));
        if self.is_awake(session) || self.0.effects.has_files(session) {
            self.wake(session);
        }
    }

    async fn look_for_changes(&self) -> Result<()> {
        let mut sessions: HashSet<_> =
            lock(&self.0.awake).keys().copied().chain(self.0.followers.followed()).collect();
        if sessions.is_empty() {
            return Ok(());
        }
        for progress in self.0.store.progress(sessions.iter().copied().collect()).await? {
            sessions.remove(&progress.session);
            self.0.followers.publish(progress.session, || Signal::Length(progress.length));
            if progress.has_queue && self.is_awake(progress.session) {
                self.wake(progress.session);
            }
        }
        sessions.into_iter().for_each(|deleted| self.hear_of(deleted));
        Ok(())
    }
}

async fn relay(shared: Weak<Shared>, mut news: Receiver<News>) {
    let mut is_unsure = false;
    loop {
        let item = match is_unsure {
            true => timeout(LOOK_AGAIN, news.recv()).await.unwrap_or(Ok(News::Unknown)),
            false => news.recv().await,
        };
        let Some(runtime) = shared.upgrade().map(Runtime) else { return };
        match item {
            Ok(News::Session(session)) => runtime.hear_of(session),
            Ok(News::LeasesLapsed) => runtime.0.lapses.send_replace(()),
            Ok(_) | Err(RecvError::Lagged(_)) => is_unsure = true,
            Err(RecvError::Closed) => return,
        }
        // One look serves all the news that piled up during the last.
        if news.is_empty() && is_unsure {
            match runtime.look_for_changes().await {
                Ok(()) => is_unsure = false,
                Err(error) => tracing::warn!("cannot look for what other processes have done: {error}"),
            }
        }
    }
}
