//! Keeps a mounted directory and its memory store in step, on a server and on a worker alike. Where someone else
//! has changed the same memory, both changes are kept.

use std::{collections::BTreeMap, fmt::Display, io, mem};

use async_trait::async_trait;
use reinsman_protocol::Timestamp;
use reinsman_resources::memories::{MAX_BYTES, sha256};
use reinsman_sandbox::{Hand, Mount};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use super::{Stamp, blocking, tree};

/// How many loaded files are noted at once.
const BATCH: usize = 256;

/// The way to one memory store, and the notes of what each mounted file was made from. Paths are those of the
/// memories, with a leading slash.
#[async_trait]
pub trait MemoryLink: Send + Sync {
    async fn heads(&mut self) -> io::Result<BTreeMap<String, Head>>;

    /// It may be out of date, which [`change`](Self::change) finds out.
    async fn head(&mut self, path: &str) -> io::Result<Option<Head>>;

    /// `None` if that version can no longer be read.
    async fn text(&mut self, version: &str) -> io::Result<Option<String>>;

    async fn bases(&mut self) -> io::Result<BTreeMap<String, Base>>;

    /// `None` forgets a file.
    async fn note(&mut self, bases: Vec<(String, Option<Base>)>) -> io::Result<()>;

    /// Makes a change that the file at `path` calls for, and notes the file's base, which `base` makes of the new
    /// version. A link that does both at once lets no crash repeat the change.
    async fn change(&mut self, change: Change<'_>, path: &str, base: &NewBase<'_>) -> Result<(), Unchanged>;
}

pub type NewBase<'a> = dyn Fn(String) -> Option<Base> + Sync + 'a;

/// The newest version of a memory.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Head {
    pub id: String,
    pub memory_version_id: String,
    pub content_sha256: String,
    pub updated_at: Timestamp,
}

/// A file as it was when it was last saved or loaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Base {
    pub(super) stamp: Stamp,
    /// `None` for a file that the store did not take.
    pub(super) version: Option<String>,
}

