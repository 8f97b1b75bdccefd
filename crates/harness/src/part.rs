//! The lifecycle points. Whatever the harness assumes a model needs help with is a [`Part`] hung on
//! them, so it can be switched off and measured, and is never a branch in the loop.

use reinsman_protocol::{Entry, Event, EventId, Failure, ModelFacts, Object, Policy, ToolOutput, ToolSpec};

use crate::{
    Task,
    decide::{Draft, Next, World},
    state::{OpenCall, Thread},
    toolbox::Toolbox,
};

/// Each thread has its own parts. A part's state is what it has observed, so it survives a crash.
#[allow(unused_variables)]
pub(crate) trait Part: Send + Sync {
    /// Folds one of the thread's entries.
    fn observe(&mut self, entry: &Entry) {}

    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        Vec::new()
    }

    /// Text for the system prompt. It must stay the same from step to step, or the cache goes cold.
    fn instructions(&self, at: At<'_>) -> Option<String> {
        None
    }

    /// Text that goes after the last cache point and is never stored.
    fn reminder(&self, at: At<'_>) -> Option<String> {
        None
    }

    /// What must happen before the next request; `None` lets it go.
    fn before_model(&self, at: At<'_>) -> Option<Next> {
        None
    }

    /// A remedy for a failed request; `None` leaves it to the retries.
    fn model_failed(&self, at: At<'_>, failure: &Failure) -> Option<Next> {
        None
    }

    fn before_tool(&self, at: At<'_>, call: &Proposal<'_>) -> Verdict {
        Verdict::Allow
    }

    /// Runs a call, if it is to one of this part's tools.
    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        None
    }

    /// May change a result before it is logged.
    fn after_tool(&self, call: &OpenCall, output: &mut ToolOutput) {}

    /// What must happen before the thread goes idle at the end of a turn.
    fn turn_end(&self, at: At<'_>) -> Option<Next> {
        None
    }
}

/// A call that the model has made and that is not in the log yet.
pub(crate) struct Proposal<'a> {
    pub id: EventId,
    /// The name by which the model knows the tool.
    pub name: &'a str,
    pub input: &'a Object,
    pub policy: Policy,
    /// The names of the reply's earlier calls that were not denied.
    pub earlier: &'a [&'a str],
}

pub(crate) enum Verdict {
    Allow,
    /// Allowed, with advice that goes with the result.
    Guide(String),
    /// A person must approve it, for this reason.
    Ask(String),
    /// No later part is asked.
    Deny(String),
    /// The verdict will be known once this has finished.
    Wait(Task),
}

/// One thread, and the world around it.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    pub world: World<'a>,
    pub thread: &'a Thread,
}

impl<'a> std::ops::Deref for At<'a> {
    type Target = World<'a>;

    fn deref(&self) -> &World<'a> {
        &self.world
    }
}

impl<'a> At<'a> {
    pub(crate) fn draft(self, event: Event) -> Draft {
        Draft { id: None, thread: self.thread.id, event }
    }

    pub(crate) fn log(self, events: impl IntoIterator<Item = Event>) -> Next {
        Next::Log(events.into_iter().map(|event| self.draft(event)).collect())
    }

    /// What the first part to answer at a lifecycle point says.
    pub(crate) fn ask_parts<T>(self, point: impl Fn(&dyn Part) -> Option<T>) -> Option<T> {
        self.thread.parts.iter().find_map(|part| point(&**part))
    }

    pub(crate) fn toolbox(self) -> &'a Toolbox {
        self.thread.toolbox.get_or_init(|| Toolbox::new(self))
    }

    pub(crate) fn model(self) -> &'a str {
        &self.thread.agent.model.id
    }

    pub(crate) fn facts(self) -> ModelFacts {
        self.host.facts(self.model())
    }
}
