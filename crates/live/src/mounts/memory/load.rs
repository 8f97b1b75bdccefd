//! From the store to the directory.

use std::{collections::BTreeMap, io, mem};

use reinsman_resources::memories::{self, MEMORY, Memory, below};

use super::{Base, Mirror, forget};
use crate::mounts::{blocking, tree};

/// How many files' records share a commit.
const BATCH: usize = 256;

impl Mirror<'_> {
    /// A crash before a file's record is committed leaves it looking changed, but equal to its memory.
    pub(super) async fn load(&mut self) -> io::Result<()> {
        let (bases, mut heads, mut writes) = (self.bases().await?, BTreeMap::new(), Vec::new());
        for record in below(self.store, MEMORY, &self.attachment.memory_store_id, usize::MAX).await? {
            let memory: Memory = record.parse()?;
            heads.insert(memory.path, (memory.memory_version_id, record.updated_at));
        }
        for (path, (record, base)) in &bases {
            if base.version.is_some() && !heads.contains_key(path) && !self.is_unsaved(path, Some(base)) {
                let (root, file) = (self.host.clone(), path[1..].to_owned());
                match blocking(move || tree::remove(&root, &file)).await {
                    Ok(()) => writes.push(forget(record)),
                    Err(error) => self.complain(path, format_args!("was not removed: {error}")),
                }
            }
        }
        for (path, (version, modified)) in heads {
            let known = bases.get(&path);
            if known.is_some_and(|(_, base)| base.version.as_ref() == Some(&version)) {
                continue;
            }
            // It was replaced and redacted just now.
            let Some(text) = memories::text(self.store, &version).await? else { continue };
            if self.is_unsaved(&path, known.map(|(_, base)| base)) {
                continue;
            }
            let (root, file) = (self.host.clone(), path[1..].to_owned());
            match blocking(move || tree::write(&root, &file, &text, modified)).await {
                Ok(stamp) => {
                    writes.push(self.remember(&path, known, &Base { stamp, version: Some(version) }))
                }
                Err(error) => self.complain(&path, format_args!("was not loaded: {error}")),
            }
            if writes.len() >= BATCH {
                self.commit(mem::take(&mut writes)).await?;
            }
        }
        Ok(self.commit(writes).await?)
    }

    /// Whether the file has changed since it was saved, as it may while a command runs.
    fn is_unsaved(&self, path: &str, base: Option<&Base>) -> bool {
        let found = self.is_writable().then(|| tree::stamp(&self.host, &path[1..])).flatten();
        found.is_some() && found != base.map(|base| base.stamp)
    }
}
