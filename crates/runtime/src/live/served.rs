//! Going back in a served session, which has files of the API and tokens beside its log.

use reinsman_protocol::{EventId, FileId, Resource, ResourceSource, Session, SessionId};
use reinsman_store::{self as store, Blob, Record, Write};

use super::{
    Services,
    stored::files::{FILE, File},
};
use crate::{Extent, Fork, HistoryError, Recording, Rewound, Runtime, history::Result};

/// What goes with a fork, an import or a rewind.
#[derive(Default)]
pub struct Records {
    pub writes: Vec<Write>,
    /// To be discarded unless `writes` are committed.
    pub blobs: Vec<Blob>,
}

impl Runtime {
    /// A fork with its own copies of all that its parent owns, so that it outlives it. A resource that the parent
    /// has given up since is left out.
    pub async fn fork_served(
        &self,
        parent: SessionId,
        event: EventId,
        extent: Extent,
        records: &mut Records,
    ) -> Result<Fork> {
        let (services, recording) = (self.live()?, self.recording(parent, event, extent).await?);
        let present = services.store.session(parent).await?.ok_or(store::Error::NotFound)?.session.resources;
        let (id, mut resources) = (SessionId::random(), Vec::new());
        for then in &recording.session.resources {
            if let Some(resource) = present.iter().find(|resource| resource.id == then.id) {
                resources.extend(records.copy(services, resource.clone(), parent, id).await?);
            }
        }
        if extent == Extent::Everything {
            let then = self.entry(parent, event).await?.processed_at;
            records.add_outputs(self, (parent, id), then, recording.files.as_ref()).await?;
        }
        if let Some(packs) = services.shared_packs() {
            if let Some(files) = &recording.files {
                packs.share(parent, files, None).await?;
            }
            records.writes.extend(packs.bequest(parent, id).await?);
        }
        self.branch(recording, |session| (session.id, session.resources) = (id, resources))
    }

    /// Imports, and gives what lists the outputs that came with the recording.
    pub async fn import_served(
        &self,
        recording: Recording,
        session: Session,
        records: &mut Records,
    ) -> Result<Fork> {
        records
            .add_outputs(self, (session.id, session.id), session.created_at, recording.files.as_ref())
            .await?;
        self.import(recording, session).await
    }

    /// Rewinds, and gives what takes the listed outputs back too.
    pub async fn rewind_served(
        &self,
        session: SessionId,
        event: EventId,
        extent: Extent,
        records: &mut Records,
    ) -> Result<Rewound> {
        let then = self.entry(session, event).await?.processed_at;
        let rewound = self.rewind_only(session, event, extent).await?;
        if let (Extent::Everything, Some((_, files))) = (extent, &rewound.files) {
            records.add_outputs(self, (session, session), then, Some(files)).await?;
        }
        Ok(rewound)
    }
}

impl Records {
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
        let (id, file) = (FileId::random(), File { session: Some(session), ..file });
        self.blobs.extend(file.blob);
        self.writes.push(Write::Insert(Record::new(FILE, id, &file).under(session)));
        id
    }
}
