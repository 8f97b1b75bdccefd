//! Why an agent could not be built, or a turn not be finished.

/// A result whose error is by default an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed tool is not one of these: the model reads that, and goes on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, a tool or a prompt is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The session does not exist, is a server's, or is held by another agent.
    #[error("{0}")]
    Session(String),
    /// An undo changed nothing, because these files have other changes too, which cannot be merged with it.
    #[error("nothing was changed, because these files have other changes too, which cannot be merged: {0:?}")]
    Clash(Vec<std::path::PathBuf>),
    /// The model could not be reached, even by trying again.
    #[error("{0}")]
    Model(String),
    /// The store failed. Whatever it had acknowledged is kept.
    #[error("{0}")]
    Store(String),
    /// The turn ended without the typed result that was asked for.
    #[error("model: no valid result: {0}")]
    NoResult(String),
    /// The turn stopped before it had the typed result that was asked for.
    #[error("harness: the turn stopped early: {0}")]
    Stopped(crate::Stop),
}

impl Error {
    pub(crate) fn invalid(why: impl ToString) -> Self {
        Self::Invalid(why.to_string())
    }
}

impl From<reinsman_store::Error> for Error {
    fn from(error: reinsman_store::Error) -> Self {
        match error {
            reinsman_store::Error::Refused(refusal) => Self::Session(refusal.to_string()),
            error => Self::Store(error.to_string()),
        }
    }
}
