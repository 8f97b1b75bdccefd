//! Asking models: for a step of the conversation, or for side work.

use std::time::Duration;

use reinsman_harness::{Host, Question, backoff};
use reinsman_protocol::{
    Aside, Block, Body, Charge, Delta, Failure, Finish, Message, ModelError, ModelErrorKind, Prompt, Purpose,
    Reply, Retry, Session,
};
use reinsman_runtime::{Effects, Meter};

use super::{Live, performer::SessionPerformer};

/// One question for a model, outside the conversation.
pub(super) struct Consultation<'a> {
    pub model: &'a str,
    pub instructions: &'a str,
    pub question: Vec<Block>,
    pub length: Length,
    pub retry: Retry,
}

/// How much an answer to side work may say.
#[derive(Clone, Copy)]
pub(super) enum Length {
    Short,
    Long,
}

impl Length {
    /// Thinking counts against this, but without a limit a small model may ramble until its window is full.
    fn tokens(self, window: u64) -> u64 {
        match self {
            Self::Short => (window / 16).clamp(256, 16_000),
            Self::Long => (window / 5).clamp(256, 32_000),
        }
    }
}

impl SessionPerformer {
    /// Adds what it uses to `meter`.
    pub(super) async fn reply(
        &self,
        session: &Session,
        model: &str,
        prompt: &Prompt,
        meter: &Meter,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply, ModelError> {
        // The aliases may have changed since the agent was checked.
        if prompt.serving.inference_geo.is_some() && !self.live.facts(model).has_regions {
            let why = format!("{model} cannot be kept to the region in `model.inference_geo`");
            return Err(ModelError::new(ModelErrorKind::Rejected, why));
        }
        let mut payment = Box::pin(self.pay_for(session, model)).await?;
        let model = match self.live.owner.models.get(model) {
            Some((model, _)) => model.clone(),
            None => Box::pin(self.live.services.models.get(model)).await?,
        };
        let earlier = meter.reading();
        let mut count = |tokens, cost| {
            payment.iter_mut().for_each(|payment| payment.report(cost));
            let mut total = earlier;
            total += Charge { tokens, cost };
            meter.set(total);
        };
        let mut on_delta = |delta: Delta<'_>| match delta {
            Delta::Used { usage, cost } => count(usage, cost),
            delta => on_delta(delta),
        };
        let reply = model.reply(prompt, &mut on_delta).await;
        match &reply {
            Ok(reply) => count(reply.usage, reply.cost),
            Err(error) => count(error.usage, error.cost),
        }
        reply
    }

    /// Learns a local model's real window, so that the turn's first prompt is made to fit it.
    pub(super) async fn inquire(&self, session: &Session) {
        let (Live { owner, services, .. }, model) = (&*self.live, &session.agent.model.id);
        let is_barred =
            services.models.is_unaliased_local(model) && self.pay_for(session, model).await.is_err();
        if !owner.models.contains_key(model) && !is_barred {
            services.models.inquire(model).await;
        }
    }

    pub(super) async fn answer(
        &self,
        session: &Session,
        question: Question,
        retry: Retry,
        meter: &Meter,
    ) -> Aside {
        let Question { purpose, model, instructions, text } = question;
        let length = if matches!(purpose, Purpose::Summary { .. }) { Length::Long } else { Length::Short };
        let consultation = Consultation {
            model: &model,
            instructions: &instructions,
            question: vec![Block::text(text)],
            length,
            retry,
        };
        let answer = self.consult(session, consultation, meter).await;
        let Charge { tokens: usage, cost } = meter.reading();
        Aside { purpose, model, answer, usage, cost }
    }

    /// Its retries are not logged: after a crash it simply starts again.
    pub(super) async fn consult(
        &self,
        session: &Session,
        Consultation { model, instructions, question, length, retry }: Consultation<'_>,
        meter: &Meter,
    ) -> Result<String, String> {
        /// The conversation waits meanwhile, and has ways to do without.
        const MAX_ATTEMPTS: u32 = 3;
        const MAX_WAIT: Duration = Duration::from_mins(2);
        let mut prompt = Prompt::default();
        prompt.system = instructions.into();
        prompt.serving = session.agent.model.serving.unhurried();
        prompt.messages = vec![Message::new(Body::User(question))];
        prompt.max_output_tokens = Some(length.tokens(self.live.facts(model).window_tokens));
        prompt.stall = Some(Duration::from_millis(retry.stall_ms.get().into()));
        let mut failures = 0;
        loop {
            let error = match self.reply(session, model, &prompt, meter, &mut |_| {}).await {
                Ok(reply) => return whole_answer(model, &reply),
                Err(error) => error,
            };
            failures += 1;
            match backoff(retry, failures, &Failure::from(&error), self.live.seed()) {
                Some(wait) if failures < MAX_ATTEMPTS && wait <= MAX_WAIT => tokio::time::sleep(wait).await,
                _ => return Err(error.to_string()),
            }
        }
    }
}

/// Half a summary or verdict must not pass for one.
fn whole_answer(model: &str, reply: &Reply) -> Result<String, String> {
    match reply.finish {
        Finish::Complete => Ok(reply.text()),
        Finish::Refusal => Err(format!("model: {model} refused to answer")),
        finish => Err(format!("model: the reply of {model} {}", finish.cut_off_cause())),
    }
}
