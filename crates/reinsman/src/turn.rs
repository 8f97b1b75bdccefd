//! One turn, as its caller sees it.

mod client;
mod events;
mod steering;
mod typed;

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{FutureExt, Stream, future::BoxFuture};
use reinsman_protocol::{Limit, PausePoint, Usage};
use tokio::{sync::mpsc::UnboundedReceiver, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

#[cfg(feature = "cli")]
pub(crate) use self::events::event_of;
pub(crate) use self::{
    client::{Client, Opening},
    events::Narrator,
    steering::Steering,
    typed::SUBMIT,
};
use crate::{Error, Event, Result};

/// A turn under way. Read its events if you like, then await it. Dropping it cancels it.
///
/// ```no_run
/// # async fn example(agent: reinsman::Agent) -> reinsman::Result<()> {
/// let mut turn = agent.run("Tidy the imports");
/// while let Some(event) = turn.event().await {
///     match event {
///         reinsman::Event::Text(text) => print!("{text}"),
///         reinsman::Event::Approval(approval) => approval.allow(),
///         _ => {}
///     }
/// }
/// let answer = turn.await?;
/// # Ok(()) }
/// ```
#[must_use = "dropping a turn cancels it"]
pub struct Turn<T> {
    events: UnboundedReceiver<Event>,
    task: JoinHandle<Result<T>>,
    guard: DropGuard,
}

impl<T> Turn<T> {
    pub(crate) fn new(
        events: UnboundedReceiver<Event>,
        task: JoinHandle<Result<T>>,
        cancel: CancellationToken,
    ) -> Self {
        Self { events, task, guard: cancel.drop_guard() }
    }

    /// The next event, or `None` once the turn is over. It is safe to cancel. A turn is also a [`Stream`].
    pub async fn event(&mut self) -> Option<Event> {
        self.events.recv().await
    }
}

impl<T> Stream for Turn<T> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(context)
    }
}

/// Waits for the end. Events that were not read are dropped, so any approval among them is denied.
impl<T: Send + 'static> IntoFuture for Turn<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { task, guard, .. } = self;
        let ended = task.map(move |ended| {
            drop(guard);
            ended.unwrap_or_else(|error| Err(Error::Session(format!("harness: the turn broke off: {error}"))))
        });
        ended.boxed()
    }
}

/// How a turn ended. It displays as its text.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// What the model said in its last reply.
    pub text: String,
    /// Whether the work is done.
    pub stop: Stop,
    /// Since the user's message, subagents and side work included.
    pub tokens: Usage,
    /// What those cost, in US dollars at list price.
    pub cost: f64,
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Why a turn ended. After any but the first, [`Agent::resume`](crate::Agent::resume) goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model has finished.
    #[default]
    Done,
    /// It reached one of `harness.limits`, or kept repeating itself.
    Limit(Limit),
    /// It reached one of `harness.pause_after`.
    Paused(PausePoint),
    /// It was cancelled.
    Cancelled,
    /// The model would not answer.
    Refused,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Done => "done",
            Self::Limit(Limit::Turns) => "reached the limit on turns",
            Self::Limit(Limit::TotalTokens) => "reached the limit on tokens",
            Self::Limit(Limit::OutputTokens) => "reached the limit on output tokens",
            Self::Limit(Limit::Repetition) => "the model kept making the same call",
            Self::Limit(_) => "reached the limit on cost",
            Self::Paused(PausePoint::Model) => "paused after the model",
            Self::Paused(_) => "paused after the tools",
            Self::Cancelled => "interrupted",
            Self::Refused => "the model refused",
        })
    }
}
