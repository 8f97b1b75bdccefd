//! One memory.

use axum::{Json, extract::State};
use reinsman_resources::memories::{self, Editor, MEMORY, Memory, STORE, sha256, text_id};
use reinsman_store::{Kind, Record, Write};
use serde_json::{Value, json};

use super::{One, View, author};
use crate::{
    App,
    documents::{Document, Stored},
    http::{Commit, Error, Field, Id, Query, Reply, Result, WithQuery, retrying},
};

impl Document for Memory {
    const KIND: Kind = MEMORY;

    fn to_public(&self) -> Value {
        json!(self)
    }
}

pub(super) async fn create(
    State(app): State<App>,
    Id(store): Id<String>,
    WithQuery(commit, mut query): WithQuery,
    body: Field,
) -> Reply {
    let view = View::Basic.unless_in(&mut query)?;
    query.finish()?;
    let (path, text): (String, String) =
        body.object(|it| Ok((it.take("path").parse()?, it.take("content").parse()?)))?;
    retrying(|| async {
        let (record, writes) = editor(&app, &commit, &store).await?.save(None, &path, &text).await?;
        answer(&commit, record, writes, view, &text).await
    })
    .await
}

pub(super) async fn retrieve(State(app): State<App>, Id((store, id)): One, mut query: Query) -> Reply {
    let view = View::Full.unless_in(&mut query)?;
    query.finish()?;
    Ok(Json(show(&app, Stored::find_under(&app, &store, &id).await?, view).await?))
}

pub(super) async fn update(
    State(app): State<App>,
    Id((store, id)): One,
    WithQuery(commit, mut query): WithQuery,
    body: Field,
) -> Reply {
    let view = View::Basic.unless_in(&mut query)?;
    query.finish()?;
    let mut fields = body.fields()?;
    let (path, text): (Option<String>, Option<String>) =
        (fields.take("path").parse()?, fields.take("content").parse()?);
    let expected = fields.take("precondition").optional(|it| {
        it.object(|it| {
            it.kind(&["content_sha256"])?;
            digest(&it.path_of("content_sha256"), it.take("content_sha256").parse()?)
        })
    })?;
    fields.finish()?;
    retrying(|| async {
        let editor = editor(&app, &commit, &store).await?;
        let Stored { record, document: old } = Stored::<Memory>::find_under(&app, &store, &id).await?;
        check(&old, expected.as_deref())?;
        let text = match &text {
            Some(text) => text.clone(),
            None => memories::text(app.store(), &old.memory_version_id)
                .await?
                .ok_or(reinsman_store::Error::Stale)?,
        };
        let path = path.as_ref().unwrap_or(&old.path);
        let (record, writes) = if (path, &sha256(&text)) == (&old.path, &old.content_sha256) {
            (record, Vec::new())
        } else {
            editor.save(Some(record), path, &text).await?
        };
        answer(&commit, record, writes, view, &text).await
    })
    .await
}

pub(super) async fn delete(
    State(app): State<App>,
    Id((store, id)): One,
    WithQuery(commit, mut query): WithQuery,
) -> Reply {
    const EXPECTED: &str = "expected_content_sha256";
    let expected = query.take(EXPECTED)?.map(|text| digest(EXPECTED, text)).transpose()?;
    query.finish()?;
    retrying(|| async {
        let editor = editor(&app, &commit, &store).await?;
        let old = Stored::<Memory>::find_under(&app, &store, &id).await?;
        check(&old.document, expected.as_deref())?;
        commit.reply(editor.delete(old.record)?, json!({ "id": id, "type": "memory_deleted" })).await
    })
    .await
}

pub(super) async fn show(app: &App, stored: Stored<Memory>, view: View) -> Result<Value> {
    Ok(to_public(&stored, view.content(app, &stored.document.memory_version_id).await?))
}

fn to_public(stored: &Stored<Memory>, content: Value) -> Value {
    let mut shown = stored.to_public();
    (shown["memory_store_id"], shown["content"]) = (json!(stored.record.parent), content);
    shown
}

/// The reply is kept for a repeat only as long as the version's text, so that redaction erases it too.
async fn answer(commit: &Commit, record: Record, writes: Vec<Write>, view: View, text: &str) -> Reply {
    let stored = Stored::<Memory>::read(record)?;
    let shown = to_public(&stored, json!((view == View::Full).then_some(text)));
    commit.reply_under(Some(text_id(&stored.document.memory_version_id)), writes, shown).await
}

async fn editor<'a>(app: &'a App, commit: &Commit, store: &str) -> Result<Editor<'a>> {
    Editor::open(app.store(), store, author(commit)).await?.ok_or_else(|| Error::not_found(STORE, store))
}

fn digest(path: &str, text: String) -> Result<String> {
    let is_valid = text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_valid
        .then_some(text)
        .ok_or_else(|| Error::invalid(path, "must be 64 lowercase hexadecimal characters"))
}

fn check(memory: &Memory, expected: Option<&str>) -> Result<()> {
    if expected.is_none_or(|expected| expected == memory.content_sha256) {
        return Ok(());
    }
    let problem = format_args!("the memory has changed: its content_sha256 is {}", memory.content_sha256);
    Err(Error::conflict(problem).typed("memory_precondition_failed_error"))
}
