//! A session as JSON Lines: a header, its log, the objects of its snapshots if wanted, and an end mark.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::{Files, Place};
use reinsman_runtime::SessionHandle;
use reinsman_snapshot::{Omit, Seen, SnapshotId};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::{
    Extent, HistoryError, Pages, Result, SnapshotStore, Timeline, change_named_files, entry, files_at,
    last_event, off_thread, roots,
};

/// Version 1 had flat snapshots.
pub(super) const VERSION: u64 = 2;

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
        let mut copies = Copies::new();
        let mut files = None;
        if extent == Extent::Everything
            && let Some(at_end) = files_at(session, Some(last)).await?
        {
            self.holding([&at_end]).await?;
            let timeline = Timeline::of(session.store(), session.id()).await?;
            let place = session.stored().await?.session.place;
            copies = self.copies_to_share(Vec::from_iter(timeline.named().chain([&at_end])), &place).await?;
            files = shared(&copies, &at_end);
        }
        let snapshots = self.clone();
        let log = Pages::stored(session, length);
        let (sender, lines) = channel(16);
        reinsman_task::spawn(async move {
            if let Err(error) = snapshots.write_export(log, length, files, copies, &sender).await {
                sender.send(Err(error)).await.ok();
            }
        });
        Ok(lines)
    }

    /// Of those of a session's snapshots that are still there, which are given oldest first.
    pub(crate) async fn copies_to_share(&self, all: Vec<&Files>, place: &Place) -> Result<Copies> {
        let of_workspace = match place {
            Place::Directory(_) | Place::DirectoryCopy(_) => Omit::Private,
            Place::Environment(_) | Place::Copy { .. } => Omit::Ignored,
        };
        if of_workspace == Omit::Private {
            // Only the first says what git ignored before the agent could change the rules.
            self.holding(all.first().copied()).await?;
        }
        let mut copies = Copies::new();
        for (root, omit) in [("", of_workspace), (Files::OUTPUTS, Omit::Nothing)] {
            let mut ids =
                Vec::from_iter(all.iter().flat_map(|it| roots(it)).flatten().filter(|(it, _)| *it == root));
            ids.dedup();
            for (_, id) in ids.clone() {
                self.fetch(&Files::from_iter([("", id)])).await?;
            }
            let snapshots = self.local.clone();
            let mut ids = Vec::from_iter(ids.into_iter().map(|(_, id)| id));
            let made = off_thread(move || {
                ids.retain(|&id| snapshots.has(id).unwrap_or(true));
                Ok(snapshots.shareable(&ids, omit)?.into_iter().zip(ids))
            });
            copies.extend(made.await?.map(|(copy, id)| ((root, id), copy)));
        }
        Ok(copies)
    }

    async fn write_export(
        &self,
        mut log: Pages,
        length: u64,
        files: Option<Files>,
        copies: Copies,
        out: &Lines,
    ) -> Result<()> {
        out.send(encode(&Line::Header { version: VERSION, files: files.clone() })).await.map_err(gone)?;
        while !log.is_at_end() {
            for mut entry in log.next().await? {
                if files.is_some() {
                    change_named_files(&mut entry.event, "they were no longer kept", |it| {
                        shared(&copies, it)
                    });
                }
                out.send(encode(&entry)).await.map_err(gone)?;
            }
        }
        let snapshots = self.local.clone();
        let objects = out.clone();
        off_thread(move || {
            let mut seen = Seen::default();
            for snapshot in copies.into_values() {
                for id in snapshots.objects(snapshot, None, &mut seen)? {
                    let data = BASE64_STANDARD.encode(snapshots.object(id)?);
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

/// The copies of snapshots that may leave the session, by the folder and the snapshot that each was made of.
pub(crate) type Copies = BTreeMap<(&'static str, SnapshotId), SnapshotId>;

pub(crate) fn shared(copies: &Copies, files: &Files) -> Option<Files> {
    let outputs = files.outputs.iter().map(|id| (Files::OUTPUTS, id));
    let copy = |(root, id): (_, &String)| Some((root, copies.get(&(root, id.parse().ok()?))?));
    [("", &files.workspace)].into_iter().chain(outputs).map(copy).collect()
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
