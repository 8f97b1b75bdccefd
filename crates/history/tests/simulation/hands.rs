//! The sandboxes. A hand outlives its brains, serves the one with the newest token, and runs an id once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reinsman_protocol::{EventId, HandId, SessionId};
use reinsman_store::Lease;
use tokio::sync::Notify;

use crate::world::Millis;

/// The end of a call that goes on until it is stopped.
pub(crate) const NEVER: Millis = Millis::MAX;

#[derive(Default)]
pub(crate) struct Hands {
    live: BTreeMap<SessionId, Hand>,
    /// Numbers both hands and their connections.
    made: u128,
    /// The calls that have begun to change the world, in a hand or on an MCP server.
    pub begun: BTreeSet<EventId>,
    /// Rings when a connection ends.
    pub cut: Arc<Notify>,
}

pub(crate) struct Hand {
    link: Link,
    token: u64,
    /// When each call that is not released ends.
    pub calls: BTreeMap<EventId, Millis>,
}

/// A process's connection to a hand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Link {
    pub hand: HandId,
    process: usize,
    number: u128,
}

impl Hands {
    /// `None` if there is no hand, or it has seen a newer token.
    pub(crate) fn find(&mut self, lease: Lease, process: usize) -> Option<Link> {
        let hand = self.live.get_mut(&lease.session).filter(|hand| hand.token <= lease.token)?;
        hand.token = lease.token;
        if hand.link.process != process {
            self.made += 1;
            hand.link = Link { process, number: self.made, ..hand.link };
            self.cut.notify_waiters();
        }
        Some(hand.link)
    }

    pub(crate) fn open(&mut self, lease: Lease, process: usize) -> Option<Link> {
        self.made += 1;
        let link = Link { hand: HandId::from_bits(self.made), process, number: self.made };
        self.live.entry(lease.session).or_insert(Hand { link, token: 0, calls: BTreeMap::new() });
        self.find(lease, process)
    }

    pub(crate) fn through(&mut self, link: Link) -> Option<&mut Hand> {
        self.live.values_mut().find(|hand| hand.link == link)
    }

    pub(crate) fn kill(&mut self, session: SessionId) {
        self.live.remove(&session);
        self.cut.notify_waiters();
    }

    pub(crate) fn is_alive(&self, id: HandId) -> bool {
        self.live.values().any(|hand| hand.link.hand == id)
    }

    pub(crate) fn endless_call(&self, session: SessionId) -> Option<EventId> {
        self.live.get(&session)?.calls.iter().find(|(_, end)| **end == NEVER).map(|(call, _)| *call)
    }
}
