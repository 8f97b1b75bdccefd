//! A new session: a snapshot of its agent, and any first events, stored together or not at all.

use axum::extract::State;
use reinsman_protocol::{Agent, DeploymentId, Place, Session, Summary, VaultId};
use reinsman_runtime::Sessions;
use reinsman_store::{StoredSession, Write};
use serde_json::Value;

use super::{budget, check_budget, check_team, title, with_queue};
use crate::{
    App, agents,
    documents::Stored,
    environments::Environment,
    events,
    http::{Commit, Error, Field, Fields, Reply, Result},
    resources::Draft,
    work,
};

/// The proxy reads each of them for each request.
const MAX_VAULTS: usize = 50;

/// A session that has passed every check, and exists once `writes` are committed.
pub(crate) struct Plan {
    pub(crate) stored: StoredSession,
    pub(crate) writes: Vec<Write>,
    shown: Value,
}

pub(super) async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let mut resources = Draft::default();
    let created = async {
        let Plan { writes, shown, .. } = plan(&app, body, None, &mut resources).await?;
        commit.reply(writes, shown).await
    };
    let reply = created.await;
    app.services.blobs.or_discard(resources.blobs, reply).await
}

pub(crate) async fn plan(
    app: &App,
    body: Field,
    deployment: Option<DeploymentId>,
    resources: &mut Draft,
) -> Result<Plan> {
    let mut fields = body.fields()?;
    let environment_id: String = fields.take("environment_id").parse()?;
    let agent = agent(app, fields.take("agent")).await?;
    let mut session = define(app, agent, &environment_id).await?;
    session.deployment = deployment;
    session.title = title(fields.take("title"))?;
    session.budget = budget(fields.take("budget"))?;
    fields.take("metadata").patch(&mut session.metadata)?;
    super::extras::add(app, &mut session, fields.take("extra_environments")).await?;
    session.vault_ids = vaults(app, fields.take("vault_ids")).await?;
    resources.add_all(app, &mut session, fields.take("resources")).await?;
    fields.take("async_tools").optional(|it| it.object(async_tools))?;
    let mut inputs = events::inputs::initial(fields.take("initial_events"), deployment.is_some())?;
    fields.finish()?;
    work::check_session(&session)?;
    work::check_inputs(&session, &inputs, None)?;
    events::attach_files(app, &mut inputs).await?;

    let summary = Summary::default();
    check_budget(app, &session, &summary.spend)?;
    let stored = StoredSession {
        workspace: Default::default(),
        status: summary.status_with(&inputs),
        updated_at: session.created_at,
        archived_at: None,
        revision: 0,
        length: 1,
        summary,
        session,
    };
    let shown = with_queue(&stored, &inputs);
    let mut writes = Sessions::creation(&stored.session, inputs);
    writes.append(&mut resources.writes);
    writes.extend(work::summon(app, &stored.session).await?);
    Ok(Plan { stored, writes, shown })
}

/// A new session of an agent in an environment, if it could work there.
pub(crate) async fn define(app: &App, agent: Agent, environment_id: &str) -> Result<Session> {
    let environment = Stored::<Environment>::find_live(app, environment_id).await?;
    agent.with_team().try_for_each(|agent| environment.document.check_reach(&agent.mcp_servers))?;
    check_team(&agent)?;
    let place = environment_id.parse().map_err(|error| Error::invalid("environment_id", error))?;
    let self_hosted = environment.document.self_hosted;
    let session = Session { self_hosted, ..Session::new(agent, Place::Environment(place)) };
    work::check_session(&session)?;
    Ok(session)
}

/// An id, a reference to one version, or either with overrides.
async fn agent(app: &App, field: Field) -> Result<Agent> {
    if field.is_text() {
        return agents::resolve(app, &field.parse::<String>()?, None, None).await;
    }
    let mut fields = field.fields()?;
    let kind = fields.kind(&["agent", "agent_with_overrides"])?;
    let (id, version) = (fields.take("id").parse::<String>()?, fields.take("version").parse()?);
    let overrides = (kind == "agent_with_overrides").then_some(&mut fields);
    let agent = agents::resolve(app, &id, version, overrides).await?;
    fields.finish().and(Ok(agent))
}

async fn vaults(app: &App, field: Field) -> Result<Vec<VaultId>> {
    let mut ids = Vec::new();
    for text in field.list(0..=MAX_VAULTS, Field::parse::<String>)? {
        let id = text
            .parse()
            .map_err(|_| Error::not_found("vault", format_args!("at vault_ids[{}]", ids.len())))?;
        app.vault().check_usable(id).await?;
        ids.push(id);
    }
    Ok(ids)
}

fn async_tools(fields: &mut Fields) -> Result<()> {
    match fields.kind(&["disabled", "enabled"])? {
        "enabled" => Err(fields.unsupported("type", "asynchronous tools")),
        _ => Ok(()),
    }
}
