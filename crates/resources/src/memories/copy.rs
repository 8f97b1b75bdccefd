//! A new store with the memories that another has at one moment, and none of their earlier versions.

use reinsman_store::{Error, Record, Result, Store, Write};

use super::{Author, MEMORY, Memory, MemoryStore, Operation, TEXT, below, key, text_id, texts, version};
use crate::new_id;

/// How many texts are read at once.
const BATCH: usize = 128;

/// The memories to be copied. Their texts are not read yet.
pub struct StoreCopy(Vec<Memory>);

impl StoreCopy {
    pub async fn of(store: &dyn Store, memory_store: &str) -> Result<Self> {
        let records = below(store, MEMORY, memory_store, usize::MAX).await?;
        records.iter().map(Record::parse).collect::<Result<_>>().map(Self)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|memory| memory.content_size_bytes).sum()
    }

    /// The new store's id, and the writes that make it. [`Error::Stale`] if a text has been erased meanwhile.
    pub async fn named_like(
        self,
        store: &dyn Store,
        original: MemoryStore,
        author: Author,
    ) -> Result<(String, Vec<Write>)> {
        let id = new_id("memstore");
        let mut records = vec![Record::of(&id, &MemoryStore { memories: self.0.len(), ..original })];
        for memories in self.0.chunks(BATCH) {
            let versions = Vec::from_iter(memories.iter().map(|memory| memory.memory_version_id.as_str()));
            for (memory, text) in memories.iter().zip(texts(store, &versions).await?) {
                let memory = Memory { memory_version_id: new_id("memver"), ..memory.clone() };
                let record = Record::of(new_id("mem"), &memory).under(&id).keyed(key(&id, &memory.path));
                let text = Record::new(TEXT, text_id(&memory.memory_version_id), &text.ok_or(Error::Stale)?);
                let version = version(&id, Operation::Created, &record, memory, author.clone());
                records.extend([version, record, text.under(&id)]);
            }
        }
        Ok((id, records.into_iter().map(Write::Insert).collect()))
    }
}
