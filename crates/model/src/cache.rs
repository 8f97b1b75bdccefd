//! What is kept for each model's name. Clients choose the names, so it must not grow without bound.

use std::{collections::HashMap, hash::Hash, sync::Mutex};

use reinsman_protocol::lock;

const MAX_ENTRIES: usize = 256;

pub(crate) struct Cache<K, V> {
    entries: Mutex<HashMap<K, V>>,
    /// Whether an entry must stay when the cache is full. The others can be made again.
    must_stay: fn(&V) -> bool,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub(crate) fn new(must_stay: fn(&V) -> bool) -> Self {
        Self { entries: Mutex::default(), must_stay }
    }

    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: std::borrow::Borrow<Q>,
    {
        lock(&self.entries).get(key).cloned()
    }

    /// Gives the entry for `key`, which is `fresh` unless there was one.
    pub(crate) fn keep(&self, key: K, fresh: V) -> V {
        let mut entries = lock(&self.entries);
        if entries.len() >= MAX_ENTRIES && !entries.contains_key(&key) {
            entries.retain(|_, value| (self.must_stay)(value));
        }
        entries.entry(key).or_insert(fresh).clone()
    }
}
