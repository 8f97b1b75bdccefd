//! What the harness asks of the process that runs it. No answer may involve I/O.

use reinsman_protocol::{Edit, ModelError, ModelFacts, Object, Place, Session};

pub trait Host: Send + Sync {
    /// Whether `model` names a model that could be reached, and if not, why.
    fn check_model(&self, model: &str) -> Result<(), ModelError>;

    fn facts(&self, model: &str) -> ModelFacts;

    /// Whether `web_search` has a search engine behind it for this model.
    fn can_search(&self, model: &str, place: &Place) -> bool;

    /// Whether `web_fetch` is worth offering.
    fn can_fetch(&self, _session: &Session) -> bool {
        true
    }

    /// The session's working directory, as its sandbox sees it.
    fn workdir(&self, session: &Session) -> String;

    /// Whether its sandboxes have mounts, such as the one for outputs.
    fn can_mount(&self) -> bool {
        true
    }

    /// Whether another machine may take over at any moment, with only the snapshots that are logged.
    fn is_clustered(&self) -> bool {
        false
    }

    /// Whether the host has a harness of its own, for `kind: own`.
    fn has_own_harness(&self) -> bool {
        false
    }

    /// Whether the host can run a model's JavaScript.
    fn has_script_engine(&self) -> bool {
        true
    }

    /// The rulings of the host's own interventions on a call, asked after the agent's.
    fn intervene(&self, _tool: &str, _input: &Object) -> Vec<Ruling> {
        Vec::new()
    }

    /// The host's own way to shrink a view that has outgrown its window. With `None`, or an edit that frees
    /// nothing, the agent's strategy is used.
    fn shrink(&self, _view: &ContextView<'_>) -> Option<Edit> {
        None
    }
}

/// What an intervention says of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ruling {
    Allow,
    /// Allow it, and give the model this advice with the result.
    Guide(String),
    /// A person must approve it, for this reason.
    Ask(String),
    Deny(String),
}

/// A conversation that no longer fits.
#[derive(Debug)]
#[non_exhaustive]
pub struct ContextView<'a> {
    pub messages: Vec<ViewMessage<'a>>,
    /// The bytes that the messages may weigh together.
    pub room: u64,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct ViewMessage<'a> {
    /// Where in the log it begins.
    pub position: u64,
    pub body: &'a reinsman_protocol::Body,
    /// Roughly its bytes in a request.
    pub weight: u64,
}
