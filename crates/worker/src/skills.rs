//! The skills of a session's agents, each downloaded once and mounted read-only.

use std::{collections::BTreeSet, fs, io, path::Path};

use bytes::Bytes;
use http::Method;
use reinsman_protocol::Lenient;
use reinsman_resources::{
    is_plain_path,
    skills::{SKILLS_DIRECTORY, unpack},
};
use reinsman_sandbox::Mount;
use serde_json::Value;

use crate::{Error, Result, api::Api};

/// `agent` is the API's object.
pub(crate) async fn fetch(api: &Api, agent: &Value, skills_directory: &Path) -> Result<Vec<Mount>> {
    let team = &agent["multiagent"];
    let members = team["agents"].items().iter().chain(team["subagents"]["predefined_agents"].items());
    let agents = [agent].into_iter().chain(members);
    let paths = agents.flat_map(|agent| agent["skills"].items()).filter_map(|skill| {
        Some(format!("/v1/skills/{}/versions/{}", skill["skill_id"].as_str()?, skill["version"].as_str()?))
    });
    let mut mounts = Vec::new();
    for path in BTreeSet::from_iter(paths) {
        let version: Value = match api.get(&path).await {
            Err(Error::Refused { status: 404, message, .. }) => {
                tracing::warn!("a skill is left out: {message}");
                continue;
            }
            version => version?,
        };
        let name = version["name"].as_str().filter(|name| is_plain_path(name));
        let name = name.ok_or_else(|| io::Error::other(format!("{path} has no usable name")))?.to_owned();
        let host = skills_directory.join(&name);
        mounts.push(Mount {
            host: host.clone(),
            inside: Path::new(SKILLS_DIRECTORY).join(&name),
            writable: false,
        });
        if !host.exists() {
            let zip = api.send(Method::GET, &format!("{path}/content"), Bytes::new()).await?;
            let skills_directory = skills_directory.to_owned();
            let install = move || {
                fs::create_dir_all(&skills_directory)?;
                let draft = tempfile::tempdir_in(skills_directory)?;
                let archive = draft.path().join("zip");
                let files = draft.path().join("files");
                fs::write(&archive, zip)?;
                unpack(&archive, &files)?;
                fs::rename(files.join(name), host)
            };
            reinsman_task::spawn_blocking(install).await.map_err(io::Error::other)??;
        }
    }
    Ok(mounts)
}
