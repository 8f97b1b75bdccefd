//! Clones a session's repositories, inside its sandbox and so through its proxy, which adds the token.
//!
//! A clone is made beside its place and then renamed, so that a crash leaves all of it there or nothing.

use std::{fs, path::Path, time::Duration};

use reinsman_protocol::{Checkout, ErrorKind, Fault, Resource, ResourceSource};
use reinsman_sandbox::{Command, Hand};

use super::Mounts;
use crate::WORKSPACE;

const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_MESSAGE_CHARS: usize = 1000;

impl Mounts<'_> {
    pub(super) async fn clone_repositories(&mut self, hand: &Hand) {
        for resource in &self.session.resources {
            let ResourceSource::GithubRepository { url, checkout } = &resource.source else { continue };
            // From then on the clone is the agent's, to move or remove.
            let done = self.dir.join(format!("{}.cloned", resource.id));
            if done.exists() {
                continue;
            }
            match clone(hand, resource, url, checkout.as_ref()).await {
                // Without the mark, the next run finds the clone itself.
                Ok(()) => drop(fs::write(done, "")),
                Err(why) => {
                    let fault = Fault::sandbox(format_args!("{url} was not cloned: {why}"));
                    self.errors.push(fault.of_kind(classify(&why, url.clone())));
                }
            }
        }
    }
}

/// No shell reads these words, and each that a client chose comes after `--` or is joined to its option.
async fn clone(
    hand: &Hand,
    resource: &Resource,
    url: &str,
    checkout: Option<&Checkout>,
) -> Result<(), NotCloned> {
    let place = Path::new(".")
        .join(Path::new(&resource.mount_path).strip_prefix(WORKSPACE).map_err(NotCloned::failed)?);
    let draft = place.with_file_name(format!(".{}", resource.id));
    let place = &*place.to_string_lossy();
    let draft = &*draft.to_string_lossy();
    if run(hand, &["test", "-e", &format!("{place}/.git")]).await.is_ok() {
        return Ok(());
    }
    let option = match checkout {
        Some(Checkout::Branch { name }) => format!("--branch={name}"),
        Some(Checkout::Commit { .. }) => "--no-checkout".into(),
        None => "--checkout".into(),
    };
    let cloned = async {
        run(hand, &["rm", "-rf", "--", draft]).await?;
        run(hand, &["git", "clone", "--quiet", &option, "--", url, draft]).await?;
        if let Some(Checkout::Commit { sha }) = checkout {
            let switch = ["git", "-C", draft, "switch", "--quiet", "--detach", "--", sha];
            if run(hand, &switch).await.is_err() {
                // No branch leads to it, as with the head of a pull request.
                let fetched = run(hand, &["git", "-C", draft, "fetch", "--quiet", "--", "origin", sha]).await;
                fetched
                    .and(run(hand, &switch).await)
                    .map_err(|why| NotCloned::NoCommit(sha.clone(), why.into()))?;
            }
        }
        run(hand, &["mv", "-T", "--", draft, place]).await
    };
    let outcome = cloned.await;
    if outcome.is_err() {
        run(hand, &["rm", "-rf", "--", draft]).await.ok();
    }
    outcome
}

#[derive(Debug, thiserror::Error)]
enum NotCloned {
    #[error("there is no commit {0}: {1}")]
    NoCommit(String, Box<Self>),
    /// In the words of git, which has one exit status for every cause.
    #[error("{0}")]
    Failed(String),
}

impl NotCloned {
    fn failed(why: impl ToString) -> Self {
        Self::Failed(why.to_string())
    }
}

/// The error is the end of what the program complained of.
async fn run(hand: &Hand, words: &[&str]) -> Result<(), NotCloned> {
    let mut command = Command::new(words.iter().copied());
    command.env.push(("LC_ALL".into(), "C".into()));
    let output = hand.run(command, TIME_LIMIT).await.map_err(NotCloned::failed)?;
    if output.code == 0 {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr).trim().replace(char::is_control, " ");
    let excess = complaint.chars().count().saturating_sub(MAX_MESSAGE_CHARS);
    Err(NotCloned::Failed(complaint.chars().skip(excess).collect()))
}

fn classify(why: &NotCloned, repository_url: String) -> ErrorKind {
    let NotCloned::Failed(why) = why else { return ErrorKind::RepositoryCheckoutError { repository_url } };
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| why.contains(phrase));
    if says(&["not found in upstream"]) {
        ErrorKind::RepositoryCheckoutError { repository_url }
    } else if says(&[&format!("remote: {}proxy: ", reinsman_egress::SIGNATURE)]) {
        // The refusal is our own, not the host's.
        ErrorKind::RepositoryCloneError { repository_url }
    } else if says(&["Authentication failed", "could not read Username", "could not read Password"]) {
        ErrorKind::RepositoryAuthenticationError { repository_url }
    } else if says(&["returned error: 403"]) {
        ErrorKind::RepositoryForbiddenError { repository_url }
    } else if says(&["' not found", "returned error: 404"]) {
        ErrorKind::RepositoryNotFoundError { repository_url }
    } else {
        ErrorKind::RepositoryCloneError { repository_url }
    }
}
