//! How many bytes fit in the window, learnt from what the provider has counted and refused.

use reinsman_protocol::{Edit, Entry, Event, Finish, ModelErrorKind};
use serde::{Deserialize, Serialize};

use crate::part::At;

/// A cautious guess, used until a provider has counted.
pub(crate) const BYTES_PER_TOKEN: u64 = 3;
/// Hardly any text has more.
const MOST_BYTES_PER_TOKEN: u64 = 6;
/// No model has a smaller window, so a smaller prompt has no trouble with one.
const LEAST_WINDOW: u64 = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gauge {
    model: String,
    /// The weight of the last request.
    sent: u64,
    /// That of the last one that was answered.
    accepted: u64,
    /// A request's weight, and the tokens that the provider counted in it.
    counted: Option<(u64, u64)>,
    /// The window that the provider has named or shown.
    named_window: Option<u64>,
    /// The weight of the lightest request that was refused in this turn.
    refused: Option<u64>,
    trial: Trial,
    counts: Counts,
}

/// A refusal without a known cause may be one of size, which one smaller request will show.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Trial {
    #[default]
    None,
    /// A request of this weight was refused, and the smaller one has yet to be sent.
    Due(u64),
    Sent(u64),
    Failed,
}

/// Some servers cut a prompt that is too long without a word. All that shows is a count that stops growing.
#[derive(Default, Serialize, Deserialize)]
struct Counts {
    /// The tokens of the last request, unless something other than replies and results has come since.
    last: Option<u64>,
    has_grown: bool,
    is_cutting_untold: bool,
}

/// The window as configured, or as the model is believed to have.
pub(crate) fn window(at: At<'_>) -> u64 {
    at.config().context.window_tokens.map_or_else(|| at.facts().window_tokens, u64::from)
}

impl Gauge {
    pub(super) fn observe(&mut self, entry: &Entry) {
        match &entry.event {
            Event::UserMessage { .. } => {
                (self.refused, self.trial, self.counts.last) = (None, Trial::None, None)
            }
            Event::ContextEdited { edit: Edit::StripMedia | Edit::StripSomeMedia { .. } } => {
                self.trial = Trial::None;
                self.counts.last = None;
            }
            // Providers leave out earlier reasoning after a message, so the count may rightly fall.
            Event::ModelTold(_)
            | Event::PromptFramed(_)
            | Event::ContextEdited { .. }
            | Event::ThreadMessageReceived { .. }
            | Event::OutcomeEvaluationEnd { .. } => self.counts.last = None,
            Event::SessionError { .. } => self.counts.is_cutting_untold = false,
            Event::ModelRequestStart { raw } => {
                if raw.model != self.model {
                    *self = Self { model: raw.model.clone(), ..Self::default() };
                }
                self.sent = raw.weight.max(1);
                if let Trial::Due(weight) = self.trial {
                    self.trial = Trial::Sent(weight);
                }
            }
            Event::ModelRequestEnd { raw, .. } if let Some(failure) = &raw.failure => {
                self.failed(failure.kind)
            }
            Event::ModelRequestEnd { raw, model_usage, .. } if let Some(finish) = raw.finish => {
                self.answered(finish, model_usage.prompt_tokens());
            }
            _ => {}
        }
    }

    fn failed(&mut self, kind: ModelErrorKind) {
        let has_grown = self.accepted > 0 && self.sent > self.accepted.max(LEAST_WINDOW * BYTES_PER_TOKEN);
        // Media are blamed by their words alone, and that is an explanation only if there are some to take out.
        let is_unexplained = matches!(kind, ModelErrorKind::Invalid | ModelErrorKind::MediaRejected);
        match (kind, self.trial) {
            (ModelErrorKind::TooLong { window }, _) => {
                self.named_window = window.or(self.named_window);
                self.refused = Some(self.sent);
            }
            (_, Trial::None) if is_unexplained && has_grown => self.trial = Trial::Due(self.sent),
            (_, Trial::Sent(_)) if is_unexplained => self.trial = Trial::Failed,
            _ => {}
        }
    }

    fn answered(&mut self, finish: Finish, tokens: u64) {
        if let Trial::Sent(weight) = std::mem::take(&mut self.trial) {
            self.refused = Some(weight);
        }
        if finish == Finish::WindowFull {
            self.refused = Some(self.sent);
        }
        let added = self.sent.saturating_sub(std::mem::replace(&mut self.accepted, self.sent));
        if tokens == 0 {
            return;
        }
        match self.counts.last.replace(tokens) {
            Some(last) if tokens > last => self.counts.has_grown = true,
            // A far smaller count is that of a server which leaves out what it had cached.
            Some(last)
                if self.counts.has_grown
                    && added > 0
                    && tokens >= LEAST_WINDOW.max(last / 2).max(added / 2) =>
            {
                self.counts.is_cutting_untold = self.named_window.is_none();
                self.named_window = Some(last);
                return;
            }
            _ => {}
        }
        self.counted =
            Some((self.sent, tokens.clamp(self.sent / MOST_BYTES_PER_TOKEN, self.sent * 2).max(1)));
    }

    /// Whether the provider has refused a request of this turn for its size.
    pub(super) fn was_refused(&self) -> bool {
        self.refused.is_some()
    }

    /// Whether the last refusal deserves a try with a smaller view.
    pub(super) fn is_suspicious(&self) -> bool {
        matches!(self.trial, Trial::Due(_))
    }

    /// The tokens at which the server seems to cut prompts, until the user has been told.
    pub(super) fn untold_cutting(&self) -> Option<u64> {
        self.named_window.filter(|_| self.counts.is_cutting_untold)
    }

    /// The weight of a request that takes this `share` of the window.
    pub(super) fn limit(&self, at: At<'_>, share: f64) -> u64 {
        let tokens = self.window(at) as f64 * share;
        let guess = BYTES_PER_TOKEN as f64;
        let limit = match self.counted.map(|(weight, counted)| (weight as f64, counted as f64)) {
            // What has been counted is known; what comes on top of it may be denser.
            Some((weight, counted)) if counted < tokens => {
                weight + (tokens - counted) * (weight / counted).min(guess)
            }
            Some((weight, counted)) => tokens * weight / counted,
            None => tokens * guess,
        };
        let suspected = if let Trial::Due(weight) = self.trial { Some(weight) } else { None };
        let refused = suspected.or(self.refused).filter(|_| self.model == at.model());
        limit.min(refused.map_or(f64::MAX, |weight| weight as f64 * share.min(0.9))) as u64
    }

    /// A weight that cannot fit, whatever the text.
    pub(super) fn most_bytes(&self, at: At<'_>) -> u64 {
        self.window(at).saturating_mul(MOST_BYTES_PER_TOKEN)
    }

    /// What so many tokens of this conversation weigh.
    pub(super) fn bytes_of(&self, tokens: u64) -> u64 {
        let (weight, counted) = self.counted.unwrap_or((BYTES_PER_TOKEN, 1));
        (tokens as f64 * (weight as f64 / counted as f64).max(2.0)) as u64
    }

    fn window(&self, at: At<'_>) -> u64 {
        window(at).min(self.named_window.filter(|_| self.model == at.model()).unwrap_or(u64::MAX))
    }
}
