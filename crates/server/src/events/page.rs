//! A page of events. One event can hold megabytes, so a page ends by size too.

use serde::Serialize;

use crate::http::Encoded;

/// How many entries are read from the store at once.
pub(super) const BATCH: usize = 64;
const FULL_BYTES: usize = 8 << 20;

pub(super) struct SizedPage<T> {
    pub(super) items: Vec<Encoded<T>>,
    bytes: usize,
}

impl<T: Serialize> SizedPage<T> {
    pub(super) fn new() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    pub(super) fn push(&mut self, item: &T) {
        let item = Encoded::new(item);
        self.bytes += item.bytes();
        self.items.push(item);
    }
}
