//! Hands the turn to the next model when one cannot be reached.

use reinsman_protocol::{Agent, Event, Failure, Fault};
use serde::{Deserialize, Serialize};

use crate::{
    backoff,
    decide::Next,
    part::{At, Part},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Fallback;

impl Part for Fallback {
    fn is_on(&self, agent: &Agent) -> bool {
        !agent.harness.fallback_models.is_empty()
    }

    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        if backoff(at.config().retry, at.thread.retry.failures, failure, 0).is_some() {
            return None;
        }
        let models = &at.config().fallback_models;
        let tried =
            at.thread.stand_in.as_ref().and_then(|current| models.iter().rposition(|model| model == current));
        let model = models.get(tried.map_or(0, |index| index + 1))?.clone();
        let fault = Fault::from(failure).and(format_args!("going on with {model}"));
        Some(at.log([fault.into_warning(), Event::ModelSwitched { model }]))
    }
}
