//! What the harness itself puts in a prompt, word for word.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ToolSpec;

/// The head of a thread's requests. It stands until the next frame, whatever changes meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    /// The paragraphs of the system prompt.
    pub instructions: Vec<Briefing>,
    pub tools: Vec<ToolSpec>,
}

/// What a model is to know about one thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Briefing {
    /// Such as "The git state".
    pub topic: String,
    pub text: String,
}

/// A message that the harness adds to a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Telling {
    pub about: Subject,
    /// As the model is shown it.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Subject {
    /// How something stands. Without a `digest` of that, it no longer applies.
    Briefing { topic: String, digest: Option<String> },
    /// The same for a paragraph of the system prompt.
    Instruction { topic: String, digest: Option<String> },
    /// Tools that the frame lacks. Unless the provider `is_adding` them, the text describes them.
    Tools { tools: Vec<ToolSpec>, is_adding: bool },
    /// Said once, and part of the conversation like a message.
    Nudge { cause: Nudge },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Nudge {
    /// The last reply could not stand as it was.
    Correction,
    Repetition,
    Todos,
    ShellEnded,
    /// What one of the user's hooks has to say.
    Hook,
}