pub struct Change<'a> {
    pub path: &'a str,
    /// What must stand there now.
    pub over: Option<&'a Head>,
    /// `None` deletes it.
    pub text: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unchanged {
    #[error("someone else changed it first")]
    Overtaken,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

pub struct Mirror<Link> {
    pub link: Link,
    pub mount: Mount,
    /// What could not be saved or loaded, each with its reason.
    pub problems: Vec<String>,
}

impl<Link: MemoryLink> Mirror<Link> {
    pub async fn make_directory(&mut self) -> io::Result<()> {
        if !self.mount.host.exists() {
            // Files that were lost with their directory were not deleted by the agent.
            let forgotten = self.link.bases().await?.into_keys().map(|path| (path, None));
            self.link.note(forgotten.collect()).await?;
        }
        std::fs::create_dir_all(&self.mount.host)
    }

    /// Both ways. Says whether that worked.
    pub async fn sync(&mut self, hand: &Hand) -> bool {
        let synced = async {
            self.save_changes(hand).await?;
            let loaded = self.load().await;
            hand.push(self.mount.clone()).await.and(loaded)
        };
        let synced = synced.await;
        self.conclude(synced).is_some()
    }

    /// From the directory to the store. Says whether the directory has all of the result.
    pub async fn save(&mut self, hand: &Hand) -> bool {
        let saved = self.save_changes(hand).await;
        self.conclude(saved).unwrap_or(false)
    }

    /// Notes a failure among the problems.
    pub fn conclude<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        let directory = self.mount.inside.display();
        outcome
            .map_err(|error| {
                self.problems.push(format!("{directory} is not in step with its store: {error}"))
            })
            .ok()
    }

    async fn save_changes(&mut self, hand: &Hand) -> io::Result<bool> {
        if !self.mount.writable {
            return Ok(true);
        }
        hand.pull(self.mount.clone()).await?;
        let listing = hand.list(&self.mount.inside).await?;
        if listing.is_cut {
            // Those that are left out would count as deleted.
            return Err(io::Error::other(format!("it holds more than {} files", listing.files.len())));
        }
        let files = listing.files.into_iter().filter(|file| file.path != tree::DRAFT && file.exact.is_none());
        let files = BTreeMap::from_iter(files.map(|file| (format!("/{}", file.path), Stamp::from(&file))));
        let bases = self.link.bases().await?;
        // Deletions come first, since a file may have made way for a directory.
        for (path, base) in bases.iter().filter(|(path, _)| !files.contains_key(*path)) {
            self.delete(path, base).await?;
        }
        let mut has_all = true;
        for (path, stamp) in files {
            let base = bases.get(&path);
            if base.is_none_or(|base| base.stamp != stamp) {
                let base = Base { stamp, version: base.and_then(|base| base.version.clone()) };
                has_all &= self.save_file(hand, &path, base).await?;
            }
        }
        Ok(has_all)
    }

    /// A memory that was changed elsewhere stays.
    async fn delete(&mut self, path: &str, base: &Base) -> io::Result<()> {
        while let Some(head) = self.link.head(path).await?
            && base.version.as_ref() == Some(&head.memory_version_id)
        {
            match self.link.change(Change { path, over: Some(&head), text: None }, path, &|_| None).await {
                Ok(()) => return Ok(()),
                Err(Unchanged::Overtaken) => {}
                Err(Unchanged::Refused(_)) => break,
                Err(Unchanged::Failed(error)) => return Err(error),
            }
        }
        self.link.note(vec![(path.to_owned(), None)]).await
    }

    /// `base` has the file's new stamp, and the version that it was made from.
    async fn save_file(&mut self, hand: &Hand, path: &str, base: Base) -> io::Result<bool> {
        let mut bytes = Vec::new();
        let content = hand.read_file(self.in_sandbox(path));
        if let Err(error) = content.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await {
            self.complain(path, format_args!("was not read: {error}"));
            return Ok(true);
        }
        let why = loop {
            match str::from_utf8(&bytes) {
                _ if bytes.len() > MAX_BYTES => break format!("it has over {MAX_BYTES} bytes"),
                Err(_) => break "it is not UTF-8 text".into(),
                Ok(text) => match self.write(path, &base, text).await {
                    Ok(is_newest) => return Ok(is_newest),
                    Err(Unchanged::Overtaken) => {}
                    Err(Unchanged::Refused(why)) => break why,
                    Err(Unchanged::Failed(error)) => return Err(error),
                },
            }
        };
        // So that it is reported once.
        self.link.note(vec![(path.to_owned(), Some(base))]).await?;
        self.complain(path, format_args!("was not saved: {why}"));
        Ok(true)
    }

    /// Says whether the file is the newest version now. If not, loading replaces it.
    async fn write(&mut self, path: &str, base: &Base, ours: &str) -> Result<bool, Unchanged> {
        let newest = |version| Some(Base { stamp: base.stamp, version: Some(version) });
        let outdated = |_| Some(base.clone());
        let head = match self.link.head(path).await? {
            Some(head) if head.content_sha256 == sha256(ours) => {
                self.link.note(vec![(path.to_owned(), newest(head.memory_version_id))]).await?;
                return Ok(true);
            }
            Some(head) if base.version.as_ref() != Some(&head.memory_version_id) => head,
            head => {
                self.link
                    .change(Change { path, over: head.as_ref(), text: Some(ours) }, path, &newest)
                    .await?;
                return Ok(true);
            }
        };
        let before = match &base.version {
            Some(version) => self.link.text(version).await?,
            None => None,
        };
        let theirs = self.link.text(&head.memory_version_id).await?;
        match before
            .as_deref()
            .zip(theirs.as_deref())
            .and_then(|(before, theirs)| merge(before, ours, theirs))
        {
            Some(merged) if Some(&merged) == theirs.as_ref() => {
                self.link.note(vec![(path.to_owned(), Some(base.clone()))]).await?;
            }
            Some(merged) => {
                self.link
                    .change(Change { path, over: Some(&head), text: Some(&merged) }, path, &outdated)
                    .await?
            }
            None => {
                let copy = format!("{path}.conflict-{:08x}", fastrand::u32(..));
                self.link
                    .change(Change { path: &copy, over: None, text: Some(ours) }, path, &outdated)
                    .await?;
                self.complain(path, format_args!("was changed elsewhere too; this text is in {copy:?}"));
            }
        }
        Ok(false)
    }

    /// From the store to the directory. A crash before a file is noted leaves it looking changed, but equal to its
    /// memory.
    async fn load(&mut self) -> io::Result<()> {
        let bases = self.link.bases().await?;
        let heads = self.link.heads().await?;
        let mut notes = Vec::new();
        for (path, base) in &bases {
            if base.version.is_some() && !heads.contains_key(path) && !self.is_unsaved(path, Some(base)) {
                let (root, file) = self.on_host(path);
                match blocking(move || tree::remove(&root, &file)).await {
                    Ok(()) => notes.push((path.clone(), None)),
                    Err(error) => self.complain(path, format_args!("was not removed: {error}")),
                }
            }
        }
        for (path, Head { memory_version_id: version, updated_at, .. }) in heads {
            let base = bases.get(&path);
            if base.is_some_and(|base| base.version.as_ref() == Some(&version)) {
                continue;
            }
            // It was replaced just now.
            let Some(text) = self.link.text(&version).await? else { continue };
            if self.is_unsaved(&path, base) {
                continue;
            }
            let (root, file) = self.on_host(&path);
            match blocking(move || tree::write(&root, &file, &text, updated_at)).await {
                Ok(stamp) => notes.push((path, Some(Base { stamp, version: Some(version) }))),
                Err(error) => self.complain(&path, format_args!("was not loaded: {error}")),
            }
            if notes.len() >= BATCH {
                self.link.note(mem::take(&mut notes)).await?;
            }
        }
        self.link.note(notes).await
    }

    /// Whether the file has changed since it was saved, as it may while a command runs.
    fn is_unsaved(&self, path: &str, base: Option<&Base>) -> bool {
        let found = self.mount.writable.then(|| tree::stamp(&self.mount.host, &path[1..])).flatten();
        found.is_some() && found != base.map(|base| base.stamp)
    }

    fn on_host(&self, path: &str) -> (std::path::PathBuf, String) {
        (self.mount.host.clone(), path[1..].to_owned())
    }

    fn in_sandbox(&self, path: &str) -> String {
        format!("{}{path}", self.mount.inside.display())
    }

    fn complain(&mut self, path: &str, problem: impl Display) {
        self.problems.push(format!("{:?} {problem}", self.in_sandbox(path)));
    }
}

/// Both changes in one text, if one side changed nothing or both only added lines at the end.
fn merge(before: &str, ours: &str, theirs: &str) -> Option<String> {
    if ours == before || theirs == before {
        return Some(if ours == before { theirs } else { ours }.to_owned());
    }
    let are_lines = before.ends_with('\n') && theirs.starts_with(before) && theirs.ends_with('\n');
    let added = ours.strip_prefix(before).filter(|_| are_lines)?;
    Some(format!("{theirs}{added}")).filter(|merged| merged.len() <= MAX_BYTES)
}
