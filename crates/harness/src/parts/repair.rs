//! Takes out of the view what a provider has refused, so that one bad image cannot end a session.

use reinsman_protocol::{Edit, ErrorKind, Event, Failure, Fault, ModelErrorKind};
use serde::{Deserialize, Serialize};

use crate::{
    decide::Next,
    part::{At, Part},
    prompt,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Repair;

impl Part for Repair {
    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        let (edit, kind) = match failure.kind {
            ModelErrorKind::MediaRejected => {
                let named = Edit::StripSomeMedia { ordinals: failure.refused_media.clone() };
                let edit = if at.thread.view.is_changed_by(&named) { named } else { Edit::StripMedia };
                (edit, ErrorKind::MediaRejectedError)
            }
            // A signature is good only for the account, and sometimes the history, that it was made with.
            ModelErrorKind::ReasoningRejected => (Edit::StripThinking, ErrorKind::ModelRequestFailedError),
            // The project's instructions and skills are told again, cut to the window that is known now.
            ModelErrorKind::TooLong { .. }
                if at.thread.has_outdated_opening && at.thread.told.weight() > at.own_window() =>
            {
                return Some(at.log([Event::PromptFramed(Box::new(prompt::frame(at)))]));
            }
            _ => return None,
        };
        let helps = at.thread.view.is_changed_by(&edit);
        helps.then(|| {
            at.log([Fault::from(failure).of_kind(kind).into_warning(), Event::ContextEdited { edit }])
        })
    }
}
