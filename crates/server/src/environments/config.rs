//! An environment's `config`. What a change leaves out stays as it was.

use reinsman_egress::AllowedHost;
use reinsman_protocol::{Networking, Packages, SelfHosted};
use reinsman_request::{Invalid, List, Omittable, checked_texts, requests, words};
use reinsman_resources::environments::Environment;

use crate::{
    http::{replies, typed_replies},
    values::HttpUrl,
};

type PackageNames = Omittable<Option<List<String, 0, 200>>>;

requests! {
    pub(super) enum ConfigParams {
        Cloud(CloudParams),
        // The hosted service takes this name too.
        AnthropicCloud(CloudParams),
        SelfHosted { relayed_mcp_servers: Omittable<Option<List<HttpUrl, 0, 100>>> },
    }

    pub(super) struct CloudParams { networking: Option<NetworkingParams>, packages: Option<PackagesParams> }

    pub(super) enum NetworkingParams {
        Unrestricted {},
        Limited {
            allowed_hosts: Option<List<HostPattern, 0, 1000>>,
            allow_mcp_servers: Option<bool>,
            allow_package_managers: Option<bool>,
        },
    }

    #[derive(Default)]
    pub(super) struct PackagesParams {
        _type: Option<PackagesType>,
        apt: PackageNames,
        cargo: PackageNames,
        gem: PackageNames,
        go: PackageNames,
        npm: PackageNames,
        pip: PackageNames,
    }
}

words! {
    enum PackagesType { Packages }
}

checked_texts! {
    pub(super) HostPattern(|host| host.parse::<AllowedHost>().is_ok(),
        "a host name, `*.` and a name, or an IP address, perhaps with a port, and with no scheme or path");
}

replies! {
    #[serde(tag = "type")]
    pub(super) enum EnvironmentConfig {
        Cloud { networking: Networking, packages: EnvironmentPackages },
        SelfHosted(SelfHosted),
    }
}

typed_replies! {
    "packages" => pub(super) struct EnvironmentPackages { #[serde(flatten)] packages: Packages }
}

impl From<&Environment> for EnvironmentConfig {
    fn from(Environment { config, self_hosted, .. }: &Environment) -> Self {
        match self_hosted {
            Some(self_hosted) => Self::SelfHosted(self_hosted.clone()),
            None => Self::Cloud {
                networking: config.networking.clone(),
                packages: EnvironmentPackages { packages: config.packages.clone() },
            },
        }
    }
}

impl ConfigParams {
    pub(super) fn apply(
        self,
        Environment { config, self_hosted, .. }: &mut Environment,
    ) -> Result<(), Invalid> {
        match self {
            Self::SelfHosted { relayed_mcp_servers } => {
                let relayed = &mut self_hosted.get_or_insert_default().relayed_mcp_servers;
                relayed_mcp_servers.update(relayed, |urls| urls.unwrap_or_default().map(|url| url.0));
            }
            Self::Cloud(cloud) | Self::AnthropicCloud(cloud) => {
                let CloudParams { networking, packages } = cloud;
                *self_hosted = None;
                if let Some(networking) = networking {
                    config.networking = networking.over(config.networking.clone());
                }
                packages
                    .unwrap_or_default()
                    .apply(&mut config.packages)
                    .map_err(|it| it.within("packages"))?;
            }
        }
        let is_cut_off =
            matches!(config.networking, Networking::Limited { allow_package_managers: false, .. });
        if is_cut_off && config.packages != Packages::default() {
            let problem =
                "under `limited` networking, they need `networking.allow_package_managers` to be true";
            return Err(Invalid::new("packages", problem));
        }
        Ok(())
    }
}

impl NetworkingParams {
    fn over(self, before: Networking) -> Networking {
        let Self::Limited { allowed_hosts, allow_mcp_servers, allow_package_managers } = self else {
            return Networking::Unrestricted;
        };
        let (old_hosts, old_mcp_servers, old_package_managers) = match before {
            Networking::Unrestricted => Default::default(),
            Networking::Limited { allowed_hosts, allow_mcp_servers, allow_package_managers } => {
                (allowed_hosts, allow_mcp_servers, allow_package_managers)
            }
        };
        Networking::Limited {
            allowed_hosts: allowed_hosts.map_or(old_hosts, |hosts| hosts.map(|host| host.0)),
            allow_mcp_servers: allow_mcp_servers.unwrap_or(old_mcp_servers),
            allow_package_managers: allow_package_managers.unwrap_or(old_package_managers),
        }
    }
}

impl PackagesParams {
    fn apply(self, Packages { apt, cargo, gem, go, npm, pip }: &mut Packages) -> Result<(), Invalid> {
        for (manager, given, names) in [
            ("apt", self.apt, apt),
            ("cargo", self.cargo, cargo),
            ("gem", self.gem, gem),
            ("go", self.go, go),
            ("npm", self.npm, npm),
            ("pip", self.pip, pip),
        ] {
            let Some(given) = given.0 else { continue };
            let problem =
                format!("must name one {manager} package, with or without a version, in at most 512 bytes");
            let check = |name: String| {
                if is_package(manager, &name) { Ok(name) } else { Err(Invalid::new("", &problem)) }
            };
            *names = given.unwrap_or_default().try_map(manager, check)?;
        }
        Ok(())
    }
}

/// No installer could take it for an option or a local path.
fn is_package(manager: &str, name: &str) -> bool {
    let is_allowed = |c: char| match manager {
        "apt" => c.is_ascii_alphanumeric() || "+-.:=/~".contains(c),
        "go" => c.is_ascii_graphic(),
        _ => c.is_ascii_graphic() || c == ' ',
    };
    name.len() <= 512
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || (c, manager) == ('@', "npm"))
        && name.chars().all(is_allowed)
        // To apt this means "remove".
        && !name.ends_with('-')
}
