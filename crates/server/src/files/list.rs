//! The list of files. Older SDKs page it by `after_id` and `before_id`, so it answers in their form too.

use std::collections::BTreeSet;

use reinsman_request::requests;
use reinsman_resources::files::{FILE, File};
use reinsman_store::{Order, Record, RecordQuery};

use crate::{
    App,
    documents::{self, Shown, Stored},
    http::{Error, ListEnds, Listing, PageQuery, Query, Result, replies},
};

const MAX_IDS: usize = 100;

requests! {
    pub(super) struct FileQuery {
        /// Goes with no other parameter but `scope_id`.
        ids: Vec<String>,
        scope_id: Option<String>,
        /// Whether a file belongs to a session. An upload does not.
        has_scope: Option<bool>,
        after_id: Option<String>,
        before_id: Option<String>,
        rest: PageQuery<1000>,
    }
}

replies! {
    pub(super) struct FileList { #[serde(flatten)] page: Listing<Shown<File>>, #[serde(flatten)] ends: ListEnds }
}

pub(super) async fn list(app: App, Query(query): Query<FileQuery>) -> Result<FileList> {
    let is_backwards = query.before_id.is_some();
    let mut page = if query.ids.is_empty() { paged(&app, query).await? } else { named(&app, query).await? };
    let has_more = page.next_page.is_some();
    if is_backwards {
        page.data.reverse();
        page.next_page = None;
    }
    let id = |record: &Record| record.id.clone();
    let ends = ListEnds { has_more, first_id: page.data.first().map(id), last_id: page.data.last().map(id) };
    Ok(FileList { page: page.filter_map(documents::show), ends })
}

async fn paged(app: &App, query: FileQuery) -> Result<Listing<Record>> {
    let FileQuery { scope_id, has_scope, after_id, before_id, rest, .. } = query;
    let mut page = rest.newest_first()?;
    let is_backwards = before_id.is_some();
    if let Some(id) = after_id.clone().or(before_id) {
        if page.after.is_some() || page.order != Order::NewestFirst || is_backwards && after_id.is_some() {
            return Err(Error::bad_request(
                "`after_id` and `before_id` go with neither each other, `page` nor `order`",
            ));
        }
        page.after = Some((Stored::<File>::find(app, &id).await?.record.created_at, id));
        page.order = if is_backwards { Order::OldestFirst } else { Order::NewestFirst };
    }
    let wanted = RecordQuery { kind: FILE, parent: scope_id, page, ..RecordQuery::default() };
    let Some(has_scope) = has_scope else { return documents::page_of(app, wanted).await };
    let found = documents::page_where(app, wanted, |file: &File| file.session.is_some() == has_scope).await?;
    Ok(found.filter_map(|stored| Some(stored.record)))
}

async fn named(app: &App, query: FileQuery) -> Result<Listing<Record>> {
    let FileQuery { ids, scope_id, has_scope, after_id, before_id, rest } = query;
    if after_id.or(before_id).is_some() || has_scope.is_some() || !rest.is_empty() {
        return Err(Error::invalid("ids", "goes with no other parameter but `scope_id`"));
    }
    let ids = BTreeSet::from_iter(ids);
    if ids.len() > MAX_IDS {
        return Err(Error::invalid("ids", format_args!("must have at most {MAX_IDS} items")));
    }
    let mut data = Vec::new();
    for id in ids.iter().rev() {
        let record = app.store().record(FILE, id).await?;
        data.extend(record.filter(|it| scope_id.is_none() || it.parent == scope_id));
    }
    Ok(Listing { data, next_page: None })
}
