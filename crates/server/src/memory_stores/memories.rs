//! One memory.

use reinsman_request::{Unread, checked_texts, requests};
use reinsman_resources::memories::{self, Editor, Memory, STORE, sha256, text_id};
use reinsman_store::{Record, Write};

use super::{MemoryView, ViewQuery, author};
use crate::{
    App,
    documents::{Shown, ShownWhole, Stored},
    http::{Commit, Error, ErrorType, Id, Query, Result, replies, typed_replies},
};

requests! {
    pub(super) struct MemoryParams { #[pattern = "^/"] path: String, content: String }

    pub(super) struct MemoryChange {
        #[pattern = "^/"]
        path: Option<String>,
        content: Option<String>,
        precondition: Option<Precondition>,
    }

    enum Precondition { ContentSha256 { content_sha256: Digest } }

    pub(super) struct DeletionQuery { expected_content_sha256: Option<Digest> }
}

checked_texts! {
    Digest(|text| text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')),
        "64 lowercase hexadecimal characters", "pattern": "^[0-9a-f]{64}$");
}

replies! {
    #[schemars(rename = "Memory")]
    pub(super) struct MemoryReply {
        #[serde(flatten)]
        memory: Shown<Memory>,
        memory_store_id: Option<String>,
        content: Option<String>,
    }
}

typed_replies! {
    "memory_deleted" => pub(super) struct DeletedMemory { id: String }
}

impl ShownWhole for Memory {}

pub(super) async fn create(
    app: App,
    Id(store): Id,
    commit: Commit,
    Query(query): Query<ViewQuery>,
    body: Unread<MemoryParams>,
) -> Result<MemoryReply> {
    let view = query.view.unwrap_or(MemoryView::Basic);
    let MemoryParams { path, content: text } = body.read()?;
    let (record, writes) = editor(&app, &commit, &store).await?.save(None, &path, &text).await?;
    answer(&commit, record, writes, view, &text).await
}

pub(super) async fn retrieve(
    app: App,
    Id(store): Id,
    Id(id): Id,
    Query(query): Query<ViewQuery>,
) -> Result<MemoryReply> {
    show(&app, Stored::find_under(&app, &store, &id).await?, query.view.unwrap_or(MemoryView::Full)).await
}

pub(super) async fn update(
    app: App,
    Id(store): Id,
    Id(id): Id,
    commit: Commit,
    Query(query): Query<ViewQuery>,
    body: Unread<MemoryChange>,
) -> Result<MemoryReply> {
    let view = query.view.unwrap_or(MemoryView::Basic);
    let MemoryChange { path, content: text, precondition } = body.read()?;
    let expected = precondition.map(|Precondition::ContentSha256 { content_sha256 }| content_sha256.0);
    let editor = editor(&app, &commit, &store).await?;
    let Stored { record, document: old } = Stored::<Memory>::find_under(&app, &store, &id).await?;
    check(&old, expected.as_deref())?;
    let text = match text {
        Some(text) => text,
        None => {
            memories::text(app.store(), &old.memory_version_id).await?.ok_or(reinsman_store::Error::Stale)?
        }
    };
    let path = path.as_ref().unwrap_or(&old.path);
    let (record, writes) = if (path, &sha256(&text)) == (&old.path, &old.content_sha256) {
        (record, Vec::new())
    } else {
        editor.save(Some(record), path, &text).await?
    };
    answer(&commit, record, writes, view, &text).await
}

pub(super) async fn delete(
    app: App,
    Id(store): Id,
    Id(id): Id,
    commit: Commit,
    Query(query): Query<DeletionQuery>,
) -> Result<DeletedMemory> {
    let expected = query.expected_content_sha256.map(|digest| digest.0);
    let editor = editor(&app, &commit, &store).await?;
    let old = Stored::<Memory>::find_under(&app, &store, &id).await?;
    check(&old.document, expected.as_deref())?;
    commit.reply(editor.delete(old.record)?, DeletedMemory { id }).await
}

pub(super) async fn show(app: &App, stored: Stored<Memory>, view: MemoryView) -> Result<MemoryReply> {
    Ok(to_public(&stored, view.content(app, &stored.document.memory_version_id).await?))
}

fn to_public(stored: &Stored<Memory>, content: Option<String>) -> MemoryReply {
    MemoryReply { memory: stored.shown(), memory_store_id: stored.record.parent.clone(), content }
}

/// The reply is kept for a repeat only as long as the version's text, so that redaction erases it too.
async fn answer(
    commit: &Commit,
    record: Record,
    writes: Vec<Write>,
    view: MemoryView,
    text: &str,
) -> Result<MemoryReply> {
    let stored = Stored::<Memory>::read(record)?;
    let shown = to_public(&stored, (view == MemoryView::Full).then(|| text.into()));
    commit.reply_under(text_id(&stored.document.memory_version_id), writes, shown).await
}

async fn editor<'a>(app: &'a App, commit: &Commit, store: &str) -> Result<Editor<'a>> {
    Editor::open(app.store(), store, author(commit)).await?.ok_or_else(|| Error::not_found(STORE, store))
}

fn check(memory: &Memory, expected: Option<&str>) -> Result<()> {
    if expected.is_none_or(|expected| expected == memory.content_sha256) {
        return Ok(());
    }
    let problem = format_args!("the memory has changed: its content_sha256 is {}", memory.content_sha256);
    Err(Error::conflict(problem).typed(ErrorType::MemoryPreconditionFailedError))
}
