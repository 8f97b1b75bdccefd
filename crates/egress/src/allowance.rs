//! What all the gates of one session share, so that a new gate brings no new allowance and no question again.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Instant,
};

use futures::future::{BoxFuture, Shared};
use reinsman_protocol::SessionId;

use crate::{RateLimit, lock, policy::Bucket};

pub(crate) struct SessionAllowance {
    pub bucket: Mutex<Bucket>,
    /// Whether a person allows each host that they were asked about.
    pub answers: Mutex<HashMap<String, Shared<BoxFuture<'static, Option<bool>>>>>,
}

/// Those of the sessions that have a gate.
#[derive(Default)]
pub(crate) struct SessionAllowances(Mutex<HashMap<SessionId, Weak<SessionAllowance>>>);

impl SessionAllowance {
    pub(crate) fn new(limit: RateLimit) -> Arc<Self> {
        Arc::new(Self { bucket: Mutex::new(Bucket::new(limit, Instant::now())), answers: Mutex::default() })
    }
}

impl SessionAllowances {
    pub(crate) fn of(&self, session: SessionId, limit: RateLimit) -> Arc<SessionAllowance> {
        let mut all = lock(&self.0);
        if let Some(allowance) = all.get(&session).and_then(Weak::upgrade) {
            return allowance;
        }
        if all.len() == all.capacity() {
            all.retain(|_, allowance| allowance.strong_count() > 0);
        }
        let allowance = SessionAllowance::new(limit);
        all.insert(session, Arc::downgrade(&allowance));
        allowance
    }
}
