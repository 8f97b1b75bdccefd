//! Skills and their versions.

mod old_shape;
pub(crate) mod references;
mod upload;

use reinsman_protocol::SkillOrigin;
use reinsman_request::requests;
use reinsman_resources::{
    new_id,
    skills::{VERSION, Version},
};
use reinsman_store::{Document, Kind, Order, Page, RecordQuery, Write};
use serde::{Deserialize, Serialize};

use self::{
    old_shape::PresentShape,
    upload::{SkillForm, SkillVersionForm, read_bundle, store_bundle},
};
use crate::{
    App,
    documents::{self, ApiResource, Deleted, Shown, Stored},
    http::{Commit, Download, Error, Form, Id, Listing, PageQuery, Query, Result, Table, replies},
};

const LATEST: &str = "latest";

pub(crate) fn routes(table: &mut impl Table) {
    let mut skills = table.section("skills", "/v1/skills");
    skills.post("create", "", create);
    skills.get("list", "", list);
    skills.get("retrieve", "/{skill_id}", retrieve);
    skills.delete("delete", "/{skill_id}", documents::delete::<Skill>);

    let mut versions = table.section("skills.versions", "/v1/skills/{skill_id}/versions");
    versions.post("create", "", add_version);
    versions.get("list", "", list_versions);
    versions.get("retrieve", "/{version}", retrieve_version);
    versions.delete("delete", "/{version}", delete_version);
    versions.get("download", "/{version}/content", download).media_type("application/zip");
}

requests! {
    struct SkillQuery { source: Option<SkillOrigin>, rest: PageQuery<1000> }
}

replies! {
    struct SkillFields { display_name: String, latest_version_id: String, source: SkillSource }

    struct SkillSource { r#type: SkillOrigin }

    pub(crate) struct SkillVersionFields { skill_id: String, name: String, description: String }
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
}

impl ApiResource for Skill {
    type Fields = SkillFields;

    fn fields(&self) -> SkillFields {
        let Self { display_name, latest_version_id, origin, .. } = self.clone();
        SkillFields { display_name, latest_version_id, source: SkillSource { r#type: origin } }
    }
}

impl ApiResource for Version {
    type Fields = SkillVersionFields;

    fn fields(&self) -> SkillVersionFields {
        let Self { skill_id, name, description, .. } = self.clone();
        SkillVersionFields { skill_id, name, description }
    }
}

async fn create(
    app: App,
    _: PresentShape,
    commit: Commit,
    mut form: Form<SkillForm>,
) -> Result<Shown<Skill>> {
    let bundle = read_bundle(&mut form).await?;
    // The SDK sends a null as an empty field.
    let display_name = form.fields.display_name.map(|name| name.0).filter(|name| !name.is_empty());
    let origin = form.fields.source.unwrap_or_default();
    let id = if origin == SkillOrigin::Anthropic { bundle.name.clone() } else { new_id("skill") };
    let version = Stored::new(new_id("skver"), store_bundle(&app, bundle, &id).await?);
    let name = version.document.name.clone();
    let display_name = display_name.unwrap_or_else(|| name.clone());
    let skill =
        Stored::new(&id, Skill { name, display_name, latest_version_id: version.record.id.clone(), origin });
    let writes = vec![Write::Insert(skill.record.clone()), Write::Insert(version.record.under(id))];
    let reply = commit.reply(writes, skill.shown()).await;
    app.services.blobs.or_discard([version.document.blob], reply).await
}

async fn retrieve(app: App, _: PresentShape, Id(id): Id) -> Result<Shown<Skill>> {
    Ok(Stored::<Skill>::find(&app, &id).await?.shown())
}

async fn list(
    app: App,
    _: PresentShape,
    Query(SkillQuery { source, rest }): Query<SkillQuery>,
) -> Result<Listing<Shown<Skill>>> {
    let wanted = RecordQuery::of(Skill::KIND).page(rest.newest_first()?);
    let is_wanted = |skill: &Skill| source.is_none_or(|source| source == skill.origin);
    Ok(documents::page_where(&app, wanted, is_wanted).await?.shown())
}

async fn add_version(
    app: App,
    _: PresentShape,
    Id(id): Id,
    commit: Commit,
    mut form: Form<SkillVersionForm>,
) -> Result<Shown<Version>> {
    let name = Stored::<Skill>::find(&app, &id).await?.document.name;
    let bundle = read_bundle(&mut form).await?;
    if bundle.name != name {
        return Err(Error::invalid("files", format_args!("SKILL.md: `name` must stay `{name}`")));
    }
    let document = store_bundle(&app, bundle, &id).await?;
    let add = || async {
        let skill = Stored::<Skill>::find(&app, &id).await?;
        let version = Stored::new(new_id("skver"), document.clone());
        let writes =
            vec![skill.set_latest(&version.record.id), Write::Insert(version.record.clone().under(&id))];
        commit.reply(writes, version.shown()).await
    };
    // The upload cannot be read again, so only this is repeated.
    let reply = loop {
        match add().await {
            Err(error) if error.is_stale() => {}
            reply => break reply,
        }
    };
    app.services.blobs.or_discard([document.blob], reply).await
}

async fn list_versions(
    app: App,
    _: PresentShape,
    Id(id): Id,
    Query(query): Query<PageQuery<1000>>,
) -> Result<Listing<Shown<Version>>> {
    let page = query.newest_first()?;
    Stored::<Skill>::find(&app, &id).await?;
    documents::shown_page(&app, RecordQuery::of(VERSION).under(id).page(page)).await
}

async fn retrieve_version(app: App, _: PresentShape, Id(skill): Id, Id(id): Id) -> Result<Shown<Version>> {
    Ok(find_version(&app, &skill, &id).await?.shown())
}

async fn download(app: App, Id(skill): Id, Id(id): Id) -> Result<Download> {
    let Version { name, blob, .. } = find_version(&app, &skill, &id).await?.document;
    Download::of_blob(&app.services.blobs, blob, &format!("{name}.zip"), "application/zip").await
}

async fn delete_version(app: App, Id(parent): Id, Id(id): Id, commit: Commit) -> Result<Deleted<Version>> {
    let skill = Stored::<Skill>::find(&app, &parent).await?;
    let id = Stored::<Version>::find_under(&app, &parent, &id).await?.record.id;
    let page = Page { order: Order::NewestFirst, limit: 2, ..Page::default() };
    let newest = RecordQuery::of(VERSION).under(parent.clone()).page(page);
    let latest = app.store().records(newest).await?.into_iter().find(|other| other.id != id);
    let latest =
        latest.ok_or_else(|| Error::bad_request("this is the skill's only version; delete the skill"))?;
    let deleted = Deleted::new(&id);
    commit.reply(vec![skill.set_latest(&latest.id), Write::Remove { kind: VERSION, id }], deleted).await
}

async fn find_version(app: &App, skill: &str, id: &str) -> Result<Stored<Version>> {
    let latest = Stored::<Skill>::find(app, skill).await?.document.latest_version_id;
    Stored::find_under(app, skill, if id == LATEST { &latest } else { id }).await
}

impl Stored<Skill> {
    fn set_latest(self, version: &str) -> Write {
        Write::Replace(self.record.with_body(&Skill { latest_version_id: version.into(), ..self.document }))
    }
}
