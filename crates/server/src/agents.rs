//! Agents. Each change makes a version, and every version stays readable.

pub(crate) mod definition;
mod roster;
mod tools;
mod url_sources;

use std::num::NonZeroU32;

use axum::{Json, extract::State};
use reinsman_protocol::{Agent, Metadata, SkillRef};
use reinsman_store::{Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::roster::Roster;
use crate::{
    App, deployments,
    documents::{self, Document, Stored},
    http::{Commit, Error, Field, Fields, Id, Paging, Query, Reply, Result, Route, retrying},
    openapi::shapes,
    skills,
};

const VERSION: Kind = "agent_version";

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("agents.create", "/v1/agents", create)
            .takes::<shapes::AgentParams>()
            .gives::<shapes::Agent>(),
        Route::get("agents.list", "/v1/agents", documents::list::<SavedAgent>)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Agent>>(),
        Route::get("agents.retrieve", "/v1/agents/{agent_id}", retrieve)
            .query::<shapes::AgentQuery>()
            .gives::<shapes::Agent>(),
        Route::post("agents.update", "/v1/agents/{agent_id}", update)
            .takes::<shapes::AgentChange>()
            .gives::<shapes::Agent>(),
        Route::post("agents.archive", "/v1/agents/{agent_id}/archive", archive).gives::<shapes::Agent>(),
        Route::get("agents.versions.list", "/v1/agents/{agent_id}/versions", versions)
            .query::<shapes::Listing<100>>()
            .gives::<shapes::Page<shapes::Agent>>(),
    ]
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedAgent {
    agent: Agent,
    metadata: Metadata,
    multiagent: Option<Roster>,
}

impl Document for SavedAgent {
    const KIND: Kind = "agent";

    fn to_public(&self) -> Value {
        let mut shown = self.agent.to_public();
        shown["metadata"] = json!(self.metadata);
        shown["multiagent"] =
            json!(self.multiagent.as_ref().map(|roster| roster.to_public(self.agent.version)));
        shown
    }
}

/// The agent of a new session, with its team and skills: the latest version, unless one is named.
pub(crate) async fn resolve(
    app: &App,
    id: &str,
    version: Option<NonZeroU32>,
    overrides: Option<&mut Fields>,
) -> Result<Agent> {
    let stored = Stored::<SavedAgent>::find_live(app, id).await?.at(app, version).await?;
    let SavedAgent { mut agent, multiagent, .. } = stored.document;
    overrides.map(|fields| definition::amend(app, &mut agent, fields)).transpose()?;
    if let Some(roster) = multiagent {
        agent.team = roster.resolve(app, &agent).await?;
        // An override may have given it a harness that leads no team.
        app.sessions.check(&agent).map_err(Error::bad_request)?;
    }
    skills::references::pin(app, &mut agent).await.and(Ok(agent))
}

async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let mut saved = body.object(|fields| {
        let mut agent = Agent { tools: Vec::new(), ..Agent::new(name(fields.take("name"))?, "") };
        agent.model = definition::model(fields.take("model"), &agent.model)?;
        SavedAgent { agent, metadata: Metadata::new(), multiagent: None }.amended(&app, fields)
    })?;
    saved.check_references(&app, &[]).await?;
    let stored = Stored::new(saved.agent.id, saved);
    commit.reply(vec![Write::Insert(stored.record.clone()), stored.keep_version()], stored.to_public()).await
}

async fn retrieve(State(app): State<App>, Id(id): Id<String>, mut query: Query) -> Reply {
    let version = query.take("version")?;
    query.finish()?;
    Ok(Json(Stored::<SavedAgent>::find(&app, &id).await?.at(&app, version).await?.to_public()))
}

