//! What a hook's `matcher` means, by Claude Code's rules.

use regex::{Regex, RegexBuilder};

pub(crate) enum Matcher {
    Any,
    Names(Vec<String>),
    /// It may match anywhere in a name.
    Pattern(Regex),
}

impl Matcher {
    pub(crate) fn parse(text: &str) -> Result<Self, regex::Error> {
        if matches!(text.trim(), "" | "*") {
            return Ok(Self::Any);
        }
        if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter)) {
            return Ok(Self::Names(text.split(['|', ',']).map(|name| name.trim().to_owned()).collect()));
        }
        RegexBuilder::new(text).size_limit(1 << 20).build().map(Self::Pattern)
    }

    pub(super) fn fits(&self, names: &[&str]) -> bool {
        match self {
            Self::Any => true,
            Self::Names(listed) => listed.iter().any(|name| names.contains(&name.as_str())),
            Self::Pattern(pattern) => names.iter().any(|name| pattern.is_match(name)),
        }
    }
}
