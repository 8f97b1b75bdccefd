#![allow(clippy::unwrap_used)]

mod config;
mod doors;
mod history;
#[cfg(feature = "server")]
mod openapi;
mod own_harness;
mod own_parts;
#[cfg(feature = "cli")]
mod quality;
mod sessions;
mod tools;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use reinsman::{
    Agent, Builder,
    extend::{Body, Call, Delta, Model, ModelError, Part, Prompt, Reply, ToolOutput, async_trait},
};
use serde_json::Value;
use tempfile::TempDir;

/// A directory to work in, and a scripted model that waits for ever once its replies run out.
#[derive(Clone)]
struct Rig {
    root: Arc<TempDir>,
    replies: Arc<Mutex<VecDeque<Part>>>,
    prompts: Arc<Mutex<Vec<Prompt>>>,
}

impl Rig {
    fn new(replies: impl IntoIterator<Item = Part>) -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("work")).unwrap();
        Self {
            root: root.into(),
            replies: Mutex::new(replies.into_iter().collect()).into(),
            prompts: Arc::default(),
        }
    }

    fn builder(&self) -> Builder {
        let builder = Agent::builder().own_model("scripted", 100_000, self.clone());
        builder.directory(self.root.path().join("work")).data_dir(self.root.path().join("data"))
    }

    fn last_prompt(&self) -> Prompt {
        self.prompts.lock().unwrap().last().unwrap().clone()
    }

    /// The results that the model was last shown, as (text, whether it is an error).
    fn results(&self) -> Vec<(String, bool)> {
        let text =
            |output: &ToolOutput| String::from_iter(output.content.iter().filter_map(|it| it.as_text()));
        let messages = self.last_prompt().messages;
        let results = messages.iter().flat_map(|message| match &message.body {
            Body::Results(results) => results.as_slice(),
            _ => &[],
        });
        results.map(|result| (text(&result.output), result.output.is_error)).collect()
    }
}

#[async_trait]
impl Model for Rig {
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply, ModelError> {
        if prompt.tools.is_empty() {
            return Ok(Reply::new(vec![say("- Side work.")]));
        }
        self.prompts.lock().unwrap().push(prompt.clone());
        let part = self.replies.lock().unwrap().pop_front();
        let Some(part) = part else {
            on_delta(Delta::Text { index: 0, text: "Let me" });
            return std::future::pending().await;
        };
        Ok(Reply::new(vec![part]))
    }
}

fn say(text: &str) -> Part {
    Part::Text(text.into())
}

fn call(tool: &str, input: Value) -> Part {
    Part::Call(Call::new("", tool, input.as_object().unwrap().clone()))
}
