//! A harness that a Rust program brings. It runs in this process, and its calls in the sandbox.

use std::sync::Arc;

use async_trait::async_trait;
use reinsman_harness::{Opening, OutsideMessage, Runner};
use reinsman_protocol::{
    Block, Call, EventId, ModelError, Object, Prompt, Reply, ReplyPart, ToolOutput, ToolSpec,
};

use super::{Channel, Unfinished};

/// A loop of your own. The log, the sandbox, policy, approvals and budgets stay ours.
#[async_trait]
pub trait OwnHarness: Send + Sync {
    /// Answers a message. The future is dropped at an interrupt or a limit, and called anew after a crash.
    async fn turn(&self, turn: &HarnessTurn) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// One turn of a [`OwnHarness`]. Each `async` method returns once its effect is on disk.
pub struct HarnessTurn {
    line: Channel,
    opening: Opening,
}

pub(super) async fn turn(
    harness: Option<Arc<dyn OwnHarness>>,
    line: Channel,
    opening: Opening,
) -> Result<(), Unfinished> {
    let harness =
        harness.ok_or_else(|| Unfinished::Failed("this process has no harness of its own".into()))?;
    harness.turn(&HarnessTurn { line, opening }).await.map_err(|error| Unfinished::Failed(error.to_string()))
}

impl HarnessTurn {
    /// The user's message, with a record of any turn that was cut short since the last whole one.
    pub fn message(&self) -> &[Block] {
        &self.opening.message
    }

    /// The conversation until then as text, shortened to 200 kB.
    pub fn earlier(&self) -> Option<&str> {
        self.opening.earlier.as_deref()
    }

    /// All that was [saved](Self::save) before this turn began.
    pub fn saved(&self) -> &str {
        &self.opening.saved
    }

    /// The agent's instructions.
    pub fn instructions(&self) -> &str {
        &self.opening.instructions
    }

    /// What [`call`](Self::call) can run.
    pub fn tools(&self) -> Arc<[ToolSpec]> {
        self.opening.tools.clone()
    }

    /// Asks the session's model, with its retries and limits. Only the cost is logged. An error is one that
    /// only another prompt can mend.
    pub async fn ask(&self, prompt: Prompt) -> Result<Reply, ModelError> {
        self.line.tell(OutsideMessage::Request(prompt)).await.reply
    }

    /// Has a call judged, approved and run. A denial is an error result.
    pub async fn call(&self, tool: &str, input: Object) -> ToolOutput {
        let call = Call::new(EventId::random().to_string(), tool, input);
        let result =
            self.line.tell(OutsideMessage::Call(call, Runner::Host)).await.closed.into_values().next();
        result.unwrap_or_else(|| ToolOutput::error("harness: the turn is over."))
    }

    /// Tells the user. The last thing said is the turn's answer.
    pub async fn say(&self, text: impl Into<String>) {
        self.line.tell(OutsideMessage::Said(ReplyPart::Text(text.into()))).await;
    }

    /// Adds to what later turns find in [`saved`](Self::saved). A rewind takes it back.
    pub async fn save(&self, text: impl Into<String>) {
        self.line.tell(OutsideMessage::Save(text.into())).await;
    }
}
