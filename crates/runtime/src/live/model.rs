//! Asking models: for a step of the conversation, or for side work.

use std::time::Duration;

use reinsman_harness::{Host, Question, backoff};
use reinsman_protocol::{
    Aside, Block, Body, Cost, Delta, Message, ModelError, ModelErrorKind, Prompt, Reply, Retry, Session,
    Usage,
};

use super::Live;
use crate::Effects;

impl Live {
    pub(super) async fn reply(
        &self,
        model: &str,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply, ModelError> {
        // The aliases may have changed since the agent was checked.
        if prompt.serving.inference_geo.is_some() && !self.facts(model).has_regions {
            let why = format!("{model} cannot be kept to the region in `model.inference_geo`");
            return Err(ModelError::new(ModelErrorKind::Rejected, why));
        }
        let model = match self.owner.models.get(model) {
            Some((model, _)) => model.clone(),
            None => Box::pin(self.services.models.get(model)).await?,
        };
        model.reply(prompt, on_delta).await
    }

    pub(super) async fn answer(&self, session: &Session, question: Question, retry: Retry) -> Aside {
        let Question { purpose, model, instructions, text } = question;
        let (answer, usage, cost) =
            self.consult(session, &model, &instructions, vec![Block::text(text)], retry).await;
        Aside { purpose, model, answer, usage, cost }
    }

    /// One question and its answer. Its retries are not logged: after a crash it simply starts again.
    pub(super) async fn consult(
        &self,
        session: &Session,
        model: &str,
        instructions: &str,
        question: Vec<Block>,
        retry: Retry,
    ) -> (Result<String, String>, Usage, Cost) {
        /// The conversation waits meanwhile, and has ways to do without.
        const MAX_ATTEMPTS: u32 = 3;
        let mut prompt = Prompt::default();
        prompt.system = instructions.into();
        prompt.serving = session.agent.model.serving.unhurried();
        prompt.messages = vec![Message::new(Body::User(question))];
        // A small model may ramble until its window is full.
        prompt.max_output_tokens = Some((self.facts(model).window_tokens / 16).clamp(256, 4_096));
        prompt.stall = Some(Duration::from_millis(retry.stall_ms.get().into()));
        let (mut usage, mut cost, mut failures) = (Usage::default(), Cost::default(), 0);
        loop {
            let reply = self.reply(model, &prompt, &mut |_| {}).await;
            usage += reply.as_ref().map_or_else(|error| error.usage, |reply| reply.usage);
            cost += reply.as_ref().map_or_else(|error| error.cost, |reply| reply.cost);
            let error = match reply {
                Ok(reply) => return (Ok(reply.text()), usage, cost),
                Err(error) => error,
            };
            failures += 1;
            match backoff(retry, failures, error.kind, error.retry_after, self.seed()) {
                Some(wait) if failures < MAX_ATTEMPTS => tokio::time::sleep(wait).await,
                _ => return (Err(error.to_string()), usage, cost),
            }
        }
    }
}
