//! What all the gates of one session share, so that a new gate brings no new allowance and no question again.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Instant,
};

use futures::future::{BoxFuture, Shared};
use reinsman_protocol::SessionId;

use crate::{RateLimit, hosts::Host, lock, policy::Bucket};

pub(crate) struct Standing {
    pub bucket: Mutex<Bucket>,
    /// Whether a person allows each host that they were asked about.
    pub answers: Mutex<HashMap<Host, Shared<BoxFuture<'static, bool>>>>,
}

/// Those of the sessions that have a gate.
#[derive(Default)]
pub(crate) struct Standings(Mutex<HashMap<SessionId, Weak<Standing>>>);

impl Standing {
    pub(crate) fn new(limit: RateLimit) -> Arc<Self> {
        Arc::new(Self { bucket: Mutex::new(Bucket::new(limit, Instant::now())), answers: Mutex::default() })
    }
}

impl Standings {
    pub(crate) fn of(&self, session: SessionId, limit: RateLimit) -> Arc<Standing> {
        let mut all = lock(&self.0);
        if let Some(standing) = all.get(&session).and_then(Weak::upgrade) {
            return standing;
        }
        if all.len() == all.capacity() {
            all.retain(|_, standing| standing.strong_count() > 0);
        }
        let standing = Standing::new(limit);
        all.insert(session, Arc::downgrade(&standing));
        standing
    }
}
