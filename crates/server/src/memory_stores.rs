//! Memory stores, the memories in them, and each memory's versions.

mod list;
mod memories;
mod versions;

use axum::extract::State;
use reinsman_resources::{
    memories::{self as stored, Author, MemoryStore, STORE},
    new_id,
};
use reinsman_store::{Kind, Write};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{Commit, Error, Field, Fields, Id, Query, Reply, Result, Route, retrying},
    openapi::shapes,
};

/// With their text, fewer fit on a page.
const FULL_PAGE: usize = 20;

type One = Id<(String, String)>;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("memory_stores.create", "/v1/memory_stores", create)
            .takes::<shapes::MemoryStoreParams>()
            .gives::<shapes::MemoryStore>(),
        Route::get("memory_stores.list", "/v1/memory_stores", documents::list::<MemoryStore>)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::MemoryStore>>(),
        Route::get(
            "memory_stores.retrieve",
            "/v1/memory_stores/{memory_store_id}",
            documents::retrieve::<MemoryStore>,
        )
        .gives::<shapes::MemoryStore>(),
        Route::post("memory_stores.update", "/v1/memory_stores/{memory_store_id}", update)
            .takes::<shapes::MemoryStoreChange>()
            .gives::<shapes::MemoryStore>(),
        Route::delete(
            "memory_stores.delete",
            "/v1/memory_stores/{memory_store_id}",
            documents::delete::<MemoryStore>,
        )
        .gives::<shapes::DeletedMemoryStore>(),
        Route::post(
            "memory_stores.archive",
            "/v1/memory_stores/{memory_store_id}/archive",
            documents::archive::<MemoryStore>,
        )
        .gives::<shapes::MemoryStore>(),
        Route::post(
            "memory_stores.memories.create",
            "/v1/memory_stores/{memory_store_id}/memories",
            memories::create,
        )
        .query::<shapes::MemoryQuery>()
        .takes::<shapes::MemoryParams>()
        .gives::<shapes::Memory>(),
        Route::get("memory_stores.memories.list", "/v1/memory_stores/{memory_store_id}/memories", list::list)
            .query::<shapes::MemoryListing>()
            .gives::<shapes::Page<shapes::MemoryItem>>(),
        Route::get(
            "memory_stores.memories.retrieve",
            "/v1/memory_stores/{memory_store_id}/memories/{memory_id}",
            memories::retrieve,
        )
        .query::<shapes::MemoryQuery>()
        .gives::<shapes::Memory>(),
        Route::post(
            "memory_stores.memories.update",
            "/v1/memory_stores/{memory_store_id}/memories/{memory_id}",
            memories::update,
        )
        .query::<shapes::MemoryQuery>()
        .takes::<shapes::MemoryChange>()
        .gives::<shapes::Memory>(),
        Route::delete(
            "memory_stores.memories.delete",
            "/v1/memory_stores/{memory_store_id}/memories/{memory_id}",
            memories::delete,
        )
        .query::<shapes::MemoryDeletion>()
        .gives::<shapes::DeletedMemory>(),
        Route::get(
            "memory_stores.memory_versions.list",
            "/v1/memory_stores/{memory_store_id}/memory_versions",
            versions::list,
        )
        .query::<shapes::MemoryVersionListing>()
        .gives::<shapes::Page<shapes::MemoryVersion>>(),
        Route::get(
            "memory_stores.memory_versions.retrieve",
            "/v1/memory_stores/{memory_store_id}/memory_versions/{memory_version_id}",
            versions::retrieve,
        )
        .query::<shapes::MemoryQuery>()
        .gives::<shapes::MemoryVersion>(),
        Route::post(
            "memory_stores.memory_versions.redact",
            "/v1/memory_stores/{memory_store_id}/memory_versions/{memory_version_id}/redact",
            versions::redact,
        )
        .gives::<shapes::MemoryVersion>(),
    ]
}

impl Document for MemoryStore {
    const KIND: Kind = STORE;

    fn to_public(&self) -> Value {
        json!({ "name": self.name, "description": self.description, "metadata": self.metadata })
    }
}

async fn create(commit: Commit, body: Field) -> Reply {
    let store = body.object(|fields| {
        amended(MemoryStore { name: name(fields.take("name"))?, ..MemoryStore::default() }, fields)
    })?;
    let stored = Stored::new(new_id("memstore"), store);
    commit.reply(vec![Write::Insert(stored.record.clone())], stored.to_public()).await
}

async fn update(State(app): State<App>, Id(id): Id<String>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<MemoryStore>::find_live(&app, &id).await?;
        let store = body.clone().object(|fields| amended(stored.document.clone(), fields))?;
        if store == stored.document {
            return commit.reply(Vec::new(), stored.to_public()).await;
        }
        let stored = stored.with(store);
        commit.reply(vec![Write::Replace(stored.record.clone())], stored.to_public()).await
    })
    .await
}

fn amended(mut store: MemoryStore, fields: &mut Fields) -> Result<MemoryStore> {
    store.name = fields.take("name").optional(name)?.unwrap_or(store.name);
    let description = |field: Field| Ok(field.optional(|it| it.text(0..=1024))?.unwrap_or_default());
    fields.take("description").update(&mut store.description, description)?;
    fields.take("metadata").patch(&mut store.metadata)?;
    Ok(store)
}

fn name(field: Field) -> Result<String> {
    let is_valid =
        |name: &String| (1..=255).contains(&name.chars().count()) && !name.contains(char::is_control);
    field.checked(is_valid, "must have 1 to 255 characters, none of them a control character")
}

fn author(commit: &Commit) -> Author {
    Author::Api { api_key_id: commit.key_id.to_string() }
}

/// Whether a reply includes the text.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Basic,
    Full,
}

impl View {
    /// The view that the query asks for, or else this one.
    fn unless_in(self, query: &mut Query) -> Result<Self> {
        match query.take::<String>("view")?.as_deref() {
            None => Ok(self),
            Some("basic") => Ok(Self::Basic),
            Some("full") => Ok(Self::Full),
            Some(_) => Err(Error::invalid("view", "must be `basic` or `full`")),
        }
    }

    fn limit(self, asked: usize) -> usize {
        if self == Self::Full { asked.min(FULL_PAGE) } else { asked }
    }

    async fn content(self, app: &App, version: &str) -> Result<Value> {
        Ok(if self == Self::Full { json!(stored::text(app.store(), version).await?) } else { Value::Null })
    }
}

impl From<stored::Error> for Error {
    fn from(error: stored::Error) -> Self {
        match error {
            stored::Error::Invalid(_) => Self::bad_request(error),
            stored::Error::PathTaken { .. } => Self::conflict(error).typed("memory_path_conflict_error"),
            stored::Error::Store(error) => error.into(),
        }
    }
}
