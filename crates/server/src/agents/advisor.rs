//! The advisor in an agent's `multiagent`. A session has it as its `harness.advisor`.

use reinsman_protocol::Agent;
use reinsman_request::{Text, requests};

use crate::{
    App,
    http::{Error, Result},
    tenants,
};

requests! {
    pub(super) enum AdvisorParams { Enabled(AdvisorModel), Disabled {} }

    pub(super) struct AdvisorModel { pub(super) model: Text<1, 1024> }
}

impl AdvisorParams {
    pub(super) fn into_model(self) -> Option<String> {
        match self {
            Self::Enabled(advisor) => Some(advisor.model.0),
            Self::Disabled {} => None,
        }
    }
}

/// Refuses a model that `agent` could not consult.
pub(super) async fn check(app: &App, agent: &Agent, model: &str) -> Result<()> {
    if agent.harness.advisor.as_ref().is_some_and(|other| other != model) {
        return Err(Error::invalid("multiagent", "its advisor is not the one in `harness.advisor`"));
    }
    let mut advised = agent.clone();
    advised.harness.advisor = Some(model.into());
    let refusal = |problem| Error::invalid("multiagent", format_args!("its advisor: {problem}"));
    app.sessions.check(&advised).map_err(|invalid| refusal(invalid.problem))?;
    tenants::check_models(app, &advised).await
}
