//! Cheaper generators that are tried before the sprint's own.

use std::{fmt, str::FromStr};

use reinsman_protocol::{Agent, Effort, EffortConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Attempt, Sprint};
use crate::{Error, Result, RoleRunner};

/// A model and an effort. What it leaves out is the sprint's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tier {
    pub model: Option<String>,
    pub effort: Option<Effort>,
}

impl Tier {
    pub(super) fn of(agent: &Agent) -> Self {
        Self { model: Some(agent.model.id.clone()), effort: agent.model.effort.map(|effort| effort.level) }
    }

    fn over(&self, agent: &Agent) -> Agent {
        let mut agent = agent.clone();
        if let Some(model) = self.model.as_ref().filter(|model| **model != agent.model.id) {
            agent.model.id.clone_from(model);
            agent.model.serving = agent.model.serving.unhurried();
        }
        agent.model.effort = self.effort.map(|level| EffortConfig { level }).or(agent.model.effort);
        agent
    }
}

impl FromStr for Tier {
    type Err = std::convert::Infallible;

    /// `MODEL`, `EFFORT` or `MODEL@EFFORT`. A model's own name may have an `@`. Empty text leaves both out.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (start, end) = text.rsplit_once('@').unwrap_or(("", text));
        let effort: Option<Effort> = serde_json::from_value(json!(end)).ok();
        let model = if effort.is_some() { start } else { text };
        Ok(Self { model: (!model.is_empty()).then(|| model.into()), effort })
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effort = json!(self.effort);
        f.write_str(&Vec::from_iter(self.model.as_deref().into_iter().chain(effort.as_str())).join("@"))
    }
}

impl RoleRunner {
    /// The generators in the order in which they are tried, and `last` last. A tier that names nothing is the
    /// provider's small model, or else low effort.
    pub(super) fn generators(&self, tiers: &[Tier], last: &Agent) -> Result<Vec<Agent>> {
        let usual = match self.sessions.facts(&last.model.id).companion {
            small if small != last.model.id => Tier { model: Some(small), effort: None },
            _ => Tier { model: None, effort: Some(Effort::Low) },
        };
        // A list may spell out where it ends.
        let tiers = match tiers {
            [cheaper @ .., end] if !cheaper.is_empty() && Tier::of(&end.over(last)) == Tier::of(last) => {
                cheaper
            }
            _ => tiers,
        };
        let mut generators = Vec::new();
        for tier in tiers {
            let agent = if *tier == Tier::default() { &usual } else { tier }.over(last);
            if Tier::of(&agent) == Tier::of(last) {
                return Err(Error::Invalid(format!(
                    "--escalate: {} is where it ends; name a cheaper model or effort to start with",
                    Tier::of(last)
                )));
            }
            self.sessions.check(&agent).map_err(|why| Error::Invalid(format!("--escalate: {why}")))?;
            generators.push(agent);
        }
        generators.push(last.clone());
        Ok(generators)
    }
}

impl Sprint {
    /// How many iterations before this one have failed. An evaluator's silence is not the generator's failure.
    pub(super) fn failures_before(&self, iteration: u32) -> usize {
        let has_failed =
            |attempt: &Attempt| attempt.verdict.is_some() || attempt.checks.iter().any(|check| !check.passed);
        (1..iteration).filter(|earlier| self.round(*earlier).all(has_failed)).count()
    }
}
