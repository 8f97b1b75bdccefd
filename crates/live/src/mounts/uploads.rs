//! File resources. One directory of links to their blobs is mounted read-only, so a file that is added or
//! removed shows in a live sandbox.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use reinsman_protocol::{Place, ResourceSource};
use reinsman_sandbox::{Backend, Mount};

use super::{Mounts, Services, blocking};
use reinsman_resources::files::{FILE, File, UPLOADS};

impl Services {
    /// Whether its sandboxes can be given files.
    pub fn can_mount(&self) -> bool {
        self.sandboxes.backend() != Backend::None
    }
}

impl Mounts<'_> {
    /// A served sandbox has the directory even if it is empty, since a file may be added while it lives.
    pub(super) async fn place_uploads(&mut self) -> io::Result<Option<Mount>> {
        let host = self.dir.join("uploads");
        let mut blobs = HashMap::new();
        for resource in &self.session.resources {
            let ResourceSource::File { file_id } = resource.source else { continue };
            let path = Path::new(&resource.mount_path).strip_prefix(UPLOADS).map_err(io::Error::other)?;
            let record = self.services.store.record(FILE, &file_id.to_string()).await?;
            match record.map(|record| record.parse::<File>()).transpose()?.and_then(|file| file.content()) {
                Some(blob) => _ = blobs.insert(host.join(path), self.services.blobs.file(blob.id).await?),
                None => self.complain(format!("{} is missing: {file_id} was deleted", resource.mount_path)),
            }
        }
        let can_mount = self.services.can_mount();
        if blobs.is_empty() && !(can_mount && matches!(self.session.place, Place::Environment(_))) {
            return Ok(None);
        }
        if !can_mount {
            return Err(io::Error::other("the backend `none` cannot mount files"));
        }
        blocking(move || {
            fs::create_dir_all(&host)?;
            prune(&host, &mut blobs)?;
            for (path, blob) in blobs {
                fs::create_dir_all(path.parent().unwrap_or(&host))?;
                fs::hard_link(blob, path)?;
            }
            Ok(Some(Mount { host, inside: UPLOADS.into(), writable: false }))
        })
        .await
    }
}

/// Removes from `dir` what is not `wanted`, and from `wanted` what is in place.
fn prune(dir: &Path, wanted: &mut HashMap<PathBuf, PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        let found = entry.metadata()?;
        let is_same = |blob: &PathBuf| fs::metadata(blob).is_ok_and(|blob| blob.ino() == found.ino());
        if found.is_dir() {
            prune(&path, wanted)?;
            // It stays if anything is left in it.
            fs::remove_dir(&path).ok();
        } else if wanted.get(&path).is_some_and(is_same) {
            wanted.remove(&path);
        } else {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}
