//! Which of a session's secrets belong to which host. The vault is read for each request, so a change to a
//! credential takes effect at once, in every process.

use std::fmt;

use http::{Method, Uri};
use reinsman_protocol::{ResourceId, ResourceSource, SessionId, VaultId};
use url::Url;

use crate::{
    Result, Rules, Vault, VaultError,
    hosts::{AllowedHost, Host, Target},
    swap::{MIN_SECRET, Scrubber},
    vault::{Auth, Bearer, Credential, Location, Scope, check_secret, check_variable_name, normal_url},
};

/// A secret that a sandbox knows as a variable with a placeholder in it. It is never stored.
#[derive(Clone)]
pub struct Secret {
    name: String,
    value: String,
    scope: Scope,
    location: Location,
}

impl Secret {
    /// Binds `value` to `hosts`, which are written as in `allowed_hosts`. It is swapped in headers alone.
    pub fn new(name: &str, value: String, hosts: Vec<String>) -> Result<Self, VaultError> {
        check_variable_name("the secret's name", name)?;
        check_secret(name, &value)?;
        if value.len() < MIN_SECRET {
            let why = format_args!(
                "has under {MIN_SECRET} bytes, too few to be found in a reply; pass it with --env"
            );
            return Err(VaultError::invalid(name, why));
        }
        if is_common_text(&value) {
            tracing::warn!(
                "the secret {name} could be ordinary text, which a reply to a request with it then loses"
            );
        }
        for host in &hosts {
            host.parse::<AllowedHost>()
                .map_err(|why| VaultError::invalid(&format!("the host of {name}"), why))?;
        }
        let location = Location { header: true, body: false };
        Ok(Self { name: name.into(), value, scope: Scope::Limited { allowed_hosts: hosts }, location })
    }

    /// Swaps it in the bodies of requests too.
    #[must_use]
    pub fn in_bodies_too(self) -> Self {
        Self { location: Location::BOTH, ..self }
    }
}

