//! One task for each session that is awake. It alone takes the session's lease in this process, to drive the
//! session or to carry out a command.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reinsman_protocol::{Charge, SessionId};
use reinsman_store::{Error, Result};
use tokio::sync::Notify;

use crate::{Meter, Runtime, command::Command, driver, follow::Signal, lock};

/// What a session's supervisor is asked to do.
#[derive(Default)]
pub(crate) struct Mailbox {
    is_woken: AtomicBool,
    commands: Mutex<VecDeque<Command>>,
    changed: Notify,
    /// Those of the running tasks.
    pub meters: Mutex<Vec<Meter>>,
}

impl Runtime {
    /// Has the session look at its queue, and go on until it is idle.
    pub(crate) fn wake(&self, session: SessionId) {
        self.post(session, Mailbox::wake);
    }

    pub(crate) fn give_command(&self, session: SessionId, command: Command) {
        self.post(session, |mailbox| lock(&mailbox.commands).push_back(command));
    }

    pub(crate) fn is_awake(&self, session: SessionId) -> bool {
        lock(&self.0.awake).contains_key(&session)
    }

    pub(crate) fn unlogged_charge(&self, session: SessionId) -> Charge {
        let meters = lock(&self.0.awake).get(&session).map(|mailbox| lock(&mailbox.meters).clone());
        let mut total = Charge::default();
        meters.iter().flatten().for_each(|meter| total += meter.reading());
        total
    }

    fn post(&self, session: SessionId, put: impl FnOnce(&Mailbox)) {
        self.listen();
        let mut awake = lock(&self.0.awake);
        let is_new = !awake.contains_key(&session);
        let mailbox = awake.entry(session).or_default();
        put(mailbox);
        if is_new {
            reinsman_task::spawn(self.clone().supervise(session, mailbox.clone()));
        } else {
            mailbox.changed.notify_one();
        }
    }

    /// Works until the mailbox is empty. A failing store is waited for: the log says where to go on.
    async fn supervise(self, session: SessionId, mailbox: Arc<Mailbox>) {
        let mut pause = Duration::from_millis(100);
        let mut may_hold_lease = false;
        loop {
            let ended = self.empty_mailbox(session, &mailbox, may_hold_lease).await;
            may_hold_lease = !matches!(ended, Ok(()) | Err(Error::NotFound));
            match ended {
                Ok(()) | Err(Error::NotFound) => {
                    let mut awake = lock(&self.0.awake);
                    if !mailbox.is_woken.load(Ordering::SeqCst) && !mailbox.has_command() {
                        awake.remove(&session);
                        return;
                    }
                }
                // Another process took the lease while ours had lapsed, and may have given it up again.
                Err(Error::Fenced) => {}
                Err(error) => {
                    tracing::error!("{session} is held up: {error}");
                    self.0.followers.publish(session, || Signal::Failed(error));
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(Duration::from_secs(5));
                }
            }
        }
    }

    async fn empty_mailbox(&self, session: SessionId, mailbox: &Mailbox, may_hold_lease: bool) -> Result<()> {
        while let Some(command) = mailbox.take_command() {
            self.carry_out(session, command).await?;
        }
        // No other process can drive the session until it is given up, and the next turn may be theirs.
        if may_hold_lease && let Some(lease) = self.0.store.acquire(session).await? {
            self.0.store.release(lease).await?;
        }
        if !mailbox.take_wakeup() {
            return Ok(());
        }
        let driven = driver::run(self, session, mailbox).await;
        if !matches!(driven, Ok(()) | Err(Error::NotFound)) {
            mailbox.wake();
        }
        driven
    }
}

impl Mailbox {
    pub(crate) fn wake(&self) {
        self.is_woken.store(true, Ordering::SeqCst);
    }

    pub(crate) fn take_wakeup(&self) -> bool {
        self.is_woken.swap(false, Ordering::SeqCst)
    }

    pub(crate) fn has_command(&self) -> bool {
        !lock(&self.commands).is_empty()
    }

    pub(crate) fn take_command(&self) -> Option<Command> {
        lock(&self.commands).pop_front()
    }

    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }
}
