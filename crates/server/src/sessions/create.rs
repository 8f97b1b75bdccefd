//! A new session: a snapshot of its agent, and any first events, stored together or not at all.

use std::num::NonZeroU32;

use reinsman_protocol::{
    Agent, Budget, Event, Input, MAX_EXTRA_ENVIRONMENTS, Place, Session, Summary, VaultId,
};
use reinsman_request::{List, MetadataPatch, Text, TextOr, Unread, requests, unsupported};
use reinsman_resources::environments::Environment;
use reinsman_runtime::Sessions;
use reinsman_store::{StoredSession, Write};

use super::{
    BudgetParams, SessionReply, check_budget, check_team,
    extras::{self, ExtraEnvironmentParams},
};
use crate::{
    App,
    agents::{self, definition::AgentOverrides},
    documents::Stored,
    environments,
    events::{
        self,
        inputs::{InitialEvent, MAX_INITIAL},
    },
    http::{Commit, Error, Result},
    resources::{MAX_RESOURCES, ResourceParams, ResourceWrites},
    values::optional_text,
    work,
};

/// The proxy reads each of them for each request.
pub(crate) type VaultIds = List<String, 0, 50>;

requests! {
    pub(super) struct SessionParams {
        environment_id: String,
        agent: TextOr<String, SessionAgentParams>,
        title: Option<Text<0, 2048>>,
        budget: Option<BudgetParams>,
        metadata: MetadataPatch,
        extra_environments: Option<List<ExtraEnvironmentParams, 0, MAX_EXTRA_ENVIRONMENTS>>,
        vault_ids: Option<VaultIds>,
        resources: Option<List<ResourceParams, 0, MAX_RESOURCES>>,
        _async_tools: Option<AsyncToolsParams>,
        initial_events: Option<List<InitialEvent, 0, MAX_INITIAL>>,
    }

    enum SessionAgentParams {
        Agent { id: String, version: Option<NonZeroU32> },
        AgentWithOverrides { id: String, version: Option<NonZeroU32>, rest: Box<AgentOverrides> },
    }

    pub(crate) enum AsyncToolsParams { Disabled {}, Enabled(AsyncTools) }
}

unsupported!(pub(crate) AsyncTools, "asynchronous tools");

/// A session that has passed every check, and exists once `writes` are committed.
pub(crate) struct PreparedSession {
    pub(crate) session: Session,
    pub(crate) writes: Vec<Write>,
    reply: SessionReply,
}

pub(super) async fn create(app: App, commit: Commit, body: Unread<SessionParams>) -> Result<SessionReply> {
    let params = body.read()?;
    let inputs = events::inputs::initial(params.initial_events.unwrap_or_default().map(Event::from))?;
    let agent = match params.agent {
        TextOr::Text(id) => agents::resolve(&app, &id, None, None).await?,
        TextOr::Object(SessionAgentParams::Agent { id, version }) => {
            agents::resolve(&app, &id, version, None).await?
        }
        TextOr::Object(SessionAgentParams::AgentWithOverrides { id, version, rest }) => {
            agents::resolve(&app, &id, version, Some(rest)).await?
        }
    };
    let mut session = define(&app, agent, &params.environment_id).await?;
    session.title = optional_text(params.title);
    session.budget = params.budget.map(Budget::from);
    params.metadata.apply(&mut session.metadata)?;
    extras::add(&app, &mut session, params.extra_environments.unwrap_or_default().0).await?;
    session.vault_ids = usable_vaults(&app, &params.vault_ids.unwrap_or_default().0).await?;
    let mut pending = ResourceWrites::default();
    let created = async {
        let prepared =
            prepare(&app, session, params.resources.unwrap_or_default().0, inputs, &mut pending).await?;
        commit.reply(prepared.writes, prepared.reply).await
    };
    let reply = created.await;
    app.services.blobs.or_discard(pending.blobs, reply).await
}

/// Gives a session its resources and first inputs.
pub(crate) async fn prepare(
    app: &App,
    mut session: Session,
    resources: Vec<ResourceParams>,
    mut inputs: Vec<Input>,
    pending: &mut ResourceWrites,
) -> Result<PreparedSession> {
    for (index, resource) in resources.into_iter().enumerate() {
        pending.add(app, &mut session, resource, &format!("resources[{index}]")).await?;
    }
    work::check_session(&session)?;
    work::check_inputs(&session, &inputs, None)?;
    events::attach_files(app, &mut inputs).await?;

    let summary = Summary::default();
    check_budget(app, &session, &summary.spend)?;
    let stored = StoredSession {
        tenant: Default::default(),
        status: summary.status_with(&inputs),
        updated_at: session.created_at,
        archived_at: None,
        headline: Default::default(),
        revision: 0,
        length: 1,
        summary,
        session,
    };
    let reply = SessionReply::with_queue(&stored, &inputs);
    let mut writes = Sessions::creation(&stored.session, inputs);
    writes.append(&mut pending.writes);
    writes.extend(work::ensure_work_item(app, &stored.session).await?);
    Ok(PreparedSession { session: stored.session, writes, reply })
}

/// A new session of an agent in an environment, if it could work there.
pub(crate) async fn define(app: &App, agent: Agent, environment_id: &str) -> Result<Session> {
    let environment = Stored::<Environment>::find_live(app, environment_id).await?;
    agent
        .with_team()
        .try_for_each(|agent| environments::check_reach(&environment.document, &agent.mcp_servers))?;
    check_team(&agent)?;
    let place = environment_id.parse().map_err(|error| Error::invalid("environment_id", error))?;
    let self_hosted = environment.document.self_hosted;
    let session = Session { self_hosted, ..Session::new(agent, Place::Environment(place)) };
    work::check_session(&session)?;
    Ok(session)
}

pub(crate) async fn usable_vaults(app: &App, given: &[String]) -> Result<Vec<VaultId>> {
    let mut ids = Vec::new();
    for text in given {
        let id = text
            .parse()
            .map_err(|_| Error::not_found("vault", format_args!("at vault_ids[{}]", ids.len())))?;
        app.vault.check_usable(id).await?;
        ids.push(id);
    }
    Ok(ids)
}
