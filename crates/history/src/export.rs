//! A session as JSON Lines: a header, its log, the objects of its snapshots if wanted, and an end mark.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::Files;
use reinsman_runtime::SessionHandle;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{
    Extent, HistoryError, Pages, Result, SnapshotStore, entry, files_at, last_event, named_files, off_thread,
    roots,
};

pub(super) const VERSION: u64 = 1;

/// The lines that are not entries of the log.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
pub(super) enum Line {
    /// `files` are those at the end of the log, if the export has any.
    #[serde(rename = "export.header")]
    Header { version: u64, files: Option<Files> },
    /// A part of a snapshot, in base64, and its hash.
    #[serde(rename = "export.object")]
    Object { id: String, data: String },
    #[serde(rename = "export.end")]
    End { events: u64 },
}

type Lines = Sender<Result<Vec<u8>>>;

impl SnapshotStore {
    /// The lines of an export of the session as it is now, each with its line end. An error is the last item.
    pub async fn export(&self, session: &SessionHandle, extent: Extent) -> Result<Receiver<Result<Vec<u8>>>> {
        let last = last_event(session).await?;
        let length = entry(session, last).await?.position + 1;
        let files = match extent {
            Extent::Everything => files_at(session, last).await?,
            Extent::Conversation => None,
        };
        let snapshots = self.clone();
        let log = Pages::stored(session, length);
        let (sender, lines) = channel(16);
        tokio::spawn(async move {
            if let Err(error) = snapshots.write_export(log, length, files, &sender).await {
                sender.send(Err(error)).await.ok();
            }
        });
        Ok(lines)
    }

    async fn write_export(
        &self,
        mut log: Pages,
        length: u64,
        files: Option<Files>,
        out: &Lines,
    ) -> Result<()> {
        out.send(encode(&Line::Header { version: VERSION, files: files.clone() })).await.map_err(gone)?;
        let mut named = Vec::from_iter(files.clone());
        while !log.is_at_end() {
            for entry in log.next().await? {
                named.extend(named_files(&entry).filter(|_| files.is_some()).cloned());
                out.send(encode(&entry)).await.map_err(gone)?;
            }
        }
        let snapshots = self.holding(&named).await?;
        let objects = out.clone();
        off_thread(move || {
            let mut seen = HashSet::new();
            for (_, snapshot) in named.iter().map(roots).collect::<Result<Vec<_>>>()?.concat() {
                for id in snapshots.objects(snapshot, &mut seen).map_err(HistoryError::unavailable)? {
                    let data =
                        BASE64_STANDARD.encode(snapshots.object(id).map_err(HistoryError::unavailable)?);
                    objects
                        .blocking_send(encode(&Line::Object { id: id.to_string(), data }))
                        .map_err(gone)?;
                }
            }
            Ok(())
        })
        .await?;
        out.send(encode(&Line::End { events: length })).await.map_err(gone)
    }
}

/// Only printable ASCII, so that the line passes through any terminal, editor or code page.
fn encode(line: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_string(line).map_err(HistoryError::failed)?;
    let mut bytes = Vec::with_capacity(json.len() + 1);
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => bytes.push(byte),
            _ => bytes.extend(format!("\\u{unit:04x}").bytes()),
        }
    }
    bytes.push(b'\n');
    Ok(bytes)
}

fn gone<T>(_: T) -> HistoryError {
    HistoryError::Failed("the export is no longer being read".into())
}
