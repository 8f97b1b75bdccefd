//! What a user can set.

use std::{collections::HashMap, net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use crate::{catalog::Rates, name::Name};

/// It has no `Debug`, because `env` holds keys.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Downloads go to `models` in it, and `llama-server` may be in `tools/bin`.
    pub data_dir: PathBuf,
    /// Keys, base URLs, proxies and `PATH`. The process's own variables are never read behind its back.
    pub env: HashMap<String, String>,
    /// The first that matches wins. Its target is not looked up again.
    pub aliases: Vec<Alias>,
    /// The first that matches wins, and any wins over the built-in list.
    pub prices: Vec<Price>,
    /// Where this process serves. A base URL that leads there is refused.
    pub own_address: Option<SocketAddr>,
    pub local: LocalSettings,
    /// PEM files with certificate authorities to trust beside the system's.
    pub trust_ca: Vec<PathBuf>,
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl Settings {
    pub fn from_env(data_dir: PathBuf) -> Self {
        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Self { data_dir, env, ..Self::default() }
    }

    /// A blank variable counts as unset, and the line end that an env file leaves is dropped.
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The first of `names` that is set, and its value.
    pub(crate) fn first_var(&self, names: &[&'static str]) -> Option<(&'static str, &str)> {
        names.iter().find_map(|name| Some((*name, self.var(name)?)))
    }

    /// Looks on `PATH`, then in the data directory. A relative entry of `PATH` could be the agent's own work.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        std::env::split_paths(self.var("PATH").unwrap_or_default())
            .filter(|directory| directory.is_absolute())
            .chain([self.data_dir.join("tools/bin")])
            .map(|directory| directory.join(name))
            .find(|path| path.is_file())
    }

    pub(crate) fn report(&self, progress: Progress) {
        if let Some(report) = &self.progress {
            report(progress);
        }
    }
}

/// How `llama-server` is started for `local/…`. The window also applies to `ollama/…`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LocalSettings {
    /// A Jinja file to use in place of the model's own template.
    pub chat_template: Option<PathBuf>,
    pub context_tokens: Option<u32>,
    pub server_args: Vec<String>,
}

/// The slow steps before a local model's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// `done` of `total` bytes are on disk.
    Downloading {
        file: String,
        done: u64,
        total: u64,
    },
    Starting {
        model: String,
    },
    Ready {
        model: String,
    },
    /// The server has read `done` of the prompt's `total` new tokens.
    Reading {
        done: u64,
        total: u64,
    },
    /// A server that does not tell how far it is has been silent this long.
    Waiting {
        model: String,
        waited: Duration,
    },
}

/// Why a text is not an [`Alias`] or a [`Price`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(String);

/// `PATTERN=MODEL`: whoever asks for a name that matches is served by `MODEL`.
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    pub(crate) pattern: Pattern,
    pub(crate) model: String,
}

impl FromStr for Alias {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, InvalidSetting> {
        let form = || InvalidSetting("an alias is PATTERN=MODEL, such as claude-*=ollama/qwen3".into());
        let (pattern, model) = text.split_once('=').ok_or_else(form)?;
        Name::parse(model.trim()).map_err(|error| InvalidSetting(error.message))?;
        Ok(Self { pattern: pattern.parse()?, model: model.trim().to_owned() })
    }
}

/// `PATTERN=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]`, in US dollars a million tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    pub(crate) pattern: Pattern,
    pub(crate) rates: Rates,
}

impl FromStr for Price {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, InvalidSetting> {
        const FORM: &str = "a price is MODEL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]] in dollars a million \
                            tokens, such as openai-chat/my-model=0.3,1.2";
        let form = || InvalidSetting(FORM.into());
        let (pattern, rates) = text.split_once('=').ok_or_else(form)?;
        Ok(Self { pattern: pattern.parse()?, rates: Rates::parse(rates).ok_or_else(form)? })
    }
}

/// A model's name, or the start of one and `*`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern(String);

impl Pattern {
    pub(crate) fn matches(&self, name: &str) -> bool {
        let matches =
            |name: &str| self.0.strip_suffix('*').map_or(self.0 == name, |stem| name.starts_with(stem));
        // Claude's two spellings name one model.
        matches(name)
            || name.strip_prefix("anthropic/").is_some_and(matches)
            || name.starts_with("claude-") && matches(&format!("anthropic/{name}"))
    }
}

impl FromStr for Pattern {
    type Err = InvalidSetting;

    fn from_str(text: &str) -> Result<Self, InvalidSetting> {
        let text = text.trim();
        if text.is_empty() || text.strip_suffix('*').unwrap_or(text).contains('*') {
            return Err(InvalidSetting(format!(
                "the pattern {text:?} must be a model's name, or its start followed by one `*`"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}
