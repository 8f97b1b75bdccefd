//! A served session's memory stores, which are brought in step as a run starts and as it ends.
//!
//! For each file a record says which version it was made from. Saving a change rewrites that record in the
//! same transaction, so a crash can neither lose nor repeat it. The files that a large store starts with share one
//! record, over which their own ones count.

mod first_load;

use std::{collections::BTreeMap, io, mem, path::Path, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reinsman_protocol::{MemoryAccess, SessionId};
use reinsman_resources::memories::{self, Author, Editor, Error, MEMORY, Memory, below};
use reinsman_sandbox::{Hand, Mount};
use reinsman_store::{self as store, Kind, Record, Store, Write};
use serde::Serialize;

use self::first_load::FirstLoad;
use super::{
    Mounts, blocking,
    mirror::{Base, Change, Head, MemoryLink, Mirror, NewBase, Unchanged},
};

const BASE: Kind = "mounted_memory";

/// The path under which the bases of a first load are noted together. No memory can have it.
const FIRST_LOAD: &str = "/";

/// A store with no more memories than this is loaded a file at a time.
const FEW: usize = 16;

/// How many texts are read at once.
const BATCH: usize = 128;

struct StoreLink<'a> {
    store: &'a dyn Store,
    session: SessionId,
    memory_store: &'a str,
    /// The records of the bases as they were last read, by path.
    records: BTreeMap<String, Record>,
}

impl<'a> Mounts<'a> {
    pub(super) async fn make_memory_directories(&mut self) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::new();
        for mut mirror in self.mirrors() {
            let directory = &mirror.mount.host;
            if !directory.exists() || first_load::is_torn(directory) {
                mirror.link.forget_bases().await?;
                first_load::make_empty(directory)?;
                self.empty.push(directory.clone());
            }
            first_load::sync_in_background(directory);
            mounts.push(mirror.mount);
        }
        Ok(mounts)
    }

    /// Fills the new directories of large stores at once. Their sandbox may be starting, but has run nothing yet.
    pub(crate) async fn load_large_memory_stores(&mut self) -> io::Result<()> {
        // A sandbox elsewhere may still have an older copy, which would look like changes to what is loaded here.
        if !self.services.sandboxes.backend().is_local() {
            return Ok(());
        }
        let empty = mem::take(&mut self.empty);
        for mut mirror in self.mirrors().into_iter().filter(|mirror| empty.contains(&mirror.mount.host)) {
            if mirror.link.load_if_large(&mirror.mount.host).await? {
                self.loaded.push(mirror.mount.host);
            }
        }
        Ok(())
    }

    pub(super) async fn sync_memory(&mut self, hand: &Hand) {
        let loaded = mem::take(&mut self.loaded);
        for mut mirror in self.mirrors().into_iter().filter(|mirror| !loaded.contains(&mirror.mount.host)) {
            mirror.sync(hand).await;
            mirror.problems.into_iter().for_each(|problem| self.complain(problem));
        }
    }

    pub(super) fn has_memory(&self) -> bool {
        self.mirrors().iter().any(|mirror| mirror.mount.writable)
    }

    fn mirrors(&self) -> Vec<Mirror<StoreLink<'a>>> {
        let mirrors = self.session.resources.iter().filter_map(|resource| {
            let attachment = resource.as_memory_store()?;
            let link = StoreLink {
                store: &*self.services.store,
                session: self.session.id,
                memory_store: &attachment.memory_store_id,
                records: BTreeMap::new(),
            };
            let mount = Mount {
                host: self.dir.join(&attachment.memory_store_id),
                inside: resource.mount_path.clone().into(),
                writable: attachment.access == MemoryAccess::ReadWrite,
            };
            Some(Mirror { link, mount, problems: Vec::new() })
        });
        mirrors.collect()
    }
}

#[async_trait]
impl MemoryLink for StoreLink<'_> {
    async fn heads(&mut self) -> io::Result<BTreeMap<String, Head>> {
        let records = below(self.store, MEMORY, self.memory_store, usize::MAX).await?;
        Ok(records.iter().filter_map(head_of).collect())
    }

    async fn head(&mut self, path: &str) -> io::Result<Option<Head>> {
        let record = memories::find(self.store, self.memory_store, path).await?;
        record.map(|record| Ok(head_from(&record, record.parse()?))).transpose()
    }

    async fn text(&mut self, version: &str) -> io::Result<Option<String>> {
        Ok(memories::text(self.store, version).await?)
    }

    async fn bases(&mut self) -> io::Result<BTreeMap<String, Base>> {
        self.read_records().await?;
        let first = self.records.get(FIRST_LOAD).map(Record::parse).transpose()?;
        let mut bases: BTreeMap<String, Base> = first.unwrap_or_default();
        for (path, record) in self.records.iter().filter(|(path, _)| *path != FIRST_LOAD) {
            match record.parse()? {
                Some(base) => bases.insert(path.clone(), base),
                None => bases.remove(path),
            };
        }
        Ok(bases)
    }

    async fn note(&mut self, bases: Vec<(String, Option<Base>)>) -> io::Result<()> {
        let writes = Vec::from_iter(bases.into_iter().map(|(path, base)| self.noting(&path, base)));
        if writes.is_empty() { Ok(()) } else { Ok(self.store.commit(writes).await?) }
    }

    async fn change(&mut self, change: Change<'_>, path: &str, base: &NewBase<'_>) -> Result<(), Unchanged> {
        let Err(error) = self.commit(change, path, base).await else { return Ok(()) };
        Err(match error {
            Error::Store(store::Error::Stale) => {
                // Trying again cannot help if it is the file's own record that is stale: another process has the session.
                let present = self.store.record(BASE, &self.key(path)).await.map_err(io::Error::from)?;
                match present.as_ref() == self.records.get(path) {
                    true => Unchanged::Overtaken,
                    false => Unchanged::Failed(store::Error::Fenced.into()),
                }
            }
            Error::Store(error) => Unchanged::Failed(error.into()),
            refusal => Unchanged::Refused(refusal.to_string()),
        })
    }
}

