//! Reads a new resource, and gathers what must be stored with it.

use std::path::Path;

use reinsman_live::WORKSPACE;
use reinsman_protocol::{Attachment, FileId, Resource, ResourceId, ResourceSource, Session, Timestamp};
use reinsman_resources::{
    files::{FILE, File, UPLOADS},
    is_plain_path,
    memories::MemoryStore,
    skills::SHELF,
};
use reinsman_store::{Blob, Record, Write};

use super::repository;
use crate::{
    App,
    documents::Stored,
    files,
    http::{Field, Fields, Result},
};

const MAX_FILES: usize = 999;
const MAX_REPOSITORIES: usize = 50;
const MAX_STORES: usize = 8;

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) writes: Vec<Write>,
    /// To be discarded unless `writes` are committed.
    pub(crate) blobs: Vec<Blob>,
}

impl Draft {
    pub(crate) async fn add_all(&mut self, app: &App, session: &mut Session, field: Field) -> Result<()> {
        for item in field.list(0..=MAX_FILES + MAX_REPOSITORIES + MAX_STORES, Ok)? {
            self.add(app, session, item, &["file", "github_repository", "memory_store"]).await?;
        }
        Ok(())
    }

    pub(super) async fn add(
        &mut self,
        app: &App,
        session: &mut Session,
        field: Field,
        kinds: &[&'static str],
    ) -> Result<()> {
        let (mut fields, id, now) = (field.fields()?, ResourceId::random(), Timestamp::now());
        let kind = fields.kind(kinds)?;
        let ((source, mount_path), most) = match kind {
            "file" => (self.file(app, session, &mut fields).await?, MAX_FILES),
            "memory_store" => (memory_store(app, session, &mut fields).await?, MAX_STORES),
            _ => (self.repository(app, session, id, &mut fields).await?, MAX_REPOSITORIES),
        };
        let is_alike =
            |other: &&Resource| std::mem::discriminant(&other.source) == std::mem::discriminant(&source);
        if session.resources.iter().filter(is_alike).count() >= most {
            return Err(fields.invalid("type", format_args!("a session has at most {most} of type `{kind}`")));
        }
        let skills = session.agent.with_team().any(|agent| !agent.skills.is_empty()).then_some(SHELF);
        let mut taken = session.resources.iter().map(|other| &*other.mount_path).chain(skills);
        if let Some(other) = taken.find(|other| overlap(other, &mount_path)) {
            return Err(fields.invalid("mount_path", format_args!("{mount_path} collides with {other}")));
        }
        session.resources.push(Resource { id, mount_path, created_at: now, updated_at: now, source });
        fields.finish()
    }

    /// The session gets a copy, which outlives the upload.
    async fn file(
        &mut self,
        app: &App,
        session: &Session,
        fields: &mut Fields,
    ) -> Result<(ResourceSource, String)> {
        let upload: String = fields.take("file_id").parse()?;
        let (file, blob) = files::find(app, &upload).await?;
        let path = fields.take("mount_path").parse::<Option<String>>()?.unwrap_or(upload);
        let mount_path = under(UPLOADS, &path).ok_or_else(|| fields.invalid("mount_path", PLAIN))?;
        let (file_id, blob) = (FileId::random(), app.services.blobs.copy(blob).await?);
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
        fields: &mut Fields,
    ) -> Result<(ResourceSource, String)> {
        let (url, name) = repository::url(fields.take("url"))?;
        let checkout = fields.take("checkout").optional(|it| it.object(repository::checkout))?;
        let path = fields.take("mount_path").parse::<Option<String>>()?.unwrap_or(name);
        if path.starts_with('/') && !path.starts_with(&format!("{WORKSPACE}/")) {
            return Err(fields.invalid("mount_path", format_args!("must be a directory inside {WORKSPACE}")));
        }
        let mount_path =
            under(WORKSPACE, path.trim_end_matches('/')).filter(|_| path.trim_end_matches('/') != WORKSPACE);
        let mount_path = mount_path.ok_or_else(|| fields.invalid("mount_path", PLAIN))?;
        if let Some(token) = fields.take("authorization_token").optional(repository::token)? {
            self.writes.push(app.vault().set_repository_token(session.id, id, &token).await?);
        }
        Ok((ResourceSource::GithubRepository { url, checkout }, mount_path))
    }
}

/// Two stores whose names come to the same directory are told apart by a number.
async fn memory_store(app: &App, session: &Session, fields: &mut Fields) -> Result<(ResourceSource, String)> {
    let memory_store_id: String = fields.take("memory_store_id").parse()?;
    let MemoryStore { name, description, .. } = Stored::find_live(app, &memory_store_id).await?.document;
    if session
        .resources
        .iter()
        .filter_map(Resource::as_memory_store)
        .any(|it| it.memory_store_id == memory_store_id)
    {
        return Err(fields.invalid("memory_store_id", "this store is attached already"));
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let slug = Vec::from_iter(words).join("-").to_ascii_lowercase();
    let first = format!("/mnt/memory/{:.250}", if slug.is_empty() { "memory" } else { &slug });
    let mut paths = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
    let path = paths.find(|path| session.resources.iter().all(|other| other.mount_path != *path));
    let access = fields.take("access").optional(Field::parse)?.unwrap_or_default();
    let instructions = fields.take("instructions").optional(|it| it.text(0..=4096))?;
    let attachment = Attachment { memory_store_id, access, name, description, instructions };
    Ok((ResourceSource::MemoryStore(attachment), path.expect("the numbers do not run out")))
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

fn overlap(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}
