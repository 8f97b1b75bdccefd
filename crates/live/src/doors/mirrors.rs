//! The mirrors that the user's package managers are set to use.
//!
//! Their settings hold tokens, so no file or variable is passed on. Those for a sandbox are written anew, from the
//! addresses alone.

mod formats;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use reinsman_sandbox::config_home;
use url::Url;

use crate::workspace::Files;

/// These hold addresses, with spaces between them.
const ADDRESS_VARIABLES: [&str; 11] = [
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "YARN_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "COREPACK_NPM_REGISTRY",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
];

/// Without these, Go would ask public servers about the user's private modules.
const GO_PATTERNS: [&str; 3] = ["GOPRIVATE", "GONOPROXY", "GONOSUMDB"];

#[derive(Default)]
pub struct Mirrors {
    /// As entries of `allowed_hosts`.
    pub hosts: BTreeSet<String>,
    pub(super) variables: BTreeMap<String, String>,
    /// By their paths in a sandbox's home.
    files: Vec<(PathBuf, String)>,
}

impl Mirrors {
    /// `known` are the variables that a sandbox has, which a line of `.npmrc` may name in place of a token.
    pub fn of_user(known: &[&str]) -> Self {
        let mut mirrors = Self::default();
        let Some(home) = env::home_dir() else { return mirrors };
        let named = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let config = config_home(&home);

        let npmrc = named("NPM_CONFIG_USERCONFIG").or(named("npm_config_userconfig"));
        let npm = formats::npm(&mut mirrors, &read(&npmrc.unwrap_or(home.join(".npmrc"))), known);
        let pip = ["/etc/xdg/pip/pip.conf".into(), "/etc/pip.conf".into(), home.join(".pip/pip.conf")];
        let pip = pip.into_iter().chain([config.join("pip/pip.conf")]).chain(named("PIP_CONFIG_FILE"));
        let pip = formats::pip(&mut mirrors, &Vec::from_iter(pip.map(|path| read(&path))).join("\n"));
        let uv =
            named("UV_CONFIG_FILE").into_iter().chain([config.join("uv/uv.toml"), "/etc/uv/uv.toml".into()]);
        let uv = formats::uv(&mut mirrors, &read_first(uv));
        let cargo_home = named("CARGO_HOME").unwrap_or(home.join(".cargo"));
        let cargo = formats::cargo(
            &mut mirrors,
            &read_first(["config", "config.toml"].map(|it| cargo_home.join(it))),
        );
        let cargo_file = cargo_home.strip_prefix(&home).unwrap_or(".cargo".as_ref()).join("config.toml");
        let maven = formats::maven(&mut mirrors, &read(&home.join(".m2/settings.xml")));
        let files = [
            (".npmrc".into(), npm),
            (".config/pip/pip.conf".into(), pip),
            (".config/uv/uv.toml".into(), uv),
            (cargo_file, cargo),
            (".m2/settings.xml".into(), maven),
        ];
        mirrors.files = files.into_iter().filter(|(_, text)| !text.is_empty()).collect();

        for name in ADDRESS_VARIABLES {
            let addresses = mirrors.addresses(&env::var(name).unwrap_or_default());
            mirrors.set(name, addresses);
        }
        mirrors.set("PIP_TRUSTED_HOST", env::var("PIP_TRUSTED_HOST").unwrap_or_default());
        mirrors.read_go(&read(&named("GOENV").unwrap_or(config.join("go/env"))));
        mirrors
    }

    fn read_go(&mut self, file: &str) {
        let setting = |name: &str| {
            let stored = file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            env::var(name).ok().filter(|it| !it.is_empty()).unwrap_or(stored.unwrap_or_default().to_owned())
        };
        let mut proxies = String::new();
        for entry in setting("GOPROXY").split_inclusive([',', '|']) {
            let (proxy, separator) = entry.split_at(entry.trim_end_matches([',', '|']).len());
            let proxy = match proxy.trim() {
                word @ ("direct" | "off") => Some(word.to_owned()),
                url if url.contains("://") => self.address(url),
                host => self.address(&format!("https://{host}")),
            };
            proxies.extend(proxy.map(|proxy| proxy + separator));
        }
        self.set("GOPROXY", proxies);
        GO_PATTERNS.into_iter().for_each(|name| self.set(name, setting(name)));
        self.set("GOSUMDB", Some(setting("GOSUMDB")).filter(|it| !it.contains('/')).unwrap_or_default());
    }

    fn set(&mut self, name: &str, value: String) {
        self.variables.extend((!value.is_empty()).then(|| (name.to_owned(), value)));
    }

    /// Each may have a name before it, as in `name=https://…`.
    fn addresses(&mut self, list: &str) -> String {
        let kept = list.split_whitespace().filter_map(|entry| {
            match entry.split_once('=').filter(|(name, _)| !name.contains(':')) {
                Some((name, url)) => Some(format!("{name}={}", self.address(url)?)),
                None => self.address(entry),
            }
        });
        Vec::from_iter(kept).join(" ")
    }

    /// A mirror's address without what may be secret in it. Its host is noted.
    fn address(&mut self, text: &str) -> Option<String> {
        let mut url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        url.set_fragment(None);
        let host = url.host_str()?;
        if url.path().split('/').any(may_be_token) {
            tracing::warn!(
                "your package mirror on {host} is not used, since its address seems to hold a token. If it \
                 does not, pass the address with --env"
            );
            return None;
        }
        self.hosts.insert(format!("{host}:{}", url.port_or_known_default()?));
        // Tools name their caches after the address, so it is not spelled differently without need.
        let is_bare = url.path() == "/" && !text.trim().ends_with('/');
        Some(url.as_str().strip_suffix('/').filter(|_| is_bare).unwrap_or(url.as_str()).to_owned())
    }

    pub(super) fn write_files(&self, home: &Path) -> io::Result<()> {
        for (path, text) in &self.files {
            DirBuilder::new().recursive(true).mode(0o700).create(home)?;
            let Files(home) = Files::at(home)?;
            path.parent().into_iter().try_for_each(|folder| home.create_dir_all(folder))?;
            // A sandbox may have left anything there.
            let _ = home.remove_file(path);
            home.write(path, text)?;
        }
        Ok(())
    }
}

/// Some hosts take their token as a part of the path: a long word in which digits or capitals mix with small letters.
fn may_be_token(segment: &str) -> bool {
    let changes = |word: &str| {
        let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        word.as_bytes().windows(2).filter(|pair| kind(&pair[0]) != kind(&pair[1])).count()
    };
    segment.len() >= 16 && segment.split(['-', '_', '.']).map(changes).sum::<usize>() >= 6
}

/// Nothing, for a file that cannot be read.
fn read(path: &Path) -> String {
    let bytes = if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() };
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

fn read_first(paths: impl IntoIterator<Item = PathBuf>) -> String {
    paths.into_iter().find(|path| path.exists()).map(|path| read(&path)).unwrap_or_default()
}
