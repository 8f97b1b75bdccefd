//! Adds a resource to a session, and gathers what must be stored with it.

use std::fmt::Display;

use reinsman_live::WORKSPACE;
use reinsman_protocol::{
    Attachment, FileId, MemoryAccess, Resource, ResourceId, ResourceSource, Session, Timestamp,
};
use reinsman_request::{Invalid, Text, requests};
use reinsman_resources::{
    files::{FILE, File, UPLOADS},
    is_plain_path,
    memories::MemoryStore,
    skills::SKILLS_DIRECTORY,
};
use reinsman_store::{Blob, Record, Write};

use super::repository::{self, CheckoutParams};
use crate::{
    App,
    documents::Stored,
    files,
    http::{Error, Result},
    values::optional_text,
};

const MAX_FILES: usize = 999;
const MAX_REPOSITORIES: usize = 50;
const MAX_STORES: usize = 8;
pub(crate) const MAX_RESOURCES: usize = MAX_FILES + MAX_REPOSITORIES + MAX_STORES;

requests! {
    pub(crate) enum ResourceParams {
        File(FileParams),
        GithubRepository(RepositoryParams),
        MemoryStore(AttachmentParams),
    }

    pub(crate) struct FileParams { pub(crate) file_id: String, mount_path: Option<String> }

    pub(crate) struct RepositoryParams {
        url: Text<1, 2048>,
        checkout: Option<CheckoutParams>,
        mount_path: Option<String>,
        pub(crate) authorization_token: Option<String>,
    }

    pub(crate) struct AttachmentParams {
        pub(crate) memory_store_id: String,
        access: Option<MemoryAccess>,
        instructions: Option<Text<0, 4096>>,
    }
}

#[derive(Default)]
pub(crate) struct ResourceWrites {
    pub(crate) writes: Vec<Write>,
    /// To be discarded unless `writes` are committed.
    pub(crate) blobs: Vec<Blob>,
}

/// What a resource is, and its mount path.
type Mount = (ResourceSource, String);

impl ResourceWrites {
    /// `at` is the path of `params` in the request.
    pub(crate) async fn add(
        &mut self,
        app: &App,
        session: &mut Session,
        params: ResourceParams,
        at: &str,
    ) -> Result<Resource> {
        let id = ResourceId::random();
        let ((source, mount_path), kind, most) = match params {
            ResourceParams::File(file) => (self.file(app, session, file, at).await?, "file", MAX_FILES),
            ResourceParams::MemoryStore(store) => {
                (memory_store(app, session, store, at).await?, "memory_store", MAX_STORES)
            }
            ResourceParams::GithubRepository(repository) => (
                self.repository(app, session, id, repository, at).await?,
                "github_repository",
                MAX_REPOSITORIES,
            ),
        };
        let is_alike =
            |other: &&Resource| std::mem::discriminant(&other.source) == std::mem::discriminant(&source);
        if session.resources.iter().filter(is_alike).count() >= most {
            return Err(invalid(at, "type", format_args!("a session has at most {most} of type `{kind}`")));
        }
        let skills =
            session.agent.with_team().any(|agent| !agent.skills.is_empty()).then_some(SKILLS_DIRECTORY);
        let mut taken = session.resources.iter().map(|other| &*other.mount_path).chain(skills);
        if let Some(other) = taken.find(|other| overlap(other, &mount_path)) {
            return Err(invalid(at, "mount_path", format_args!("{mount_path} collides with {other}")));
        }
        let now = Timestamp::now();
        let resource = Resource { id, mount_path, created_at: now, updated_at: now, source };
        session.resources.push(resource.clone());
        Ok(resource)
    }

    /// The session gets a copy, which outlives the upload.
    async fn file(&mut self, app: &App, session: &Session, params: FileParams, at: &str) -> Result<Mount> {
        let (file, blob) = files::find(app, &params.file_id).await?;
        let path = params.mount_path.unwrap_or(params.file_id);
        let mount_path = under(UPLOADS, &path).ok_or_else(|| invalid(at, "mount_path", PLAIN))?;
        let file_id = FileId::random();
        let blob = app.services.blobs.copy(blob).await?;
        let copy =
            File { session: Some(session.id), is_output: false, expires_at: None, blob: Some(blob), ..file };
        self.blobs.push(blob);
        self.writes.push(Write::Insert(Record::new(FILE, file_id, &copy).under(session.id)));
        Ok((ResourceSource::File { file_id }, mount_path))
    }

    async fn repository(
        &mut self,
        app: &App,
        session: &Session,
        id: ResourceId,
        params: RepositoryParams,
        at: &str,
    ) -> Result<Mount> {
        let (url, name) = repository::url(&params.url.0).map_err(|problem| invalid(at, "url", problem))?;
        let checkout = params.checkout.map(Into::into);
        let path = params.mount_path.unwrap_or(name);
        if path.starts_with('/') && !path.starts_with(&format!("{WORKSPACE}/")) {
            return Err(invalid(at, "mount_path", format_args!("must be a directory inside {WORKSPACE}")));
        }
        let mount_path =
            under(WORKSPACE, path.trim_end_matches('/')).filter(|_| path.trim_end_matches('/') != WORKSPACE);
        let mount_path = mount_path.ok_or_else(|| invalid(at, "mount_path", PLAIN))?;
        if let Some(token) = params.authorization_token {
            self.writes.push(app.vault.set_repository_token(session.id, id, &token).await?);
        }
        Ok((ResourceSource::GithubRepository { url, checkout }, mount_path))
    }
}

/// Two stores whose names come to the same directory are told apart by a number.
async fn memory_store(app: &App, session: &Session, params: AttachmentParams, at: &str) -> Result<Mount> {
    let memory_store_id = params.memory_store_id;
    let MemoryStore { name, description, .. } = Stored::find_live(app, &memory_store_id).await?.document;
    if session
        .resources
        .iter()
        .filter_map(Resource::as_memory_store)
        .any(|it| it.memory_store_id == memory_store_id)
    {
        return Err(invalid(at, "memory_store_id", "this store is attached already"));
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-").to_ascii_lowercase();
    let first = format!("/mnt/memory/{:.250}", if slug.is_empty() { "memory" } else { &slug });
    let mut paths = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
    let path = paths.find(|path| session.resources.iter().all(|other| other.mount_path != *path));
    let access = params.access.unwrap_or_default();
    let instructions = optional_text(params.instructions);
    let attachment = Attachment { memory_store_id, access, name, description, instructions };
    Ok((ResourceSource::MemoryStore(attachment), path.expect("the numbers do not run out")))
}

fn invalid(at: &str, field: &str, problem: impl Display) -> Error {
    Invalid::new(field, problem).within(at).into()
}

const PLAIN: &str = "must be a path of at most 1,024 bytes, with no control character, `..` or empty name";

/// `path` inside `root`, whether or not it begins with `root` or a slash.
fn under(root: &str, path: &str) -> Option<String> {
    let inside =
        path.strip_prefix(&format!("{root}/")).or(path.strip_prefix('/')).or(path.strip_prefix("./"));
    Some(inside.unwrap_or(path))
        .filter(|inside| is_plain_path(inside))
        .map(|inside| format!("{root}/{inside}"))
}

/// Each pair of a session's paths is compared, and `Path` would be slower.
fn overlap(one: &str, other: &str) -> bool {
    let rest = one.strip_prefix(other).or_else(|| other.strip_prefix(one));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
