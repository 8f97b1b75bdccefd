//! Going back in a served session, which has files of the API and tokens beside its log.

use reinsman_history::{Extent, Fork, HistoryError, Recording, Result, entry, last_event, latest_files};
use reinsman_protocol::{EventId, FileId, Resource, ResourceSource, SessionId, Status};
use reinsman_resources::files::{FILE, File};
use reinsman_runtime::SessionHandle;
use reinsman_store::{Blob, Record, Write};

use crate::{Services, arrival::has_files};

/// What goes with a fork, an import or a rewind.
#[derive(Default)]
pub struct Records {
    pub writes: Vec<Write>,
    /// To be discarded unless `writes` are committed.
    pub blobs: Vec<Blob>,
}

impl Records {
    /// A fork with its own copies of all that its parent owns, so that it outlives it. A resource that the parent
    /// has given up since is left out.
    pub async fn fork(
        &mut self,
        services: &Services,
        parent: &SessionHandle,
        event: EventId,
        extent: Extent,
    ) -> Result<Fork> {
        let mut recording = Recording::of(parent, event, extent).await?;
        if recording.files.is_some()
            && parent.stored().await?.status == Status::Idle
            && event == last_event(parent).await?
        {
            // A background job may have written more since the last snapshot.
            recording.files = match parent.sessions().effects().snapshot(&recording.session).await {
                Ok(present) if has_files(&services.sandboxes, parent.id()) => Some(present),
                _ => latest_files(parent.store(), parent.id())
                    .await?
                    .map(|(files, _)| files)
                    .or(recording.files),
            };
        }
        let present = parent.stored().await?.session.resources;
        let id = SessionId::random();
        let mut resources = Vec::new();
        for then in &recording.session.resources {
            if let Some(resource) = present.iter().find(|resource| resource.id == then.id) {
                resources.extend(self.copy(services, resource.clone(), parent.id(), id).await?);
            }
        }
        if extent == Extent::Everything {
            let then = entry(parent, event).await?.processed_at;
            self.add_outputs(services, (parent.id(), id), then, recording.files.as_ref()).await?;
        }
        if let Some(packs) = services.snapshot_store().shared_packs() {
            if let Some(files) = &recording.files {
                packs
                    .share(
                        parent.id(),
                        files,
                        latest_files(parent.store(), parent.id()).await?.map(|(it, _)| it).as_ref(),
                    )
                    .await?;
            }
            self.writes.extend(packs.copies_for(parent.id(), id).await?);
        }
        recording.fork(parent.sessions(), |session| (session.id, session.resources) = (id, resources)).await
    }

    async fn copy(
        &mut self,
        services: &Services,
        mut resource: Resource,
        from: SessionId,
        to: SessionId,
    ) -> Result<Option<Resource>> {
        match &mut resource.source {
            ResourceSource::File { file_id } => {
                let Some(copy) = self.copy_file(services, *file_id, to).await? else { return Ok(None) };
                *file_id = copy;
            }
            ResourceSource::GithubRepository { .. } => {
                let token = services.egress.vault().copy_repository_token(from, to, resource.id).await;
                self.writes.extend(token.map_err(|error| HistoryError::Failed(error.to_string()))?);
            }
            ResourceSource::MemoryStore(_) => {}
        }
        Ok(Some(resource))
    }

    /// `None` if the file has been deleted.
    pub(super) async fn copy_file(
        &mut self,
        services: &Services,
        id: FileId,
        to: SessionId,
    ) -> Result<Option<FileId>> {
        let record = services.store.record(FILE, &id.to_string()).await?;
        let file = record.map(|record| record.parse::<File>()).transpose()?;
        let Some((blob, file)) = file.and_then(|file| Some((file.content()?, file))) else { return Ok(None) };
        let blob = Some(services.blobs.copy(blob).await?);
        Ok(Some(self.add_file(File { blob, ..file }, to)))
    }

    pub(super) fn add_file(&mut self, file: File, session: SessionId) -> FileId {
        let id = FileId::random();
        let file = File { session: Some(session), ..file };
        self.blobs.extend(file.blob);
        self.writes.push(Write::Insert(Record::new(FILE, id, &file).under(session)));
        id
    }
}
