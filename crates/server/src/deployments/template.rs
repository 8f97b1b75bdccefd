//! The part of a deployment from which its sessions are made. It is judged by the code that makes sessions, so the
//! two cannot disagree.

use std::{collections::BTreeMap, num::NonZeroU32};

use reinsman_protocol::{Budget, DeploymentId, Event, Switch};
use reinsman_request::{Invalid, List, Omittable, TextOr, Unread, requests};
use reinsman_store::Write;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    App,
    agents::{self, AgentReference},
    events::inputs::{self, DeploymentEvent, MAX_INITIAL},
    http::Result,
    resources::{ResourceParams, ResourceWrites},
    sessions::{
        BudgetParams,
        create::{self, AsyncToolsParams, PreparedSession, VaultIds},
    },
};

pub(super) type DeployedAgent = TextOr<String, DeployedAgentParams>;
pub(super) type InitialEvents = Unread<List<DeploymentEvent, 1, MAX_INITIAL>>;

requests! {
    /// A deployment names a stored agent as it is, with no overrides.
    pub(super) enum DeployedAgentParams { Agent { id: String, version: Option<NonZeroU32> } }

    pub(super) struct TemplateSettings {
        resources: Omittable<Option<List<Unread<ResourceParams>, 0, 500>>>,
        vault_ids: Omittable<Option<VaultIds>>,
        budget: Omittable<Option<BudgetParams>>,
        _async_tools: Omittable<AsyncToolsParams>,
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Template {
    pub(super) agent: AgentReference,
    pub(super) environment_id: String,
    /// As they were given.
    pub(super) initial_events: InitialEvents,
    /// As they were given, without their tokens.
    pub(super) resources: Vec<Unread<ResourceParams>>,
    pub(super) vault_ids: Vec<String>,
    budget: Option<Budget>,
    async_tools: Switch,
}

/// The tokens of repositories, by their place among the resources. The vault keeps them.
type Tokens = BTreeMap<usize, Option<String>>;

pub(super) fn agent_reference(agent: DeployedAgent) -> AgentReference {
    match agent {
        TextOr::Text(id) => AgentReference { id, version: None },
        TextOr::Object(DeployedAgentParams::Agent { id, version }) => AgentReference { id, version },
    }
}

impl Template {
    /// If the resources are replaced, returns their tokens.
    pub(super) fn apply(&mut self, settings: TemplateSettings) -> Result<Option<Tokens>, Invalid> {
        settings.vault_ids.update(&mut self.vault_ids, |ids| ids.unwrap_or_default().0);
        settings.budget.update(&mut self.budget, |budget| budget.map(Budget::from));
        let Some(resources) = settings.resources.0 else { return Ok(None) };
        self.resources = resources.unwrap_or_default().0;
        let mut tokens = Tokens::new();
        for (index, resource) in self.read_resources()?.into_iter().enumerate() {
            if let ResourceParams::GithubRepository(repository) = resource
                && let Some(fields) = self.resources[index].json.as_object_mut()
                && fields.shift_remove("authorization_token").is_some()
            {
                tokens.insert(index, repository.authorization_token);
            }
        }
        Ok(Some(tokens))
    }

    /// Refuses a template from which no session could be made, and gives its agent a version. Returns the write for
    /// the new `tokens`.
    pub(super) async fn check_and_pin(
        &mut self,
        app: &App,
        id: DeploymentId,
        tokens: Option<Tokens>,
    ) -> Result<Option<Write>> {
        let mut pending = ResourceWrites::default();
        let tried = self.prepare_with(app, id, tokens.clone().unwrap_or_default(), &mut pending).await;
        app.services.blobs.or_discard(pending.blobs, Err::<(), ()>(())).await.ok();
        let agent = tried?.session.agent;
        self.agent = AgentReference { id: agent.id.to_string(), version: NonZeroU32::new(agent.version) };
        Ok(match tokens {
            None => None,
            Some(tokens) if tokens.is_empty() => app.vault.forget_secret(&id.to_string()).await?,
            Some(tokens) => Some(app.vault.keep_secret(&id.to_string(), &tokens).await?),
        })
    }

    pub(super) async fn prepare(
        &self,
        app: &App,
        id: DeploymentId,
        pending: &mut ResourceWrites,
    ) -> Result<PreparedSession> {
        let tokens = app.vault.kept_secret(&id.to_string()).await?;
        self.prepare_with(app, id, tokens.unwrap_or_default(), pending).await
    }

    async fn prepare_with(
        &self,
        app: &App,
        id: DeploymentId,
        tokens: Tokens,
        pending: &mut ResourceWrites,
    ) -> Result<PreparedSession> {
        let events = self.initial_events.read().map_err(|invalid| invalid.within("initial_events"))?;
        let inputs = inputs::initial(events.map(Event::from))?;
        let mut resources = self.read_resources()?;
        for (index, token) in tokens {
            if let Some(ResourceParams::GithubRepository(repository)) = resources.get_mut(index) {
                repository.authorization_token = token;
            }
        }
        let agent = agents::resolve(app, &self.agent.id, self.agent.version, None).await?;
        let mut session = create::define(app, agent, &self.environment_id).await?;
        session.deployment = Some(id);
        session.budget = self.budget;
        session.vault_ids = create::usable_vaults(app, &self.vault_ids).await?;
        create::prepare(app, session, resources, inputs, pending).await
    }

    pub(super) fn read_resources(&self) -> Result<Vec<ResourceParams>, Invalid> {
        let read = |(index, resource): (usize, &Unread<_>)| {
            resource.read().map_err(|invalid| invalid.within(&format!("resources[{index}]")))
        };
        self.resources.iter().enumerate().map(read).collect()
    }
}
