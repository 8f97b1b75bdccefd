//! Which models to offer, as far as the catalog and the settings tell. No provider is asked.

use reinsman_protocol::Timestamp;

use crate::{
    Settings,
    catalog::{self, Entry},
    endpoint::key_variable,
    name::{Name, Provider},
};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// As an agent would name it.
    pub name: String,
    pub window_tokens: u64,
    pub max_output_tokens: Option<u64>,
    /// When its provider stops serving it, or has stopped, if that is announced.
    pub retires_at: Option<Timestamp>,
    pub is_retired: bool,
}

/// The catalog's models whose provider has a key.
pub(crate) fn names(settings: &Settings) -> impl Iterator<Item = &'static str> {
    let has_key =
        |name: &&str| Name::parse(name).is_ok_and(|it| key_variable(it.provider, settings).is_some());
    let short = |name: &'static str| name.strip_prefix("anthropic/").filter(|it| it.starts_with("claude-"));
    catalog::names().filter(has_key).map(move |name| short(name).unwrap_or(name))
}

/// `None` for a model that a provider with a catalog is not known to have. Other providers serve any name.
pub(crate) fn describe(shown: &str, name: &Name, settings: &Settings) -> Option<Listed> {
    let has_catalog = matches!(
        name.provider,
        Provider::Anthropic | Provider::OpenAi | Provider::Gemini | Provider::Bedrock
    );
    let entry = if has_catalog { Entry::listed(name)? } else { Entry::of(name, settings) };
    Some(Listed {
        name: shown.to_owned(),
        window_tokens: entry.window,
        max_output_tokens: entry.max_output,
        retires_at: entry.retires,
        is_retired: entry.retired_on().is_some(),
    })
}
