//! What is wrong with a request, and where.

use std::{
    borrow::Borrow,
    fmt::{self, Display},
};

use serde::de::{self, Expected, Unexpected};

/// It quotes no value but a word that is not among its field's choices.
#[derive(Clone, Debug)]
pub struct Invalid(Box<Complaint>);

#[derive(Clone, Debug)]
struct Complaint {
    /// Such as `tools[0].name`. Empty for the whole of what was read.
    path: String,
    problem: String,
    given_word: Option<String>,
    code: Option<&'static str>,
}

impl Invalid {
    pub fn new(path: &str, problem: impl Display) -> Self {
        Self::of(path, &problem)
    }

    fn of(path: &str, problem: &dyn Display) -> Self {
        let problem = problem.to_string();
        Self(Box::new(Complaint { path: path.into(), problem, given_word: None, code: None }))
    }

    /// About something that the API has and reinsman does not.
    pub fn unsupported(path: &str, what: &str) -> Self {
        Self::new(path, format_args!("reinsman does not support {what} yet"))
    }

    pub(crate) fn not_among(given: &str, choices: &[impl Borrow<str>]) -> Self {
        let mut invalid = Self::new("", format_args!("must be `{}`", choices.join("` or `")));
        invalid.0.given_word = Some(given.into());
        invalid
    }

    /// The same complaint, as seen from the object that holds its subject at `path`.
    #[must_use]
    pub fn within(mut self, path: &str) -> Self {
        let inner = &self.0.path;
        let dot = if path.is_empty() || inner.is_empty() || inner.starts_with('[') { "" } else { "." };
        self.0.path = format!("{path}{dot}{inner}");
        self
    }

    /// For a request in which any value may be a secret.
    #[must_use]
    pub fn quoting_nothing(mut self) -> Self {
        self.0.given_word = None;
        self
    }

    /// The `error_code` that the SDKs know for it.
    pub fn code(&self) -> Option<&'static str> {
        self.0.code
    }

    pub(crate) fn coded(mut self, code: &'static str) -> Self {
        self.0.code = Some(code);
        self
    }
}

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Complaint { path, problem, given_word, .. } = &*self.0;
        write!(f, "{}: {problem}", if path.is_empty() { "body" } else { path })?;
        given_word.iter().try_for_each(|word| write!(f, ", not `{word}`"))
    }
}

impl std::error::Error for Invalid {}

impl de::Error for Invalid {
    fn custom<T: Display>(problem: T) -> Self {
        Self::of("", &problem)
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new("", format_args!("expected {expected}"))
    }

    fn invalid_value(given: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(given, expected)
    }

    fn unknown_variant(given: &str, choices: &'static [&'static str]) -> Self {
        Self::not_among(given, choices)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new(name, "is required")
    }
}
