//! A new store with the memories that another has at one moment, and none of their earlier versions.

use reinsman_store::{Error, Kind, Record, Result, Store, Write};

use super::{Author, MEMORY, Memory, MemoryStore, Operation, TEXT, below, key, text_id, texts, version};
use crate::new_id;

/// How many memories are copied in one transaction, which other sessions wait for.
const BATCH: usize = 64;

/// It has the new store's id, and so stands in as the parent of the memories until the store is made.
const DRAFT: Kind = "memory_store_draft";

/// The memories to be copied. Their texts are not read yet.
pub struct StoreCopy {
    id: String,
    memories: Vec<Memory>,
}

impl StoreCopy {
    pub async fn of(store: &dyn Store, memory_store: &str) -> Result<Self> {
        let records = below(store, MEMORY, memory_store, usize::MAX).await?;
        let memories = records.iter().map(Record::parse).collect::<Result<_>>()?;
        Ok(Self { id: new_id("memstore"), memories })
    }

    /// Of the new store.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn bytes(&self) -> usize {
        self.memories.iter().map(|memory| memory.content_size_bytes).sum()
    }

    /// Copies the memories, and gives the writes that make their store. Until those are committed, nothing shows
    /// the copies, and they go with the record `owner`. [`Error::Stale`] if a text has been erased meanwhile.
    pub async fn stage(
        &self,
        store: &dyn Store,
        owner: &str,
        original: MemoryStore,
        author: Author,
    ) -> Result<Vec<Write>> {
        let id = &self.id;
        let draft = Record::new(DRAFT, id, &());
        store.commit(vec![Write::Insert(draft.clone().under(owner))]).await?;
        for memories in self.memories.chunks(BATCH) {
            let versions = Vec::from_iter(memories.iter().map(|memory| memory.memory_version_id.as_str()));
            let mut writes = Vec::new();
            for (memory, text) in memories.iter().zip(texts(store, &versions).await?) {
                let memory = Memory { memory_version_id: new_id("memver"), ..memory.clone() };
                let record = Record::of(new_id("mem"), &memory).under(id).keyed(key(id, &memory.path));
                let text = Record::new(TEXT, text_id(&memory.memory_version_id), &text.ok_or(Error::Stale)?);
                let version = version(id, Operation::Created, &record, memory, author.clone());
                writes.extend([version, record, text.under(id)].map(Write::Insert));
            }
            store.commit(writes).await?;
        }
        let made = Record::of(id, &MemoryStore { memories: self.memories.len(), ..original });
        Ok(vec![Write::Insert(made), Write::Replace(draft.under(id))])
    }

    /// Erases what was staged, unless the store has been made. What is left if this fails goes with its owner.
    pub async fn discard(self, store: &dyn Store) {
        store.commit(vec![Write::Remove { kind: DRAFT, id: self.id }]).await.ok();
    }
}
