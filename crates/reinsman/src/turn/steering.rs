//! Messages that join a turn under way. One that comes as the turn ends makes it go on, so none is left unread.

use reinsman_protocol::{Event, Refusal};
use reinsman_runtime::SessionHandle;
use reinsman_store::Error::Refused;
use tokio::sync::Mutex;

use crate::{Prompt, Result};

#[derive(Default)]
pub(crate) struct Steering(Mutex<Option<Open>>);

struct Open {
    session: SessionHandle,
    has_news: bool,
    /// A session that waits for the answer to a call takes no message before it.
    held: Vec<Event>,
}

impl Steering {
    pub(crate) async fn send(&self, prompt: Prompt) -> Result<bool> {
        let message = prompt.into_message()?;
        let Some(open) = &mut *self.0.lock().await else { return Ok(false) };
        open.send(Some(message)).await?;
        open.has_news = true;
        Ok(true)
    }

    pub(super) async fn open(&self, session: SessionHandle) {
        *self.0.lock().await = Some(Open { session, has_news: false, held: Vec::new() });
    }

    /// The texts of the messages that only this process has.
    #[cfg(feature = "cli")]
    pub(crate) async fn held(&self) -> Vec<String> {
        let open = self.0.lock().await;
        let text = |message: &Event| match message {
            Event::UserMessage { content } => Some(reinsman_protocol::text_of(content)),
            _ => None,
        };
        open.iter().flat_map(|open| &open.held).filter_map(text).collect()
    }

    pub(super) async fn send_held(&self) {
        if let Some(open) = &mut *self.0.lock().await {
            open.send_held().await;
        }
    }

    /// Takes no more messages, and says whether one came since it was opened.
    pub(crate) async fn close(&self) -> bool {
        let Some(mut open) = self.0.lock().await.take() else { return false };
        open.send_held().await;
        open.has_news
    }
}

impl Open {
    /// Sends what is held, and then `message`.
    async fn send(&mut self, message: Option<Event>) -> Result<()> {
        let messages = Vec::from_iter(self.held.iter().cloned().chain(message));
        self.held = match self.session.send(messages.clone()).await {
            Err(Refused(Refusal::Waiting(_))) => messages,
            sent => sent.map(|()| Vec::new())?,
        };
        Ok(())
    }

    async fn send_held(&mut self) {
        if !self.held.is_empty()
            && let Err(error) = self.send(None).await
        {
            tracing::warn!("a message was not sent: {error}");
        }
    }
}