async fn update(State(app): State<App>, Id(id): Id<String>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<SavedAgent>::find_live(&app, &id).await?;
        let current = stored.document.agent.version;
        let mut amended =
            body.clone().object(|fields| match fields.take("version").parse::<Option<NonZeroU32>>()? {
                Some(read) if read.get() != current => Err(Error::conflict(format_args!(
                    "version: the agent is at version {current}, not {read}"
                ))),
                _ => stored.document.clone().amended(&app, fields),
            })?;
        amended.check_references(&app, &stored.document.agent.skills).await?;
        if amended == stored.document {
            return commit.reply(Vec::new(), stored.to_public()).await;
        }
        amended.agent.version += 1;
        let stored = stored.with(amended);
        commit
            .reply(vec![Write::Replace(stored.record.clone()), stored.keep_version()], stored.to_public())
            .await
    })
    .await
}

/// Its deployments are archived with it.
async fn archive(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    retrying(|| async {
        let mut stored = Stored::<SavedAgent>::find(&app, &id).await?;
        let mut writes = deployments::archive_all_of(&app, &id).await?;
        writes.extend(stored.archive());
        commit.reply(writes, stored.to_public()).await
    })
    .await
}

async fn versions(State(app): State<App>, Id(id): Id<String>, mut query: Query) -> Reply {
    let page = Paging::USUAL.read(&mut query)?;
    query.finish()?;
    let latest = Stored::<SavedAgent>::find(&app, &id).await?;
    let wanted = RecordQuery { kind: VERSION, parent: Some(id), page, ..RecordQuery::default() };
    documents::page_of(&app, wanted, &|version| Ok(latest.as_of(version)?.to_public())).await
}

impl SavedAgent {
    fn amended(mut self, app: &App, fields: &mut Fields) -> Result<Self> {
        fields.take("name").update(&mut self.agent.name, name)?;
        fields.take("description").update(&mut self.agent.description, |it| definition::prose(it, 2048))?;
        fields.take("metadata").patch(&mut self.metadata)?;
        let (id, before) = (self.agent.id, self.multiagent.clone());
        let roster = |field: Field| field.optional(|it| it.object(|it| Roster::read(it, id, before)));
        fields.take("multiagent").update(&mut self.multiagent, roster)?;
        fields.take("execution_identity").optional(|it| it.object(execution_identity))?;
        definition::amend(app, &mut self.agent, fields)?;
        Ok(self)
    }

    /// Pins the roster, and checks the skills unless they are those that it had `before`.
    async fn check_references(&mut self, app: &App, before: &[SkillRef]) -> Result<()> {
        if self.agent.skills != before {
            skills::references::pin(app, &mut self.agent.clone()).await?;
        }
        let Some(roster) = &mut self.multiagent else { return Ok(()) };
        if self.agent.harness.kind.is_guest() {
            return Err(Error::invalid("multiagent", "a coordinator must have the native harness"));
        }
        roster.pin(app, self.agent.id).await
    }
}

fn name(field: Field) -> Result<String> {
    field.text(1..=256)
}

fn execution_identity(fields: &mut Fields) -> Result<()> {
    match fields.kind(&["service_account", "aws_role"])? {
        "aws_role" => Err(fields.unsupported("type", "`aws_role` identities")),
        _ => Ok(()),
    }
}

impl Stored<SavedAgent> {
    fn version_id(&self, version: u32) -> String {
        format!("{}/{version:010}", self.record.id)
    }

    fn keep_version(&self) -> Write {
        let Record { id, updated_at, .. } = &self.record;
        let version = Record::new(VERSION, self.version_id(self.document.agent.version), &self.document);
        Write::Insert(Record { created_at: *updated_at, ..version.under(id) })
    }

    async fn at(self, app: &App, version: Option<NonZeroU32>) -> Result<Self> {
        let Some(version) = version else { return Ok(self) };
        let missing = || Error::not_found("version", format_args!("{version} of agent {}", self.record.id));
        self.as_of(app.store().record(VERSION, &self.version_id(version.get())).await?.ok_or_else(missing)?)
    }

    fn as_of(&self, version: Record) -> Result<Self> {
        Self::read(Record { updated_at: version.created_at, body: version.body, ..self.record.clone() })
    }
}
