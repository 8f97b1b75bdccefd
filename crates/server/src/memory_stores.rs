//! Memory stores, the memories in them, and each memory's versions.

mod list;
mod memories;
mod versions;

use reinsman_protocol::Metadata;
use reinsman_request::{Invalid, MetadataPatch, Omittable, Text, Unread, checked_texts, requests, words};
use reinsman_resources::{
    memories::{self as stored, Author, MemoryStore},
    new_id,
};
use reinsman_store::Write;

use crate::{
    App,
    documents::{self, ApiResource, Shown, Stored},
    http::{Commit, Error, ErrorType, Id, Result, Table, replies},
    values::optional_text,
};

/// With their text, fewer fit on a page.
const FULL_PAGE: usize = 20;

pub(crate) fn routes(table: &mut impl Table) {
    let mut stores = table.section("memory_stores", "/v1/memory_stores");
    stores.post("create", "", create);
    stores.get("list", "", documents::list::<MemoryStore>);
    stores.get("retrieve", "/{memory_store_id}", documents::retrieve::<MemoryStore>);
    stores.post("update", "/{memory_store_id}", update);
    stores.delete("delete", "/{memory_store_id}", documents::delete::<MemoryStore>);
    stores.post("archive", "/{memory_store_id}/archive", documents::archive::<MemoryStore>);

    let mut memories =
        table.section("memory_stores.memories", "/v1/memory_stores/{memory_store_id}/memories");
    memories.post("create", "", memories::create);
    memories.get("list", "", list::list);
    memories.get("retrieve", "/{memory_id}", memories::retrieve);
    memories.post("update", "/{memory_id}", memories::update);
    memories.delete("delete", "/{memory_id}", memories::delete);

    let mut versions =
        table.section("memory_stores.memory_versions", "/v1/memory_stores/{memory_store_id}/memory_versions");
    versions.get("list", "", versions::list);
    versions.get("retrieve", "/{memory_version_id}", versions::retrieve);
    versions.post("redact", "/{memory_version_id}/redact", versions::redact);
}

requests! {
    struct MemoryStoreParams { name: StoreName, rest: MemoryStoreSettings }

    struct MemoryStoreChange { name: Option<StoreName>, rest: MemoryStoreSettings }

    struct MemoryStoreSettings { description: Omittable<Option<Text<0, 1024>>>, metadata: MetadataPatch }

    struct ViewQuery { view: Option<MemoryView> }
}

words! {
    /// Whether a reply includes the text.
    enum MemoryView { Basic, Full }
}

checked_texts! {
    StoreName(|name| (1..=255).contains(&name.chars().count()) && !name.contains(char::is_control),
        "1 to 255 characters, none of them a control character", "minLength": 1, "maxLength": 255);
}

replies! {
    pub(crate) struct MemoryStoreFields { name: String, description: String, metadata: Metadata }
}

impl ApiResource for MemoryStore {
    type Fields = MemoryStoreFields;

    fn fields(&self) -> MemoryStoreFields {
        let Self { name, description, metadata, .. } = self.clone();
        MemoryStoreFields { name, description, metadata }
    }
}

async fn create(commit: Commit, body: Unread<MemoryStoreParams>) -> Result<Shown<MemoryStore>> {
    let MemoryStoreParams { name, rest } = body.read()?;
    let store = rest.applied_to(MemoryStore { name: name.0, ..MemoryStore::default() })?;
    let stored = Stored::new(new_id("memstore"), store);
    commit.reply(vec![Write::Insert(stored.record.clone())], stored.shown()).await
}

async fn update(
    app: App,
    Id(id): Id,
    commit: Commit,
    body: Unread<MemoryStoreChange>,
) -> Result<Shown<MemoryStore>> {
    let stored = Stored::<MemoryStore>::find_live(&app, &id).await?;
    let MemoryStoreChange { name, rest } = body.read()?;
    let mut store = rest.applied_to(stored.document.clone())?;
    store.name = name.map_or(store.name, |name| name.0);
    if store == stored.document {
        return commit.reply(Vec::new(), stored.shown()).await;
    }
    let stored = stored.with(store);
    commit.reply(vec![Write::Replace(stored.record.clone())], stored.shown()).await
}

impl MemoryStoreSettings {
    fn applied_to(self, mut store: MemoryStore) -> Result<MemoryStore, Invalid> {
        self.description.update(&mut store.description, |text| optional_text(text).unwrap_or_default());
        self.metadata.apply(&mut store.metadata)?;
        Ok(store)
    }
}

fn author(commit: &Commit) -> Author {
    Author::Api { api_key_id: commit.key_id.to_string() }
}

impl MemoryView {
    fn limit(self, asked: usize) -> usize {
        if self == Self::Full { asked.min(FULL_PAGE) } else { asked }
    }

    async fn content(self, app: &App, version: &str) -> Result<Option<String>> {
        Ok(if self == Self::Full { stored::text(app.store(), version).await? } else { None })
    }
}

impl From<stored::Error> for Error {
    fn from(error: stored::Error) -> Self {
        match error {
            stored::Error::Invalid(_) => Self::bad_request(error),
            stored::Error::PathTaken { .. } => {
                Self::conflict(error).typed(ErrorType::MemoryPathConflictError)
            }
            stored::Error::Store(error) => error.into(),
        }
    }
}
