//! Agents. Each change makes a version, and every version stays readable.

mod advisor;
pub(crate) mod definition;
mod roster;
mod tools;
mod web_options;

use std::num::NonZeroU32;

use reinsman_protocol::{Agent, AgentDefinition, Metadata, Multiagent, SkillRef};
use reinsman_request::{Invalid, MetadataPatch, Omittable, Text, Unread, requests, unsupported};
use reinsman_store::{Document, Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};

use self::{
    definition::{AgentOverrides, DefinitionParams, ModelParams},
    roster::{MultiagentParams, Roster},
};
use crate::{
    App, deployments,
    documents::{self, ApiResource, Shown, Stored},
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, Table, replies, typed_replies},
    skills,
    values::non_empty_text,
};

pub(crate) const KIND: Kind = "agent";
const VERSION: Kind = "agent_version";

pub(crate) fn routes(table: &mut impl Table) {
    let mut agents = table.section("agents", "/v1/agents");
    agents.post("create", "", create);
    agents.get("list", "", documents::list::<SavedAgent>);
    agents.get("retrieve", "/{agent_id}", retrieve);
    agents.post("update", "/{agent_id}", update);
    agents.post("archive", "/{agent_id}/archive", archive);
    agents.get("versions.list", "/{agent_id}/versions", versions);
}

requests! {
    struct AgentParams { name: Text<1, 256>, model: ModelParams, rest: AgentSettings }

    struct AgentChange {
        name: Omittable<Text<1, 256>>,
        model: Omittable<ModelParams>,
        /// The change is refused unless the agent is at this version.
        version: Option<NonZeroU32>,
        rest: AgentSettings,
    }

    struct AgentSettings {
        description: Omittable<Option<Text<0, 2048>>>,
        metadata: MetadataPatch,
        multiagent: Omittable<Option<MultiagentParams>>,
        _execution_identity: Option<IdentityParams>,
        rest: DefinitionParams,
    }

    enum IdentityParams { ServiceAccount {}, AwsRole(AwsRoles) }

    struct VersionQuery { version: Option<NonZeroU32> }
}

unsupported!(AwsRoles, "`aws_role` identities");

replies! {
    struct AgentFields {
        version: u32,
        #[serde(flatten)]
        definition: AgentDefinition,
        metadata: Metadata,
        multiagent: Option<Multiagent<AgentReference>>,
    }
}

