//! Deployments: all that a session is made from, kept so that one can be made on a schedule or by one call.

mod failure;
mod run;
mod runs;
mod schedule;
mod template;

use axum::extract::State;
use reinsman_protocol::{DeploymentId, Metadata, Timestamp};
use reinsman_resources::outbox::Notice;
use reinsman_store::{Kind, Record, RecordQuery, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{run::keep_schedules, runs::sessions_of};
use self::{schedule::Schedule, template::Template};
use crate::{
    App, agenda,
    documents::{self, Document, Stored},
    http::{Commit, Error, Field, Fields, Id, Paging, Query, Reply, Result, Route, retrying},
    openapi::shapes,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("deployments.create", "/v1/deployments", create)
            .takes::<shapes::DeploymentParams>()
            .gives::<shapes::Deployment>(),
        Route::get("deployments.list", "/v1/deployments", list)
            .query::<shapes::DeploymentListing>()
            .gives::<shapes::Page<shapes::Deployment>>(),
        Route::get(
            "deployments.retrieve",
            "/v1/deployments/{deployment_id}",
            documents::retrieve::<Deployment>,
        )
        .gives::<shapes::Deployment>(),
        Route::post("deployments.update", "/v1/deployments/{deployment_id}", update)
            .takes::<shapes::DeploymentChange>()
            .gives::<shapes::Deployment>(),
        Route::post("deployments.archive", "/v1/deployments/{deployment_id}/archive", archive)
            .gives::<shapes::Deployment>(),
        Route::post("deployments.pause", "/v1/deployments/{deployment_id}/pause", pause)
            .gives::<shapes::Deployment>(),
        Route::post("deployments.unpause", "/v1/deployments/{deployment_id}/unpause", unpause)
            .gives::<shapes::Deployment>(),
        Route::post("deployments.run", "/v1/deployments/{deployment_id}/run", run::by_hand)
            .gives::<shapes::DeploymentRun>(),
        Route::get("deployment_runs.list", "/v1/deployment_runs", runs::list)
            .query::<shapes::RunListing>()
            .gives::<shapes::Page<shapes::DeploymentRun>>(),
        Route::get(
            "deployment_runs.retrieve",
            "/v1/deployment_runs/{deployment_run_id}",
            documents::retrieve::<runs::Run>,
        )
        .gives::<shapes::DeploymentRun>(),
    ]
}

/// Its record is on the [`agenda`] while it is active and has a schedule.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Deployment {
    name: String,
    description: Option<String>,
    metadata: Metadata,
    template: Template,
    schedule: Option<Schedule>,
    last_run_at: Option<Timestamp>,
    paused_reason: Option<Value>,
    is_archived: bool,
}

impl Document for Deployment {
    const KIND: Kind = "deployment";

    fn to_public(&self) -> Value {
        let schedule = self.schedule.as_ref().map(|schedule| {
            let upcoming = schedule.after(Timestamp::now()).take(if self.is_archived { 0 } else { 5 });
            json!({
                "type": "cron",
                "expression": schedule.expression,
                "timezone": schedule.timezone,
                "last_run_at": self.last_run_at,
                "upcoming_runs_at": Vec::from_iter(upcoming),
            })
        });
        let mut shown = json!(self.template);
        shown["name"] = json!(self.name);
        shown["description"] = json!(self.description);
        shown["metadata"] = json!(self.metadata);
        shown["schedule"] = json!(schedule);
        shown["status"] = json!(self.status());
        shown["paused_reason"] = json!(self.paused_reason);
        shown
    }
}

async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let (id, mut fields) = (DeploymentId::random(), body.fields()?);
    let mut deployment = Deployment { name: name(fields.take("name"))?, ..Deployment::default() };
    deployment.amend(&mut fields)?;
    let tokens = deployment.template.amend(&app, id, fields).await?;
    let mut stored = Stored::new(id, deployment);
    stored.reschedule();
    let shown = stored.to_public();
    commit.reply([Write::Insert(stored.record)].into_iter().chain(tokens).collect(), shown).await
}

async fn update(State(app): State<App>, Id(id): Id<DeploymentId>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let stored = Stored::<Deployment>::find_live(&app, &id.to_string()).await?;
        let (mut amended, mut fields) = (stored.document.clone(), body.clone().fields()?);
        amended.amend(&mut fields)?;
        let tokens = amended.template.amend(&app, id, fields).await?;
        if amended == stored.document && tokens.is_none() {
            return commit.reply(Vec::new(), stored.to_public()).await;
        }
        let is_rescheduled = amended.schedule != stored.document.schedule;
        let mut stored = stored.with(amended);
        if is_rescheduled {
            stored.reschedule();
        }
        save(&commit, stored, "updated", Vec::from_iter(tokens)).await
    })
    .await
}