impl StoreLink<'_> {
    /// Files that were lost with their directory were not deleted by the agent.
    async fn forget_bases(&mut self) -> io::Result<()> {
        self.read_records().await?;
        let forgotten = mem::take(&mut self.records).into_values();
        let writes = Vec::from_iter(forgotten.map(|record| Write::Remove { kind: BASE, id: record.id }));
        if writes.is_empty() { Ok(()) } else { Ok(self.store.commit(writes).await?) }
    }

    /// Says whether the directory is now whole.
    async fn load_if_large(&mut self, directory: &Path) -> io::Result<bool> {
        let heads = Vec::from_iter(self.heads().await?);
        if heads.len() <= FEW {
            return Ok(false);
        }
        let place = directory.to_owned();
        let load = Arc::new(blocking(move || FirstLoad::begin(place)).await?);
        let batches =
            Vec::from_iter(heads.chunks(BATCH).map(|heads| self.load_into(load.clone(), heads.into())));
        let bases = BTreeMap::from_iter(stream::iter(batches).buffered(3).try_concat().await?);
        self.store.commit(vec![self.writing(FIRST_LOAD, &bases)]).await?;
        load.finish()?;
        Ok(bases.len() == heads.len())
    }

    /// What fails is left out, for the mirror to try again and report.
    async fn load_into(
        &self,
        load: Arc<FirstLoad>,
        heads: Vec<(String, Head)>,
    ) -> io::Result<Vec<(String, Base)>> {
        let versions = Vec::from_iter(heads.iter().map(|(_, head)| head.memory_version_id.as_str()));
        let texts = memories::texts(self.store, &versions).await?;
        let written = heads.into_iter().zip(texts).filter_map(move |((path, head), text)| {
            let stamp = load.write(&path, &text?, head.updated_at).ok()?;
            Some((path, Base { stamp, version: Some(head.memory_version_id) }))
        });
        blocking(|| Ok(written.collect())).await
    }

    async fn read_records(&mut self) -> io::Result<()> {
        let prefix = self.key("");
        let records = below(self.store, BASE, &prefix, usize::MAX).await?;
        self.records =
            records.into_iter().map(|record| (record.id[prefix.len()..].to_owned(), record)).collect();
        Ok(())
    }

    async fn commit(&self, change: Change<'_>, path: &str, base: &NewBase<'_>) -> Result<(), Error> {
        let editor =
            Editor::open(self.store, self.memory_store, Author::Session { session_id: self.session }).await?;
        let editor = editor.ok_or_else(|| Error::Invalid("its store was deleted".into()))?;
        let old = memories::find(self.store, self.memory_store, change.path).await?;
        let version =
            old.as_ref().map(Record::parse::<Memory>).transpose()?.map(|memory| memory.memory_version_id);
        if version.as_ref() != change.over.map(|head| &head.memory_version_id) {
            return Err(store::Error::Stale.into());
        }
        let (base, mut writes) = match (change.text, old) {
            (Some(text), old) => {
                let (saved, writes) = editor.save(old, change.path, text).await?;
                (base(saved.parse::<Memory>()?.memory_version_id), writes)
            }
            (None, Some(old)) => (None, editor.delete(old)?),
            (None, None) => (None, Vec::new()),
        };
        writes.push(self.noting(path, base));
        Ok(self.store.commit(writes).await?)
    }

    fn noting(&self, path: &str, base: Option<Base>) -> Write {
        match base {
            None if !self.records.contains_key(FIRST_LOAD) => {
                Write::Remove { kind: BASE, id: self.key(path) }
            }
            base => self.writing(path, &base),
        }
    }

    fn writing(&self, path: &str, body: &impl Serialize) -> Write {
        let key = self.key(path);
        match self.records.get(path) {
            Some(record) => Write::Replace(record.clone().with_body(body)),
            None => Write::Insert(Record::new(BASE, &key, body).keyed(key).under(self.session)),
        }
    }

    fn key(&self, path: &str) -> String {
        format!("{}/{}{path}", self.session, self.memory_store)
    }
}

/// `None` for a damaged record.
fn head_of(record: &Record) -> Option<(String, Head)> {
    let memory: Memory = record.parse_or_skip()?;
    Some((memory.path.clone(), head_from(record, memory)))
}

fn head_from(record: &Record, Memory { content_sha256, memory_version_id, .. }: Memory) -> Head {
    Head { id: record.id.clone(), memory_version_id, content_sha256, updated_at: record.updated_at }
}
