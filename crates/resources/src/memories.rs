//! Memory stores. A memory is a small record that names its newest version, and a version's text is a
//! record of its own, so that lists read no text and redaction erases it.

mod copy;

use std::collections::HashMap;

use icu_normalizer::ComposingNormalizerBorrowed;
use reinsman_protocol::{Metadata, SessionId, Timestamp};
use reinsman_store::{self as store, Document, Kind, Record, Store, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::copy::StoreCopy;
use super::new_id;

pub const STORE: Kind = "memory_store";
pub const MEMORY: Kind = "memory";
pub const VERSION: Kind = "memory_version";
pub const TEXT: Kind = "memory_text";

pub const MAX_BYTES: usize = 102_400;
const MAX_MEMORIES: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryStore {
    pub name: String,
    pub description: String,
    pub metadata: Metadata,
    /// How many it holds.
    pub memories: usize,
}

impl Document for MemoryStore {
    const KIND: Kind = STORE;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub path: String,
    pub content_sha256: String,
    pub content_size_bytes: usize,
    pub memory_version_id: String,
}

impl Document for Memory {
    const KIND: Kind = MEMORY;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub memory_id: String,
    pub operation: Operation,
    pub path: Option<String>,
    pub content_sha256: Option<String>,
    pub content_size_bytes: Option<usize>,
    pub created_by: Author,
    pub redacted_at: Option<Timestamp>,
    pub redacted_by: Option<Author>,
}

impl Document for Version {
    const KIND: Kind = VERSION;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "MemoryOperation")]
pub enum Operation {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum Author {
    #[serde(rename = "session_actor")]
    Session { session_id: SessionId },
    #[serde(rename = "api_actor")]
    Api { api_key_id: String },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("path: it collides with the memory {id} at {path}")]
    PathTaken { id: String, path: String },
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// One change to a store. It rewrites the store's own record, so the commit is
/// [`Stale`](store::Error::Stale) if anything in the store has changed since [`Editor::open`].
pub struct Editor<'a> {
    store: &'a dyn Store,
    record: Record,
    author: Author,
}

impl<'a> Editor<'a> {
    /// Call it before reading what the change depends on.
    pub async fn open(store: &'a dyn Store, id: &str, author: Author) -> store::Result<Option<Self>> {
        Ok(store.record(STORE, id).await?.map(|record| Self { store, record, author }))
    }

    /// Makes a memory, or changes `old`. Returns its record as it will be.
    pub async fn save(
        self,
        old: Option<Record>,
        path: &str,
        text: &str,
    ) -> Result<(Record, Vec<Write>), Error> {
        if self.record.archived_at.is_some() {
            return Err(Error::Invalid(format!("{STORE} {} is archived", self.record.id)));
        }
        if text.len() > MAX_BYTES {
            return Err(Error::Invalid(format!("content: must have at most {MAX_BYTES} bytes")));
        }
        check_path(path).map_err(|why| Error::Invalid(format!("path: {why}")))?;
        self.check_room(path, old.as_ref()).await?;
        let memory = Memory {
            path: path.into(),
            content_sha256: sha256(text),
            content_size_bytes: text.len(),
            memory_version_id: new_id("memver"),
        };
        let operation = if old.is_some() { Operation::Modified } else { Operation::Created };
        let record = match old {
            Some(old) => old.with_body(&memory),
            None => Record::new(MEMORY, new_id("mem"), &memory).under(&self.record.id),
        };
        let record = record.keyed(key(&self.record.id, path));
        let text = Record::new(TEXT, text_id(&memory.memory_version_id), &text).under(&self.record.id);
        let mut writes = self.log(operation, &record, memory)?;
        let write = if operation == Operation::Created { Write::Insert } else { Write::Replace };
        writes.extend([write(record.clone()), Write::Insert(text)]);
        Ok((record, writes))
    }

    pub fn delete(self, old: Record) -> Result<Vec<Write>, Error> {
        let memory = Memory { memory_version_id: new_id("memver"), ..old.parse()? };
        let old = old.with_body(&memory);
        let mut writes = self.log(Operation::Deleted, &old, memory)?;
        writes.push(Write::Remove { kind: MEMORY, id: old.id });
        Ok(writes)
    }

    /// A store is mounted as a tree, so no memory may stand at, above or below another.
    async fn check_room(&self, path: &str, own: Option<&Record>) -> Result<(), Error> {
        let id = &self.record.id;
        let at = key(&self.record.id, path);
        if own.is_some_and(|own| own.key.as_ref() == Some(&at)) {
            return Ok(());
        }
        let mut others = below(self.store, MEMORY, &at, 2).await?;
        for end in path.match_indices('/').skip(1).map(|(end, _)| end).chain([path.len()]) {
            others.extend(find(self.store, id, &path[..end]).await?);
        }
        match others.into_iter().find(|other| own.is_none_or(|own| own.id != other.id)) {
            Some(other) => Err(Error::PathTaken { path: other.parse::<Memory>()?.path, id: other.id }),
            None => Ok(()),
        }
    }

