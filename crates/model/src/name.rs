//! Model strings, and what can be read from them.

use std::fmt;

use crate::{Result, error::rejected};

const MAX_LENGTH: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub(crate) provider: Provider,
    /// What the provider calls the model.
    pub(crate) id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
    OpenAiChat,
    Gemini,
    Bedrock,
    Ollama,
    LiteLlm,
    Local,
}

impl Provider {
    pub(crate) const ALL: [Self; 8] = [
        Self::Anthropic,
        Self::OpenAi,
        Self::OpenAiChat,
        Self::Gemini,
        Self::Bedrock,
        Self::Ollama,
        Self::LiteLlm,
        Self::Local,
    ];

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
            Self::Gemini => "gemini",
            Self::Bedrock => "bedrock",
            Self::Ollama => "ollama",
            Self::LiteLlm => "litellm",
            Self::Local => "local",
        }
    }
}

impl Name {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_LENGTH {
            return Err(rejected(format!("a model's name has at most {MAX_LENGTH} bytes")));
        }
        let parts =
            if text.starts_with("claude-") { Some(("anthropic", text)) } else { text.split_once('/') };
        let name = parts.and_then(|(prefix, id)| {
            let provider = Provider::ALL.into_iter().find(|provider| provider.prefix() == prefix)?;
            let legal = !id.trim().is_empty() && !id.contains(char::is_control);
            legal.then(|| Self { provider, id: id.to_owned() })
        });
        name.ok_or_else(|| {
            let providers = Provider::ALL.map(Provider::prefix).join(", ");
            rejected(format!(
                "unknown model {text:?}: write claude-… or PROVIDER/NAME, with one of {providers}"
            ))
        })
    }

    /// The version after `family`: (4, 5) for both `claude-haiku-4-5-20251001` and `gpt-4.5`.
    pub(crate) fn version(&self, family: &str) -> Option<(u8, u8)> {
        let (_, rest) = self.id.split_once(family)?;
        let mut numbers = rest.split(['-', '.']).map(|word| word.parse().ok()).skip_while(Option::is_none);
        Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }

    /// Claude Opus from 5, and Fable and Mythos from 5.2, at Anthropic.
    pub(crate) fn has_fast_mode(&self) -> bool {
        let firsts = [("claude-opus-", (5, 0)), ("claude-fable-", (5, 2)), ("claude-mythos-", (5, 2))];
        self.provider == Provider::Anthropic
            && firsts.into_iter().any(|(family, first)| self.version(family) >= Some(first))
    }

    pub(crate) fn has_regions(&self) -> bool {
        self.provider == Provider::Anthropic && self.version("claude-") >= Some((4, 6))
    }

    /// Whether `role: "system"` may stand among the messages.
    pub(crate) fn takes_system_turns(&self) -> bool {
        match self.provider {
            Provider::Anthropic => {
                self.version("claude-") >= Some((4, 8)) && self.version("claude-sonnet-") != Some((5, 0))
            }
            Provider::Bedrock => self.version("claude-") >= Some((5, 1)),
            _ => false,
        }
    }

    /// Whether such a turn may define tools.
    pub(crate) fn adds_tools(&self) -> bool {
        self.provider == Provider::Anthropic && self.version("claude-") >= Some((5, 1))
    }

    /// A small model that the same account can reach, if the name tells of one.
    pub(crate) fn companion(&self) -> Option<String> {
        if self.id.split(['-', '.']).any(|word| ["haiku", "mini", "nano", "luna", "lite"].contains(&word)) {
            return None;
        }
        match self.provider {
            Provider::Anthropic if self.id.starts_with("claude-") => Some("claude-haiku-5-5".into()),
            Provider::OpenAi if self.version("gpt-").is_some_and(|version| version >= (4, 0)) => {
                (!self.id.contains("oss")).then(|| "openai/gpt-6-luna".into())
            }
            Provider::Gemini if self.id.starts_with("gemini-") => Some("gemini/gemini-3.5-flash-lite".into()),
            Provider::Bedrock if !self.id.starts_with("arn:") => {
                // The same geography, since that is often a rule and not a taste.
                let (geography, _) = self.id.split_once(".anthropic.claude-")?;
                Some(format!("bedrock/{geography}.anthropic.claude-haiku-5-5"))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider.prefix(), self.id)
    }
}

/// Who gets the requests for a model, by its name alone.
pub fn provider_of(model: &str) -> Option<&'static str> {
    match Name::parse(model).ok()?.provider {
        // Both go to the same server.
        Provider::OpenAiChat => Some(Provider::OpenAi.prefix()),
        provider => Some(provider.prefix()),
    }
}