typed_replies! {
    "agent" =>
    #[derive(Clone, Default, PartialEq, Deserialize)]
    pub(crate) struct AgentReference { pub(crate) id: String, pub(crate) version: Option<NonZeroU32> }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SavedAgent {
    agent: Agent,
    metadata: Metadata,
    multiagent: Option<Roster>,
}

impl Document for SavedAgent {
    const KIND: Kind = KIND;
}

impl ApiResource for SavedAgent {
    type Fields = AgentFields;

    fn fields(&self) -> AgentFields {
        AgentFields {
            version: self.agent.version,
            definition: self.agent.public_definition(),
            metadata: self.metadata.clone(),
            multiagent: self.multiagent.as_ref().map(|roster| roster.to_public(self.agent.version)),
        }
    }
}

/// The agent of a new session, with its team and skills: the latest version, unless one is named.
pub(crate) async fn resolve(
    app: &App,
    id: &str,
    version: Option<NonZeroU32>,
    overrides: Option<Box<AgentOverrides>>,
) -> Result<Agent> {
    let stored = Stored::<SavedAgent>::find_live(app, id).await?.at(app, version).await?;
    let SavedAgent { mut agent, multiagent, .. } = stored.document;
    if let Some(overrides) = overrides {
        overrides.apply(app, &mut agent).map_err(|invalid| invalid.within("agent"))?;
    }
    if let Some(roster) = multiagent {
        agent.team = roster.resolve(app, &agent).await?;
        agent.harness.advisor = agent.harness.advisor.or(roster.advisor);
        // An override may have given it a harness that leads no team.
        app.sessions.check(&agent).map_err(Error::bad_request)?;
    }
    crate::tenants::check_models(app, &agent).await?;
    skills::references::pin(app, &mut agent).await.and(Ok(agent))
}

async fn create(app: App, commit: Commit, body: Unread<AgentParams>) -> Result<Shown<SavedAgent>> {
    let AgentParams { name, model, rest } = body.read()?;
    let mut agent = Agent { tools: Vec::new(), ..Agent::new(name.0, "") };
    definition::set_model(&mut agent, Some(model));
    let mut saved = SavedAgent { agent, metadata: Metadata::new(), multiagent: None };
    saved.apply(&app, rest)?;
    saved.check_references(&app, &[]).await?;
    let stored = Stored::new(saved.agent.id, saved);
    commit.reply(vec![Write::Insert(stored.record.clone()), stored.version_write()], stored.shown()).await
}

async fn retrieve(app: App, Id(id): Id, Query(query): Query<VersionQuery>) -> Result<Shown<SavedAgent>> {
    Ok(Stored::<SavedAgent>::find(&app, &id).await?.at(&app, query.version).await?.shown())
}

async fn update(
    app: App,
    Id(id): Id,
    commit: Commit,
    body: Unread<AgentChange>,
) -> Result<Shown<SavedAgent>> {
    let stored = Stored::<SavedAgent>::find_live(&app, &id).await?;
    let AgentChange { name, model, version, rest } = body.read()?;
    let current = stored.document.agent.version;
    if let Some(read) = version.filter(|read| read.get() != current) {
        return Err(Error::conflict(format!("version: the agent is at version {current}, not {read}")));
    }
    let mut amended = stored.document.clone();
    name.update(&mut amended.agent.name, |name| name.0);
    definition::set_model(&mut amended.agent, model.0);
    amended.apply(&app, rest)?;
    amended.check_references(&app, &stored.document.agent.skills).await?;
    if amended == stored.document {
        return commit.reply(Vec::new(), stored.shown()).await;
    }
    amended.agent.version += 1;
    let stored = stored.with(amended);
    commit.reply(vec![Write::Replace(stored.record.clone()), stored.version_write()], stored.shown()).await
}

/// Its deployments are archived with it.
async fn archive(app: App, Id(id): Id, commit: Commit) -> Result<Shown<SavedAgent>> {
    let mut stored = Stored::<SavedAgent>::find(&app, &id).await?;
    let mut writes = deployments::archive_all_of(&app, &id).await?;
    writes.extend(stored.archive());
    commit.reply(writes, stored.shown()).await
}

async fn versions(
    app: App,
    Id(id): Id,
    Query(query): Query<PageQuery<100>>,
) -> Result<Listing<Shown<SavedAgent>>> {
    let page = query.newest_first()?;
    let latest = Stored::<SavedAgent>::find(&app, &id).await?;
    let wanted = RecordQuery::of(VERSION).under(id).page(page);
    documents::page_of(&app, wanted).await?.try_map(|version| Ok(latest.as_of(version)?.shown()))
}

impl SavedAgent {
    fn apply(&mut self, app: &App, settings: AgentSettings) -> Result<(), Invalid> {
        settings.description.update(&mut self.agent.description, non_empty_text);
        settings.metadata.apply(&mut self.metadata)?;
        if let Some(multiagent) = settings.multiagent.0 {
            let roster = multiagent.map(|params| params.into_roster(self.agent.id, self.multiagent.take()));
            self.multiagent = roster.transpose().map_err(|invalid| invalid.within("multiagent"))?;
        }
        settings.rest.apply(app, &mut self.agent)
    }

    /// Pins the roster, and checks the skills unless they are those that it had `before`.
    async fn check_references(&mut self, app: &App, before: &[SkillRef]) -> Result<()> {
        crate::tenants::check_models(app, &self.agent).await?;
        if self.agent.skills != before {
            skills::references::pin(app, &mut self.agent.clone()).await?;
        }
        let Some(roster) = &mut self.multiagent else { return Ok(()) };
        if self.agent.harness.kind.is_outside() {
            return Err(Error::invalid("multiagent", "a coordinator must have the native harness"));
        }
        if let Some(model) = &roster.advisor {
            advisor::check(app, &self.agent, model).await?;
        }
        roster.pin(app, self.agent.id).await
    }
}

impl Stored<SavedAgent> {
    fn version_id(&self, version: u32) -> String {
        format!("{}/{version:010}", self.record.id)
    }

    fn version_write(&self) -> Write {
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
