//! A change to a session reaches its harness as an input, like anything else that a client sends.

use reinsman_protocol::{
    Budget, Event, Input, Refusal, Session, SessionId, SessionUpdate, Status, Timestamp, VaultId,
};
use reinsman_request::{Invalid, MetadataPatch, Omittable, Text, Unread, requests};
use reinsman_resources::environments::Environment;
use reinsman_store::StoredSession;

use super::{
    BudgetParams, SessionReply, check_budget, check_prices, check_team, open_served, refuse_budget, spend,
    wait_until_logged,
};
use crate::{
    App,
    agents::definition::SessionAgentChange,
    environments,
    http::{Commit, Error, Id, Result},
    values::optional_text,
};

requests! {
    pub(super) struct SessionChange {
        title: Omittable<Option<Text<0, 2048>>>,
        budget: Omittable<Option<BudgetParams>>,
        metadata: MetadataPatch,
        /// They cannot change, so only the present ones are taken.
        vault_ids: Option<Vec<VaultId>>,
        agent: Option<SessionAgentChange>,
    }
}

pub(super) async fn update(
    app: App,
    Id(id): Id<SessionId>,
    commit: Commit,
    body: Unread<SessionChange>,
) -> Result<SessionReply> {
    let (handle, stored) = open_served(&app, id).await?;
    if stored.status == Status::Terminated {
        return Err(Error::bad_request(Refusal::Terminated));
    }
    let session = amended(&app, stored.session.clone(), body.read()?)?;
    let change = SessionUpdate::between(&stored.session, &session);
    if change == SessionUpdate::default() {
        return commit.reply(Vec::new(), SessionReply::of(&stored)).await;
    }
    check(&app, &stored, &session).await?;

    let input = Input::new(Event::SessionUpdated(Box::new(change)));
    let event = input.id;
    let mut writes = handle.redefinition(session.clone(), stored.revision, input);
    // A larger budget lets a turn go on.
    if session.budget != stored.session.budget {
        writes.extend(crate::work::ensure_work_item(&app, &session).await?);
    }
    let stored = StoredSession { session, updated_at: Timestamp::now(), ..stored };
    let reply = commit.reply(writes, SessionReply::of(&stored)).await?;
    wait_until_logged(&handle, &stored, event).await;
    Ok(reply)
}

fn amended(app: &App, mut session: Session, change: SessionChange) -> Result<Session, Invalid> {
    change.title.update(&mut session.title, optional_text);
    change.budget.update(&mut session.budget, |budget| budget.map(Budget::from));
    change.metadata.apply(&mut session.metadata)?;
    if change.vault_ids.is_some_and(|ids| ids != session.vault_ids) {
        return Err(Invalid::unsupported("vault_ids", "changing a session's vaults"));
    }
    if let Some(agent) = change.agent {
        agent.apply(app, &mut session.agent).map_err(|invalid| invalid.within("agent"))?;
    }
    Ok(session)
}

async fn check(app: &App, stored: &StoredSession, new: &Session) -> Result<()> {
    let old = &stored.session;
    if new.budget != old.budget {
        if old.budget.is_none() {
            return Err(refuse_budget("budget_create_only", "can be given only when a session is made"));
        }
        check_budget(app, new, &spend(stored))?;
    }
    if new.agent == old.agent {
        return Ok(());
    }
    if stored.summary.has_open_workflows {
        return Err(crate::workflows::refusal("the agent cannot change while a workflow run is open"));
    }
    check_prices(app, new)?;
    crate::tenants::check_models(app, &new.agent).await?;
    check_team(&new.agent)?;
    if new.agent.mcp_servers != old.agent.mcp_servers
        && let Some(id) = new.place.environment()
        && let Some(environment) = app.store().document::<Environment>(&id.to_string()).await?
    {
        environments::check_reach(&environment, &new.agent.mcp_servers)?;
    }
    Ok(())
}
