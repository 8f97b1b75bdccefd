//! The hosts that a connection's parameters name, and how each is tried.

use std::{
    error::Error as _,
    net::{IpAddr, ToSocketAddrs},
    time::Duration,
};

use reinsman_protocol::is_internal_address;
use tokio_postgres::{
    Config,
    config::{LoadBalanceHosts, TargetSessionAttrs},
};

use super::{
    parameters::{Parameters, Passwords},
    tls::{Mode, Tls},
};

/// How long the database may be silent on the network before a connection counts as lost.
pub(super) const SILENCE: Duration = Duration::from_secs(10);

const USUAL_SOCKETS: &str = "/var/run/postgresql";
const USUAL_PORT: u16 = 5432;

pub(super) struct Host {
    pub(super) config: Config,
    pub(super) mode: Mode,
    /// No `sslmode` was given, and the host's address is public.
    pub(super) is_strict_unasked: bool,
}

/// Blocks, to look up names.
pub(super) fn read(url: &str) -> Result<(Vec<Host>, Tls), String> {
    let mut parameters = Parameters::gather(url)?;
    let (tls, mode) = Tls::take(&mut parameters)?;
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
        Vec::from_iter(parameters.take(name).iter().flat_map(|list| list.split(',')).map(String::from))
    });
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len())
        || ![0, count].contains(&addresses.len())
        || ![0, 1, count].contains(&ports.len())
    {
        return Err("the database's lists of host, hostaddr and port differ in length".into());
    }
    let passfile = parameters.file("passfile", ".pgpass").filter(|_| parameters.get("password").is_none());
    let passwords = passfile.map(|file| Passwords::read(&file)).unwrap_or_default();
    let shared = shared_config(parameters)?;
    let user = shared.get_user().map(String::from).or_else(|| whoami::username().ok()).unwrap_or_default();

    let host = |index: usize| {
        let item = |list: &'_ [String]| list.get(index).or(list.first()).filter(|it| !it.is_empty()).cloned();
        let address = item(&addresses).map(|it| it.parse::<IpAddr>()).transpose();
        let address = address.map_err(|_| "the database's hostaddr is not an IP address")?;
        let port = item(&ports).map_or(Ok(USUAL_PORT), |it| it.parse());
        let port = port.map_err(|_| "the database's port is not a number up to 65535")?;
        let name = item(&names).or(item(&addresses)).unwrap_or(USUAL_SOCKETS.into());
        let mut config = shared.clone();
        config.host(&name).port(port);
        address.map(|address| config.hostaddr(address));
        let listed_as = if name == USUAL_SOCKETS { "localhost" } else { &name };
        let password =
            passwords.find([listed_as, &port.to_string(), shared.get_dbname().unwrap_or(&user), &user]);
        password.map(|password| config.password(password));

        let is_socket = address.is_none() && name.starts_with('/');
        let is_strict_unasked = !is_socket
            && mode.is_none()
            && match address {
                Some(address) => !is_internal_address(address),
                None => (&*name, port)
                    .to_socket_addrs()
                    .map_or(true, |mut all| all.any(|it| !is_internal_address(it.ip()))),
            };
        let usual = if is_strict_unasked { Mode::VerifyFull } else { Mode::Prefer };
        let mode = if is_socket { Mode::Disable } else { mode.unwrap_or(usual) };
        tls.connector(mode)?;
        Ok(Host { config, mode, is_strict_unasked })
    };
    let mut hosts = (0..count).map(host).collect::<Result<Vec<_>, String>>()?;
    if shared.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::shuffle(&mut hosts);
    }
    Ok((hosts, tls))
}

/// Gives the driver the parameters that are left, and refuses any that it does not know.
fn shared_config(mut parameters: Parameters) -> Result<Config, String> {
    // There is no GSSAPI, so what only tunes it has nothing to do. No server compresses TLS any more.
    parameters.choose("gssencmode", &[("disable", ()), ("prefer", ())])?;
    for name in ["krbsrvname", "gsslib", "gssdelegation", "sslcompression"] {
        parameters.take(name);
    }
    parameters.choose("client_encoding", &[("UTF8", ()), ("UTF-8", ()), ("auto", ())])?;
    parameters.choose("target_session_attrs", &[("any", ()), ("read-write", ()), ("primary", ())])?;
    let fallback_name = parameters.take("fallback_application_name").unwrap_or("reinsman".into());
    let milliseconds = SILENCE.as_millis();
    let seconds = SILENCE.as_secs();
    let mut text = format!(
        "connect_timeout={seconds} tcp_user_timeout={milliseconds} keepalives_idle={} keepalives_interval={}",
        seconds / 2,
        seconds / 5
    );
    for (name, value, origin) in parameters.rest() {
        let name = if name == "keepalives_count" { "keepalives_retries" } else { &name };
        let pair = format!(" {name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
        if let Err(error) = pair.parse::<Config>() {
            let is_known = error.source().is_some_and(|cause| cause.to_string().starts_with("invalid value"));
            return Err(format!(
                "{origin} {}",
                if is_known { "has an invalid value" } else { "is not supported" }
            ));
        }
        text.push_str(&pair);
    }
    let mut config: Config = text.parse().map_err(|error| format!("the database URL is an {error}"))?;
    if config.get_application_name().is_none() {
        config.application_name(fallback_name);
    }
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    Ok(config)
}
