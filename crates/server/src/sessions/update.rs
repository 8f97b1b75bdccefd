//! A change to a session reaches its harness as an input, like anything else that a client sends.

use axum::extract::State;
use reinsman_protocol::{
    Event, Input, Refusal, Session, SessionId, SessionUpdate, Status, Timestamp, VaultId,
};
use reinsman_store::StoredSession;

use super::{
    budget, check_budget, check_prices, check_team, environment_of, open, refuse_budget, spend, title,
    to_public, wait_until_logged,
};
use crate::{
    App,
    agents::definition,
    documents::{Document, Stored},
    environments::Environment,
    http::{Commit, Error, Field, Fields, Id, Reply, Result, retrying},
};

pub(super) async fn update(
    State(app): State<App>,
    Id(id): Id<SessionId>,
    commit: Commit,
    body: Field,
) -> Reply {
    retrying(|| async {
        let (handle, stored) = open(&app, id).await?;
        if stored.status == Status::Terminated {
            return Err(Error::bad_request(Refusal::Terminated));
        }
        let session = body.clone().object(|fields| amended(&app, stored.session.clone(), fields))?;
        let change = difference(&stored.session, &session);
        if change == SessionUpdate::default() {
            return commit.reply(Vec::new(), to_public(&stored)).await;
        }
        check(&app, &stored, &session).await?;

        let input = Input::new(Event::SessionUpdated(Box::new(change)));
        let event = input.id;
        let mut writes = handle.redefinition(session.clone(), stored.revision, input);
        // A larger budget lets a turn go on.
        if session.budget != stored.session.budget {
            writes.extend(crate::work::summon(&app, &session).await?);
        }
        let stored = StoredSession { session, updated_at: Timestamp::now(), ..stored };
        let reply = commit.reply(writes, to_public(&stored)).await?;
        wait_until_logged(&handle, &stored, event).await;
        Ok(reply)
    })
    .await
}

fn amended(app: &App, mut session: Session, fields: &mut Fields) -> Result<Session> {
    fields.take("title").update(&mut session.title, title)?;
    fields.take("budget").update(&mut session.budget, budget)?;
    fields.take("metadata").patch(&mut session.metadata)?;
    if fields.take("vault_ids").parse::<Option<Vec<VaultId>>>()?.is_some_and(|ids| ids != session.vault_ids) {
        return Err(fields.unsupported("vault_ids", "changing a session's vaults"));
    }
    fields
        .take("agent")
        .optional(|it| it.object(|it| definition::amend_in_session(app, &mut session.agent, it)))?;
    Ok(session)
}

fn difference(old: &Session, new: &Session) -> SessionUpdate {
    fn changed<T: Clone + PartialEq>(old: &T, new: &T) -> Option<T> {
        (old != new).then(|| new.clone())
    }
    SessionUpdate {
        agent: changed(&old.agent, &new.agent),
        budget: changed(&old.budget, &new.budget),
        title: changed(&old.title, &new.title),
        metadata: changed(&old.metadata, &new.metadata),
    }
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
    check_prices(app, new)?;
    check_team(&new.agent)?;
    if new.agent.mcp_servers != old.agent.mcp_servers
        && let Some(id) = environment_of(new)
        && let Some(record) = app.store().record(Environment::KIND, &id.to_string()).await?
    {
        Stored::<Environment>::read(record)?.document.check_reach(&new.agent.mcp_servers)?;
    }
    Ok(())
}
