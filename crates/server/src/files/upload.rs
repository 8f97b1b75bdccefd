//! An upload goes to disk as it arrives.

use std::{io, pin::pin, time::Duration};

use futures::{TryStreamExt, stream};
use reinsman_protocol::FileId;
use reinsman_request::{Number, requests};
use reinsman_resources::files::{File, MAX_BYTES};
use reinsman_store::Write;
use tokio_util::io::StreamReader;

use super::expiry;
use crate::{
    App,
    documents::{Shown, Stored},
    http::{Commit, Error, Form, FormFields, FormFile, Result},
};

const MAX_NAME_CHARS: usize = 500;
const UNKNOWN_TYPE: &str = "application/octet-stream";

requests! {
    pub(super) struct FileForm { expires_in_seconds: Option<Number<3600, 7_776_000>> }
}

impl FormFields for FileForm {
    const FILE_FIELD: &str = "file";
    const MAX_FILES: usize = 1;
    const MAX_BYTES: usize = MAX_BYTES as usize;
}

pub(super) async fn upload(app: App, commit: Commit, mut form: Form<FileForm>) -> Result<Shown<File>> {
    let mut file = None;
    let stored = async {
        while let Some(part) = form.next_file().await? {
            file = Some(receive(&app, part).await?);
        }
        let lifetime = form.fields.expires_in_seconds.map(|seconds| Duration::from_secs(seconds.0 as u64));
        let file = file.clone().ok_or_else(|| Error::invalid("file", "is required"))?;
        let made = Stored::new(FileId::random(), file);
        let expires_at = lifetime.map(|lifetime| made.record.created_at + lifetime);
        let document = File { expires_at, ..made.document.clone() };
        let stored = made.with(document);
        let mut writes = vec![Write::Insert(stored.record.clone())];
        writes.extend(expires_at.map(|at| expiry(&stored.record, at)));
        commit.reply(writes, stored.shown()).await
    };
    let reply = stored.await;
    app.services.blobs.or_discard(file.and_then(|file| file.blob), reply).await
}

async fn receive(app: &App, part: FormFile<'_>) -> Result<File> {
    let declared = part.field.content_type().map(|kind| kind.essence_str().to_owned());
    let declared = declared.filter(|kind| kind != UNKNOWN_TYPE && kind.len() <= 255);
    let filename = name(part.field.file_name().unwrap_or_default(), declared.as_deref())?;
    let mut refusal = None;
    let put = {
        let chunks =
            stream::try_unfold(part, |mut part| async { Ok(part.chunk().await?.map(|it| (it, part))) });
        let chunks = chunks.map_err(|error: Error| io::Error::other(refusal.insert(error).to_string()));
        app.services.blobs.put(StreamReader::new(pin!(chunks)), MAX_BYTES).await
    };
    let file = File::new(filename, put.map_err(|error| refusal.unwrap_or(error.into()))?);
    Ok(File { mime_type: declared.unwrap_or(file.mime_type), ..file })
}

fn name(given: &str, mime_type: Option<&str>) -> Result<String> {
    let name = given.rsplit(['/', '\\']).next().unwrap_or_default();
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(Error::invalid(
            "file",
            format_args!("its name must have at most {MAX_NAME_CHARS} characters"),
        ));
    }
    let extension = mime_type.and_then(|kind| match kind {
        "text/plain" => Some("txt"),
        _ => kind
            .split_once('/')
            .map(|(_, it)| it)
            .filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric())),
    });
    Ok(match (name, extension) {
        ("" | "." | "..", Some(extension)) => format!("unnamed.{extension}"),
        ("" | "." | "..", None) => "unnamed".into(),
        _ => name.into(),
    })
}
