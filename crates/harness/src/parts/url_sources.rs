//! Keeps `web_fetch` to URLs that the session was shown, so that a model cannot carry data out in one of its own.

use reinsman_protocol::{Agent, Builtin};
use serde::{Deserialize, Serialize};

use crate::{
    Ruling, Task,
    part::{At, Part, Proposal},
    state::Target,
};

const REFUSAL: &str = "url_not_allowed: this URL has not appeared in a source that the agent's `url_sources` \
                       allow. Give one exactly as it was shown to you.";

#[derive(Serialize, Deserialize)]
pub(super) struct UrlSources;

impl Part for UrlSources {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.url_sources().is_some()
    }

    fn before_tool(&self, at: At<'_>, call: &Proposal<'_>) -> Result<Vec<Ruling>, Task> {
        let sources =
            at.thread.agent.url_sources().filter(|_| call.offer.target == Target::Web(Builtin::WebFetch));
        let url = call.input.get("url").and_then(|url| url.as_str()).unwrap_or_default();
        let is_refused = sources.is_some_and(|sources| !at.state.urls.allow(url, sources));
        Ok(Vec::from_iter(is_refused.then(|| Ruling::Deny(REFUSAL.into()))))
    }
}
