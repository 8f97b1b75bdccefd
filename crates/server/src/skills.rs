//! Skills and their versions.

pub(crate) mod references;
mod upload;

use axum::{Json, extract::State, response::Response};
use reinsman_protocol::SkillOrigin;
use reinsman_resources::{
    new_id,
    skills::{VERSION, Version},
};
use reinsman_store::{Kind, Order, Page, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::upload::{SkillForm, Upload};
use crate::{
    App,
    documents::{self, Document, Stored},
    http::{self, Commit, Error, Id, Paging, Query, Reply, Result, Route, retrying},
    openapi::shapes,
};

const LATEST: &str = "latest";

type One = Id<(String, String)>;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("skills.create", "/v1/skills", create)
            .takes_as::<shapes::SkillForm>("multipart/form-data")
            .gives::<shapes::Skill>(),
        Route::get("skills.list", "/v1/skills", list)
            .query::<shapes::SkillListing>()
            .gives::<shapes::Page<shapes::Skill>>(),
        Route::get("skills.retrieve", "/v1/skills/{skill_id}", documents::retrieve::<Skill>)
            .gives::<shapes::Skill>(),
        Route::delete("skills.delete", "/v1/skills/{skill_id}", documents::delete::<Skill>)
            .gives::<shapes::DeletedSkill>(),
        Route::post("skills.versions.create", "/v1/skills/{skill_id}/versions", add_version)
            .takes_as::<shapes::SkillVersionForm>("multipart/form-data")
            .gives::<shapes::SkillVersion>(),
        Route::get("skills.versions.list", "/v1/skills/{skill_id}/versions", list_versions)
            .query::<shapes::Listing<1000>>()
            .gives::<shapes::Page<shapes::SkillVersion>>(),
        Route::get("skills.versions.retrieve", "/v1/skills/{skill_id}/versions/{version}", retrieve_version)
            .gives::<shapes::SkillVersion>(),
        Route::delete("skills.versions.delete", "/v1/skills/{skill_id}/versions/{version}", delete_version)
            .gives::<shapes::DeletedSkillVersion>(),
        Route::get("skills.versions.download", "/v1/skills/{skill_id}/versions/{version}/content", download)
            .gives_as::<shapes::Binary>("application/zip"),
    ]
}

#[derive(Clone, Serialize, Deserialize)]
struct Skill {
    name: String,
    display_name: String,
    latest_version_id: String,
    #[serde(default)]
    origin: SkillOrigin,
}

impl Document for Skill {
    const KIND: Kind = "skill";

    fn to_public(&self) -> Value {
        let Self { display_name, latest_version_id, origin, .. } = self;
        json!({ "display_name": display_name, "latest_version_id": latest_version_id, "source": { "type": origin } })
    }
}

impl Document for Version {
    const KIND: Kind = VERSION;

    fn to_public(&self) -> Value {
        json!({ "skill_id": self.skill_id, "name": self.name, "description": self.description })
    }
}

async fn create(State(app): State<App>, commit: Commit, form: SkillForm) -> Reply {
    let mut upload = Upload::read(form).await?;
    let display_name = upload.display_name.take();
    let origin = upload.origin.unwrap_or_default();
    let id = if origin == SkillOrigin::Anthropic { upload.bundle.name.clone() } else { new_id("skill") };
    let version = Stored::new(new_id("skver"), upload.store(&app, &id).await?);
    let name = version.document.name.clone();
    let display_name = display_name.unwrap_or_else(|| name.clone());
    let skill =
        Stored::new(&id, Skill { name, display_name, latest_version_id: version.record.id.clone(), origin });
    let writes = vec![Write::Insert(skill.record.clone()), Write::Insert(version.record.under(id))];
    let reply = commit.reply(writes, skill.to_public()).await;
    app.services.blobs.or_discard([version.document.blob], reply).await
}

