//! A session's files as of any event, read from its snapshots.

use std::path::{Path, PathBuf};

use reinsman_protocol::{EventId, SessionId};
use reinsman_request::requests;
use reinsman_snapshot::{Change, ChangeKind, Content, Entry, Reason};

use crate::{
    App,
    http::{Download, Error, Id, Query, Result, replies},
    sessions,
};

requests! {
    pub(super) struct DiffQuery { from: Option<EventId>, to: Option<EventId>, patch: Option<bool> }

    pub(super) struct TreeQuery { event_id: Option<EventId>, path: Option<PathBuf> }

    pub(super) struct ContentQuery { event_id: Option<EventId>, path: String }
}

replies! {
    pub(super) struct Diff { data: Vec<FileChange>, patch: Option<String> }

    struct FileChange { path: String, change: FileChangeKind, is_directory: bool }

    enum FileChangeKind { Added, Removed, Modified }

    pub(super) struct Tree { data: Vec<TreeEntry> }

    #[serde(tag = "type")]
    enum TreeEntry {
        Directory { path: String, mode: u32 },
        File { path: String, mode: u32, size_bytes: u64 },
        Link { path: String, target: String },
        LeftOut { path: String, reason: String },
    }
}

pub(super) async fn diff(app: App, Id(id): Id<SessionId>, Query(query): Query<DiffQuery>) -> Result<Diff> {
    let with_patch = query.patch.unwrap_or(false);
    let (session, _) = sessions::open(&app, id).await?;
    let difference = app.services.snapshot_store().diff(&session, query.from, query.to, with_patch).await?;
    let data = difference.changes.iter().map(|Change { path, kind, is_folder, .. }| {
        let change = match kind {
            ChangeKind::Added => FileChangeKind::Added,
            ChangeKind::Removed => FileChangeKind::Removed,
            ChangeKind::Modified => FileChangeKind::Modified,
        };
        FileChange { path: path.to_string_lossy().into(), change, is_directory: *is_folder }
    });
    Ok(Diff { data: data.collect(), patch: with_patch.then_some(difference.patch) })
}

/// One directory at a time, so that a large workspace is no large answer.
pub(super) async fn tree(app: App, Id(id): Id<SessionId>, Query(query): Query<TreeQuery>) -> Result<Tree> {
    let directory = query.path.unwrap_or_default();
    let (session, _) = sessions::open(&app, id).await?;
    let directory =
        directory.strip_prefix("/workspace").or(directory.strip_prefix(".")).unwrap_or(&directory);
    let entries = app.services.snapshot_store().list(&session, query.event_id, directory).await?;
    let entries =
        entries.ok_or_else(|| Error::not_found("directory", format_args!("{directory:?} at that moment")))?;
    Ok(Tree { data: entries.iter().map(|it| entry(&directory.join(it.name()), it)).collect() })
}

pub(super) async fn content(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<ContentQuery>,
) -> Result<Download> {
    let ContentQuery { event_id: event, path } = query;
    let (session, _) = sessions::open(&app, id).await?;
    let content = app.services.snapshot_store().file(&session, event, path.as_ref()).await?;
    let content = content.ok_or_else(|| Error::not_found("file", format_args!("{path:?} at that moment")))?;
    Ok(Download::new(&path, "application/octet-stream", axum::body::Body::from_stream(content)))
}

fn entry(path: &Path, entry: &Entry) -> TreeEntry {
    let path = path.to_string_lossy().into();
    let mode = entry.mode & 0o7777;
    match &entry.content {
        Content::Folder(_) => TreeEntry::Directory { path, mode },
        Content::File(_) => TreeEntry::File { path, mode, size_bytes: entry.size() },
        Content::Link(target) => TreeEntry::Link { path, target: String::from_utf8_lossy(target).into() },
        Content::Unkept { .. } => TreeEntry::LeftOut { path, reason: Reason::TooLarge.to_string() },
        Content::LeftOut(reason) => TreeEntry::LeftOut { path, reason: reason.to_string() },
    }
}
