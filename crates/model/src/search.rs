//! What it takes to search the web with a provider's own engine.

use reinsman_protocol::{Cost, Serving, Usage};

use crate::{
    Settings,
    catalog::Entry,
    endpoint::base_url,
    name::{Name, Provider},
};

/// Anthropic and OpenAI both ask $10 for a thousand.
const DOLLARS_A_SEARCH: f64 = 0.01;

/// It has no `Debug`, because it holds a key.
pub struct SearchAccount<'a> {
    pub engine: SearchEngine,
    pub key: &'a str,
    base_url: url::Url,
    name: Name,
    settings: &'a Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchEngine {
    Anthropic,
    OpenAi,
}

impl<'a> SearchAccount<'a> {
    pub(crate) fn of(name: Name, settings: &'a Settings) -> Option<Self> {
        let (engine, key) = match name.provider {
            Provider::Anthropic => (SearchEngine::Anthropic, settings.var("ANTHROPIC_API_KEY")?),
            Provider::OpenAi => (SearchEngine::OpenAi, settings.var("OPENAI_API_KEY")?),
            _ => return None,
        };
        Some(Self { engine, key, base_url: base_url(name.provider, settings).ok()?, name, settings })
    }

    pub fn base_url(&self) -> &str {
        self.base_url.as_str()
    }

    /// What the provider calls the model.
    pub fn model(&self) -> &str {
        &self.name.id
    }

    pub fn cost(&self, usage: &Usage, searches: u64, serving: Serving) -> Cost {
        let mut cost = Entry::of(&self.name, self.settings).cost(usage, serving);
        cost += Cost::from_dollars(searches as f64 * DOLLARS_A_SEARCH);
        cost
    }
}