async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let (agent, status) = (query.take::<String>("agent_id")?, query.take::<String>("status")?);
    let (include_archived, page) = (query.flag("include_archived")?, Paging::USUAL.read(&mut query)?);
    query.finish()?;
    match status.as_deref() {
        Some("active" | "paused") if include_archived => {
            return Err(Error::invalid("status", "cannot be combined with `include_archived`"));
        }
        None | Some("active" | "paused") => {}
        Some(_) => return Err(Error::invalid("status", "must be `active` or `paused`")),
    }
    let wanted = RecordQuery { kind: Deployment::KIND, include_archived, page, ..RecordQuery::default() };
    documents::page_where(&app, wanted, |deployment: &Deployment| {
        agent.as_ref().is_none_or(|agent| deployment.template.agent["id"] == **agent)
            && status.as_ref().is_none_or(|status| deployment.status() == status)
    })
    .await
}

async fn pause(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    retrying(|| set_paused(&app, &id, &commit, Some(json!({ "type": "manual" })))).await
}

async fn unpause(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    retrying(|| set_paused(&app, &id, &commit, None)).await
}

async fn set_paused(app: &App, id: &str, commit: &Commit, paused_reason: Option<Value>) -> Reply {
    let stored = Stored::<Deployment>::find_live(app, id).await?;
    if stored.document.paused_reason.is_some() == paused_reason.is_some() {
        return commit.reply(Vec::new(), stored.to_public()).await;
    }
    let happened = if paused_reason.is_some() { "paused" } else { "unpaused" };
    let changed = Deployment { paused_reason, ..stored.document.clone() };
    let mut stored = stored.with(changed);
    stored.reschedule();
    save(commit, stored, happened, Vec::new()).await
}

async fn save(commit: &Commit, stored: Stored<Deployment>, happened: &str, mut writes: Vec<Write>) -> Reply {
    let (shown, notice) = (stored.to_public(), Notice::about(&stored.record, happened));
    writes.push(Write::Replace(stored.record));
    commit.reply_announcing(Vec::from_iter(notice), writes, shown).await
}

async fn archive(State(app): State<App>, Id(id): Id<String>, commit: Commit) -> Reply {
    retrying(|| async {
        let (stored, writes) = Stored::<Deployment>::find(&app, &id).await?.archived(&app).await?;
        commit.reply(writes, stored.to_public()).await
    })
    .await
}

/// What archiving an agent does to its deployments.
pub(crate) async fn archive_all_of(app: &App, agent: &str) -> Result<Vec<Write>> {
    let mut writes = Vec::new();
    for record in
        app.store().records(RecordQuery { kind: Deployment::KIND, ..RecordQuery::default() }).await?
    {
        let stored = Stored::<Deployment>::read(record)?;
        if stored.document.template.agent["id"] == agent {
            writes.extend(stored.archived(app).await?.1);
        }
    }
    Ok(writes)
}

impl Deployment {
    /// Reads all but the template.
    fn amend(&mut self, fields: &mut Fields) -> Result<()> {
        self.name = fields.take("name").optional(name)?.unwrap_or(std::mem::take(&mut self.name));
        fields.take("description").update(&mut self.description, |it| {
            Ok(it.optional(|it| it.text(0..=2048))?.filter(|text| !text.is_empty()))
        })?;
        fields.take("metadata").patch(&mut self.metadata)?;
        fields.take("schedule").update(&mut self.schedule, |it| it.optional(|it| it.object(Schedule::read)))
    }

    fn status(&self) -> &'static str {
        if self.paused_reason.is_some() { "paused" } else { "active" }
    }
}

impl Stored<Deployment> {
    /// What was due before now is not made up for.
    fn reschedule(&mut self) {
        let Deployment { schedule, paused_reason, is_archived, .. } = &self.document;
        let schedule = schedule.as_ref().filter(|_| paused_reason.is_none() && !is_archived);
        let next = schedule.and_then(|schedule| schedule.after(Timestamp::now()).next());
        self.record = agenda::due(self.record.clone(), next);
    }

    /// Archiving erases the tokens of its repositories. Archiving again changes nothing.
    async fn archived(self, app: &App) -> Result<(Self, Vec<Write>)> {
        if self.document.is_archived {
            return Ok((self, Vec::new()));
        }
        let archived = Deployment { is_archived: true, paused_reason: None, ..self.document.clone() };
        let Self { record, document } = self.with(archived);
        let record = Record { key: None, archived_at: Some(record.updated_at), ..record };
        let mut writes = Vec::from_iter(app.vault().forget_secret(&record.id).await?);
        writes.push(Write::Replace(record.clone()));
        Ok((Self { record, document }, writes))
    }
}

fn name(field: Field) -> Result<String> {
    field.text(1..=256)
}
