//! Deployments: all that a session is made from, kept so that one can be made on a schedule or by one call.

mod failure;
mod run;
mod runs;
mod schedule;
mod template;

use reinsman_protocol::{DeploymentId, Metadata, Timestamp};
use reinsman_request::{MetadataPatch, Omittable, Text, Unread, requests, words};
use reinsman_resources::outbox::Notice;
use reinsman_store::{Document, Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};

use self::{
    failure::PausedReason,
    schedule::{Schedule, ScheduleParams, ScheduleReply},
    template::{DeployedAgent, InitialEvents, Template, TemplateSettings},
};
pub(crate) use self::{run::run_schedules, runs::sessions_of};
use crate::{
    App,
    documents::{self, ApiResource, ArchiveQuery, Shown, Stored},
    due,
    http::{Commit, Error, Id, Listing, Query, Result, Table, replies},
    values::non_empty_text,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut deployments = table.section("deployments", "/v1/deployments");
    deployments.post("create", "", create);
    deployments.get("list", "", list);
    deployments
        .get("preview_schedule", "/schedule", schedule::preview)
        .about("Show when a schedule would run");
    deployments.get("retrieve", "/{deployment_id}", documents::retrieve::<Deployment>);
    deployments.post("update", "/{deployment_id}", update);
    deployments.post("archive", "/{deployment_id}/archive", archive);
    deployments.post("pause", "/{deployment_id}/pause", pause);
    deployments.post("unpause", "/{deployment_id}/unpause", unpause);
    deployments.post("run", "/{deployment_id}/run", run::by_hand);

    let mut runs = table.section("deployment_runs", "/v1/deployment_runs");
    runs.get("list", "", runs::list);
    runs.get("retrieve", "/{deployment_run_id}", documents::retrieve::<runs::Run>);
}

requests! {
    struct DeploymentParams {
        name: Text<1, 256>,
        agent: DeployedAgent,
        environment_id: String,
        initial_events: InitialEvents,
        rest: DeploymentSettings,
    }

    struct DeploymentChange {
        name: Option<Text<1, 256>>,
        agent: Omittable<DeployedAgent>,
        environment_id: Omittable<String>,
        initial_events: Omittable<InitialEvents>,
        rest: DeploymentSettings,
    }

    struct DeploymentSettings {
        description: Omittable<Option<Text<0, 2048>>>,
        metadata: MetadataPatch,
        schedule: Omittable<Option<ScheduleParams>>,
        rest: TemplateSettings,
    }

    struct DeploymentsQuery {
        agent_id: Option<String>,
        status: Option<DeploymentStatus>,
        rest: ArchiveQuery,
    }
}

words! {
    enum DeploymentStatus { Active, Paused }
}

replies! {
    struct DeploymentFields {
        name: String,
        description: Option<String>,
        metadata: Metadata,
        #[serde(flatten)]
        template: Template,
        schedule: Option<ScheduleReply>,
        status: DeploymentStatus,
        paused_reason: Option<PausedReason>,
    }
}

/// Its record is [`due`] at some time while it is active and has a schedule.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Deployment {
    name: String,
    description: Option<String>,
    metadata: Metadata,
    template: Template,
    schedule: Option<Schedule>,
    last_run_at: Option<Timestamp>,
    paused_reason: Option<PausedReason>,
    is_archived: bool,
}

impl Document for Deployment {
    const KIND: Kind = "deployment";
}

impl ApiResource for Deployment {
    type Fields = DeploymentFields;

    fn fields(&self) -> DeploymentFields {
        let Self { name, description, metadata, template, schedule, paused_reason, .. } = self.clone();
        let schedule = schedule.map(|schedule| schedule.into_reply(self.last_run_at, self.is_archived));
        DeploymentFields {
            name,
            description,
            metadata,
            template,
            schedule,
            status: self.status(),
            paused_reason,
        }
    }
}

async fn create(app: App, commit: Commit, body: Unread<DeploymentParams>) -> Result<Shown<Deployment>> {
    let DeploymentParams { name, agent, environment_id, initial_events, rest } = body.read()?;
    let change = DeploymentChange {
        name: Some(name),
        agent: Omittable(Some(agent)),
        environment_id: Omittable(Some(environment_id)),
        initial_events: Omittable(Some(initial_events)),
        rest,
    };
    let id = DeploymentId::random();
    let mut deployment = Deployment::default();
    let tokens = deployment.amend(&app, id, change).await?;
    let mut stored = Stored::new(id, deployment);
    stored.reschedule();
    let shown = stored.shown();
    commit.reply([Write::Insert(stored.record)].into_iter().chain(tokens).collect(), shown).await
}

async fn update(
    app: App,
    Id(id): Id<DeploymentId>,
    commit: Commit,
    body: Unread<DeploymentChange>,
) -> Result<Shown<Deployment>> {
    let stored = Stored::<Deployment>::find_live(&app, &id.to_string()).await?;
    let mut amended = stored.document.clone();
    let tokens = amended.amend(&app, id, body.read()?).await?;
    if amended == stored.document && tokens.is_none() {
        return commit.reply(Vec::new(), stored.shown()).await;
    }
    let is_rescheduled = amended.schedule != stored.document.schedule;
    let mut stored = stored.with(amended);
    if is_rescheduled {
        stored.reschedule();
    }
    save(&commit, stored, "updated", Vec::from_iter(tokens)).await
}

