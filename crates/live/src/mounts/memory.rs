//! Keeps a mounted directory and its memory store in step, as a run starts and as it ends.
//!
//! For each file a record says which version it was made from. Saving a change rewrites that record in the
//! same transaction, so a crash can neither lose nor repeat it.

mod load;
mod save;

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use reinsman_protocol::{Attachment, MemoryAccess, SessionId};
use reinsman_sandbox::{Hand, Mount};
use reinsman_store::{Kind, Record, Result, Store, Write};
use serde::{Deserialize, Serialize};

use super::{Mounts, Stamp};
use reinsman_resources::memories::below;

const BASE: Kind = "mounted_memory";

/// One store in one session. Paths are those of its memories, with a leading slash.
struct Mirror<'a> {
    store: &'a dyn Store,
    session: SessionId,
    attachment: &'a Attachment,
    host: PathBuf,
    guest: &'a str,
    /// The files that could not be saved or loaded, each with its reason.
    problems: Vec<String>,
}

/// A file as it was when it was last saved or loaded.
#[derive(Serialize, Deserialize)]
struct Base {
    stamp: Stamp,
    /// `None` for a file that the store did not take.
    version: Option<String>,
}

/// A [`Base`] with its record.
type Known = (Record, Base);

impl<'a> Mounts<'a> {
    pub(super) async fn make_memory_directories(&self) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::new();
        for mirror in self.mirrors() {
            if !mirror.host.exists() {
                // Files that were lost with their directory were not deleted by the agent.
                let forgotten = mirror.bases().await?.into_values().map(|(record, _)| forget(&record));
                mirror.commit(forgotten.collect()).await?;
                fs::create_dir_all(&mirror.host)?;
            }
            mounts.push(mirror.mount());
        }
        Ok(mounts)
    }

    pub(super) async fn sync_memory(&mut self, hand: &Hand) {
        for mut mirror in self.mirrors() {
            let synced = async {
                if mirror.is_writable() {
                    hand.pull(mirror.mount()).await?;
                    mirror.save(hand).await?;
                }
                let loaded = mirror.load().await;
                hand.push(mirror.mount()).await.and(loaded)
            };
            if let Err(error) = synced.await {
                self.complain(format!("{} is not in step with its store: {error}", mirror.guest));
            }
            mirror.problems.into_iter().for_each(|problem| self.complain(problem));
        }
    }

    pub(super) fn has_memory(&self) -> bool {
        self.mirrors().iter().any(Mirror::is_writable)
    }

    fn mirrors(&self) -> Vec<Mirror<'a>> {
        let mirrors = self.session.resources.iter().filter_map(|resource| {
            let attachment = resource.as_memory_store()?;
            Some(Mirror {
                store: &*self.services.store,
                session: self.session.id,
                attachment,
                host: self.dir.join(&attachment.memory_store_id),
                guest: &resource.mount_path,
                problems: Vec::new(),
            })
        });
        mirrors.collect()
    }
}

impl Mirror<'_> {
    fn is_writable(&self) -> bool {
        self.attachment.access == MemoryAccess::ReadWrite
    }

    fn mount(&self) -> Mount {
        Mount { host: self.host.clone(), guest: self.guest.into(), writable: self.is_writable() }
    }

    fn key(&self, path: &str) -> String {
        format!("{}/{}{path}", self.session, self.attachment.memory_store_id)
    }

    async fn bases(&self) -> Result<BTreeMap<String, Known>> {
        let prefix = self.key("");
        let records = below(self.store, BASE, &prefix, usize::MAX).await?.into_iter();
        records.map(|it| Ok((it.id[prefix.len()..].to_owned(), (it.clone(), it.parse()?)))).collect()
    }

    fn remember(&self, path: &str, earlier: Option<&Known>, base: &Base) -> Write {
        let key = self.key(path);
        match earlier {
            Some((record, _)) => Write::Replace(record.clone().with_body(base)),
            None => Write::Insert(Record::new(BASE, &key, base).keyed(key).under(self.session)),
        }
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        if writes.is_empty() { Ok(()) } else { self.store.commit(writes).await }
    }

    fn complain(&mut self, path: &str, problem: impl std::fmt::Display) {
        self.problems.push(format!("{:?} {problem}", format!("{}{path}", self.guest)));
    }
}

fn forget(base: &Record) -> Write {
    Write::Remove { kind: BASE, id: base.id.clone() }
}
