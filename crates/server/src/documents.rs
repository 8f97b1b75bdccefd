//! Resources that are one record each, and the routes that are the same for all of them.

use std::fmt::Display;

use axum::{Json, extract::State};
use reinsman_protocol::Timestamp;
use reinsman_store::{Kind, Record, RecordQuery, Write};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    App,
    http::{Commit, Error, Id, Paging, Query, Reply, Result, listing, retrying},
};

pub(crate) trait Document: Serialize + DeserializeOwned + Send + Sync {
    /// The record's kind, and the object's `type` in the API.
    const KIND: Kind;
    /// The `error_code`s that the SDKs know for this resource.
    const NOT_FOUND: Option<&'static str> = None;
    const ARCHIVED: Option<&'static str> = None;

    /// The API's object, less its id, type and timestamps.
    fn to_public(&self) -> Value;
}

/// A document with the record that it was read from.
pub(crate) struct Stored<D> {
    pub(crate) record: Record,
    pub(crate) document: D,
}

impl<D: Document> Stored<D> {
    pub(crate) fn new(id: impl Display, document: D) -> Self {
        Self { record: Record::new(D::KIND, id, &document), document }
    }

    pub(crate) fn read(record: Record) -> Result<Self> {
        Ok(Self { document: record.parse()?, record })
    }

    pub(crate) async fn find(app: &App, id: &str) -> Result<Self> {
        let record = app.store().record(D::KIND, id).await?;
        Self::read(record.ok_or_else(|| Error::not_found(D::KIND, id).coded(D::NOT_FOUND))?)
    }

    /// Finds one that belongs to `parent`.
    pub(crate) async fn find_under(app: &App, parent: &str, id: &str) -> Result<Self> {
        let stored =
            Some(Self::find(app, id).await?).filter(|it| it.record.parent.as_deref() == Some(parent));
        stored.ok_or_else(|| Error::not_found(D::KIND, format_args!("{id} in {parent}")))
    }

    /// Finds one that may be changed or referred to.
    pub(crate) async fn find_live(app: &App, id: &str) -> Result<Self> {
        let stored = Self::find(app, id).await?;
        match stored.record.archived_at {
            None => Ok(stored),
            Some(_) => {
                Err(Error::bad_request(format_args!("{} {id} is archived", D::KIND)).coded(D::ARCHIVED))
            }
        }
    }

    pub(crate) fn with(self, document: D) -> Self {
        Self { record: self.record.with_body(&document), document }
    }

    /// `None` if it is archived already.
    pub(crate) fn archive(&mut self) -> Option<Write> {
        self.record.archived_at.is_none().then(|| {
            self.record.updated_at = Timestamp::now();
            self.record.archived_at = Some(self.record.updated_at);
            Write::Replace(self.record.clone())
        })
    }

    pub(crate) fn to_public(&self) -> Value {
        let mut shown = self.document.to_public();
        shown["id"] = json!(self.record.id);
        shown["type"] = json!(D::KIND);
        shown["created_at"] = json!(self.record.created_at);
        shown["updated_at"] = json!(self.record.updated_at);
        shown["archived_at"] = json!(self.record.archived_at);
        shown
    }
}

pub(crate) fn show<D: Document>(record: Record) -> Result<Value> {
    Ok(Stored::<D>::read(record)?.to_public())
}

pub(crate) async fn retrieve<D: Document>(State(app): State<App>, Id(id): Id<String>, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(Stored::<D>::find(&app, &id).await?.to_public()))
}

pub(crate) async fn list<D: Document>(State(app): State<App>, mut query: Query) -> Reply {
    let include_archived = query.flag("include_archived")?;
    let page = Paging::USUAL.read(&mut query)?;
    query.finish()?;
    let wanted = RecordQuery { kind: D::KIND, include_archived, page, ..RecordQuery::default() };
    page_of(&app, wanted, &show::<D>).await
}

/// One page of the documents that `is_wanted` likes. It reads on until the page is full.
pub(crate) async fn page_where<D: Document>(
    app: &App,
    mut query: RecordQuery,
    is_wanted: impl Fn(&D) -> bool,
) -> Reply {
    let (order, limit, mut found) = (query.page.order, query.page.limit, Vec::new());
    query.page.limit = (limit + 1).max(100);
    loop {
        let records = app.store().records(query.clone()).await?;
        let is_last = records.len() < query.page.limit;
        query.page.after = records.last().map(key);
        for record in records {
            found.extend(is_wanted(&record.parse()?).then_some(record));
        }
        if is_last || found.len() > limit {
            return listing(found, order, limit, key, show::<D>);
        }
    }
}

/// One page of records as a list of the API.
pub(crate) async fn page_of(
    app: &App,
    mut query: RecordQuery,
    show: &(dyn Fn(Record) -> Result<Value> + Sync),
) -> Reply {
    let (order, limit) = (query.page.order, query.page.limit);
    query.page.limit += 1;
    listing(app.store().records(query).await?, order, limit, key, show)
}

fn key(record: &Record) -> (Timestamp, String) {
    (record.created_at, record.id.clone())
}

pub(crate) async fn archive<D: Document>(
    State(app): State<App>,
    Id(id): Id<String>,
    commit: Commit,
) -> Reply {
    retrying(|| async {
        let mut stored = Stored::<D>::find(&app, &id).await?;
        commit.reply(Vec::from_iter(stored.archive()), stored.to_public()).await
    })
    .await
}

/// Erases the document and the records under it.
pub(crate) async fn delete<D: Document>(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    Stored::<D>::find(&app, &id).await?;
    let mut tombstone = json!({ "id": id, "type": format!("{}_deleted", D::KIND) });
    tombstone[format!("{}_id", D::KIND)] = json!(id);
    commit.reply(vec![Write::Remove { kind: D::KIND, id }], tombstone).await
}
