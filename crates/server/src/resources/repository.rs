//! The fields of a repository. They end up on git's command line, and no error quotes what may be a token.

use reinsman_protocol::Checkout;
use reinsman_request::{checked_texts, requests};
use url::Url;

requests! {
    pub(super) enum CheckoutParams { Branch { name: BranchName }, Commit { sha: CommitId } }
}

checked_texts! {
    pub(super) BranchName(is_branch, "a branch name that git allows");
    pub(super) CommitId(|sha| matches!(sha.len(), 40 | 64) && sha.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "a full commit id, in hex");
}

impl From<CheckoutParams> for Checkout {
    fn from(params: CheckoutParams) -> Self {
        match params {
            CheckoutParams::Branch { name } => Self::Branch { name: name.0 },
            CheckoutParams::Commit { sha } => Self::Commit { sha: sha.0 },
        }
    }
}

/// The URL as the proxy and git will both read it, and the repository's name.
pub(super) fn url(text: &str) -> Result<(String, String), &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("must be an http or https URL")?;
    // GitHub's habit is to put the token in place of the user.
    let is_token = |user: &str| user.len() > 32;
    if url.password().is_some() || is_token(url.username()) || url.query().or(url.fragment()).is_some() {
        return Err("must have no password, token, query or fragment; give a token in `authorization_token`");
    }
    let name = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    match name.strip_suffix(".git").unwrap_or(name) {
        "" => Err("must name a repository"),
        name => Ok((url.to_string(), name.to_owned())),
    }
}

/// The rules of `git check-ref-format --branch`.
fn is_branch(name: &str) -> bool {
    let is_segment =
        |segment: &str| !segment.is_empty() && !segment.starts_with('.') && !segment.ends_with(".lock");
    name.len() <= 255
        && name.split('/').all(is_segment)
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !(name.starts_with('-') || name.ends_with('.') || name.contains("..") || name.contains("@{"))
}
