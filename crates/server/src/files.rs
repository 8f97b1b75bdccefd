//! Files: uploads, the copies of them that sessions mount, and sessions' outputs.

mod list;
mod upload;

use axum::{extract::State, http::StatusCode, response::Response};
use reinsman_protocol::Timestamp;
use reinsman_resources::files::{FILE, File};
use reinsman_store::{Blob, Kind, Page, Record, RecordQuery, Write};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document, Stored},
    http::{self, Error, Id, Query, Result, Route},
    openapi::shapes,
};

/// A record under a file, whose `created_at` is when the file expires.
const EXPIRY: Kind = "file_expiry";

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("files.upload", "/v1/files", upload::upload)
            .takes_as::<shapes::FileForm>("multipart/form-data")
            .gives::<shapes::File>(),
        Route::get("files.list", "/v1/files", list::list)
            .query::<shapes::FileListing>()
            .gives::<shapes::FileList>(),
        Route::get("files.retrieve_metadata", "/v1/files/{file_id}", documents::retrieve::<File>)
            .gives::<shapes::File>(),
        Route::delete("files.delete", "/v1/files/{file_id}", documents::delete::<File>)
            .gives::<shapes::DeletedFile>(),
        Route::get("files.download", "/v1/files/{file_id}/content", download)
            .gives_as::<shapes::Binary>("*/*"),
    ]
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