async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let (source, page) = (query.take::<String>("source")?, Paging::LONG.read(&mut query)?);
    query.finish()?;
    let source = source.as_deref().map(origin).transpose()?;
    let wanted = RecordQuery { kind: Skill::KIND, page, ..RecordQuery::default() };
    documents::page_where(&app, wanted, |skill: &Skill| source.is_none_or(|source| source == skill.origin))
        .await
}

fn origin(source: &str) -> Result<SkillOrigin> {
    serde_json::from_value(source.into())
        .map_err(|_| Error::invalid("source", "must be `custom` or `anthropic`"))
}

async fn add_version(State(app): State<App>, Id(id): Id<String>, commit: Commit, form: SkillForm) -> Reply {
    let name = Stored::<Skill>::find(&app, &id).await?.document.name;
    let upload = Upload::read(form).await?;
    let given = [("display_name", upload.display_name.is_some()), ("source", upload.origin.is_some())];
    if let Some((field, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Error::invalid(field, "can be given only when a skill is made"));
    }
    if upload.bundle.name != name {
        return Err(Error::invalid("files", format_args!("SKILL.md: `name` must stay `{name}`")));
    }
    let document = upload.store(&app, &id).await?;
    let reply = retrying(|| async {
        let skill = Stored::<Skill>::find(&app, &id).await?;
        let version = Stored::new(new_id("skver"), document.clone());
        let writes =
            vec![skill.point_at(&version.record.id), Write::Insert(version.record.clone().under(&id))];
        commit.reply(writes, version.to_public()).await
    });
    app.services.blobs.or_discard([document.blob], reply.await).await
}

async fn list_versions(State(app): State<App>, Id(id): Id<String>, mut query: Query) -> Reply {
    let page = Paging::LONG.read(&mut query)?;
    query.finish()?;
    Stored::<Skill>::find(&app, &id).await?;
    let wanted = RecordQuery { kind: VERSION, parent: Some(id), page, ..RecordQuery::default() };
    documents::page_of(&app, wanted, &documents::show::<Version>).await
}

async fn retrieve_version(State(app): State<App>, Id((skill, id)): One, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(find_version(&app, &skill, &id).await?.to_public()))
}

async fn download(State(app): State<App>, Id((skill, id)): One, query: Query) -> Result<Response> {
    query.finish()?;
    let Version { name, blob, .. } = find_version(&app, &skill, &id).await?.document;
    http::download(&app.services.blobs, blob, &format!("{name}.zip"), "application/zip").await
}

async fn delete_version(State(app): State<App>, Id((parent, id)): One, commit: Commit) -> Reply {
    retrying(|| async {
        let skill = Stored::<Skill>::find(&app, &parent).await?;
        let id = Stored::<Version>::find_under(&app, &parent, &id).await?.record.id;
        let page = Page { order: Order::NewestFirst, limit: 2, ..Page::default() };
        let newest =
            RecordQuery { kind: VERSION, parent: Some(parent.clone()), page, ..RecordQuery::default() };
        let latest = app.store().records(newest).await?.into_iter().find(|other| other.id != id);
        let latest =
            latest.ok_or_else(|| Error::bad_request("this is the skill's only version; delete the skill"))?;
        let tombstone = json!({ "id": id, "skill_version_id": id, "type": "skill_version_deleted" });
        commit.reply(vec![skill.point_at(&latest.id), Write::Remove { kind: VERSION, id }], tombstone).await
    })
    .await
}

async fn find_version(app: &App, skill: &str, id: &str) -> Result<Stored<Version>> {
    let latest = Stored::<Skill>::find(app, skill).await?.document.latest_version_id;
    Stored::find_under(app, skill, if id == LATEST { &latest } else { id }).await
}

impl Stored<Skill> {
    fn point_at(self, version: &str) -> Write {
        Write::Replace(self.record.with_body(&Skill { latest_version_id: version.into(), ..self.document }))
    }
}
