//! Messages that join a turn under way. One that comes as the turn ends makes it go on, so none is left unread.

use reinsman_runtime::SessionHandle;
use tokio::sync::Mutex;

use crate::{Prompt, Result};

#[derive(Default)]
pub(crate) struct Steering(Mutex<Option<Open>>);

struct Open {
    session: SessionHandle,
    has_news: bool,
}

impl Steering {
    pub(crate) async fn send(&self, prompt: Prompt) -> Result<bool> {
        let message = prompt.into_message()?;
        let Some(open) = &mut *self.0.lock().await else { return Ok(false) };
        open.session.send(vec![message]).await?;
        open.has_news = true;
        Ok(true)
    }

    pub(super) async fn open(&self, session: SessionHandle) {
        *self.0.lock().await = Some(Open { session, has_news: false });
    }

    /// Takes no more messages, and says whether one came since it was opened.
    pub(crate) async fn close(&self) -> bool {
        self.0.lock().await.take().is_some_and(|open| open.has_news)
    }
}