async fn list(app: App, Query(query): Query<DeploymentsQuery>) -> Result<Listing<Shown<Deployment>>> {
    let DeploymentsQuery { agent_id, status, rest } = query;
    if status.is_some() && rest.include_archived == Some(true) {
        return Err(Error::invalid("status", "cannot be combined with `include_archived`"));
    }
    let wanted = rest.into_records(Deployment::KIND)?;
    let is_wanted = |deployment: &Deployment| {
        agent_id.as_ref().is_none_or(|id| deployment.template.agent.id == *id)
            && status.is_none_or(|status| deployment.status() == status)
    };
    Ok(documents::page_where(&app, wanted, is_wanted).await?.shown())
}

async fn pause(app: App, Id(id): Id, commit: Commit) -> Result<Shown<Deployment>> {
    set_paused(&app, &id, &commit, Some(PausedReason::Manual)).await
}

async fn unpause(app: App, Id(id): Id, commit: Commit) -> Result<Shown<Deployment>> {
    set_paused(&app, &id, &commit, None).await
}

async fn set_paused(
    app: &App,
    id: &str,
    commit: &Commit,
    paused_reason: Option<PausedReason>,
) -> Result<Shown<Deployment>> {
    let stored = Stored::<Deployment>::find_live(app, id).await?;
    if stored.document.paused_reason.is_some() == paused_reason.is_some() {
        return commit.reply(Vec::new(), stored.shown()).await;
    }
    let happened = if paused_reason.is_some() { "paused" } else { "unpaused" };
    let changed = Deployment { paused_reason, ..stored.document.clone() };
    let mut stored = stored.with(changed);
    stored.reschedule();
    save(commit, stored, happened, Vec::new()).await
}

async fn save(
    commit: &Commit,
    stored: Stored<Deployment>,
    happened: &str,
    mut writes: Vec<Write>,
) -> Result<Shown<Deployment>> {
    let shown = stored.shown();
    let notice = Notice::about(&stored.record, happened);
    writes.push(Write::Replace(stored.record));
    commit.reply_announcing(Vec::from_iter(notice), writes, shown).await
}

async fn archive(app: App, Id(id): Id, commit: Commit) -> Result<Shown<Deployment>> {
    let (stored, writes) = Stored::<Deployment>::find(&app, &id).await?.archived(&app).await?;
    commit.reply(writes, stored.shown()).await
}

/// What archiving an agent does to its deployments.
pub(crate) async fn archive_all_of(app: &App, agent: &str) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for record in app.store().records(RecordQuery::of(Deployment::KIND)).await? {
        let stored = Stored::<Deployment>::read(record)?;
        if stored.document.template.agent.id == agent {
            writes.extend(stored.archived(app).await?.1);
        }
    }
    Ok(writes)
}

impl Deployment {
    /// Returns the write for its repositories' tokens, if they change.
    async fn amend(
        &mut self,
        app: &App,
        id: DeploymentId,
        change: DeploymentChange,
    ) -> Result<Option<Write>> {
        let DeploymentSettings { description, metadata, schedule, rest } = change.rest;
        if let Some(Text(name)) = change.name {
            self.name = name;
        }
        description.update(&mut self.description, non_empty_text);
        metadata.apply(&mut self.metadata)?;
        if let Some(schedule) = schedule.0 {
            self.schedule = schedule.map(Schedule::try_from).transpose()?;
        }
        let before = self.template.clone();
        change.agent.update(&mut self.template.agent, template::agent_reference);
        change.environment_id.update(&mut self.template.environment_id, |id| id);
        change.initial_events.update(&mut self.template.initial_events, |events| events);
        let tokens = self.template.apply(rest)?;
        // A deployment whose environment is gone can still be renamed.
        if self.template == before && tokens.is_none() {
            return Ok(None);
        }
        self.template.check_and_pin(app, id, tokens).await
    }

    fn status(&self) -> DeploymentStatus {
        if self.paused_reason.is_some() { DeploymentStatus::Paused } else { DeploymentStatus::Active }
    }
}

impl Stored<Deployment> {
    /// What was due before now is not made up for.
    fn reschedule(&mut self) {
        let Deployment { schedule, paused_reason, is_archived, .. } = &self.document;
        let schedule = schedule.as_ref().filter(|_| paused_reason.is_none() && !is_archived);
        let next = schedule.and_then(|schedule| schedule.after(Timestamp::now()).next());
        self.record = due::set(self.record.clone(), next);
    }

    /// Archiving erases the tokens of its repositories. Archiving again changes nothing.
    async fn archived(self, app: &App) -> Result<(Self, Vec<Write>)> {
        if self.document.is_archived {
            return Ok((self, Vec::new()));
        }
        let archived = Deployment { is_archived: true, paused_reason: None, ..self.document.clone() };
        let Self { record, document } = self.with(archived);
        let record = Record { key: None, archived_at: Some(record.updated_at), ..record };
        let mut writes = Vec::from_iter(app.vault.forget_secret(&record.id).await?);
        writes.push(Write::Replace(record.clone()));
        Ok((Self { record, document }, writes))
    }
}
