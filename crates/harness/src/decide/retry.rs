//! What follows a failed model request.

use std::time::Duration;

use reinsman_protocol::{
    ErrorKind, Event, Failure, ModelErrorKind, Retry, RetryStatus, SessionError, StopReason,
};

use super::{Next, stop};
use crate::part::At;

/// The longest `retry-after` that is obeyed.
const MAX_ASKED_WAIT: Duration = Duration::from_hours(1);

/// A part's remedy, or else another attempt, or else the end of the turn.
pub(super) fn after(at: At<'_>, failure: &Failure) -> Next {
    if let Some(remedy) = at.ask_parts(|part| part.model_failed(at, failure)) {
        return remedy;
    }
    let kind = match failure.kind {
        ModelErrorKind::RateLimited => ErrorKind::ModelRateLimitedError,
        ModelErrorKind::Overloaded => ErrorKind::ModelOverloadedError,
        ModelErrorKind::Billing => ErrorKind::BillingError,
        _ => ErrorKind::ModelRequestFailedError,
    };
    let error = |retry_status| Event::SessionError {
        error: SessionError { kind, message: failure.message.clone(), retry_status },
    };
    let asked = failure.retry_after_ms.map(Duration::from_millis);
    // Ids are random, so they spread sessions out without making the decision impure.
    let luck = at.thread.id.bits() as u64 ^ at.state.length;
    match backoff(at.thread.agent.harness.retry, at.thread.retry.failures, failure.kind, asked, luck) {
        Some(wait) => {
            let rescheduled =
                Event::ThreadRescheduled { thread: at.thread.reference(), retry_at: at.now + wait };
            at.log([error(RetryStatus::Retrying), rescheduled])
        }
        None => {
            let gave_up = at.draft(error(RetryStatus::Exhausted));
            Next::Log([gave_up].into_iter().chain(stop(at, StopReason::RetriesExhausted)).collect())
        }
    }
}

/// How long to wait after `failures` failed attempts, or `None` to give up. The wait is between half of
/// the doubled delay and all of it, and never shorter than the provider `asked`.
pub fn backoff(
    retry: Retry,
    failures: u32,
    kind: ModelErrorKind,
    asked: Option<Duration>,
    luck: u64,
) -> Option<Duration> {
    let may_pass =
        matches!(kind, ModelErrorKind::RateLimited | ModelErrorKind::Overloaded | ModelErrorKind::Transient);
    if !may_pass || failures >= retry.attempts.get() {
        return None;
    }
    let doubled = u64::from(retry.initial_ms) << failures.saturating_sub(1).min(31);
    let ceiling = doubled.min(retry.max_ms.into());
    let mut dice = fastrand::Rng::with_seed(luck);
    Some(match asked {
        Some(asked) => asked.min(MAX_ASKED_WAIT).mul_f64(1.0 + dice.f64() / 10.0),
        None => Duration::from_millis(dice.u64(ceiling / 2..=ceiling)),
    })
}
