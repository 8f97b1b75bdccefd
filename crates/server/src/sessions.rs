//! Sessions: making, showing, changing and ending them.

mod create;
mod extras;
mod list;
mod outcomes;
mod update;

use std::{collections::HashMap, time::Duration};

use axum::{Json, extract::State};
use reinsman_protocol::{
    Agent, Budget, EnvironmentId, EventId, Input, Place, Session, SessionId, Spend, Status, Timestamp,
};
use reinsman_runtime::{SessionHandle, Update};
use reinsman_store::{StoredSession, Write};
use serde_json::{Value, json};

pub(crate) use self::create::{Plan, define, plan};
use crate::{
    App,
    http::{Commit, Error, Field, Id, Query, Reply, Result, Route},
    openapi::shapes,
    skills,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("sessions.create", "/v1/sessions", create::create)
            .takes::<shapes::SessionParams>()
            .gives::<shapes::Session>(),
        Route::get("sessions.list", "/v1/sessions", list::list)
            .query::<shapes::SessionListing>()
            .gives::<shapes::SessionList>(),
        Route::get("sessions.retrieve", "/v1/sessions/{session_id}", retrieve).gives::<shapes::Session>(),
        Route::post("sessions.update", "/v1/sessions/{session_id}", update::update)
            .takes::<shapes::SessionChange>()
            .gives::<shapes::Session>(),
        Route::delete("sessions.delete", "/v1/sessions/{session_id}", delete)
            .gives::<shapes::DeletedSession>(),
        Route::post("sessions.archive", "/v1/sessions/{session_id}/archive", archive)
            .gives::<shapes::Session>(),
    ]
}

/// A session that works on someone's directory is not served: a key must not give the run of their files.
pub(crate) async fn open(app: &App, id: SessionId) -> Result<(SessionHandle, StoredSession)> {
    let found = app.sessions.find(id).await?;
    found
        .filter(|(_, it)| environment_of(&it.session).is_some())
        .ok_or_else(|| Error::not_found("session", id))
}

pub(crate) async fn find(app: &App, id: SessionId) -> Result<StoredSession> {
    Ok(open(app, id).await?.1)
}

/// The input `event` is on disk already. Waiting a moment only lets a client that lists next find it logged.
pub(crate) async fn wait_until_logged(session: &SessionHandle, before: &StoredSession, event: EventId) {
    let mut follower = session.follow(before.length);
    let logged = async {
        loop {
            match follower.next().await {
                Ok(Update::Entry(entry)) if entry.id == event => return,
                Ok(Update::Deleted) | Err(_) => return,
                Ok(_) => {}
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(1), logged).await.ok();
}

async fn retrieve(State(app): State<App>, Id(id): Id<SessionId>, query: Query) -> Reply {
    query.finish()?;
    // The queue is read first, so that an outcome which is just leaving it is in one or the other.
    let queued = app.store().queued(id).await;
    let stored = find(&app, id).await?;
    Ok(Json(with_queue(&stored, &queued?)))
}

async fn archive(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    let mut stored = find(&app, id).await?;
    if stored.archived_at.is_some() {
        return commit.reply(Vec::new(), to_public(&stored)).await;
    }
    let at = *stored.archived_at.insert(Timestamp::now());
    (stored.status, stored.updated_at) = (Status::Terminated, stored.updated_at.max(at));
    commit.reply(vec![Write::ArchiveSession { session: id, at }], to_public(&stored)).await
}

async fn delete(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    find(&app, id).await?;
    commit.reply(vec![Write::DeleteSession(id)], json!({ "id": id, "type": "session_deleted" })).await
}

fn with_queue(stored: &StoredSession, queued: &[Input]) -> Value {
    let mut shown = to_public(stored);
    shown["outcome_evaluations"] = outcomes::to_public(&stored.summary.outcomes, queued);
    shown
}

pub(crate) fn to_public(stored: &StoredSession) -> Value {
    let StoredSession { session, status, updated_at, archived_at, .. } = stored;
    let spend = spend(stored);
    let end = if *status == Status::Terminated { *updated_at } else { Timestamp::now() };
    json!({
        "id": session.id,
        "type": "session",
        "status": status,
        "title": session.title,
        "agent": session.agent.to_public(),
        "environment_id": environment_of(session),
        "extra_environments": session.extra_environments,
        "metadata": session.metadata,
        "budget": session.budget,
        "resources": session.resources,
        "vault_ids": session.vault_ids,
        "async_tools": { "type": "disabled" },
        "outcome_evaluations": stored.summary.outcomes,
        "deployment_id": session.deployment,
        "usage": spend.to_public(),
        "stats": {
            "active_seconds": spend.active.as_secs_f64(),
            "duration_seconds": end.since(session.created_at).as_secs_f64(),
        },
        "created_at": session.created_at,
        "updated_at": updated_at,
        "archived_at": archived_at,
    })
}

/// What the session has used, the present run included.
fn spend(stored: &StoredSession) -> Spend {
    let mut spend = stored.summary.spend;
    spend.active +=
        stored.summary.running_since.map(|since| Timestamp::now().since(since)).unwrap_or_default();
    spend
}

fn environment_of(session: &Session) -> Option<EnvironmentId> {
    match session.place {
        Place::Environment(id) => Some(id),
        Place::Directory(_) | Place::Copy { .. } | Place::DirectoryCopy(_) => None,
    }
}

fn title(field: Field) -> Result<Option<String>> {
    field.optional(|it| it.text(0..=2048))
}

fn budget(field: Field) -> Result<Option<Budget>> {
    field.optional(|budget| {
        budget.object(|fields| {
            fields.kind(&["limit"])?;
            Ok(Budget::Limit { max_list_cost: fields.take("max_list_cost").parse()? })
        })
    })
}

/// Refuses a budget that could not be counted, or that leaves nothing to spend.
fn check_budget(app: &App, session: &Session, spent: &Spend) -> Result<()> {
    check_prices(app, session)?;
    if session.budget.is_some_and(|budget| budget.is_reached(spent)) {
        let problem = format!("must be above the {} that the session has used", spent.list_cost());
        return Err(refuse_budget("budget_not_raised", &problem));
    }
    Ok(())
}

fn check_prices(app: &App, session: &Session) -> Result<()> {
    match session.budget.and_then(|_| app.sessions.unpriced_model(&session.agent)) {
        Some(model) => Err(refuse_budget("model_not_budgetable", &format!("no price is known for {model}"))),
        None => Ok(()),
    }
}

/// Refuses agents that could not work together. Their threads share a region, and MCP servers by name.
fn check_team(agent: &Agent) -> Result<()> {
    let region = agent.model.serving.inference_geo;
    if let Some(member) = agent.with_team().find(|member| member.model.serving.inference_geo != region) {
        let problem = format_args!("must be the same in the whole team, but differs in `{}`", member.name);
        return Err(Error::invalid("agent.model.inference_geo", problem));
    }
    let mut servers = HashMap::new();
    for server in agent.with_team().flat_map(|agent| &agent.mcp_servers) {
        if servers.insert(server.name(), server).is_some_and(|other| other != server) {
            let problem =
                format_args!("`{}` has different URLs in different agents of the team", server.name());
            return Err(Error::invalid("agent.mcp_servers", problem));
        }
    }
    skills::references::check_readable(agent)
}

fn refuse_budget(reason: &'static str, problem: &str) -> Error {
    Error::invalid("budget", format_args!("{problem} ({reason})")).coded(Some(reason))
}
