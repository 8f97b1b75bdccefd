//! The list of sessions, which pages in both directions.

use std::num::NonZeroU32;

use reinsman_protocol::{AgentId, EnvironmentId, IdleReason, SessionId, Status, Timestamp};
use reinsman_request::{Text, requests};
use reinsman_store::{Order, Page, SessionFilter, SessionQuery, StoredSession};
use serde::{Deserialize, Serialize};

use super::{SessionReply, held};
use crate::{
    App, deployments,
    documents::ArchiveQuery,
    http::{Error, Query, Result, cursor, cut, replies},
    values::optional_text,
};

requests! {
    pub(super) struct SessionsQuery {
        agent_id: Option<AgentId>,
        /// Needs `agent_id`.
        agent_version: Option<NonZeroU32>,
        deployment_id: Option<String>,
        memory_store_id: Option<String>,
        statuses: Vec<Status>,
        /// Words that must all be in the id, the title, the agent's name, the directory or `first_message`.
        search: Option<Text<0, 200>>,
        environment_id: Option<EnvironmentId>,
        /// Whether they have a `directory`.
        in_directory: Option<bool>,
        idle_reasons: Vec<IdleReason>,
        rest: ArchiveQuery,
    }
}

replies! {
    pub(super) struct SessionList { data: Vec<SessionReply>, next_page: Option<String>, prev_page: Option<String> }
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    from: (Timestamp, SessionId),
    is_backwards: bool,
}

pub(super) async fn list(app: App, Query(query): Query<SessionsQuery>) -> Result<SessionList> {
    let ArchiveQuery { include_archived, rest } = query.rest;
    let Page::<Cursor> { order, after, limit, since, until } = rest.newest_first()?;
    if query.agent_version.is_some() && query.agent_id.is_none() {
        return Err(Error::invalid("agent_version", "needs `agent_id`"));
    }
    let is_backwards = after.as_ref().is_some_and(|cursor| cursor.is_backwards);
    let direction = match (order, is_backwards) {
        (Order::OldestFirst, false) | (Order::NewestFirst, true) => Order::OldestFirst,
        (Order::NewestFirst, false) | (Order::OldestFirst, true) => Order::NewestFirst,
    };
    let from = after.map(|cursor| cursor.from);
    let page = Page { order: direction, after: from, limit: limit + 1, since, until };
    let wanted = SessionQuery {
        agent: query.agent_id.map(|agent| (agent, query.agent_version.map(NonZeroU32::get))),
        memory_store: query.memory_store_id,
        statuses: query.statuses,
        include_archived: include_archived.unwrap_or(false),
        include_directories: app.tenant.is_operator(),
        filter: SessionFilter {
            search: optional_text(query.search).unwrap_or_default(),
            environment: query.environment_id,
            is_served: query.in_directory.map(|it| !it),
            idle_reasons: query.idle_reasons,
        },
        page,
    };
    let mut sessions = match query.deployment_id {
        Some(deployment) => deployments::sessions_of(&app, deployment, wanted).await?,
        None => visible(&app, wanted).await?,
    };

    let ahead = cut(&mut sessions, limit);
    let behind = from.is_some();
    let (has_next, has_previous) = if is_backwards { (behind, ahead) } else { (ahead, behind) };
    if is_backwards {
        sessions.reverse();
    }
    let link = |StoredSession { session, .. }: &StoredSession, is_backwards| {
        cursor(order, Cursor { from: (session.created_at, session.id), is_backwards })
    };
    Ok(SessionList {
        data: sessions.iter().map(SessionReply::of).collect(),
        next_page: sessions.last().filter(|_| has_next).map(|last| link(last, false)),
        prev_page: sessions.first().filter(|_| has_previous).map(|first| link(first, true)),
    })
}

/// A full page of the sessions that the tenant may see.
async fn visible(app: &App, mut query: SessionQuery) -> Result<Vec<StoredSession>> {
    let mut found = Vec::new();
    loop {
        let page = app.store().sessions(query.clone()).await?;
        let is_last = page.len() < query.page.limit;
        query.page.after = page.last().map(|last| (last.session.created_at, last.session.id));
        let before = found.len();
        found.extend(page.into_iter().filter(|it| held::is_visible(app, &it.session)));
        query.page.limit -= found.len() - before;
        if is_last || query.page.limit == 0 {
            return Ok(found);
        }
    }
}
