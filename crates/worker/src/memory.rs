//! Keeps a mounted directory and its memory store in step, through the API: loaded at the first call of a
//! turn, and saved before the result of each call that may have changed it.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use http::Method;
use reinsman_live::{
    Stamp,
    stored::{
        is_plain_path,
        memories::{MAX_BYTES, sha256},
    },
    tree,
};
use reinsman_protocol::{HandId, MemoryAccess, Timestamp};
use reinsman_sandbox::{Hand, Mount};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::{Error, Result, api::Api, held};

/// One store in one session. Paths are those of its memories, with a leading slash.
#[derive(Deserialize)]
pub(crate) struct Mirror {
    memory_store_id: String,
    mount_path: String,
    access: MemoryAccess,
    #[serde(skip)]
    host: PathBuf,
    /// Kept in a file beside `host`.
    #[serde(skip)]
    bases: BTreeMap<String, Base>,
    #[serde(skip)]
    pub is_fresh: bool,
}

/// A file as it was when it was last saved or loaded.
#[derive(Clone, Serialize, Deserialize)]
struct Base {
    stamp: Stamp,
    /// `None` for a file that the store did not take.
    memory: Option<Memory>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Memory {
    id: String,
    path: String,
    content_sha256: String,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Memory>,
    next_page: Option<String>,
}

impl Mirror {
    /// Those of the API's `resources`, with their directories in `dir`.
    pub(crate) fn all(resources: &Value, dir: &Path) -> Result<Vec<Self>> {
        let mut mirrors = Vec::<Self>::deserialize(resources)?;
        for mirror in &mut mirrors {
            if !is_plain_path(&mirror.memory_store_id) || !mirror.memory_store_id.starts_with("memstore_") {
                return Err(io::Error::other("a memory store has no usable id").into());
            }
            mirror.host = dir.join(&mirror.memory_store_id);
            // Files that were lost with their directory were not deleted by the agent.
            let known = fs::read(mirror.host.with_extension("json")).ok().filter(|_| mirror.host.exists());
            mirror.bases = known.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
            fs::create_dir_all(&mirror.host)?;
        }
        Ok(mirrors)
    }

    pub(crate) fn mount(&self) -> Mount {
        let writable = self.access == MemoryAccess::ReadWrite;
        Mount { host: self.host.clone(), guest: self.mount_path.clone().into(), writable }
    }

    /// Brings in what others have changed, once a turn. Returns what the model should be told.
    pub(crate) async fn refresh(&mut self, api: &Api, hand: &Hand) -> Vec<String> {
        if self.is_fresh {
            return Vec::new();
        }
        let problems = self.save(api, hand).await;
        let loaded = self.load(api).await;
        let loaded = hand.push(self.mount()).await.map_err(Error::Io).and(loaded);
        self.is_fresh = loaded.is_ok();
        self.conclude(loaded, problems)
    }

    pub(crate) async fn save(&mut self, api: &Api, hand: &Hand) -> Vec<String> {
        let mut problems = Vec::new();
        if self.access != MemoryAccess::ReadWrite {
            return problems;
        }
        let saved = self.save_changes(api, hand, &mut problems).await;
        self.conclude(saved, problems)
    }

    fn conclude(&self, outcome: Result<()>, mut problems: Vec<String>) -> Vec<String> {
        let noted = held::replace(&self.host.with_extension("json"), &self.bases);
        let error = outcome.err().or(noted.err().map(Error::Io));
        problems
            .extend(error.map(|error| format!("{} is not in step with its store: {error}", self.mount_path)));
        problems
    }

    async fn load(&mut self, api: &Api) -> Result<()> {
        let heads = self.heads(api).await?;
        for (path, base) in self.bases.clone() {
            if base.memory.is_some() && !heads.contains_key(&path) && !self.is_unsaved(&path) {
                tree::remove(&self.host, &path[1..])?;
                self.bases.remove(&path);
            }
        }
        for (path, head) in heads {
            let known = self.bases.get(&path).and_then(|base| base.memory.as_ref());
            if known != Some(&head) && !self.is_unsaved(&path) {
                let full: Value = api.get(&self.url(&format!("/{}", head.id))).await?;
                let (memory, text) =
                    (Memory::deserialize(&full)?, full["content"].as_str().unwrap_or_default());
                let stamp = tree::write(&self.host, &path[1..], text, memory.updated_at)?;
                self.bases.insert(path, Base { stamp, memory: Some(memory) });
            }
        }
        Ok(())
    }

