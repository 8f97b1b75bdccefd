//! A session's files as of any event, read from its snapshots.

use std::path::{Path, PathBuf};

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use reinsman_protocol::SessionId;
use reinsman_snapshot::{Change, ChangeKind, Content};
use serde_json::{Value, json};

use crate::{
    App,
    http::{Error, Id, Query, Reply, Result, attachment},
    sessions,
};

pub(super) async fn diff(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Reply {
    let (from, to, with_patch) = (query.take("from")?, query.take("to")?, query.flag("patch")?);
    query.finish()?;
    let (session, _) = sessions::open(&app, id).await?;
    let difference = app.services.snapshot_store().diff(&session, from, to, with_patch).await?;
    let data = difference.changes.iter().map(|Change { path, kind, is_folder }| {
        let change = match kind {
            ChangeKind::Added => "added",
            ChangeKind::Removed => "removed",
            ChangeKind::Modified => "modified",
        };
        json!({ "path": path.to_string_lossy(), "change": change, "is_directory": is_folder })
    });
    Ok(Json(json!({ "data": Vec::from_iter(data), "patch": with_patch.then_some(difference.patch) })))
}

/// One directory at a time, so that a large workspace is no large answer.
pub(super) async fn tree(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Reply {
    let (event, directory) = (query.take("event_id")?, query.take::<PathBuf>("path")?.unwrap_or_default());
    query.finish()?;
    let (session, _) = sessions::open(&app, id).await?;
    let tree = app.services.snapshot_store().tree(&session, event).await?;
    let directory =
        directory.strip_prefix("/workspace").or(directory.strip_prefix(".")).unwrap_or(&directory);
    let is_root = ["", "/mnt/session/outputs"].map(Path::new).contains(&directory);
    if !is_root && !tree.iter().any(|(path, it)| path == directory && matches!(it, Content::Folder { .. })) {
        return Err(Error::not_found("directory", format_args!("{directory:?} at that moment")));
    }
    let inside = tree.iter().filter(|(path, _)| path.parent() == Some(directory));
    Ok(Json(json!({ "data": Vec::from_iter(inside.map(|(path, content)| entry(path, content))) })))
}

pub(super) async fn content(
    State(app): State<App>,
    Id(id): Id<SessionId>,
    mut query: Query,
) -> Result<Response> {
    let (event, path) = (query.take("event_id")?, query.take::<String>("path")?);
    let path = query.finish().and(path.ok_or_else(|| Error::invalid("path", "is required")))?;
    let (session, _) = sessions::open(&app, id).await?;
    let content = app.services.snapshot_store().file(&session, event, path.clone().into()).await?;
    let content = content.ok_or_else(|| Error::not_found("file", format_args!("{path:?} at that moment")))?;
    Ok((attachment(&path, "application/octet-stream"), content).into_response())
}

fn entry(path: &Path, content: &Content) -> Value {
    let mut shown = match content {
        Content::Folder { mode } => json!({ "type": "directory", "mode": mode }),
        Content::File { mode, size, .. } => json!({ "type": "file", "mode": mode, "size_bytes": size }),
        Content::Link(target) => json!({ "type": "link", "target": String::from_utf8_lossy(target) }),
        Content::LeftOut(reason) => json!({ "type": "left_out", "reason": reason.to_string() }),
    };
    shown["path"] = json!(path.to_string_lossy());
    shown
}
