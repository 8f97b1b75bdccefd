//! A store's memories, in the order of their paths.

use axum::{Json, extract::State};
use reinsman_resources::memories::{MEMORY, Memory, MemoryStore, key, past_directory};
use reinsman_store::{Order, Page};
use serde_json::json;

use super::{View, memories::show};
use crate::{
    App,
    documents::Stored,
    http::{Error, Id, Paging, Query, Reply, cursor},
};

pub(super) async fn list(State(app): State<App>, Id(store): Id<String>, mut query: Query) -> Reply {
    let view = View::Basic.unless_in(&mut query)?;
    let (depth, prefix) =
        (query.take("depth")?.unwrap_or(0_u8), query.take("path_prefix")?.unwrap_or(String::from("/")));
    let page: Page<String> = Paging { order: Order::OldestFirst, ..Paging::USUAL }.read(&mut query)?;
    query.finish()?;
    if page.order != Order::OldestFirst || page.since.or(page.until).is_some() {
        return Err(Error::bad_request(
            "memories are listed by path, with no `order` or `created_at` filter",
        ));
    }
    if depth > 1 {
        return Err(Error::invalid("depth", "must be 0 or 1"));
    }
    let directory = prefix.strip_suffix('/').filter(|_| prefix.starts_with('/'));
    let directory = directory.ok_or_else(|| Error::invalid("path_prefix", "must start and end with `/`"))?;
    Stored::<MemoryStore>::find(&app, &store).await?;

    // A cursor is the least path that is still to come.
    let (mut from, end) =
        (page.after.unwrap_or_default().max(prefix.clone()), key(&store, &past_directory(directory)));
    let mut data = Vec::new();
    while let Some(record) =
        app.store().records_by_key(MEMORY, key(&store, &from)..end.clone(), 1).await?.pop()
    {
        if data.len() == view.limit(page.limit) {
            return Ok(Json(json!({ "data": data, "next_page": cursor(page.order, from) })));
        }
        let memory = Stored::<Memory>::read(record)?;
        let path = &memory.document.path;
        match path[prefix.len()..].split_once('/').filter(|_| depth == 1) {
            Some((child, _)) => {
                from = past_directory(&format!("{prefix}{child}"));
                data.push(json!({ "type": "memory_prefix", "path": format!("{prefix}{child}/") }));
            }
            None => {
                from = format!("{path}\0");
                data.push(show(&app, memory, view).await?);
            }
        }
    }
    Ok(Json(json!({ "data": data, "next_page": null })))
}
