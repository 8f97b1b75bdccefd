//! Passes on what other processes commit, to the drivers and followers that it concerns and to no others.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use reinsman_protocol::SessionId;
use reinsman_store::News;
use tokio::{
    runtime::Handle,
    sync::broadcast::{Receiver, error::RecvError},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Runtime, Shared, follow::Signal, lock};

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
        self.0.hub.publish(session, || Signal::Length(u64::MAX));
        if self.is_awake(session) || self.node().is_some_and(|node| node.has_files(session)) {
            self.wake(session);
        }
    }

    async fn look_for_changes(&self) {
        let mut sessions: HashSet<_> =
            lock(&self.0.awake).keys().copied().chain(self.0.hub.followed()).collect();
        if sessions.is_empty() {
            return;
        }
        let found = match self.0.store.progress(sessions.iter().copied().collect()).await {
            Ok(found) => found,
            Err(error) => return tracing::warn!("cannot look for what other processes have done: {error}"),
        };
        for progress in found {
            sessions.remove(&progress.session);
            self.0.hub.publish(progress.session, || Signal::Length(progress.length));
            if progress.has_queue && self.is_awake(progress.session) {
                self.wake(progress.session);
            }
        }
        sessions.into_iter().for_each(|deleted| self.hear_of(deleted));
    }
}

async fn relay(shared: Weak<Shared>, mut news: Receiver<News>) {
    let mut is_unsure = false;
    loop {
        let item = news.recv().await;
        let Some(runtime) = shared.upgrade().map(Runtime) else { return };
        match item {
            Ok(News::Session(session)) => runtime.hear_of(session),
            Ok(News::LeasesLapsed) => runtime.0.lapses.send_replace(()),
            Ok(_) | Err(RecvError::Lagged(_)) => is_unsure = true,
            Err(RecvError::Closed) => return,
        }
        // One look serves all the news that piled up during the last.
        if news.is_empty() && std::mem::take(&mut is_unsure) {
            runtime.look_for_changes().await;
        }
    }
}
