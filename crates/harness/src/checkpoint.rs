//! The fold as text, so that waking a long session replays only the end of its log.
//!
//! The text is no stored format: it means something only to builds that fold as the one that wrote it.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use serde_with::{As, Same};

use crate::{Harness, state::State};

/// For a map whose keys JSON cannot have.
pub(crate) type Pairs = As<Vec<(Same, Same)>>;

impl Harness {
    /// The state, if `interval` entries were folded since the last checkpoint and all of them are saved.
    pub fn checkpoint(&mut self, interval: u64) -> Option<String> {
        if self.state.length - self.checkpointed < interval || !self.unsaved.is_empty() {
            return None;
        }
        self.checkpointed = self.state.length;
        serde_json::to_string(&self.state).ok()
    }

    /// Jumps to a checkpoint of the same log, and says whether it could be read.
    pub fn resume(&mut self, checkpoint: &str) -> bool {
        let Ok(state) = serde_json::from_str::<State>(checkpoint) else { return false };
        self.checkpointed = state.length;
        self.state = state;
        true
    }
}

/// What a part has observed.
pub(crate) trait Saved {
    fn save(&self) -> serde_json::Result<Box<RawValue>>;

    fn load(&mut self, saved: &RawValue) -> serde_json::Result<()>;
}

impl<T: Serialize + DeserializeOwned> Saved for T {
    fn save(&self) -> serde_json::Result<Box<RawValue>> {
        to_raw_value(self)
    }

    fn load(&mut self, saved: &RawValue) -> serde_json::Result<()> {
        serde_json::from_str(saved.get()).map(|part| *self = part)
    }
}

/// Every thread has the same parts in the same order, so they need no names.
pub(crate) mod parts {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use serde_json::value::RawValue;

    use crate::part::Part;

    pub(crate) fn serialize<S: Serializer>(parts: &[Box<dyn Part>], to: S) -> Result<S::Ok, S::Error> {
        let saved: Result<Vec<_>, _> = parts.iter().map(|part| part.save()).collect();
        to.collect_seq(saved.map_err(ser::Error::custom)?)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Box<dyn Part>>, D::Error> {
        let mut parts = crate::parts::all();
        for (part, saved) in parts.iter_mut().zip(Vec::<&RawValue>::deserialize(from)?) {
            part.load(saved).map_err(de::Error::custom)?;
        }
        Ok(parts)
    }
}
