//! The list of sessions, which pages in both directions.

use std::num::NonZeroU32;

use axum::{Json, extract::State};
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_store::{Order, Page, SessionQuery, StoredSession};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::to_public;
use crate::{
    App, deployments,
    http::{Error, Paging, Query, Reply, Result, cursor, cut},
};

#[derive(Serialize, Deserialize)]
struct Cursor {
    from: (Timestamp, SessionId),
    is_backwards: bool,
}

pub(super) async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let Page::<Cursor> { order, after, limit, since, until } = Paging::USUAL.read(&mut query)?;
    let (deployment, filter) = (query.take("deployment_id")?, filter(query)?);
    let is_backwards = after.as_ref().is_some_and(|cursor| cursor.is_backwards);
    let direction = match (order, is_backwards) {
        (Order::OldestFirst, false) | (Order::NewestFirst, true) => Order::OldestFirst,
        (Order::NewestFirst, false) | (Order::OldestFirst, true) => Order::NewestFirst,
    };
    let from = after.map(|cursor| cursor.from);
    let page = Page { order: direction, after: from, limit: limit + 1, since, until };
    let wanted = SessionQuery { page, ..filter };
    let mut sessions = match deployment {
        Some(deployment) => deployments::sessions_of(&app, deployment, wanted).await?,
        None => app.store().sessions(wanted).await?,
    };

    let (ahead, behind) = (cut(&mut sessions, limit), from.is_some());
    let (has_next, has_previous) = if is_backwards { (behind, ahead) } else { (ahead, behind) };
    if is_backwards {
        sessions.reverse();
    }
    let link = |StoredSession { session, .. }: &StoredSession, is_backwards| {
        cursor(order, Cursor { from: (session.created_at, session.id), is_backwards })
    };
    Ok(Json(json!({
        "data": sessions.iter().map(to_public).collect::<Vec<_>>(),
        "next_page": sessions.last().filter(|_| has_next).map(|last| link(last, false)),
        "prev_page": sessions.first().filter(|_| has_previous).map(|first| link(first, true)),
    })))
}

fn filter(mut query: Query) -> Result<SessionQuery> {
    let version = query.take("agent_version")?.map(NonZeroU32::get);
    let statuses = serde_json::from_value(json!(query.take_all("statuses")));
    let filter = SessionQuery {
        agent: query.take("agent_id")?.map(|agent| (agent, version)),
        memory_store: query.take("memory_store_id")?,
        statuses: statuses.map_err(|error| Error::invalid("statuses", error))?,
        include_archived: query.flag("include_archived")?,
        ..SessionQuery::default()
    };
    if version.is_some() && filter.agent.is_none() {
        return Err(Error::invalid("agent_version", "needs `agent_id`"));
    }
    query.finish().and(Ok(filter))
}
