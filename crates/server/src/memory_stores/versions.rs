//! What a memory was after each change, and who made it.

use axum::{Json, extract::State};
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_resources::memories::{
    Author, MEMORY, Memory, MemoryStore, Operation, TEXT, VERSION, Version, text_id,
};
use reinsman_store::{Kind, Page, RecordQuery, Write};
use serde_json::{Value, json};

use super::{One, View, author};
use crate::{
    App,
    documents::{Document, Stored},
    http::{Commit, Error, Id, Paging, Query, Reply, Result, cursor, cut, retrying},
};

/// How many versions are read at a time to be filtered.
const BATCH: usize = 128;

impl Document for Version {
    const KIND: Kind = VERSION;

    fn to_public(&self) -> Value {
        json!(self)
    }
}

pub(super) async fn retrieve(State(app): State<App>, Id((store, id)): One, mut query: Query) -> Reply {
    let view = View::Full.unless_in(&mut query)?;
    query.finish()?;
    Ok(Json(show(&app, &Stored::find_under(&app, &store, &id).await?, view).await?))
}

pub(super) async fn list(State(app): State<App>, Id(store): Id<String>, mut query: Query) -> Reply {
    let (view, key) = (View::Basic.unless_in(&mut query)?, query.take("memory_id")?);
    let (page, is_wanted) = (Paging::USUAL.read(&mut query)?, filter(query)?);
    Stored::<MemoryStore>::find(&app, &store).await?;
    let (order, limit, mut found) = (page.order, view.limit(page.limit), Vec::new());
    let page = Page { limit: BATCH, ..page };
    let mut wanted = RecordQuery { kind: VERSION, parent: Some(store), key, include_archived: true, page };
    while found.len() <= limit {
        let records = app.store().records(wanted.clone()).await?;
        let Some(last) = records.last() else { break };
        wanted.page.after = Some((last.created_at, last.id.clone()));
        let versions = records.into_iter().map(Stored::<Version>::read).collect::<Result<Vec<_>>>()?;
        found.extend(versions.into_iter().filter(|version| is_wanted(&version.document)));
    }
    let (has_more, mut data) = (cut(&mut found, limit), Vec::new());
    for version in &found {
        data.push(show(&app, version, view).await?);
    }
    let next_page = found
        .last()
        .filter(|_| has_more)
        .map(|last| cursor(order, (last.record.created_at, &last.record.id)));
    Ok(Json(json!({ "data": data, "next_page": next_page })))
}

fn filter(mut query: Query) -> Result<impl Fn(&Version) -> bool> {
    let operation = serde_json::from_value::<Option<Operation>>(json!(query.take::<String>("operation")?));
    let operation = operation.map_err(|error| Error::invalid("operation", error))?;
    let session = query.take::<SessionId>("session_id")?.map(|session_id| Author::Session { session_id });
    let key = query.take("api_key_id")?.map(|api_key_id| Author::Api { api_key_id });
    // There are no service accounts here, so none has written anything.
    let is_possible = query.take::<String>("service_account_id")?.is_none();
    query.finish()?;
    Ok(move |version: &Version| {
        is_possible
            && operation.is_none_or(|operation| operation == version.operation)
            && session.iter().chain(&key).all(|author| *author == version.created_by)
    })
}

/// Redacting again changes nothing.
pub(super) async fn redact(State(app): State<App>, Id((store, id)): One, commit: Commit) -> Reply {
    retrying(|| async {
        let mut stored = Stored::<Version>::find_under(&app, &store, &id).await?;
        let memory = app.store().record(MEMORY, &stored.document.memory_id).await?;
        if memory.map(|it| it.parse::<Memory>()).transpose()?.is_some_and(|it| it.memory_version_id == id) {
            return Err(Error::bad_request(
                "this version is the memory's present text; change or delete the memory first",
            ));
        }
        let mut writes = Vec::new();
        if stored.document.redacted_at.is_none() {
            let has_text = stored.document.operation != Operation::Deleted;
            let (redacted_at, redacted_by) = (Some(Timestamp::now()), Some(author(&commit)));
            let (path, content_sha256, content_size_bytes) = Default::default();
            let redacted = Version {
                path,
                content_sha256,
                content_size_bytes,
                redacted_at,
                redacted_by,
                ..stored.document.clone()
            };
            stored = stored.with(redacted);
            writes.push(Write::Replace(stored.record.clone()));
            writes.extend(has_text.then(|| Write::Remove { kind: TEXT, id: text_id(&id) }));
        }
        commit.reply(writes, show(&app, &stored, View::Basic).await?).await
    })
    .await
}

async fn show(app: &App, Stored { record, document }: &Stored<Version>, view: View) -> Result<Value> {
    let mut shown = document.to_public();
    (shown["id"], shown["type"], shown["created_at"]) =
        (json!(record.id), json!(VERSION), json!(record.created_at));
    (shown["memory_store_id"], shown["content"]) =
        (json!(record.parent), view.content(app, &record.id).await?);
    Ok(shown)
}
