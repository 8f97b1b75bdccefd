//! A session's files as of any event, read from its snapshots.

use std::path::{Path, PathBuf};

use reinsman_protocol::{EventId, SessionId};
use reinsman_request::requests;
use reinsman_snapshot::{Change, ChangeKind, Content};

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
    let data = difference.changes.iter().map(|Change { path, kind, is_folder }| {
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
    let tree = app.services.snapshot_store().tree(&session, query.event_id).await?;
    let directory =
        directory.strip_prefix("/workspace").or(directory.strip_prefix(".")).unwrap_or(&directory);
    let is_root = ["", "/mnt/session/outputs"].map(Path::new).contains(&directory);
    if !is_root && !tree.iter().any(|(path, it)| path == directory && matches!(it, Content::Folder { .. })) {
        return Err(Error::not_found("directory", format_args!("{directory:?} at that moment")));
    }
    let inside = tree.iter().filter(|(path, _)| path.parent() == Some(directory));
    Ok(Tree { data: inside.map(|(path, content)| entry(path, content)).collect() })
}

pub(super) async fn content(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<ContentQuery>,
) -> Result<Download> {
    let ContentQuery { event_id: event, path } = query;
    let (session, _) = sessions::open(&app, id).await?;
    let content = app.services.snapshot_store().file(&session, event, path.clone().into()).await?;
    let content = content.ok_or_else(|| Error::not_found("file", format_args!("{path:?} at that moment")))?;
    Ok(Download::new(&path, "application/octet-stream", content.into()))
}

fn entry(path: &Path, content: &Content) -> TreeEntry {
    let path = path.to_string_lossy().into();
    match content {
        &Content::Folder { mode } => TreeEntry::Directory { path, mode },
        &Content::File { mode, size, .. } => TreeEntry::File { path, mode, size_bytes: size },
        Content::Link(target) => TreeEntry::Link { path, target: String::from_utf8_lossy(target).into() },
        Content::LeftOut(reason) => TreeEntry::LeftOut { path, reason: reason.to_string() },
    }
}
