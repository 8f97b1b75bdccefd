//! The record of each time that a deployment ran.

use futures::TryStreamExt;
use reinsman_protocol::{DeploymentId, DeploymentRunId, SessionId, Timestamp};
use reinsman_request::{requests, words};
use reinsman_store::{Document, Kind, Page, RecordQuery, SessionQuery, StoredSession};
use serde::Deserialize;

use super::failure::RunError;
use crate::{
    App,
    agents::AgentReference,
    documents::{self, Shown, ShownWhole},
    http::{Listing, PageQuery, Query, Result, replies},
};

requests! {
    pub(super) struct RunsQuery {
        deployment_id: Option<String>,
        has_error: Option<bool>,
        trigger_type: Option<TriggerType>,
        rest: PageQuery<1000>,
    }
}

words! {
    enum TriggerType { Schedule, Manual }
}

replies! {
    #[derive(Clone, Deserialize)]
    pub(super) struct Run {
        pub(super) deployment_id: DeploymentId,
        pub(super) agent: AgentReference,
        pub(super) trigger_context: Trigger,
        pub(super) session_id: Option<SessionId>,
        pub(super) error: Option<RunError>,
    }

    #[derive(Clone, Deserialize)]
    #[serde(tag = "type")]
    pub(super) enum Trigger { Schedule { scheduled_at: Timestamp }, Manual }
}

impl Document for Run {
    const KIND: Kind = "deployment_run";
}

impl ShownWhole for Run {}

pub(super) async fn list(app: App, Query(query): Query<RunsQuery>) -> Result<Listing<Shown<Run>>> {
    let RunsQuery { deployment_id: parent, has_error, trigger_type, rest } = query;
    let wanted =
        RecordQuery { kind: Run::KIND, parent, page: rest.newest_first()?, ..RecordQuery::default() };
    let is_wanted = |run: &Run| {
        let trigger = match run.trigger_context {
            Trigger::Schedule { .. } => TriggerType::Schedule,
            Trigger::Manual => TriggerType::Manual,
        };
        has_error.is_none_or(|has_error| run.error.is_some() == has_error)
            && trigger_type.is_none_or(|wanted| wanted == trigger)
    };
    Ok(documents::page_where(&app, wanted, is_wanted).await?.shown())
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
    let mut runs = app.store().walk_records(RecordQuery::of(Run::KIND).under(deployment).page(page));
    let mut found = Vec::new();
    while found.len() < limit
        && let Some(record) = runs.try_next().await?
    {
        let Some(id) = record.parse::<Run>()?.session_id else { continue };
        found.extend(app.store().session(id).await?.filter(|stored| is_wanted(stored, &query)));
    }
    Ok(found)
}

fn is_wanted(stored: &StoredSession, query: &SessionQuery) -> bool {
    let agent = &stored.session.agent;
    let resources = &stored.session.resources;
    let has_store = |id: &String| {
        resources.iter().filter_map(|it| it.as_memory_store()).any(|it| it.memory_store_id == *id)
    };
    query.agent.is_none_or(|(id, version)| agent.id == id && version.is_none_or(|it| it == agent.version))
        && query.memory_store.as_ref().is_none_or(has_store)
        && (query.statuses.is_empty() || query.statuses.contains(&stored.status))
        && query.filter.admits(stored)
        && (query.include_archived || stored.archived_at.is_none())
}