    async fn save_changes(&mut self, api: &Api, hand: &Hand, problems: &mut Vec<String>) -> Result<()> {
        hand.pull(self.mount()).await?;
        let files = hand.list(&self.mount_path).await?.into_iter().filter(|file| file.path != tree::DRAFT);
        let files = BTreeMap::from_iter(files.map(|file| (format!("/{}", file.path), Stamp::from(&file))));
        let gone = Vec::from_iter(self.bases.extract_if(.., |path, _| !files.contains_key(path)));
        for Memory { id, content_sha256, .. } in gone.into_iter().filter_map(|(_, base)| base.memory) {
            // One that was changed elsewhere stays, and comes back with the next load.
            let url = self.url(&format!("/{id}?expected_content_sha256={content_sha256}"));
            api.send(Method::DELETE, &url, Bytes::new()).await.ok();
        }
        for (path, stamp) in files {
            let base = self.bases.get(&path).cloned();
            if base.as_ref().is_some_and(|base| base.stamp == stamp) {
                continue;
            }
            let (file, mut bytes) = (format!("{}{path}", self.mount_path), Vec::new());
            hand.read_file(&file).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
            let mut memory = base.and_then(|base| base.memory);
            match String::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_BYTES) {
                None => problems
                    .push(format!("{file:?} was not saved: a memory is text of up to {MAX_BYTES} bytes")),
                Some(text) => match self.write(api, &path, memory.as_ref(), &text).await {
                    Ok(saved) if saved.path == path => memory = Some(saved),
                    Ok(Memory { path: copy, .. }) => {
                        problems
                            .push(format!("{file:?} was changed elsewhere too; this text is in {copy:?}"));
                        (memory, self.is_fresh) = (None, false);
                    }
                    Err(error) => problems.push(format!("{file:?} was not saved: {error}")),
                },
            }
            self.bases.insert(path, Base { stamp, memory });
        }
        Ok(())
    }

    /// Where someone else has changed the same memory, the text goes into a copy beside it.
    async fn write(&self, api: &Api, path: &str, base: Option<&Memory>, text: &str) -> Result<Memory> {
        let all = self.url("");
        let create = |path: &str| api.post::<Memory>(&all, json!({ "path": path, "content": text }));
        let written = match base {
            None => create(path).await,
            Some(Memory { id, content_sha256, .. }) => {
                let precondition = json!({ "type": "content_sha256", "content_sha256": content_sha256 });
                let body = json!({ "path": path, "content": text, "precondition": precondition });
                api.post(&self.url(&format!("/{id}")), body).await
            }
        };
        let Err(Error::Refused { status: 404 | 409, .. }) = written else { return written };
        match self.heads(api).await?.remove(path) {
            None => create(path).await,
            // It was saved just before a crash.
            Some(head) if head.content_sha256 == sha256(text) => Ok(head),
            Some(_) => create(&format!("{path}.conflict-{:08x}", HandId::random().bits() as u32)).await,
        }
    }

    async fn heads(&self, api: &Api) -> Result<BTreeMap<String, Memory>> {
        let (mut heads, mut cursor) = (BTreeMap::new(), Some(String::new()));
        while let Some(page) = cursor {
            let Page { data, next_page } = api.get(&self.url(&format!("?limit=100&page={page}"))).await?;
            let plain = data.into_iter().filter(|it| it.path.strip_prefix('/').is_some_and(is_plain_path));
            heads.extend(plain.map(|memory| (memory.path.clone(), memory)));
            cursor = next_page;
        }
        Ok(heads)
    }

    /// Whether the file has changed since it was saved, as it may while a command runs.
    fn is_unsaved(&self, path: &str) -> bool {
        let found =
            (self.access == MemoryAccess::ReadWrite).then(|| tree::stamp(&self.host, &path[1..])).flatten();
        found.is_some() && found != self.bases.get(path).map(|base| base.stamp)
    }

    fn url(&self, rest: &str) -> String {
        format!("/v1/memory_stores/{}/memories{rest}", self.memory_store_id)
    }
}
