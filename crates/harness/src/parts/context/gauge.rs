//! How many bytes fit in the window, learnt from what the provider has counted and refused.

use reinsman_protocol::{Entry, Event, Failure, ModelErrorKind};
use serde::{Deserialize, Serialize};

use crate::part::At;

/// A cautious guess, used until a provider has counted.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gauge {
    model: String,
    /// The weight of the last request.
    sent: u64,
    /// A request's weight, and the tokens that the provider counted in it.
    counted: Option<(u64, u64)>,
    /// The window that the provider has named.
    named_window: Option<u64>,
    /// The weight of the lightest request that was refused in this turn.
    refused: Option<u64>,
}

/// The window as configured, or as the model is believed to have.
pub(crate) fn window(at: At<'_>) -> u64 {
    at.config().context.window_tokens.map_or_else(|| at.facts().window_tokens, u64::from)
}

impl Gauge {
    pub(super) fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::UserMessage { .. } => self.refused = None,
            Event::ModelRequestStart { raw } => {
                if raw.model != self.model {
                    *self = Self { model: raw.model.clone(), ..Self::default() };
                }
                self.sent = raw.weight.max(1);
            }
            Event::ModelRequestEnd { model_usage, raw, .. } => match raw.failure {
                Some(Failure { kind: ModelErrorKind::TooLong { window }, .. }) => {
                    self.named_window = window.or(self.named_window);
                    self.refused = Some(self.sent);
                }
                None if model_usage.prompt_tokens() > 0 => {
                    // Some servers count only what they had not cached.
                    self.counted = Some((
                        self.sent,
                        model_usage.prompt_tokens().clamp(self.sent / 6, self.sent * 2).max(1),
                    ));
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// The weight of a request at which the view must shrink.
    pub(super) fn limit(&self, at: At<'_>) -> u64 {
        let share = at.config().context.compact_at;
        let is_same_model = self.model == at.model();
        let named = self.named_window.filter(|_| is_same_model);
        let tokens = window(at).min(named.unwrap_or(u64::MAX)) as f64 * share;
        let guess = BYTES_PER_TOKEN as f64;
        let limit = match self.counted.map(|(weight, counted)| (weight as f64, counted as f64)) {
            // What has been counted is known; what comes on top of it may be denser.
            Some((weight, counted)) if counted < tokens => {
                weight + (tokens - counted) * (weight / counted).min(guess)
            }
            Some((weight, counted)) => tokens * weight / counted,
            None => tokens * guess,
        };
        let refused =
            self.refused.filter(|_| is_same_model).map_or(f64::MAX, |weight| weight as f64 * share.min(0.9));
        limit.min(refused) as u64
    }
}
