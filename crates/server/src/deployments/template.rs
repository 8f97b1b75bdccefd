//! The part of a deployment that is the body of a request for a session.

use std::collections::BTreeMap;

use reinsman_protocol::DeploymentId;
use reinsman_store::Write;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    App,
    http::{Error, Field, Fields, Result},
    resources::Draft,
    sessions::{self, Plan},
};

const MAX_RESOURCES: usize = 500;
const TOKEN: &str = "authorization_token";

/// Kept as the client sent it, and judged by the code that makes sessions, so the two cannot disagree.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Template {
    /// A reference to one version.
    pub(super) agent: Value,
    pub(super) environment_id: Value,
    pub(super) initial_events: Value,
    /// Without their tokens.
    pub(super) resources: Vec<Value>,
    pub(super) vault_ids: Vec<String>,
    budget: Value,
    async_tools: Value,
}

/// The tokens of repositories, by their place among the resources. The vault keeps them.
type Tokens = BTreeMap<usize, Value>;

impl Default for Template {
    fn default() -> Self {
        let (agent, environment_id, initial_events, resources, vault_ids, budget) = Default::default();
        let async_tools = json!({ "type": "disabled" });
        Self { agent, environment_id, initial_events, resources, vault_ids, budget, async_tools }
    }
}

impl Template {
    /// Takes the last of `fields`, and refuses a change after which no session could be made.
    /// Returns the write for its tokens, if they change.
    pub(super) async fn amend(
        &mut self,
        app: &App,
        id: DeploymentId,
        mut fields: Fields,
    ) -> Result<Option<Write>> {
        let (before, mut given) = (self.clone(), None);
        fields.take("agent").update(&mut self.agent, agent)?;
        fields.take("environment_id").update(&mut self.environment_id, Field::parse)?;
        fields.take("initial_events").update(&mut self.initial_events, Field::parse)?;
        fields.take("vault_ids").update(&mut self.vault_ids, |it| it.list(0..=usize::MAX, Field::parse))?;
        fields.take("budget").update(&mut self.budget, Field::parse)?;
        fields.take("async_tools").update(&mut self.async_tools, |it| it.clone().fields().and(it.parse()))?;
        fields
            .take("resources")
            .update(&mut given, |it| it.list(0..=MAX_RESOURCES, Field::parse).map(Some))?;
        fields.finish()?;
        if self.initial_events.as_array().is_none_or(Vec::is_empty) {
            return Err(Error::invalid("initial_events", "must be an array of at least one event"));
        }
        let tokens = given.map(|resources| self.take_resources(resources));
        // A deployment whose environment is gone can still be renamed.
        if *self == before && tokens.is_none() {
            return Ok(None);
        }

        let mut draft = Draft::default();
        let tried = self.plan_with(app, id, tokens.clone().unwrap_or_default(), &mut draft).await;
        app.services.blobs.or_discard(draft.blobs, Err::<(), ()>(())).await.ok();
        let agent = tried?.stored.session.agent;
        self.agent = json!({ "type": "agent", "id": agent.id, "version": agent.version });
        Ok(match tokens {
            None => None,
            Some(tokens) if tokens.is_empty() => app.vault().forget_secret(&id.to_string()).await?,
            Some(tokens) => Some(app.vault().keep_secret(&id.to_string(), &tokens).await?),
        })
    }

    pub(super) async fn plan(&self, app: &App, id: DeploymentId, draft: &mut Draft) -> Result<Plan> {
        let tokens = app.vault().kept_secret(&id.to_string()).await?;
        self.plan_with(app, id, tokens.unwrap_or_default(), draft).await
    }

    async fn plan_with(
        &self,
        app: &App,
        id: DeploymentId,
        tokens: Tokens,
        draft: &mut Draft,
    ) -> Result<Plan> {
        let mut body = json!(self);
        for (index, token) in tokens {
            if let Some(Value::Object(resource)) = body["resources"].get_mut(index) {
                resource.insert(TOKEN.into(), token);
            }
        }
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null());
        }
        sessions::plan(app, Field::body(body), Some(id), draft).await
    }

    fn take_resources(&mut self, resources: Vec<Value>) -> Tokens {
        self.resources = resources;
        let resources = self.resources.iter_mut().enumerate();
        resources.filter_map(|(index, it)| Some((index, it.as_object_mut()?.shift_remove(TOKEN)?))).collect()
    }
}

/// A deployment names a stored agent as it is, with no overrides.
fn agent(field: Field) -> Result<Value> {
    if !field.is_text() {
        field.clone().fields()?.kind(&["agent"])?;
    }
    field.parse()
}
