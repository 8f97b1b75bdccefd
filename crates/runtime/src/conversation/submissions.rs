//! A model's attempts to give a structured result, by calling a custom tool.

use reinsman_protocol::{
    Block, CustomTool, Entry, Event, EventId, Object, OwnMessage, Permission, StopReason, ToolOutput,
};

use super::Turn;

/// How often a model may submit something invalid, or end its turn with nothing.
const CHANCES: usize = 3;

/// Says, for the model, what is wrong with a submission.
type Check = Box<dyn Fn(&Object) -> Result<(), String> + Send + Sync>;

pub struct Submissions {
    pub(super) tool: String,
    check: Check,
    accepted: Option<Object>,
    /// The events that have cost a chance, each with what was wrong.
    faults: Vec<(EventId, String)>,
}

impl Submissions {
    /// The tool that the agent needs for this.
    pub fn tool(name: &str, input_schema: Object) -> CustomTool {
        let description = "Gives your result and ends your work. You must finish by calling this.";
        CustomTool {
            name: name.into(),
            description: description.into(),
            input_schema,
            permission_policy: None,
        }
    }

    pub fn new(tool: &str, check: impl Fn(&Object) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { tool: tool.into(), check: Box::new(check), accepted: None, faults: Vec::new() }
    }

    /// The first valid submission, or the last fault once no chance is left. `None` until then.
    pub fn result(&self) -> Option<Result<&Object, &str>> {
        let fault = self.faults.last().filter(|_| self.faults.len() >= CHANCES);
        self.accepted.as_ref().map(Ok).or(fault.map(|(_, fault)| Err(fault.as_str())))
    }

    /// The message for a model that has ended its turn with no result.
    pub fn reminder(&self) -> Event {
        let content = vec![Block::text(format!("Finish by calling {}.", self.tool))];
        Event::UserMessage { content, raw: Some(OwnMessage::Reminder) }
    }

    pub(super) fn acceptance() -> ToolOutput {
        ToolOutput::text("Accepted.")
    }

    pub(super) fn is_settled(&self) -> bool {
        self.result().is_some()
    }

    /// They are counted from the log, so a client that comes after a crash goes on with the same count.
    pub(super) fn read(&mut self, entry: &Entry, turn: &Turn) {
        match &entry.event {
            Event::UserMessage { raw: None, .. } => {
                self.accepted = None;
                self.faults.clear();
            }
            Event::AgentCustomToolUse(call)
                if call.name == self.tool && call.evaluated_permission != Permission::Deny =>
            {
                self.consider(entry.id, &call.input);
            }
            Event::SessionIdle(idle)
                if matches!(idle.stop_reason, StopReason::EndTurn | StopReason::Refusal)
                    && turn.has_begun
                    && !turn.is_interrupted =>
            {
                self.faults.push((entry.id, format!("it did not call {}", self.tool)));
            }
            _ => {}
        }
    }

    /// The result of a call to the tool. A call counts once, however often it is considered.
    pub(super) fn consider(&mut self, call: EventId, input: &Object) -> ToolOutput {
        match (self.check)(input) {
            Ok(()) => {
                self.accepted.get_or_insert_with(|| input.clone());
                Self::acceptance()
            }
            Err(fault) => {
                let output = ToolOutput::error(format!("Correct this and submit again: {fault}"));
                if self.faults.iter().all(|(earlier, _)| *earlier != call) {
                    self.faults.push((call, fault));
                }
                output
            }
        }
    }
}
