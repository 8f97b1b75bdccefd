//! Environments.

use reinsman_protocol::{Metadata, Networking, Packages, SelfHosted};

use super::{HttpUrl, List, MetadataPatch, Stamps, Text, tombstone, typed};

type PackageNames = Option<List<Text<1, 512>, 0, 200>>;

requests! {
    pub(crate) struct EnvironmentParams {
        name: Text<1, 256>,
        #[schemars(flatten)]
        settings: EnvironmentSettings,
    }

    pub(crate) struct EnvironmentChange {
        name: Option<Text<1, 256>>,
        #[schemars(flatten)]
        settings: EnvironmentSettings,
    }

    struct EnvironmentSettings {
        description: Option<Text<0, 2048>>,
        metadata: Option<MetadataPatch>,
        scope: Option<EnvironmentScope>,
        config: Option<ConfigParams>,
    }

    enum EnvironmentScope { Organization }

    #[schemars(tag = "type")]
    enum ConfigParams {
        Cloud { networking: Option<NetworkingParams>, packages: Option<PackagesParams> },
        SelfHosted { relayed_mcp_servers: Option<List<HttpUrl, 0, 100>> },
    }

    #[schemars(tag = "type")]
    enum NetworkingParams {
        Unrestricted,
        Limited {
            allowed_hosts: Option<List<String, 0, 1000>>,
            allow_mcp_servers: Option<bool>,
            allow_package_managers: Option<bool>,
        },
    }

    struct PackagesParams {
        r#type: Option<PackagesType>,
        apt: PackageNames,
        cargo: PackageNames,
        gem: PackageNames,
        go: PackageNames,
        npm: PackageNames,
        pip: PackageNames,
    }

    enum PackagesType { Packages }
}

replies! {
    #[schemars(transform = typed("environment"))]
    pub(crate) struct Environment {
        #[schemars(flatten)]
        stamps: Stamps,
        name: String,
        description: Option<String>,
        metadata: Metadata,
        scope: EnvironmentScope,
        config: EnvironmentConfig,
    }

    #[schemars(tag = "type")]
    enum EnvironmentConfig {
        Cloud { networking: Networking, packages: EnvironmentPackages },
        SelfHosted(SelfHosted),
    }

    struct EnvironmentPackages { r#type: PackagesType, #[schemars(flatten)] packages: Packages }

    #[schemars(transform = tombstone("environment"))]
    pub(crate) struct DeletedEnvironment { id: String }
}