/// A short word or number. It is scrubbed only where it was just sent, since any reply may hold it by chance.
pub(crate) fn is_common_text(secret: &str) -> bool {
    let is_all = |class: fn(&u8) -> bool| secret.as_bytes().iter().all(class);
    secret.len() <= 8 && (is_all(u8::is_ascii_alphabetic) || is_all(u8::is_ascii_digit))
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(crate) struct Secrets {
    vault: Vault,
    session: SessionId,
    vault_ids: Vec<VaultId>,
    direct: Vec<Secret>,
    repositories: Vec<Repository>,
}

/// The secrets of one host, in the clear.
#[derive(Default)]
pub(crate) struct Bound {
    pub variables: Vec<Variable>,
    pub repositories: Vec<(Repository, String)>,
    /// Tokens that only the brain sends to this host.
    mcp_tokens: Vec<String>,
}

pub(crate) struct Variable {
    pub name: String,
    pub placeholder: String,
    pub value: String,
    pub location: Location,
}

impl Secrets {
    pub(crate) fn new(vault: Vault, rules: Rules) -> Self {
        let repositories = rules.resources.iter().filter_map(|resource| match &resource.source {
            ResourceSource::GithubRepository { url, .. } => Repository::new(resource.id, url),
            _ => None,
        });
        let repositories = repositories.collect();
        Self {
            vault,
            session: rules.session,
            vault_ids: rules.vault_ids,
            direct: rules.secrets,
            repositories,
        }
    }

    /// Whether any host can come to have a secret.
    pub(crate) fn may_bind(&self) -> bool {
        !(self.vault_ids.is_empty() && self.direct.is_empty() && self.repositories.is_empty())
    }

    pub(crate) async fn placeholders(&self) -> Result<Vec<(String, String)>> {
        let credentials = self.credentials().await?;
        let stored = credentials.iter().filter_map(|credential| credential.auth.variable_name());
        let names = self.direct.iter().map(|secret| secret.name.as_str()).chain(stored);
        Ok(names.map(|name| (name.to_owned(), self.placeholder(name))).collect())
    }

    pub(crate) async fn bound_to(&self, Target { host, port, .. }: &Target) -> Result<Bound> {
        let covers = |scope: &Scope| match scope {
            Scope::Unrestricted => true,
            Scope::Limited { allowed_hosts } => allowed_hosts
                .iter()
                .flat_map(|text| text.parse::<AllowedHost>())
                .any(|allowed| allowed.pattern.matches(host) && allowed.has_port(*port)),
        };
        let variable = |name: &str, value, location| Variable {
            name: name.to_owned(),
            placeholder: self.placeholder(name),
            value,
            location,
        };
        let mut bound = Bound::default();
        for secret in self.direct.iter().filter(|secret| covers(&secret.scope)) {
            bound.variables.push(variable(&secret.name, secret.value.clone(), secret.location));
        }
        for credential in self.credentials().await? {
            match &credential.auth {
                Auth::EnvironmentVariable { secret_name, networking, injection_location }
                    if covers(networking) =>
                {
                    let value = self.vault.reveal(&credential)?.token;
                    bound.variables.push(variable(secret_name, value, *injection_location));
                }
                auth if auth.mcp_url().and_then(Host::of_url).as_ref() == Some(host) => {
                    bound.mcp_tokens.push(self.vault.reveal(&credential)?.token);
                }
                _ => {}
            }
        }
        for repository in self.repositories.iter().filter(|repository| repository.target.host == *host) {
            let token = self.vault.repository_token(self.session, repository.id).await?;
            bound.repositories.extend(token.map(|token| (repository.clone(), token)));
        }
        Ok(bound)
    }

    pub(crate) async fn bearer_for(&self, url: &str) -> Result<Option<Bearer>> {
        let Some(url) = normal_url(url) else { return Ok(None) };
        let credentials = self.credentials().await?;
        let found = credentials.iter().find(|c| c.auth.mcp_url().and_then(normal_url).as_ref() == Some(&url));
        Ok(found.map(|credential| self.vault.bearer(credential)).transpose()?)
    }

    /// The live credentials. Of two with one name or URL the first wins, and a direct secret comes before all.
    async fn credentials(&self) -> Result<Vec<Credential>> {
        let mut winners: Vec<Credential> = Vec::new();
        for &vault in &self.vault_ids {
            for credential in self.vault.live_credentials(vault).await? {
                let shadowed = winners.iter().any(|winner| winner.record.key == credential.record.key)
                    || self
                        .direct
                        .iter()
                        .any(|secret| Some(&*secret.name) == credential.auth.variable_name());
                if !shadowed {
                    winners.push(credential);
                }
            }
        }
        Ok(winners)
    }

    /// Only letters and digits, which no encoder changes. It is the same after a restart, a fork or a new value,
    /// but a stranger cannot guess it and plant it in text that the agent will send on.
    fn placeholder(&self, name: &str) -> String {
        let seed = self.vault_ids.first().map_or(self.session.bits(), |vault| vault.bits());
        let hash = blake3::Hasher::new().update(&seed.to_be_bytes()).update(name.as_bytes()).finalize();
        format!("reinsmanplaceholder{:.24}", hash.to_hex())
    }
}

impl Bound {
    /// Whether a sandbox's requests can be given anything, and so whether their TLS must be opened.
    pub(crate) fn serves_sandbox(&self) -> bool {
        !(self.variables.is_empty() && self.repositories.is_empty())
    }

    pub(crate) fn scrubber(&self) -> Scrubber {
        let mut scrubber = Scrubber::default();
        for variable in self.variables.iter().filter(|variable| !is_common_text(&variable.value)) {
            scrubber.replace(&variable.value, &variable.placeholder);
        }
        for token in self.repositories.iter().map(|(_, token)| token).chain(&self.mcp_tokens) {
            scrubber.mask(token);
        }
        scrubber
    }
}

#[derive(Clone)]
pub(crate) struct Repository {
    pub id: ResourceId,
    pub user: String,
    target: Target,
    /// With no `.git` at its end.
    path: String,
}

impl Repository {
    fn new(id: ResourceId, text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let path = url.path().trim_end_matches('/');
        let user = percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy();
        Some(Self {
            id,
            user: if user.is_empty() { "x-access-token".into() } else { user.into_owned() },
            target: Target::of_url(text)?,
            path: path.strip_suffix(".git").unwrap_or(path).to_owned(),
        })
    }

    /// Whether a request is git's own for this repository. Paths are compared as sent, so no spelling that a
    /// server might decode into another path can match.
    pub(crate) fn owns(&self, target: &Target, method: &Method, uri: &Uri) -> bool {
        let Some(rest) = uri.path().strip_prefix(&self.path).filter(|_| *target == self.target) else {
            return false;
        };
        let is_plain = |segment: &str| {
            !segment.is_empty() && segment.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        };
        match (method.as_str(), rest.strip_prefix(".git").unwrap_or(rest), uri.query()) {
            ("GET", "/info/refs", Some("service=git-upload-pack" | "service=git-receive-pack")) => true,
            ("POST", "/git-upload-pack" | "/git-receive-pack", None) => true,
            (_, rest, _) => rest.strip_prefix("/info/lfs/").is_some_and(|rest| rest.split('/').all(is_plain)),
        }
    }
}
