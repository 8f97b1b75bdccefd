//! A session's memory stores, reached through the API: loaded at the first call of a turn, and saved before the
//! result of each call that may have changed them.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use reinsman_live::mirror::{Base, Change, Head, MemoryLink, Mirror, NewBase, Unchanged};
use reinsman_protocol::{MemoryAccess, from_json};
use reinsman_resources::is_plain_path;
use reinsman_sandbox::{Hand, Mount};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result, api::Api, held};

pub(crate) struct MemoryStores(Vec<Mirror<ApiLink>>);

/// The way to one store of one session.
struct ApiLink {
    api: Api,
    id: String,
    bases: BTreeMap<String, Base>,
    /// As last seen, by path.
    heads: Option<BTreeMap<String, Head>>,
    /// The directory has all that the store had at this turn's first call.
    is_fresh: bool,
}

#[derive(Deserialize)]
struct Attached {
    memory_store_id: String,
    mount_path: PathBuf,
    access: MemoryAccess,
}

#[derive(Deserialize)]
struct Listed {
    path: String,
    #[serde(flatten)]
    head: Head,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Listed>,
    next_page: Option<String>,
}

impl MemoryStores {
    /// Those of the API's `resources`, with their directories in `dir`.
    pub(crate) async fn attach(api: &Api, resources: &Value, dir: &Path) -> Result<Self> {
        let mut mirrors = Vec::new();
        for Attached { memory_store_id: id, mount_path, access } in Vec::deserialize(resources)? {
            if !is_plain_path(&id) || !id.starts_with("memstore_") {
                return Err(io::Error::other("a memory store has no usable id").into());
            }
            let mount = Mount {
                host: dir.join(&id),
                inside: mount_path,
                writable: access == MemoryAccess::ReadWrite,
            };
            let bases = from_json(&fs::read(bases_file(&mount)).unwrap_or_default()).unwrap_or_default();
            let link = ApiLink { api: api.clone(), id, bases, heads: None, is_fresh: false };
            let mut mirror = Mirror { link, mount, problems: Vec::new() };
            mirror.make_directory().await?;
            mirrors.push(mirror);
        }
        Ok(Self(mirrors))
    }

    pub(crate) fn mounts(&self) -> impl Iterator<Item = Mount> {
        self.0.iter().map(|mirror| mirror.mount.clone())
    }

    pub(crate) fn end_turn(&mut self) {
        self.0.iter_mut().for_each(|mirror| mirror.link.is_fresh = false);
    }

    /// Brings in what others have changed, once a turn.
    pub(crate) async fn load(&mut self, hand: &Hand, problems: &mut Vec<String>) {
        for mirror in self.0.iter_mut().filter(|mirror| !mirror.link.is_fresh) {
            mirror.link.is_fresh = mirror.sync(hand).await;
            keep_bases(mirror, problems);
        }
    }

    pub(crate) async fn save(&mut self, hand: &Hand, problems: &mut Vec<String>) {
        for mirror in &mut self.0 {
            mirror.link.is_fresh &= mirror.save(hand).await;
            keep_bases(mirror, problems);
        }
    }
}

fn keep_bases(mirror: &mut Mirror<ApiLink>, problems: &mut Vec<String>) {
    mirror.conclude(held::replace(&bases_file(&mirror.mount), &mirror.link.bases));
    problems.append(&mut mirror.problems);
}

fn bases_file(mount: &Mount) -> PathBuf {
    mount.host.with_extension("json")
}

#[async_trait]
impl MemoryLink for ApiLink {
    async fn heads(&mut self) -> io::Result<BTreeMap<String, Head>> {
        let mut heads = BTreeMap::new();
        let mut cursor = Some(String::new());
        while let Some(page) = cursor {
            let url = self.url(&format!("memories?limit=100&page={page}"));
            let Page { data, next_page } = self.api.get(&url).await.map_err(io::Error::other)?;
            let plain = data.into_iter().filter(|it| it.path.strip_prefix('/').is_some_and(is_plain_path));
            heads.extend(plain.map(|listed| (listed.path, listed.head)));
            cursor = next_page;
        }
        Ok(self.heads.insert(heads).clone())
    }

    async fn head(&mut self, path: &str) -> io::Result<Option<Head>> {
        match &self.heads {
            Some(heads) => Ok(heads.get(path).cloned()),
            None => Ok(self.heads().await?.remove(path)),
        }
    }

    async fn text(&mut self, version: &str) -> io::Result<Option<String>> {
        let mut heads = self.heads.iter().flat_map(BTreeMap::values);
        let url = match heads.find(|head| head.memory_version_id == version) {
            Some(head) => self.url(&format!("memories/{}", head.id)),
            // Not every server shows a worker an earlier version.
            None => self.url(&format!("memory_versions/{version}")),
        };
        match self.api.get::<Value>(&url).await {
            Ok(found) if found["memory_version_id"] != version && found["id"] != version => Ok(None),
            Ok(found) => Ok(found["content"].as_str().map(str::to_owned)),
            Err(Error::Refused { status: 401 | 403 | 404, .. }) => Ok(None),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    async fn bases(&mut self) -> io::Result<BTreeMap<String, Base>> {
        Ok(self.bases.clone())
    }

    async fn note(&mut self, bases: Vec<(String, Option<Base>)>) -> io::Result<()> {
        for (path, base) in bases {
            match base {
                Some(base) => self.bases.insert(path, base),
                None => self.bases.remove(&path),
            };
        }
        Ok(())
    }

    async fn change(&mut self, change: Change<'_>, path: &str, base: &NewBase<'_>) -> Result<(), Unchanged> {
        let head = match self.send(&change).await {
            Ok(head) => head,
            Err(Error::Refused { status: 404 | 409, .. })
                if self.heads().await?.get(change.path) != change.over =>
            {
                return Err(Unchanged::Overtaken);
            }
            Err(refusal @ Error::Refused { .. }) => return Err(Unchanged::Refused(refusal.to_string())),
            Err(error) => return Err(io::Error::other(error).into()),
        };
        let base = head.as_ref().and_then(|head| base(head.memory_version_id.clone()));
        if let Some(heads) = &mut self.heads {
            heads.remove(change.path);
            heads.extend(head.map(|head| (change.path.to_owned(), head)));
        }
        Ok(self.note(vec![(path.to_owned(), base)]).await?)
    }
}

impl ApiLink {
    /// Gives the new head, unless the memory is deleted.
    async fn send(&self, &Change { path, over, text }: &Change<'_>) -> Result<Option<Head>> {
        let mut body = json!({ "path": path, "content": text });
        let Some(Head { id, content_sha256, .. }) = over else {
            return self.api.post(&self.url("memories"), body).await;
        };
        if text.is_none() {
            let url = self.url(&format!("memories/{id}?expected_content_sha256={content_sha256}"));
            return self.api.send(Method::DELETE, &url, Bytes::new()).await.map(|_| None);
        }
        body["precondition"] = json!({ "type": "content_sha256", "content_sha256": content_sha256 });
        self.api.post(&self.url(&format!("memories/{id}")), body).await
    }

    fn url(&self, rest: &str) -> String {
        format!("/v1/memory_stores/{}/{rest}", self.id)
    }
}
