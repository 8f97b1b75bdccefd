//! Takes out of the view what a provider has refused, so that one bad image cannot end a session.

use reinsman_protocol::{Agent, Edit, ErrorKind, Event, Failure, ModelErrorKind, RetryStatus, SessionError};
use serde::{Deserialize, Serialize};

use crate::{
    decide::Next,
    part::{At, Part},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Repair;

impl Part for Repair {
    fn is_on(&self, agent: &Agent) -> bool {
        !agent.harness.kind.is_guest()
    }

    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        let (edit, kind) = match failure.kind {
            ModelErrorKind::MediaRejected => (Edit::StripMedia, ErrorKind::MediaRejectedError),
            // A signature is good only for the account, and sometimes the history, that it was made with.
            ModelErrorKind::Rejected if failure.message.contains("signature") => {
                (Edit::StripThinking, ErrorKind::ModelRequestFailedError)
            }
            _ => return None,
        };
        let error =
            SessionError { kind, message: failure.message.clone(), retry_status: RetryStatus::Retrying };
        let helps = at.thread.view.is_changed_by(&edit);
        helps.then(|| at.log([Event::SessionError { error }, Event::ContextEdited { edit }]))
    }
}
