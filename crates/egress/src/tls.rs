//! Whom we trust, and the authority by which sandboxes trust us. Each is loaded when it is first needed.

use std::{
    fs, io,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, pem::PemObject},
};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{
    Error, Result, Vault,
    dial::Io,
    hosts::{Host, Target},
};

/// Where systems keep their roots: Debian, Fedora, SUSE, then Alpine and macOS.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Trust {
    /// PEM, as all certificates here are, so that a bundle is made without decoding any.
    extra: String,
    data_dir: PathBuf,
    vault: Vault,
    connector: OnceCell<TlsConnector>,
    authority: OnceCell<Authority>,
    /// Without our authority, and with it.
    bundles: [OnceCell<PathBuf>; 2],
}

#[derive(Serialize, Deserialize)]
struct Authority {
    certificate: String,
    key: String,
}

impl Trust {
    pub(crate) fn new(files: &[PathBuf], data_dir: PathBuf, vault: Vault) -> Result<Self> {
        let mut extra = String::new();
        for file in files {
            let unusable = |error| Error::failed(format!("cannot trust {}", file.display()), &error);
            let pem = read_certificates(file).map_err(unusable)?;
            check_roots(&pem).map_err(unusable)?;
            extra.push_str(&pem);
        }
        Ok(Self {
            extra,
            data_dir,
            vault,
            connector: Default::default(),
            authority: Default::default(),
            bundles: Default::default(),
        })
    }

    /// Starts TLS as a client, if the target wants it.
    pub(crate) async fn secure(&self, target: &Target, io: Io) -> Result<Io> {
        if !target.tls {
            return Ok(io);
        }
        let make = async || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(self.roots()?.as_bytes()).flatten(),
            );
            let config = ClientConfig::builder_with_provider(ring());
            let config = config.with_safe_default_protocol_versions().expect("ring has the default versions");
            Ok::<_, Error>(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
        };
        let connector = self.connector.get_or_try_init(make).await?;
        let what = format!("no TLS with {target}");
        let name =
            ServerName::try_from(target.host.to_string()).map_err(|error| Error::failed(&what, &error))?;
        Ok(Box::new(connector.connect(name, io).await.map_err(|error| Error::failed(&what, &error))?))
    }

    /// Answers a sandbox's TLS handshake in the name of `host`.
    pub(crate) async fn impersonate(&self, host: &Host, io: Io) -> Result<Io> {
        let config = self.authority().await?.server_config(host);
        let config = config.map_err(|error| Error::failed(format!("no certificate for {host}"), &*error))?;
        match TlsAcceptor::from(Arc::new(config)).accept(io).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(Error::failed("the client gave up on our certificate", &error)),
        }
    }

    /// A PEM file of all that a sandbox should trust. A session with no secrets is spared making our authority.
    pub(crate) async fn bundle(&self, with_authority: bool) -> Result<PathBuf> {
        let write = async || {
            let mut certificates = self.roots()?;
            if with_authority {
                certificates.push_str(&self.authority().await?.certificate);
            }
            write_bundle(&self.data_dir.join("ca"), &certificates)
                .map_err(|error| Error::failed("cannot write the CA bundle", &error))
        };
        self.bundles[usize::from(with_authority)].get_or_try_init(write).await.cloned()
    }

    /// What is made of them is kept, so a want of descriptors must not pass for a system without any.
    fn roots(&self) -> Result<String> {
        use io::ErrorKind::{IsADirectory, NotADirectory, NotFound, Other, PermissionDenied};
        let files = std::env::var_os("SSL_CERT_FILE").map(PathBuf::from).into_iter();
        for file in files.chain(SYSTEM_BUNDLES.map(PathBuf::from)) {
            match read_certificates(&file) {
                Ok(system) => return Ok(system + &self.extra),
                Err(error)
                    if matches!(
                        error.kind(),
                        NotFound | NotADirectory | IsADirectory | PermissionDenied | Other
                    ) => {}
                Err(error) => return Err(Error::failed(format!("cannot read {}", file.display()), &error)),
            }
        }
        Ok(self.extra.clone())
    }

    async fn authority(&self) -> Result<&Authority> {
        let load = async || {
            let fresh = Authority::generate().map_err(|error| Error::failed("cannot make a CA", &error))?;
            Ok(self.vault.authority(fresh).await?)
        };
        self.authority.get_or_try_init(load).await
    }
}

impl Authority {
    fn generate() -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        Ok(Self { certificate: Self::params().self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// Leaves name their issuer by these, so they must stay as they are for stored authorities to work.
    fn params() -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "reinsman proxy CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.not_before = date_time_ymd(2020, 1, 1);
        params.not_after = date_time_ymd(2120, 1, 1);
        params
    }

    /// A leaf costs less than the handshake that it is for, so none is kept.
    fn server_config(&self, host: &Host) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let now = date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?;
        let mut params = CertificateParams::new([host.to_string()])?;
        params.distinguished_name.push(DnType::CommonName, "reinsman proxy");
        params.not_before = now - DAY;
        params.not_after = now + 30 * DAY;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Strict verification, Python's default since 3.13, wants both key identifiers.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &Issuer::new(Self::params(), KeyPair::from_pem(&self.key)?))?;
        let mut config = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(config)
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which we accept to do without aws-lc")]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Only the certificates: a private key in the same file must not reach a sandbox.
fn read_certificates(file: &Path) -> io::Result<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bytes = fs::read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    let blocks = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    let pem: String = blocks.flat_map(|(block, _)| [BEGIN, block, END, "\n"]).collect();
    if pem.is_empty() { Err(io::Error::other("it holds no PEM certificate")) } else { Ok(pem) }
}

fn check_roots(pem: &str) -> io::Result<()> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).try_for_each(|root| {
        RootCertStore::empty().add(root.map_err(io::Error::other)?).map_err(io::Error::other)
    })
}

/// The file is named for its content, so one that a running sandbox has mounted never changes.
fn write_bundle(directory: &Path, pem: &str) -> io::Result<PathBuf> {
    let path = directory.join(format!("{:.16}.pem", blake3::hash(pem.as_bytes()).to_hex()));
    if !fs::read(&path).is_ok_and(|present| present == pem.as_bytes()) {
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(pem.as_bytes())?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.persist(&path)?;
    }
    Ok(path)
}
