//! Files: uploads, the copies of them that sessions mount, and sessions' outputs.

mod list;
mod upload;

use axum::{
    Router,
    extract::State,
    http::StatusCode,
    response::Response,
    routing::{get, post},
};
use reinsman_protocol::Timestamp;
use reinsman_runtime::live::stored::files::{FILE, File};
use reinsman_store::{Blob, Kind, Page, Record, RecordQuery, Write};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{self, Error, Id, Query, Result},
};

/// A record under a file, whose `created_at` is when the file expires.
const EXPIRY: Kind = "file_expiry";

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/v1/files", post(upload::upload).get(list::list))
        .route("/v1/files/{id}", get(documents::retrieve::<File>).delete(documents::delete::<File>))
        .route("/v1/files/{id}/content", get(download))
}

impl Document for File {
    const KIND: Kind = FILE;

    fn to_public(&self) -> Value {
        json!({
            "filename": self.filename,
            "mime_type": self.mime_type,
            "size_bytes": self.size_bytes,
            "downloadable": self.is_output,
            "expires_at": self.expires_at,
            "scope": self.session.map(|id| json!({ "type": "session", "id": id })),
        })
    }
}

/// A file that has not expired.
pub(crate) async fn find(app: &App, id: &str) -> Result<(File, Blob)> {
    let file = Stored::<File>::find(app, id).await?.document;
    let expired = || Error::new(StatusCode::NOT_FOUND, format_args!("file {id} has expired"));
    let blob = file.content().ok_or_else(|| expired().coded(Some("file_expired")))?;
    Ok((file, blob))
}

async fn download(State(app): State<App>, Id(id): Id<String>, query: Query) -> Result<Response> {
    query.finish()?;
    let (file, blob) = find(&app, &id).await?;
    if !file.is_output {
        let refusal =
            Error::bad_request(format_args!("file {id} is an upload; only outputs can be downloaded"));
        return Err(refusal.coded(Some("file_not_downloadable")));
    }
    http::download(&app.services.blobs, blob, &file.filename, &file.mime_type).await
}

/// Gives up the content of the files that have expired. Their descriptions stay.
pub(crate) async fn expire(app: &App) -> Result<()> {
    let page = Page { until: Some(Timestamp::now()), limit: 1000, ..Page::default() };
    for due in app.store().records(RecordQuery { kind: EXPIRY, page, ..RecordQuery::default() }).await? {
        let Stored { record, document } = Stored::<File>::find(app, &due.parent.unwrap_or_default()).await?;
        let emptied = record.with_body(&File { blob: None, ..document });
        app.store().commit(vec![Write::Replace(emptied), Write::Remove { kind: EXPIRY, id: due.id }]).await?;
    }
    Ok(())
}

fn expiry(file: &Record, at: Timestamp) -> Write {
    Write::Insert(Record {
        created_at: at,
        ..Record::new(EXPIRY, format!("{}/expiry", file.id), &()).under(&file.id)
    })
}
