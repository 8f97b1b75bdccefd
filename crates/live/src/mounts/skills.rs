//! The skills of a session's agents, each unpacked once and mounted read-only.

use std::{collections::BTreeMap, fs, io, path::Path};

use reinsman_sandbox::Mount;

use super::{Mounts, blocking};
use reinsman_resources::skills::{SKILLS_DIRECTORY, Version, unpack};

impl Mounts<'_> {
    pub(super) async fn unpack_skills(&mut self) -> io::Result<Vec<Mount>> {
        let skills = self.session.agent.with_team().flat_map(|agent| &agent.skills);
        let mut mounts = Vec::new();
        for (id, skill) in BTreeMap::from_iter(skills.map(|skill| (&skill.version, &skill.skill_id))) {
            let Some(version) = self.services.store.document::<Version>(id).await? else {
                self.complain(format!("version {id} of {skill} is missing: it was deleted"));
                continue;
            };
            let skills_directory = self.dir.join("skills");
            let host = skills_directory.join(&version.name);
            let inside = Path::new(SKILLS_DIRECTORY).join(&version.name);
            mounts.push(Mount { host: host.clone(), inside, writable: false });
            if !host.exists() {
                let archive = self.services.blobs.file(version.blob.id).await?;
                blocking(move || {
                    fs::create_dir_all(&skills_directory)?;
                    let draft = tempfile::tempdir_in(skills_directory)?;
                    unpack(&archive, draft.path())?;
                    fs::rename(draft.path().join(version.name), host)
                })
                .await?;
            }
        }
        Ok(mounts)
    }
}
