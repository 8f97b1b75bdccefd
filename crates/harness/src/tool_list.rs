//! A list of tools, of which all the threads of a process that have the same share one copy.
//!
//! Its schemas would otherwise be most of the memory of a session that waits on a model.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex, Weak},
};

use reinsman_protocol::{ToolSpec, lock};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// By the hash of their JSON. Schemas that are equal may differ in order, which a prompt must keep.
static IN_USE: LazyLock<Mutex<HashMap<blake3::Hash, Weak<[ToolSpec]>>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub(crate) struct ToolList {
    pub specs: Arc<[ToolSpec]>,
    /// Roughly the bytes that they take in a request.
    pub weight: u64,
}

impl ToolList {
    pub(crate) fn of(specs: &[ToolSpec]) -> Self {
        let json = serde_json::to_vec(specs).expect("a tool is JSON");
        let key = blake3::hash(&json);
        let known = lock(&IN_USE).get(&key).and_then(Weak::upgrade);
        let specs = known.unwrap_or_else(|| {
            let specs = Arc::from(specs);
            let mut in_use = lock(&IN_USE);
            in_use.retain(|_, list| list.strong_count() > 0);
            in_use.insert(key, Arc::downgrade(&specs));
            specs
        });
        Self { specs, weight: json.len() as u64 }
    }
}

impl Serialize for ToolList {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.specs.serialize(to)
    }
}

impl<'de> Deserialize<'de> for ToolList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Vec::deserialize(from).map(|specs| Self::of(&specs))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::toolbox::tool_spec;

    #[test]
    fn lists_are_shared_only_if_a_model_would_be_sent_the_same() {
        let list = |properties| ToolList::of(&[tool_spec("add", "Adds.", properties, &[])]).specs;
        let first = list(json!({ "a": {}, "b": {} }));
        assert!(Arc::ptr_eq(&first, &list(json!({ "a": {}, "b": {} }))));
        assert!(!Arc::ptr_eq(&first, &list(json!({ "b": {}, "a": {} }))));
    }
}
