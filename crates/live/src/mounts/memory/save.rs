//! From the directory to the store. Where someone else has changed the same memory, both changes are kept.

use std::{collections::BTreeMap, io};

use reinsman_resources::memories::{self, Author, Editor, Error, MAX_BYTES, Memory};
use reinsman_sandbox::Hand;
use reinsman_store::{self as store, Record, Write};
use tokio::io::AsyncReadExt;

use super::{Base, Known, Mirror, forget};
use crate::mounts::{Stamp, tree::DRAFT};

/// What a changed file comes to.
struct Plan {
    writes: Vec<Write>,
    /// The version that the file is made from now. If that is not the newest, loading replaces the file.
    version: Option<String>,
    /// Where its text went instead, if it did.
    copy: Option<String>,
}

impl Mirror<'_> {
    pub(super) async fn save(&mut self, hand: &Hand) -> io::Result<()> {
        let files = hand.list(self.guest).await?.into_iter().filter(|file| file.path != DRAFT);
        let files = BTreeMap::from_iter(files.map(|file| (format!("/{}", file.path), Stamp::from(&file))));
        let bases = self.bases().await?;
        // Deletions come first, since a file may have made way for a directory.
        for (path, known) in bases.iter().filter(|(path, _)| !files.contains_key(*path)) {
            retrying(|| self.delete(path, known)).await.map_err(io::Error::other)?;
        }
        for (path, &stamp) in &files {
            let known = bases.get(path);
            if known.is_some_and(|(_, base)| base.stamp == stamp) {
                continue;
            }
            let mut bytes = Vec::new();
            let content = hand.read_file(format!("{}{path}", self.guest));
            if let Err(error) = content.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await {
                self.complain(path, format_args!("was not read: {error}"));
                continue;
            }
            let saved = match str::from_utf8(&bytes) {
                _ if bytes.len() > MAX_BYTES => Err(Error::Invalid(format!("it has over {MAX_BYTES} bytes"))),
                Err(_) => Err(Error::Invalid("it is not UTF-8 text".into())),
                Ok(text) => retrying(|| self.write(path, known, stamp, text)).await,
            };
            match saved {
                Ok(None) => {}
                Ok(Some(copy)) => {
                    self.complain(path, format_args!("was changed elsewhere too; this text is in {copy:?}"))
                }
                Err(Error::Store(error)) => return Err(error.into()),
                Err(refusal) => {
                    // So that it is reported once.
                    let base = Base { stamp, version: version_of(known).map(str::to_owned) };
                    self.commit(vec![self.remember(path, known, &base)]).await?;
                    self.complain(path, format_args!("was not saved: {refusal}"));
                }
            }
        }
        Ok(())
    }

    /// A memory that was changed elsewhere stays.
    async fn delete(&self, path: &str, (record, base): &Known) -> Result<(), Error> {
        let mut writes = vec![forget(record)];
        if let Some(editor) = self.editor().await?
            && let Some((head, memory)) = self.head(path).await?
            && base.version == Some(memory.memory_version_id)
        {
            writes.extend(editor.delete(head)?);
        }
        self.commit_unless_overtaken(path, Some(record), writes).await
    }

    /// Returns the path of the copy, if one was made.
    async fn write(
        &self,
        path: &str,
        known: Option<&Known>,
        stamp: Stamp,
        text: &str,
    ) -> Result<Option<String>, Error> {
        let Plan { mut writes, version, copy } = self.plan(path, version_of(known), text).await?;
        writes.push(self.remember(path, known, &Base { stamp, version }));
        self.commit_unless_overtaken(path, known.map(|(record, _)| record), writes).await.and(Ok(copy))
    }

    async fn plan(&self, path: &str, base: Option<&str>, ours: &str) -> Result<Plan, Error> {
        let editor = self.editor().await?.ok_or_else(|| Error::Invalid("its store was deleted".into()))?;
        let stale = |writes, copy| Plan { writes, version: base.map(str::to_owned), copy };
        let head = self.head(path).await?;
        if let Some((_, memory)) = head.as_ref().filter(|(_, it)| it.content_sha256 == memories::sha256(ours))
        {
            return Ok(Plan {
                writes: Vec::new(),
                version: Some(memory.memory_version_id.clone()),
                copy: None,
            });
        }
        if head.as_ref().is_none_or(|(_, memory)| base == Some(&memory.memory_version_id)) {
            let (saved, writes) = editor.save(head.map(|(record, _)| record), path, ours).await?;
            return Ok(Plan {
                writes,
                version: Some(saved.parse::<Memory>()?.memory_version_id),
                copy: None,
            });
        }
        let (head, newest) = head.map(|(record, memory)| (record, memory.memory_version_id)).unzip();
        let (before, theirs) = (self.text(base).await?, self.text(newest.as_deref()).await?);
        match before
            .zip(theirs)
            .and_then(|(before, theirs)| merge(&before, ours, &theirs).map(|it| (it, theirs)))
        {
            Some((merged, theirs)) if merged == theirs => Ok(stale(Vec::new(), None)),
            Some((merged, _)) => Ok(stale(editor.save(head, path, &merged).await?.1, None)),
            None => {
                let copy = format!("{path}.conflict-{:08x}", fastrand::u32(..));
                Ok(stale(editor.save(None, &copy, ours).await?.1, Some(copy)))
            }
        }
    }

    /// Trying again cannot help if it is the file's own record that is stale: another process has the session.
    async fn commit_unless_overtaken(
        &self,
        path: &str,
        base: Option<&Record>,
        writes: Vec<Write>,
    ) -> Result<(), Error> {
        let outcome = self.commit(writes).await;
        if matches!(outcome, Err(store::Error::Stale))
            && self.store.record(super::BASE, &self.key(path)).await?.as_ref() != base
        {
            return Err(store::Error::Fenced.into());
        }
        Ok(outcome?)
    }

    async fn editor(&self) -> store::Result<Option<Editor<'_>>> {
        let author = Author::Session { session_id: self.session };
        Editor::open(self.store, &self.attachment.memory_store_id, author).await
    }

    async fn head(&self, path: &str) -> store::Result<Option<(Record, Memory)>> {
        let record = memories::find(self.store, &self.attachment.memory_store_id, path).await?;
        record.map(|record| Ok((record.clone(), record.parse()?))).transpose()
    }

    async fn text(&self, version: Option<&str>) -> store::Result<Option<String>> {
        let Some(version) = version else { return Ok(None) };
        memories::text(self.store, version).await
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

fn version_of(known: Option<&Known>) -> Option<&str> {
    known?.1.version.as_deref()
}

async fn retrying<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    loop {
        match attempt().await {
            Err(Error::Store(store::Error::Stale)) => {}
            other => return other,
        }
    }
}
