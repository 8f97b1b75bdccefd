//! Resources that are one record each, and the routes that are the same for all of them.

mod replies;

use std::fmt::Display;

use futures::TryStreamExt;
use reinsman_protocol::Timestamp;
use reinsman_request::requests;
use reinsman_store::{Document, Kind, Page, Record, RecordQuery, Write};
use schemars::JsonSchema;
use serde::Serialize;

use self::replies::RecordFields;
pub(crate) use self::replies::{Deleted, Shown};
use crate::{
    App,
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result},
};

/// A document that the API serves. Its record's kind is its `type` there.
pub(crate) trait ApiResource: Document + 'static {
    /// The API's object, less its id, type and times.
    type Fields: Serialize + JsonSchema + Send + Sync;

    /// The `error_code`s that the SDKs know for this resource.
    const NOT_FOUND: Option<&'static str> = None;
    const ARCHIVED: Option<&'static str> = None;

    fn fields(&self) -> Self::Fields;
}

/// A document that the API shows as it is stored.
pub(crate) trait ShownWhole: Document + Clone + JsonSchema + 'static {}

impl<D: ShownWhole> ApiResource for D {
    type Fields = Self;

    fn fields(&self) -> Self {
        self.clone()
    }
}

requests! {
    pub(crate) struct ArchiveQuery { pub(crate) include_archived: Option<bool>, pub(crate) rest: PageQuery<100> }
}

impl ArchiveQuery {
    pub(crate) fn into_records(self, kind: Kind) -> Result<RecordQuery> {
        let query = RecordQuery::of(kind).page(self.rest.newest_first()?);
        Ok(RecordQuery { include_archived: self.include_archived.unwrap_or(false), ..query })
    }
}

/// A document with the record that it was read from.
pub(crate) struct Stored<D> {
    pub(crate) record: Record,
    pub(crate) document: D,
}

impl<D: ApiResource> Stored<D> {
    pub(crate) fn new(id: impl Display, document: D) -> Self {
        Self { record: Record::new(D::KIND, id, &document), document }
    }

    pub(crate) fn read(record: Record) -> Result<Self> {
        Ok(Self { document: record.parse()?, record })
    }

    pub(crate) async fn find(app: &App, id: &str) -> Result<Self> {
        Self::read(Self::find_record(app, id).await?)
    }

    async fn find_record(app: &App, id: &str) -> Result<Record> {
        app.store()
            .record(D::KIND, id)
            .await?
            .ok_or_else(|| Error::not_found(D::KIND, id).coded(D::NOT_FOUND))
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

    pub(crate) fn shown(&self) -> Shown<D> {
        Shown { record: RecordFields::of(&self.record), fields: self.document.fields() }
    }
}

/// `None` for a damaged record, which must not spoil a list.
pub(crate) fn show<D: ApiResource>(record: Record) -> Option<Shown<D>> {
    Some(Stored { document: record.parse_or_skip()?, record }.shown())
}

impl<D: ApiResource> Listing<Stored<D>> {
    pub(crate) fn shown(self) -> Listing<Shown<D>> {
        self.filter_map(|stored| Some(stored.shown()))
    }
}

pub(crate) async fn retrieve<D: ApiResource>(app: App, Id(id): Id) -> Result<Shown<D>> {
    Ok(Stored::find(&app, &id).await?.shown())
}

pub(crate) async fn list<D: ApiResource>(
    app: App,
    Query(query): Query<ArchiveQuery>,
) -> Result<Listing<Shown<D>>> {
    shown_page(&app, query.into_records(D::KIND)?).await
}

pub(crate) async fn archive<D: ApiResource>(app: App, Id(id): Id, commit: Commit) -> Result<Shown<D>> {
    let mut stored = Stored::<D>::find(&app, &id).await?;
    commit.reply(Vec::from_iter(stored.archive()), stored.shown()).await
}

/// Erases the document and the records under it.
pub(crate) async fn delete<D: ApiResource>(app: App, Id(id): Id, commit: Commit) -> Result<Deleted<D>> {
    // It is not read, so that one which is damaged can go.
    Stored::<D>::find_record(&app, &id).await?;
    let deleted = Deleted::new(&id);
    commit.reply(vec![Write::Remove { kind: D::KIND, id }], deleted).await
}

pub(crate) async fn shown_page<D: ApiResource>(app: &App, query: RecordQuery) -> Result<Listing<Shown<D>>> {
    Ok(page_of(app, query).await?.filter_map(show))
}

pub(crate) async fn page_of(app: &App, mut query: RecordQuery) -> Result<Listing<Record>> {
    let limit = query.page.limit;
    let order = query.page.order;
    query.page.limit += 1;
    Ok(Listing::new(app.store().records(query).await?, order, limit, key))
}

/// One page of the documents that `is_wanted` likes. It reads on until the page is full.
pub(crate) async fn page_where<D: ApiResource>(
    app: &App,
    query: RecordQuery,
    is_wanted: impl Fn(&D) -> bool,
) -> Result<Listing<Stored<D>>> {
    let Page { order, limit, .. } = query.page;
    let mut records = app.store().walk_records(query);
    let mut found = Vec::new();
    while found.len() <= limit
        && let Some(record) = records.try_next().await?
    {
        found.extend(record.parse_or_skip().filter(&is_wanted).map(|document| Stored { record, document }));
    }
    Ok(Listing::new(found, order, limit, |stored| key(&stored.record)))
}

fn key(record: &Record) -> (Timestamp, String) {
    (record.created_at, record.id.clone())
}
