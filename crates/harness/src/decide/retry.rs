//! What follows a failed model request.

use std::time::Duration;

use reinsman_protocol::{ErrorKind, Event, Failure, Fault, ModelErrorKind, Retry, StopReason};

use super::{Draft, Next, stop};
use crate::part::At;

/// The longest `retry-after` that is waited out. A longer one ends the turn at once.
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
        ModelErrorKind::TooLong { .. } if at.thread.is_just_compacted => {
            ErrorKind::CompactionLimitReachedError
        }
        _ => ErrorKind::ModelRequestFailedError,
    };
    let fault = Fault::from(failure).of_kind(kind);
    // Ids are random, so they spread sessions out without making the decision impure.
    let seed = at.thread.id.bits() as u64 ^ at.state.length;
    match backoff(at.thread.agent.harness.retry, at.thread.retry.failures, failure, seed) {
        Some(wait) => {
            let rescheduled =
                Event::ThreadRescheduled { thread: at.thread.reference(), retry_at: at.now + wait };
            at.log([fault.into_warning(), rescheduled])
        }
        None => Next::Log(give_up(at, Fault { message: with_long_wait(failure), ..fault })),
    }
}

/// Ends the turn with an error.
pub(crate) fn give_up(at: At<'_>, fault: Fault) -> Vec<Draft> {
    [at.draft(fault.into_final())].into_iter().chain(stop(at, StopReason::RetriesExhausted)).collect()
}

fn with_long_wait(failure: &Failure) -> String {
    match asked_wait(failure).filter(|wait| *wait > MAX_ASKED_WAIT) {
        Some(wait) => {
            format!("{} (it asks for a wait of {:.1} hours)", failure.message, wait.as_secs_f64() / 3600.0)
        }
        None => failure.message.clone(),
    }
}

fn asked_wait(failure: &Failure) -> Option<Duration> {
    failure.retry_after_ms.map(Duration::from_millis)
}

/// How long to wait after `failures` failed attempts, or `None` to give up. The wait is between half of
/// the doubled delay and all of it. If the provider asked for one, sessions are spread over up to as long again, so that
/// they do not all come back at once.
pub fn backoff(retry: Retry, failures: u32, failure: &Failure, seed: u64) -> Option<Duration> {
    use ModelErrorKind::{MalformedCall, Overloaded, RateLimited, Transient};
    let may_pass = matches!(failure.kind, RateLimited | Overloaded | Transient | MalformedCall);
    if !may_pass || failure.is_final || failures >= retry.attempts.get() {
        return None;
    }
    let doubled = u64::from(retry.initial_ms) << failures.saturating_sub(1).min(31);
    let ceiling = doubled.min(retry.max_ms.into());
    let mut random = fastrand::Rng::with_seed(seed);
    match asked_wait(failure) {
        Some(asked) => {
            let spread = asked.min(Duration::from_millis(ceiling)).max(asked / 10);
            (asked <= MAX_ASKED_WAIT).then(|| asked + spread.mul_f64(random.f64()))
        }
        None => Some(Duration::from_millis(random.u64(ceiling / 2..=ceiling))),
    }
}