    /// The new version, and the store's count.
    fn log(mut self, operation: Operation, record: &Record, memory: Memory) -> Result<Vec<Write>, Error> {
        let count = self.record.parse::<MemoryStore>()?.memories;
        self.record.body["memories"] = match operation {
            Operation::Created if count >= MAX_MEMORIES => {
                return Err(Error::Invalid(format!("a store holds at most {MAX_MEMORIES} memories")));
            }
            Operation::Created => count + 1,
            Operation::Modified => count,
            Operation::Deleted => count.saturating_sub(1),
        }
        .into();
        let version = version(&self.record.id, operation, record, memory, self.author);
        Ok(vec![Write::Replace(self.record), Write::Insert(version)])
    }
}

/// The version in which `author` made the memory in `record` what it is.
fn version(
    memory_store: &str,
    operation: Operation,
    record: &Record,
    memory: Memory,
    author: Author,
) -> Record {
    let has_text = operation != Operation::Deleted;
    let version = Version {
        memory_id: record.id.clone(),
        operation,
        path: Some(memory.path),
        content_sha256: has_text.then_some(memory.content_sha256),
        content_size_bytes: has_text.then_some(memory.content_size_bytes),
        created_by: author,
        redacted_at: None,
        redacted_by: None,
    };
    let version = Record::new(VERSION, memory.memory_version_id, &version).under(memory_store);
    // Versions are archived from the start, which lets those of one memory share a key.
    let created_at = record.updated_at;
    let archived_at = Some(record.updated_at);
    Record { created_at, archived_at, ..version.keyed(&record.id) }
}

/// The key of a memory's record. A store's memories are one range of keys, in the order of their paths.
pub fn key(memory_store: &str, path: &str) -> String {
    format!("{memory_store}{path}")
}

pub async fn find(store: &dyn Store, memory_store: &str, path: &str) -> store::Result<Option<Record>> {
    let key = key(memory_store, path);
    Ok(store.records_by_key(MEMORY, key.clone()..key + "\0", 1).await?.pop())
}

/// The records whose keys go on from `key` with a slash.
pub async fn below(store: &dyn Store, kind: Kind, key: &str, most: usize) -> store::Result<Vec<Record>> {
    store.records_by_key(kind, format!("{key}/")..past_directory(key), most).await
}

/// The first key after all that go on from `key` with a slash.
pub fn past_directory(key: &str) -> String {
    format!("{key}0")
}

/// `None` if the version is a deletion, or was redacted.
pub async fn text(store: &dyn Store, version: &str) -> store::Result<Option<String>> {
    store.record(TEXT, &text_id(version)).await?.map(|record| record.parse()).transpose()
}

/// The [`text`] of each of a few hundred versions.
pub async fn texts(store: &dyn Store, versions: &[&str]) -> store::Result<Vec<Option<String>>> {
    let ids = Vec::from_iter(versions.iter().copied().map(text_id));
    let records = store.records_by_id(TEXT, ids.clone()).await?;
    let records = HashMap::<_, _>::from_iter(records.iter().map(|record| (&record.id, record)));
    Ok(ids.iter().map(|id| records.get(id)?.parse_or_skip()).collect())
}

pub fn text_id(version: &str) -> String {
    format!("{version}/text")
}

pub fn sha256(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn check_path(path: &str) -> Result<(), &'static str> {
    use icu_properties::{CodePointMapData, props::GeneralCategory as Category};
    let segments = path.strip_prefix('/').ok_or("must start with `/`")?.split('/');
    let is_hidden = |c| {
        let category = CodePointMapData::<Category>::new().get(c);
        [Category::Control, Category::Format, Category::LineSeparator, Category::ParagraphSeparator]
            .contains(&category)
    };
    if path.len() > 1024 || segments.clone().count() > 20 {
        Err("must have at most 1,024 bytes and 20 segments")
    } else if segments.clone().any(|segment| matches!(segment, "" | "." | "..")) {
        Err("a segment must not be empty, `.` or `..`")
    } else if path.contains(is_hidden) {
        Err("must not hold control or format characters")
    } else if !ComposingNormalizerBorrowed::new_nfc().is_normalized(path) {
        Err("must be in Unicode Normalization Form C")
    } else {
        Ok(())
    }
}
