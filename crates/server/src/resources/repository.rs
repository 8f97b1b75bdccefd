//! The fields of a repository. They end up on git's command line, and no error quotes what may be a token.

use reinsman_protocol::Checkout;
use url::Url;

use crate::http::{Error, Field, Fields, Result};

/// The URL as the proxy and git will both read it, and the repository's name.
pub(super) fn url(field: Field) -> Result<(String, String)> {
    let path = field.path().to_owned();
    let url = Url::parse(&field.text(1..=2048)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::invalid(&path, "must be an http or https URL"))?;
    // GitHub's habit is to put the token in place of the user.
    let is_token = |user: &str| user.len() > 32;
    if url.password().is_some() || is_token(url.username()) || url.query().or(url.fragment()).is_some() {
        let problem =
            "must have no password, token, query or fragment; give a token in `authorization_token`";
        return Err(Error::invalid(&path, problem));
    }
    let name = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    match name.strip_suffix(".git").unwrap_or(name) {
        "" => Err(Error::invalid(&path, "must name a repository")),
        name => Ok((url.to_string(), name.to_owned())),
    }
}

pub(super) fn token(field: Field) -> Result<String> {
    if field.is_text() { field.parse() } else { Err(Error::invalid(field.path(), "must be a string")) }
}

pub(super) fn checkout(fields: &mut Fields) -> Result<Checkout> {
    let is_sha =
        |sha: &String| matches!(sha.len(), 40 | 64) && sha.bytes().all(|byte| byte.is_ascii_hexdigit());
    Ok(match fields.kind(&["branch", "commit"])? {
        "branch" => Checkout::Branch {
            name: fields
                .take("name")
                .checked(|it: &String| is_branch(it), "not a branch name that git allows")?,
        },
        _ => {
            Checkout::Commit { sha: fields.take("sha").checked(is_sha, "must be a full commit id, in hex")? }
        }
    })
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
