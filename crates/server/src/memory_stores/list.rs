//! A store's memories, in the order of their paths.

use std::collections::VecDeque;

use reinsman_request::{Number, requests, words};
use reinsman_resources::memories::{MEMORY, Memory, MemoryStore, key, past_directory};
use reinsman_store::{Order, Page};

use super::{
    MemoryView,
    memories::{MemoryReply, show},
};
use crate::{
    App,
    documents::Stored,
    http::{Error, Id, Listing, PageQuery, Query, Result, USUAL_LIMIT, cursor, replies},
};

requests! {
    pub(super) struct MemoriesQuery {
        view: Option<MemoryView>,
        depth: Option<Number<0, 1>>,
        /// Starts and ends with `/`.
        path_prefix: Option<String>,
        limit: Option<Number<1, 100>>,
        page: Option<String>,
        _order: Option<PathOrder>,
    }
}

words! {
    enum PathOrder { Asc }
}

replies! {
    #[serde(tag = "type")]
    pub(super) enum MemoryItem { MemoryPrefix { path: String }, #[serde(untagged)] Memory(Box<MemoryReply>) }
}

pub(super) async fn list(
    app: App,
    Id(store): Id,
    Query(query): Query<MemoriesQuery>,
) -> Result<Listing<MemoryItem>> {
    let view = query.view.unwrap_or(MemoryView::Basic);
    let depth = query.depth.map_or(0, |depth| depth.0);
    let prefix = query.path_prefix.unwrap_or("/".into());
    let page = PageQuery { limit: query.limit, page: query.page, ..PageQuery::default() };
    let page: Page<String> = page.with_defaults(Order::OldestFirst, USUAL_LIMIT)?;
    let directory = prefix.strip_suffix('/').filter(|_| prefix.starts_with('/'));
    let directory = directory.ok_or_else(|| Error::invalid("path_prefix", "must start and end with `/`"))?;
    Stored::<MemoryStore>::find(&app, &store).await?;

    // A cursor is the least path that is still to come.
    let mut from = page.after.unwrap_or_default().max(prefix.clone());
    let end = key(&store, &past_directory(directory));
    let mut data = Vec::new();
    // A directory that is shown as one item is skipped in the index, and not read.
    let at_once = if depth == 1 { 1 } else { view.limit(page.limit) + 1 };
    let mut unlisted = VecDeque::new();
    loop {
        if unlisted.is_empty() {
            unlisted =
                app.store().records_by_key(MEMORY, key(&store, &from)..end.clone(), at_once).await?.into();
        }
        let Some(record) = unlisted.pop_front() else { return Ok(Listing { data, next_page: None }) };
        if data.len() == view.limit(page.limit) {
            return Ok(Listing { data, next_page: Some(cursor(page.order, from)) });
        }
        let memory = Stored::<Memory>::read(record)?;
        let path = &memory.document.path;
        match path[prefix.len()..].split_once('/').filter(|_| depth == 1) {
            Some((child, _)) => {
                from = past_directory(&format!("{prefix}{child}"));
                data.push(MemoryItem::MemoryPrefix { path: format!("{prefix}{child}/") });
            }
            None => {
                from = format!("{path}\0");
                data.push(MemoryItem::Memory(Box::new(show(&app, memory, view).await?)));
            }
        }
    }
}
