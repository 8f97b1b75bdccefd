//! Tokens and money.

use std::{
    fmt,
    ops::{AddAssign, SubAssign},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Event;

/// Tokens of one model request, or a sum of them. `input_tokens` leaves out the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub cache_read_input_tokens: u64,
}

impl Usage {
    pub const fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 }
    }

    #[must_use]
    pub const fn with_cache(self, written: u64, read: u64) -> Self {
        Self { cache_creation_input_tokens: written, cache_read_input_tokens: read, ..self }
    }

    /// The size of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cache_creation_input_tokens)
            .saturating_add(self.cache_read_input_tokens)
    }

    pub fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    // The figures come from a provider, so they may be absurd.
    fn add_assign(&mut self, more: Self) {
        for (sum, more) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cache_creation_input_tokens, more.cache_creation_input_tokens),
            (&mut self.cache_read_input_tokens, more.cache_read_input_tokens),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}

/// Money at list price, in billionths of a US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Cost(u64);

impl Cost {
    /// Whether the cost of unfinished work has grown enough to be stored again.
    pub fn has_doubled(self, stored: Self) -> bool {
        self.0 > stored.0.saturating_mul(2)
    }

    const CENT: u64 = 10_000_000;

    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, more: Self) {
        self.0 = self.0.saturating_add(more.0);
    }
}

impl SubAssign for Cost {
    fn sub_assign(&mut self, less: Self) {
        self.0 = self.0.saturating_sub(less.0);
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}", self.dollars())
    }
}

/// Money as the API writes it: whole cents in a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "WireAmount", into = "WireAmount")]
pub struct Amount(pub Cost);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WireAmount {
    #[schemars(pattern(r"^[0-9]+$"))]
    amount: String,
    currency: Currency,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Currency {
    #[serde(rename = "USD")]
    Usd,
}

impl TryFrom<WireAmount> for Amount {
    type Error = &'static str;

    fn try_from(wire: WireAmount) -> Result<Self, Self::Error> {
        let nanos = wire.amount.parse::<u64>().ok().and_then(|cents| cents.checked_mul(Cost::CENT));
        nanos
            .map(|nanos| Self(Cost(nanos)))
            .ok_or("`amount` must be a whole number of cents, such as \"250\"")
    }
}

impl From<Amount> for WireAmount {
    fn from(Amount(Cost(nanos)): Amount) -> Self {
        Self {
            amount: (nanos.saturating_add(Cost::CENT / 2) / Cost::CENT).to_string(),
            currency: Currency::Usd,
        }
    }
}

/// The most that a session may spend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Budget {
    Limit { max_list_cost: Amount },
}

impl Budget {
    pub fn is_reached(self, spent: &Spend) -> bool {
        let Self::Limit { max_list_cost: Amount(cap) } = self;
        spent.list_cost() >= cap
    }
}

/// All that a session or a thread has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub tokens: Usage,
    /// What the providers charge: tokens and searches.
    pub cost: Cost,
    pub web_searches: u64,
    pub web_fetches: u64,
    /// Time spent running.
    pub active: Duration,
}

impl Spend {
    /// Adds what an event says was used.
    pub fn count(&mut self, event: &Event) {
        if let Some(charge) = event.charge() {
            self.tokens += charge.tokens;
            self.cost += charge.cost;
        }
        if let Event::WebUsed(used) = event {
            self.web_searches = self.web_searches.saturating_add(used.searches);
            self.web_fetches = self.web_fetches.saturating_add(used.fetches);
        }
    }

    /// What a budget counts, as the hosted API does: the providers' charges and $0.08 an active hour.
    pub fn list_cost(&self) -> Cost {
        let mut cost = self.cost;
        cost += Cost::from_dollars(self.active.as_secs_f64() / 3600.0 * 0.08);
        cost
    }
}

/// Tokens, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Charge {
    pub tokens: Usage,
    pub cost: Cost,
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost += other.cost;
    }
}
