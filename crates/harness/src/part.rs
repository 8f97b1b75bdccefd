//! The lifecycle points. Whatever the harness assumes a model needs help with is a [`Part`] hung on
//! them, so it can be switched off and measured, and is never a branch in the loop.

pub(crate) use reinsman_protocol::Briefing;
use reinsman_protocol::{
    Agent, Entry, Event, EventId, Failure, HarnessConfig, ModelFacts, Object, Purpose, StopReason,
    ToolOutput, ToolSpec,
};
use serde::de::DeserializeOwned;

use crate::{
    Question, Ruling, Task,
    checkpoint::Saved,
    decide::{Draft, Next, World, finished},
    state::{OpenCall, Thread},
    toolbox::{Offer, Toolbox},
};

/// Each thread has its own parts. A part's state is what it has observed, so it survives a crash.
#[allow(unused_variables)]
pub(crate) trait Part: Saved + Send + Sync {
    fn is_on(&self, agent: &Agent) -> bool {
        true
    }

    /// Folds one of the thread's entries, even while the part is off.
    fn observe(&mut self, entry: &Entry) {}

    fn tools(&self, at: At<'_>) -> Vec<ToolSpec> {
        Vec::new()
    }

    /// Whether to keep a tool out of the prompt.
    fn hides(&self, at: At<'_>, name: &str, offer: &Offer) -> bool {
        false
    }

    /// A paragraph of the system prompt. A later change to it is added to the conversation.
    fn instructions(&self, at: At<'_>) -> Option<Briefing> {
        None
    }

    /// How things stand. The model is told of a topic when its text is new, has changed, or has left its view,
    /// and once no part has the topic any more, that it no longer applies.
    fn briefings(&self, at: At<'_>) -> Vec<Briefing> {
        Vec::new()
    }

    /// What the user should know of what the model is told, such as that a file was cut. A session says each once.
    fn warnings(&self, at: At<'_>) -> Vec<String> {
        Vec::new()
    }

    /// A reason not to make the next request at all.
    fn stops(&self, at: At<'_>) -> Option<StopReason> {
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

    /// Its rulings on a call, in order, or the task that they wait for. After a denial no later part is asked.
    fn before_tool(&self, at: At<'_>, call: &Proposal<'_>) -> Result<Vec<Ruling>, Task> {
        Ok(Vec::new())
    }

    /// What must happen before a reply's calls run.
    fn after_model(&self, at: At<'_>) -> Option<Next> {
        None
    }

    /// What must happen before the `ready` calls start or, with no call open, before the thread goes on. Calls that
    /// are running go on meanwhile.
    fn before_step(&self, at: At<'_>, ready: &[&OpenCall]) -> Option<Next> {
        None
    }

    /// Runs a call, if it is to one of this part's tools.
    fn run_tool(&self, at: At<'_>, call: &OpenCall) -> Option<Next> {
        None
    }

    /// May change a result before it is logged.
    fn after_tool(&self, at: At<'_>, call: &OpenCall, output: &mut ToolOutput) {}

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
    pub offer: &'a Offer,
    /// The names of the reply's earlier calls that were not denied.
    pub earlier: &'a [String],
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
        Draft::new(self.thread.id, event)
    }

    pub(crate) fn log(self, events: impl IntoIterator<Item = Event>) -> Next {
        Next::Log(events.into_iter().map(|event| self.draft(event)).collect())
    }

    /// What the first part to answer at a lifecycle point says.
    pub(crate) fn ask_parts<T>(self, point: impl Fn(&dyn Part) -> Option<T>) -> Option<T> {
        self.thread.parts().find_map(point)
    }

    pub(crate) fn toolbox(self) -> &'a Toolbox {
        self.thread.toolbox.get_or_init(|| Toolbox::new(self))
    }

    pub(crate) fn model(self) -> &'a str {
        self.thread.stand_in.as_deref().unwrap_or(&self.thread.agent.model.id)
    }

    pub(crate) fn config(self) -> &'a HarnessConfig {
        &self.thread.agent.harness
    }

    pub(crate) fn companion(self) -> String {
        self.config().companion_model.clone().unwrap_or_else(|| self.facts().companion)
    }

    /// The task of putting a question to the companion model.
    pub(crate) fn aside(self, purpose: Purpose, instructions: impl Into<String>, text: String) -> Task {
        let question = Question { purpose, model: self.companion(), instructions: instructions.into(), text };
        Task::Aside { thread: self.thread.id, question: Box::new(question) }
    }

    /// Gives one of the harness's own calls its result, after `events`.
    pub(crate) fn answer(
        self,
        call: &OpenCall,
        events: impl IntoIterator<Item = Event>,
        output: ToolOutput,
    ) -> Next {
        self.log(events.into_iter().chain([call.result(finished(self, call, output))]))
    }

    /// Runs one of the harness's own calls, if its input is a `T` and `run` has no complaint.
    pub(crate) fn with_input<T: DeserializeOwned>(
        self,
        call: &OpenCall,
        run: impl FnOnce(T) -> Result<Next, String>,
    ) -> Next {
        let input = serde_path_to_error::deserialize(&call.tool.input).map_err(|error| error.to_string());
        input
            .and_then(run)
            .unwrap_or_else(|why| self.answer(call, [], ToolOutput::error(format!("harness: {why}"))))
    }

    /// The window that instructions and skills must fit. A fallback's does not count, since that would change them.
    pub(crate) fn own_window(self) -> u64 {
        let configured = self.config().context.window_tokens.map(u64::from);
        let believed =
            configured.unwrap_or_else(|| self.host.facts(&self.thread.agent.model.id).window_tokens);
        believed.min(self.thread.named_window.unwrap_or(u64::MAX))
    }

    pub(crate) fn facts(self) -> ModelFacts {
        self.host.facts(self.model())
    }
}
