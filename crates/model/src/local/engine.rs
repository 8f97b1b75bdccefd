//! What holds for any model that runs on the user's own hardware, under llama.cpp or Ollama.

use reinsman_protocol::{Finish, ModelErrorKind, Prompt, Reply};

use crate::{Model, OnDelta, Result};

/// Room for an agent's work, in an amount of memory that an ordinary machine has.
pub(crate) const USUAL_WINDOW: u64 = 32_768;

/// On a CPU, reading a prompt takes minutes and other requests queue behind it, all in silence.
const STALL_FACTOR: u32 = 12;

/// Asks a server whose window is known, and names that window where it is what ended the request.
pub(crate) async fn reply(
    server: &dyn Model,
    window: u64,
    prompt: &Prompt,
    on_delta: &mut OnDelta<'_>,
) -> Result<Reply> {
    let mut prompt = prompt.clone();
    prompt.stall = prompt.stall.map(|stall| stall.saturating_mul(STALL_FACTOR));
    let mut outcome = server.reply(&prompt, on_delta).await;
    match &mut outcome {
        // Both servers have one word for both limits, and stop as much as a token short of the window.
        Ok(reply) if reply.finish == Finish::MaxTokens && reply.usage.total_tokens() + 1 >= window => {
            reply.finish = Finish::WindowFull;
        }
        Err(error) if error.kind == (ModelErrorKind::TooLong { window: None }) => {
            error.kind = ModelErrorKind::TooLong { window: Some(window) };
            error.message += &format!(" (the window is {window} tokens; --context-tokens sets it)");
        }
        _ => {}
    }
    outcome
}
