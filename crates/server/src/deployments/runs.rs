//! The record of each time that a deployment ran.

use axum::extract::State;
use reinsman_protocol::{DeploymentId, DeploymentRunId, SessionId};
use reinsman_store::{Kind, Page, RecordQuery, SessionQuery, StoredSession};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    App,
    documents::{self, Document},
    http::{Error, Paging, Query, Reply, Result},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) deployment_id: DeploymentId,
    pub(super) agent: Value,
    pub(super) trigger_context: Value,
    pub(super) session_id: Option<SessionId>,
    pub(super) error: Option<Value>,
}

impl Document for Run {
    const KIND: Kind = "deployment_run";

    fn to_public(&self) -> Value {
        json!(self)
    }
}

pub(super) async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let (parent, has_error) = (query.take("deployment_id")?, query.take::<bool>("has_error")?);
    let (trigger, page) = (query.take::<String>("trigger_type")?, Paging::LONG.read(&mut query)?);
    query.finish()?;
    if !matches!(trigger.as_deref(), None | Some("schedule" | "manual")) {
        return Err(Error::invalid("trigger_type", "must be `schedule` or `manual`"));
    }
    let wanted = RecordQuery { kind: Run::KIND, parent, page, ..RecordQuery::default() };
    documents::page_where(&app, wanted, |run: &Run| {
        has_error.is_none_or(|has_error| run.error.is_some() == has_error)
            && trigger.as_ref().is_none_or(|trigger| run.trigger_context["type"] == **trigger)
    })
    .await
}

/// The page of `query` among the sessions that a deployment has made.
pub(crate) async fn sessions_of(
    app: &App,
    deployment: String,
    query: SessionQuery,
) -> Result<Vec<StoredSession>> {
    let Page { order, after, limit, since, until } = query.page;
    let after = after.map(|(at, id)| (at, DeploymentRunId::from_bits(id.bits()).to_string()));
    let page = Page { order, after, limit, since, until };
    let mut runs = RecordQuery { kind: Run::KIND, parent: Some(deployment), page, ..RecordQuery::default() };
    let mut found = Vec::new();
    while found.len() < limit {
        let records = app.store().records(runs.clone()).await?;
        let Some(last) = records.last() else { break };
        runs.page.after = Some((last.created_at, last.id.clone()));
        for record in records {
            let Some(id) = record.parse::<Run>()?.session_id else { continue };
            found.extend(app.store().session(id).await?.filter(|stored| is_wanted(stored, &query)));
        }
    }
    found.truncate(limit);
    Ok(found)
}

fn is_wanted(stored: &StoredSession, query: &SessionQuery) -> bool {
    let (agent, resources) = (&stored.session.agent, &stored.session.resources);
    let has_store = |id: &String| {
        resources.iter().filter_map(|it| it.as_memory_store()).any(|it| it.memory_store_id == *id)
    };
    query.agent.is_none_or(|(id, version)| agent.id == id && version.is_none_or(|it| it == agent.version))
        && query.memory_store.as_ref().is_none_or(has_store)
        && (query.statuses.is_empty() || query.statuses.contains(&stored.status))
        && (query.include_archived || stored.archived_at.is_none())
}
