//! A new session: a snapshot of its agent, and any first events, stored together or not at all.

use axum::extract::State;
use reinsman_protocol::{Agent, Place, Session, Summary};
use reinsman_store::{StoredSession, Write};

use super::{budget, check_budget, title, to_public};
use crate::{
    App,
    agents::{self, definition},
    documents::Stored,
    environments::Environment,
    events,
    http::{Commit, Error, Field, Fields, Reply, Result},
};

pub(super) async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let mut fields = body.fields()?;
    let environment_id: String = fields.take("environment_id").parse()?;
    let agent = agent(&app, fields.take("agent")).await?;
    let environment = Stored::<Environment>::find_live(&app, &environment_id).await?;
    environment.document.check_reach(&agent.mcp_servers)?;
    let place = environment_id.parse().map_err(|error| Error::invalid("environment_id", error))?;

    let mut session = Session::new(agent, Place::Environment(place));
    session.title = title(fields.take("title"))?;
    session.budget = budget(fields.take("budget"))?;
    fields.take("metadata").patch(&mut session.metadata)?;
    fields.take("resources").unsupported("session resources")?;
    fields.take("vault_ids").unsupported("vaults")?;
    fields.take("async_tools").optional(|it| it.object(async_tools))?;
    let inputs = events::inputs::initial(fields.take("initial_events"))?;
    fields.finish()?;

    let (id, summary, has_work) = (session.id, Summary::default(), !inputs.is_empty());
    check_budget(&app, &session, &summary.spend)?;
    let stored = StoredSession {
        status: summary.status_with(&inputs),
        updated_at: session.created_at,
        archived_at: None,
        revision: 0,
        length: 1,
        summary,
        session,
    };
    let shown = to_public(&stored);
    let writes = vec![Write::CreateSession(Box::new(stored.session)), Write::Enqueue { session: id, inputs }];
    let reply = commit.reply(writes, shown).await?;
    if has_work {
        app.unseen.sent(id, stored.length);
        app.runtime.wake(id);
    }
    Ok(reply)
}

/// An id, a reference to one version, or either with overrides.
async fn agent(app: &App, field: Field) -> Result<Agent> {
    if field.is_text() {
        return agents::resolve(app, &field.parse::<String>()?, None).await;
    }
    let mut fields = field.fields()?;
    let kind = fields.kind(&["agent", "agent_with_overrides"])?;
    let (id, version) = (fields.take("id").parse::<String>()?, fields.take("version").parse()?);
    let mut agent = agents::resolve(app, &id, version).await?;
    if kind == "agent_with_overrides" {
        definition::amend(app, &mut agent, &mut fields)?;
    }
    fields.finish().and(Ok(agent))
}

fn async_tools(fields: &mut Fields) -> Result<()> {
    match fields.kind(&["disabled", "enabled"])? {
        "enabled" => Err(fields.unsupported("type", "asynchronous tools")),
        _ => Ok(()),
    }
}
