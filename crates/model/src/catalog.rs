//! Windows, limits and list prices. The table is text, so a look-up scans it and nothing is parsed at start-up.

use reinsman_protocol::{Cost, Effort, Region, Serving, Timestamp, Usage};

use crate::{
    Settings, endpoint,
    local::{self, engine::USUAL_WINDOW},
    name::{Name, Provider},
    ollama,
};

/// Written by `update_catalog.py`.
const TABLE: &str = include_str!("catalog.tsv");

/// Anthropic multiplies every rate by these, and by both if both apply.
const FAST_FACTOR: f64 = 2.0;
const US_FACTOR: f64 = 1.1;

/// Each as `PROVIDER/NAME`.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter_map(|row| Some(row.split_once('\t')?.0))
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) window: u64,
    pub(crate) max_output: Option<u64>,
    /// The highest effort that the model takes; `None` if it does not reason.
    pub(crate) top_effort: Option<Effort>,
    /// The day from which its provider no longer serves it.
    pub(crate) retires: Option<Timestamp>,
    pub(crate) rates: Option<Rates>,
    /// The dearer rates of a prompt that has more than so many tokens.
    long: Option<(u64, Rates)>,
}

impl Entry {
    pub(crate) fn of(name: &Name, settings: &Settings) -> Self {
        let mut entry = Self::listed(name).unwrap_or_else(|| Self::guessed(name, settings));
        let full_name = name.to_string();
        if let Some(price) = settings.prices.iter().find(|price| price.pattern.matches(&full_name)) {
            entry.rates = Some(price.rates);
            entry.long = None;
        }
        entry
    }

    pub(crate) fn retired_on(&self) -> Option<String> {
        let start = self.retires.filter(|start| *start <= Timestamp::now())?.to_string();
        Some(start.split_once('T')?.0.to_owned())
    }

    pub(crate) fn cost(&self, usage: &Usage, serving: Serving) -> Cost {
        let long = self.long.filter(|(start, _)| usage.prompt_tokens() > *start).map(|(_, rates)| rates);
        let speed = if serving.is_fast() { FAST_FACTOR } else { 1.0 };
        let region = if serving.inference_geo == Some(Region::Us) { US_FACTOR } else { 1.0 };
        Cost::from_dollars(long.or(self.rates).map_or(0.0, |rates| rates.dollars(usage)) * speed * region)
    }

    pub(crate) fn listed(name: &Name) -> Option<Self> {
        let vendors: &[&str] = match name.provider {
            Provider::Ollama | Provider::Local => return None,
            Provider::OpenAiChat | Provider::LiteLlm => {
                &["", "openai/", "anthropic/", "gemini/", "deepseek/"]
            }
            provider => &[&format!("{}/", provider.prefix())],
        };
        let id = match name.provider {
            // The ARN of one of AWS's own profiles or models ends in its id.
            Provider::Bedrock if name.id.starts_with("arn:") => name.id.rsplit('/').next()?.to_owned(),
            // OpenRouter writes `claude-sonnet-5.5`.
            Provider::OpenAiChat if name.id.starts_with("anthropic/") => name.id.replace('.', "-"),
            _ => name.id.clone(),
        };
        vendors.iter().find_map(|vendor| {
            let (_, rest) = TABLE.split_once(&format!("\n{vendor}{id}\t"))?;
            Self::parse(rest.lines().next()?)
        })
    }

    fn parse(row: &str) -> Option<Self> {
        let mut cells = row.split('\t');
        Some(Self {
            window: cells.next()?.parse().ok()?,
            max_output: cells.next()?.parse().ok(),
            top_effort: serde_json::from_value(cells.next()?.into()).ok(),
            retires: format!("{}T00:00:00Z", cells.next()?).parse().ok(),
            rates: Rates::parse(cells.next()?),
            long: cells.next().and_then(|start| Some((start.parse().ok()?, Rates::parse(cells.next()?)?))),
        })
    }

    fn guessed(name: &Name, settings: &Settings) -> Self {
        let window = match name.provider {
            // These two stand only until the server has said what it has.
            Provider::Local => local::window(settings, None),
            Provider::Ollama => {
                ollama::chosen_window(settings, None).map_or(USUAL_WINDOW, |(tokens, _)| tokens)
            }
            _ if name.id.contains("claude") => 200_000,
            _ => 128_000,
        };
        let free = match name.provider {
            Provider::Local | Provider::Ollama => true,
            Provider::OpenAiChat => {
                endpoint::base_url(name.provider, settings).is_ok_and(|url| crate::http::is_loopback(&url))
            }
            _ => false,
        };
        let top_effort = if name.id.contains("claude") { Effort::Max } else { Effort::High };
        Self {
            window,
            max_output: None,
            top_effort: Some(top_effort),
            retires: None,
            rates: free.then(Rates::default),
            long: None,
        }
    }
}

/// US dollars a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Rates {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Rates {
    /// Two to four figures with commas between. A cache rate that is left out is the input's.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let rate =
            |text: &str| text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0);
        let (input, output, cache_read, cache_write) =
            match *text.split(',').map(rate).collect::<Option<Vec<_>>>()? {
                [input, output] => (input, output, input, input),
                [input, output, read] => (input, output, read, input),
                [input, output, read, write] => (input, output, read, write),
                _ => return None,
            };
        Some(Self { input, output, cache_read, cache_write })
    }

    fn dollars(self, usage: &Usage) -> f64 {
        let millionths = usage.input_tokens as f64 * self.input
            + usage.output_tokens as f64 * self.output
            + usage.cache_read_input_tokens as f64 * self.cache_read
            + usage.cache_creation_input_tokens as f64 * self.cache_write;
        millionths / 1e6
    }
}
