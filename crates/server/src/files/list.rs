//! The list of files. Older SDKs page it by `after_id` and `before_id`, so it answers in their form too.

use std::collections::BTreeSet;

use axum::{Json, extract::State};
use reinsman_resources::files::{FILE, File};
use reinsman_store::{Order, RecordQuery};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Stored},
    http::{Error, Paging, Query, Reply},
};

const MAX_IDS: usize = 100;

pub(super) async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let (ids, parent) = (BTreeSet::from_iter(query.take_all("ids")), query.take::<String>("scope_id")?);
    let Json(mut page) = if ids.is_empty() {
        paged(&app, parent, query).await?
    } else {
        named(&app, parent, ids, query).await?
    };
    let data = page["data"].as_array().map(Vec::as_slice).unwrap_or_default();
    let [first, last] = [data.first(), data.last()].map(|file| json!(file.map(|file| &file["id"])));
    (page["first_id"], page["last_id"]) = (first, last);
    Ok(Json(page))
}

async fn paged(app: &App, parent: Option<String>, mut query: Query) -> Reply {
    let mut page = Paging::LONG.read(&mut query)?;
    let (after, before) = (query.take::<String>("after_id")?, query.take::<String>("before_id")?);
    query.finish()?;
    let is_backwards = before.is_some();
    if let Some(id) = after.clone().or(before) {
        if page.after.is_some() || page.order != Order::NewestFirst || is_backwards && after.is_some() {
            return Err(Error::bad_request(
                "`after_id` and `before_id` go with neither each other, `page` nor `order`",
            ));
        }
        page.after = Some((Stored::<File>::find(app, &id).await?.record.created_at, id));
        page.order = if is_backwards { Order::OldestFirst } else { Order::NewestFirst };
    }
    let wanted = RecordQuery { kind: FILE, parent, page, ..RecordQuery::default() };
    let Json(mut page) = documents::page_of(app, wanted, &documents::show::<File>).await?;
    page["has_more"] = json!(!page["next_page"].is_null());
    if is_backwards && let Some(data) = page["data"].as_array_mut() {
        data.reverse();
        page["next_page"] = Value::Null;
    }
    Ok(Json(page))
}

async fn named(app: &App, parent: Option<String>, ids: BTreeSet<String>, query: Query) -> Reply {
    query.finish().map_err(|_| Error::invalid("ids", "goes with no other parameter but `scope_id`"))?;
    if ids.len() > MAX_IDS {
        return Err(Error::invalid("ids", format_args!("must have at most {MAX_IDS} items")));
    }
    let mut data = Vec::new();
    for id in ids.iter().rev() {
        let record = app.store().record(FILE, id).await?;
        data.extend(
            record
                .filter(|it| parent.is_none() || it.parent == parent)
                .map(documents::show::<File>)
                .transpose()?,
        );
    }
    Ok(Json(json!({ "data": data, "next_page": null, "has_more": false })))
}
