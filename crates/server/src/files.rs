//! Files: uploads, the copies of them that sessions mount, and sessions' outputs.

mod list;
mod upload;

use axum::http::StatusCode;
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_resources::files::{FILE, File};
use reinsman_store::{Blob, Kind, Page, Record, RecordQuery, Store, Write};

use crate::{
    App,
    documents::{self, ApiResource, Stored},
    http::{Download, Error, Id, Result, Table, replies, typed_replies},
};

/// A record under a file, whose `created_at` is when the file expires.
const EXPIRY: Kind = "file_expiry";

pub(crate) fn routes(table: &mut impl Table) {
    let mut files = table.section("files", "/v1/files");
    files.post("upload", "", upload::upload);
    files.get("list", "", list::list);
    files.get("retrieve_metadata", "/{file_id}", documents::retrieve::<File>);
    files.delete("delete", "/{file_id}", documents::delete::<File>);
    files.get("download", "/{file_id}/content", download);
}

replies! {
    pub(crate) struct FileFields {
        filename: String,
        mime_type: String,
        size_bytes: u64,
        downloadable: bool,
        expires_at: Option<Timestamp>,
        scope: Option<FileScope>,
    }
}

typed_replies! {
    "session" => struct FileScope { id: SessionId }
}

impl ApiResource for File {
    type Fields = FileFields;

    fn fields(&self) -> FileFields {
        let Self { filename, mime_type, size_bytes, is_output, expires_at, session, .. } = self.clone();
        let scope = session.map(|id| FileScope { id });
        FileFields { filename, mime_type, size_bytes, downloadable: is_output, expires_at, scope }
    }
}

/// A file that has not expired.
pub(crate) async fn find(app: &App, id: &str) -> Result<(File, Blob)> {
    let file = Stored::<File>::find(app, id).await?.document;
    let expired = || Error::new(StatusCode::NOT_FOUND, format_args!("file {id} has expired"));
    let blob = file.content().ok_or_else(|| expired().coded(Some("file_expired")))?;
    Ok((file, blob))
}

async fn download(app: App, Id(id): Id) -> Result<Download> {
    let (file, blob) = find(&app, &id).await?;
    if !file.is_output {
        let refusal =
            Error::bad_request(format_args!("file {id} is an upload; only outputs can be downloaded"));
        return Err(refusal.coded(Some("file_not_downloadable")));
    }
    Download::of_blob(&app.services.blobs, blob, &file.filename, &file.mime_type).await
}

/// Gives up the content of the files that have expired. Their descriptions stay.
pub(crate) async fn expire(store: &dyn Store) -> Result<()> {
    let page = Page { until: Some(Timestamp::now()), limit: 1000, ..Page::default() };
    for due in store.records(RecordQuery::of(EXPIRY).page(page)).await? {
        let Some(record) = store.record(FILE, &due.parent.unwrap_or_default()).await? else { continue };
        let Some(document) = record.parse_or_skip() else { continue };
        let emptied = record.with_body(&File { blob: None, ..document });
        store.commit(vec![Write::Replace(emptied), Write::Remove { kind: EXPIRY, id: due.id }]).await?;
    }
    Ok(())
}

fn expiry(file: &Record, at: Timestamp) -> Write {
    Write::Insert(Record {
        created_at: at,
        ..Record::new(EXPIRY, format!("{}/expiry", file.id), &()).under(&file.id)
    })
}
