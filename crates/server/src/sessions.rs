//! Sessions: making, showing, changing and ending them.

pub(crate) mod create;
mod extras;
pub(crate) mod held;
mod list;
mod reply;
mod state;
mod update;

use std::{collections::HashMap, time::Duration};

use reinsman_protocol::{Agent, Amount, Budget, EventId, Session, SessionId, Spend, Status, Timestamp};
use reinsman_request::requests;
use reinsman_runtime::{SessionHandle, Update};
use reinsman_store::StoredSession;

pub(crate) use self::reply::{SessionReply, Stats};
use crate::{
    App,
    http::{Commit, Error, Id, Result, Table, typed_replies},
    skills,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut sessions = table.section("sessions", "/v1/sessions");
    sessions.post("create", "", create::create);
    sessions.get("list", "", list::list);
    sessions.get("retrieve", "/{session_id}", retrieve);
    sessions
        .get("state", "/{session_id}/state", state::state)
        .about("Show how a session stands, for `reinsman attach`");
    sessions.post("update", "/{session_id}", update::update);
    sessions.delete("delete", "/{session_id}", delete);
    sessions.post("archive", "/{session_id}/archive", archive);
}

requests! {
    pub(crate) enum BudgetParams { Limit { max_list_cost: Amount } }
}

typed_replies! {
    "session_deleted" => struct DeletedSession { id: SessionId }
}

impl From<BudgetParams> for Budget {
    fn from(BudgetParams::Limit { max_list_cost }: BudgetParams) -> Self {
        Self::Limit { max_list_cost }
    }
}

pub(crate) async fn open(app: &App, id: SessionId) -> Result<(SessionHandle, StoredSession)> {
    let found = app.sessions.find(id).await?;
    found.filter(|(_, it)| held::is_visible(app, &it.session)).ok_or_else(|| Error::not_found("session", id))
}

/// For a route that changes more than a session's conversation.
pub(crate) async fn open_served(app: &App, id: SessionId) -> Result<(SessionHandle, StoredSession)> {
    let (session, stored) = open(app, id).await?;
    held::check_served(&stored.session)?;
    Ok((session, stored))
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

async fn retrieve(app: App, Id(id): Id<SessionId>) -> Result<SessionReply> {
    // The queue is read first, so that an outcome which is just leaving it is in one or the other.
    let queued = app.store().queued(id).await;
    let stored = find(&app, id).await?;
    Ok(SessionReply::with_queue(&stored, &queued?))
}

async fn archive(app: App, Id(id): Id<SessionId>, commit: Commit) -> Result<SessionReply> {
    let (session, mut stored) = open_served(&app, id).await?;
    if stored.archived_at.is_some() {
        return commit.reply(Vec::new(), SessionReply::of(&stored)).await;
    }
    crate::workflows::stop_all(&session, &stored).await?;
    let at = *stored.archived_at.insert(Timestamp::now());
    stored.status = Status::Terminated;
    stored.updated_at = stored.updated_at.max(at);
    commit.reply(vec![session.archiving(at)], SessionReply::of(&stored)).await
}

async fn delete(app: App, Id(id): Id<SessionId>, commit: Commit) -> Result<DeletedSession> {
    let (session, _) = open_served(&app, id).await?;
    commit.reply(vec![session.deletion()], DeletedSession { id }).await
}

/// What the session has used, the present run included.
fn spend(stored: &StoredSession) -> Spend {
    let mut spend = stored.summary.spend;
    spend.active +=
        stored.summary.running_since.map(|since| Timestamp::now().since(since)).unwrap_or_default();
    spend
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
