//! A session's memory stores, reached through the API: loaded at the first call of a turn, and saved before the
//! result of each call that may have changed them.

use std::{
    collections::BTreeMap,
    fs, io, mem,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use reinsman_live::mirror::{self, Base, Change, Head, MemoryLink, NewBase, Unchanged};
use reinsman_protocol::MemoryAccess;
use reinsman_resources::is_plain_path;
use reinsman_sandbox::{Hand, Mount};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result, api::Api, held};

/// One store in one session.
pub(crate) struct Mirror {
    id: String,
    mount: Mount,
    bases: BTreeMap<String, Base>,
    /// As last seen, by path.
    heads: Option<BTreeMap<String, Head>>,
    pub is_fresh: bool,
}

struct ApiLink<'a> {
    api: &'a Api,
    mirror: &'a mut Mirror,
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

impl Mirror {
    /// Those of the API's `resources`, with their directories in `dir`.
    pub(crate) fn all(resources: &Value, dir: &Path) -> Result<Vec<Self>> {
        let mirror = |Attached { memory_store_id: id, mount_path, access }| {
            if !is_plain_path(&id) || !id.starts_with("memstore_") {
                return Err(io::Error::other("a memory store has no usable id").into());
            }
            let host = dir.join(&id);
            // Files that were lost with their directory were not deleted by the agent.
            let known = fs::read(host.with_extension("json")).ok().filter(|_| host.exists());
            let bases = known.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
            fs::create_dir_all(&host)?;
            let mount = Mount { host, inside: mount_path, writable: access == MemoryAccess::ReadWrite };
            Ok(Self { id, mount, bases, heads: None, is_fresh: false })
        };
        Vec::<Attached>::deserialize(resources)?.into_iter().map(mirror).collect()
    }

    pub(crate) fn mount(&self) -> Mount {
        self.mount.clone()
    }

    /// Brings in what others have changed, once a turn. Returns what the model should be told.
    pub(crate) async fn refresh(&mut self, api: &Api, hand: &Hand) -> Vec<String> {
        if self.is_fresh {
            return Vec::new();
        }
        let mut linked = self.linked(api);
        linked.link.mirror.is_fresh = linked.sync(hand).await;
        let problems = mem::take(&mut linked.problems);
        self.keep_bases(problems)
    }

    pub(crate) async fn save(&mut self, api: &Api, hand: &Hand) -> Vec<String> {
        let mut linked = self.linked(api);
        linked.link.mirror.is_fresh &= linked.save(hand).await;
        let problems = mem::take(&mut linked.problems);
        self.keep_bases(problems)
    }

    fn linked<'a>(&'a mut self, api: &'a Api) -> mirror::Mirror<ApiLink<'a>> {
        mirror::Mirror { mount: self.mount(), link: ApiLink { api, mirror: self }, problems: Vec::new() }
    }

    fn keep_bases(&self, mut problems: Vec<String>) -> Vec<String> {
        if let Err(error) = held::replace(&self.mount.host.with_extension("json"), &self.bases) {
            problems.push(format!("{} is not in step with its store: {error}", self.mount.inside.display()));
        }
        problems
    }
}

#[async_trait]
impl MemoryLink for ApiLink<'_> {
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
        Ok(self.mirror.heads.insert(heads).clone())
    }

    async fn head(&mut self, path: &str) -> io::Result<Option<Head>> {
        match &self.mirror.heads {
            Some(heads) => Ok(heads.get(path).cloned()),
            None => Ok(self.heads().await?.remove(path)),
        }
    }

    async fn text(&mut self, version: &str) -> io::Result<Option<String>> {
        let mut heads = self.mirror.heads.iter().flat_map(BTreeMap::values);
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
        Ok(self.mirror.bases.clone())
    }

    async fn note(&mut self, bases: Vec<(String, Option<Base>)>) -> io::Result<()> {
        for (path, base) in bases {
            match base {
                Some(base) => self.mirror.bases.insert(path, base),
                None => self.mirror.bases.remove(&path),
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
        if let Some(heads) = &mut self.mirror.heads {
            heads.remove(change.path);
            heads.extend(head.map(|head| (change.path.to_owned(), head)));
        }
        Ok(self.note(vec![(path.to_owned(), base)]).await?)
    }
}

impl ApiLink<'_> {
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
        format!("/v1/memory_stores/{}/{rest}", self.mirror.id)
    }
}
