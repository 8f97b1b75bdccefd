//! A connection's parameters, gathered as libpq does: from the URL, then a service file, then the `PG…` variables.
//!
//! Any of them may hold a password, so no message quotes a value that could be one.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

/// Most parameters have the variable `PG` and their name in capitals, without underscores.
const WITH_VARIABLES: &str = "host hostaddr port user password passfile service options channel_binding \
    sslmode sslnegotiation sslcert sslkey sslcertmode sslrootcert sslcrl sslcrldir sslsni requirepeer gssencmode \
    ssl_min_protocol_version ssl_max_protocol_version target_session_attrs load_balance_hosts require_auth";
const ODD_VARIABLES: [(&str, &str); 3] =
    [("dbname", "PGDATABASE"), ("application_name", "PGAPPNAME"), ("connect_timeout", "PGCONNECT_TIMEOUT")];

#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, Parameter>);

struct Parameter {
    value: String,
    /// Where it was set, for messages.
    origin: String,
}

impl Parameters {
    pub(super) fn gather(url: &str) -> Result<Self, String> {
        let mut all = Self::default();
        for (name, value) in in_url(url)? {
            let origin = format!("{name} in the database URL");
            all.0.insert(name, Parameter { value, origin });
        }
        // By itself it has always asked for the full check here.
        let has_only_roots = all.get("sslrootcert").is_some() && all.get("sslmode").is_none();
        if let Some(service) = all.take("service").or_else(|| variable("PGSERVICE")) {
            for (name, value) in in_service(&service)? {
                all.fill(&name, value, format!("{name} of the service {service}"));
            }
        }
        let usual =
            WITH_VARIABLES.split_whitespace().map(|name| (name, format!("PG{}", name.replace('_', ""))));
        for (name, key) in usual.chain(ODD_VARIABLES.map(|(name, key)| (name, key.to_owned()))) {
            let key = key.to_uppercase();
            variable(&key).into_iter().for_each(|value| all.fill(name, value, key.clone()));
        }
        if has_only_roots {
            all.fill("sslmode", "verify-full".into(), "sslrootcert in the database URL".into());
        } else if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            all.fill("sslmode", "require".into(), "PGREQUIRESSL".into());
        }
        all.take("service");
        Ok(all)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|found| &*found.value).filter(|value| !value.is_empty())
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name).map(|found| found.value).filter(|value| !value.is_empty())
    }

    /// Takes a parameter that must have one of these values.
    pub(super) fn choose<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(Parameter { value, origin }) = self.0.remove(name).filter(|it| !it.value.is_empty()) else {
            return Ok(None);
        };
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&value));
        chosen.map(|(_, it)| Some(*it)).ok_or_else(|| format!("{origin} must be one of: {names}"))
    }

    /// Takes the file that a parameter names, or else libpq's usual one in the home directory, if that exists.
    pub(super) fn file(&mut self, name: &str, usual: &str) -> Option<PathBuf> {
        self.take(name).map(PathBuf::from).or_else(|| in_home(usual))
    }

    /// What no one has taken: each one's name, value and origin.
    pub(super) fn rest(self) -> impl Iterator<Item = (String, String, String)> {
        let set = self.0.into_iter().filter(|(_, it)| !it.value.is_empty());
        set.map(|(name, Parameter { value, origin })| (name, value, origin))
    }

    fn fill(&mut self, name: &str, value: String, origin: String) {
        self.0.entry(name.into()).or_insert(Parameter { value, origin });
    }
}

/// `postgres://[USER[:PASSWORD]@][HOST[:PORT],…][/DATABASE][?NAME=VALUE&…]`. Of two with one name, the later wins.
fn in_url(url: &str) -> Result<Vec<(String, String)>, String> {
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.strip_prefix(scheme));
    let rest = rest.ok_or("the database URL must start with postgres://")?;
    let is_in_query = |before: &str| before.split_once('?').is_some_and(|(_, query)| query.contains('='));
    let (login, rest) = rest.split_once('@').filter(|(before, _)| !is_in_query(before)).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (places, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = (places.split(','))
        .map(|place| place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, "")))
        .map(|(host, port)| (host.trim_matches(['[', ']']), port))
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts =
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let mut pairs = Vec::from_iter(parts.into_iter().filter(|(_, value)| !value.is_empty()));
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(match pair {
            "ssl=true" | "requiressl=1" => ("sslmode", "require"),
            _ => pair.split_once('=').ok_or("the database URL has a parameter with no `=`")?,
        });
    }
    let decode = |text| {
        let decoded = percent_encoding::percent_decode_str(text).decode_utf8();
        decoded.map(String::from).map_err(|_| "the database URL is not UTF-8 once decoded")
    };
    pairs.into_iter().map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

fn in_service(service: &str) -> Result<Vec<(String, String)>, String> {
    let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
    let system = Path::new(&variable("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into()))
        .join("pg_service.conf");
    for file in own.into_iter().chain(Some(system).filter(|file| file.exists())) {
        let text = read_text(&file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|line| line == format!("[{service}]")) {
            let pair = |line: &str| {
                let pair =
                    line.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into()));
                pair.ok_or_else(|| {
                    format!("the service {service} in {} has a line with no `=`", file.display())
                })
            };
            return lines.take_while(|line| !line.starts_with('[')).map(pair).collect();
        }
    }
    Err(format!("no service file defines the service {service}; PGSERVICEFILE names one"))
}

/// The lines of a password file, which are `HOST:PORT:DATABASE:USER:PASSWORD`.
#[derive(Default)]
pub(super) struct Passwords(Vec<Vec<String>>);

impl Passwords {
    /// A file that cannot be used is passed over, since the server may ask for no password.
    pub(super) fn read(file: &Path) -> Self {
        let text = fs::metadata(file).and_then(|found| match found.permissions().mode() & 0o077 {
            0 => read_text(file),
            _ => Err(io::Error::other("others can read it; `chmod 600` mends that")),
        });
        let text = text.inspect_err(|error| tracing::warn!("store: {} is not used: {error}", file.display()));
        Self(text.unwrap_or_default().lines().filter(|line| !line.starts_with('#')).map(fields).collect())
    }

    pub(super) fn find(&self, wanted: [&str; 4]) -> Option<&str> {
        let fits =
            |line: &&Vec<String>| line.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
        self.0.iter().filter(fits).find_map(|line| line.get(4)).map(String::as_str)
    }
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

fn read_text(file: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).trim_start_matches('\u{feff}').into())
}

fn in_home(name: &str) -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(name)).filter(|file| file.exists())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
