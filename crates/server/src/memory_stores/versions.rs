//! What a memory was after each change, and who made it.

use reinsman_protocol::{SessionId, Timestamp};
use reinsman_request::{ViaSerde, requests};
use reinsman_resources::memories::{Author, Memory, MemoryStore, Operation, TEXT, VERSION, Version, text_id};
use reinsman_store::{Record, RecordQuery, Write};

use super::{MemoryView, ViewQuery, author};
use crate::{
    App,
    documents::{self, ShownWhole, Stored},
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, typed_replies},
};

requests! {
    pub(super) struct VersionsQuery {
        view: Option<MemoryView>,
        memory_id: Option<String>,
        operation: Option<ViaSerde<Operation>>,
        session_id: Option<SessionId>,
        api_key_id: Option<String>,
        /// There are no service accounts here, so none has written anything.
        service_account_id: Option<String>,
        rest: PageQuery<100>,
    }
}

typed_replies! {
    "memory_version" => pub(super) struct MemoryVersion {
        id: String,
        memory_store_id: Option<String>,
        created_at: Timestamp,
        content: Option<String>,
        #[serde(flatten)]
        version: Version,
    }
}

impl ShownWhole for Version {}

pub(super) async fn retrieve(
    app: App,
    Id(store): Id,
    Id(id): Id,
    Query(query): Query<ViewQuery>,
) -> Result<MemoryVersion> {
    show(&app, Stored::find_under(&app, &store, &id).await?, query.view.unwrap_or(MemoryView::Full)).await
}

pub(super) async fn list(
    app: App,
    Id(store): Id,
    Query(query): Query<VersionsQuery>,
) -> Result<Listing<MemoryVersion>> {
    let view = query.view.unwrap_or(MemoryView::Basic);
    let mut page = query.rest.newest_first()?;
    page.limit = view.limit(page.limit);
    Stored::<MemoryStore>::find(&app, &store).await?;
    let session = query.session_id.map(|session_id| Author::Session { session_id });
    let api_key = query.api_key_id.map(|api_key_id| Author::Api { api_key_id });
    let is_wanted = |version: &Version| {
        query.service_account_id.is_none()
            && query.operation.as_ref().is_none_or(|operation| operation.0 == version.operation)
            && session.iter().chain(&api_key).all(|author| *author == version.created_by)
    };
    let wanted = RecordQuery { key: query.memory_id, include_archived: true, ..RecordQuery::of(VERSION) };
    let found = documents::page_where(&app, wanted.under(store).page(page), is_wanted).await?;
    let mut data = Vec::new();
    for version in found.data {
        data.push(show(&app, version, view).await?);
    }
    Ok(Listing { data, next_page: found.next_page })
}

/// Redacting again changes nothing.
pub(super) async fn redact(app: App, Id(store): Id, Id(id): Id, commit: Commit) -> Result<MemoryVersion> {
    let mut stored = Stored::<Version>::find_under(&app, &store, &id).await?;
    let memory = app.store().document::<Memory>(&stored.document.memory_id).await?;
    if memory.is_some_and(|it| it.memory_version_id == id) {
        return Err(Error::bad_request(
            "this version is the memory's present text; change or delete the memory first",
        ));
    }
    let mut writes = Vec::new();
    if stored.document.redacted_at.is_none() {
        let has_text = stored.document.operation != Operation::Deleted;
        let redacted = Version {
            path: None,
            content_sha256: None,
            content_size_bytes: None,
            redacted_at: Some(Timestamp::now()),
            redacted_by: Some(author(&commit)),
            ..stored.document.clone()
        };
        stored = stored.with(redacted);
        writes.push(Write::Replace(stored.record.clone()));
        writes.extend(has_text.then(|| Write::Remove { kind: TEXT, id: text_id(&id) }));
    }
    commit.reply(writes, show(&app, stored, MemoryView::Basic).await?).await
}

async fn show(app: &App, stored: Stored<Version>, view: MemoryView) -> Result<MemoryVersion> {
    let Record { id, parent, created_at, .. } = stored.record;
    let content = view.content(app, &id).await?;
    Ok(MemoryVersion { id, memory_store_id: parent, created_at, content, version: stored.document })
}
