//! The `ssl…` parameters, with the meanings that libpq gives them.

mod certificate;
mod verifier;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustls::{
    ClientConfig, SupportedProtocolVersion,
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::verifier::{Trust, Verifier};
use super::parameters::Parameters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

/// Its files are read for each connection, so that a renewed certificate needs no restart.
pub(super) struct Tls {
    /// Without a file, `verify-full` trusts the system's authorities.
    roots: Option<PathBuf>,
    revocations: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

impl Tls {
    /// With the mode, if one is given.
    pub(super) fn take(parameters: &mut Parameters) -> Result<(Self, Option<Mode>), String> {
        let mut mode = parameters.choose("sslmode", &MODES)?;
        let mut roots = parameters.file("sslrootcert", ".postgresql/root.crt");
        // Anyone can get some certificate from those authorities.
        if roots.take_if(|file| file.as_os_str() == "system").is_some()
            && *mode.get_or_insert(Mode::VerifyFull) != Mode::VerifyFull
        {
            return Err("sslrootcert=system needs sslmode=verify-full".into());
        }
        let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let lowest = parameters.choose("ssl_min_protocol_version", &minors)?.unwrap_or(2);
        let highest = parameters.choose("ssl_max_protocol_version", &minors[lowest.max(2)..])?.unwrap_or(3);
        let versions =
            [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(it, _)| (lowest..=highest).contains(it));
        let sends_certificate = parameters.choose("sslcertmode", &[("allow", true), ("disable", false)])?;
        let tls = Self {
            roots,
            revocations: parameters.file("sslcrl", ".postgresql/root.crl"),
            certificate: parameters
                .file("sslcert", ".postgresql/postgresql.crt")
                .filter(|_| sends_certificate != Some(false)),
            key: parameters.file("sslkey", ".postgresql/postgresql.key"),
            versions: versions.map(|(_, version)| version).collect(),
            sends_name: parameters.choose("sslsni", &[("1", true), ("0", false)])?.unwrap_or(true),
        };
        Ok((tls, mode))
    }

    pub(super) fn connector(&self, mode: Mode) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier::new(self.trust(mode)?, provider.clone())?;
        let builder =
            ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&self.versions);
        let builder = builder.expect("ring has both versions").dangerous();
        let builder = builder.with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.certificate.as_deref().filter(|_| mode != Mode::Disable) {
            Some(file) => builder.with_client_cert_resolver(Arc::new(self.identity(file, &provider)?)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// As in libpq, a file of authorities is used in every mode that uses TLS.
    fn trust(&self, mode: Mode) -> Result<Option<Trust>, String> {
        static SYSTEM: OnceLock<Vec<CertificateDer<'static>>> = OnceLock::new();
        let roots = match (mode, &self.roots) {
            (Mode::Disable, _) | (Mode::Allow | Mode::Prefer | Mode::Require, None) => return Ok(None),
            (_, Some(file)) => read("sslrootcert", file)?,
            (Mode::VerifyFull, None) => {
                SYSTEM.get_or_init(|| rustls_native_certs::load_native_certs().certs).clone()
            }
            (Mode::VerifyCa, None) => {
                return Err(
                    "sslmode=verify-ca needs sslrootcert, PGSSLROOTCERT or ~/.postgresql/root.crt".into()
                );
            }
        };
        let revocations =
            self.revocations.as_deref().map(|file| read::<CertificateRevocationListDer>("sslcrl", file));
        let revocations = revocations.transpose()?.unwrap_or_default();
        Ok(Some(Trust { roots, revocations, checks_name: mode == Mode::VerifyFull }))
    }

    /// The certificate is for the server to judge, which takes kinds that rustls would not.
    fn identity(&self, certificate: &Path, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
        let chain = read("sslcert", certificate)?;
        let file =
            self.key.as_deref().ok_or("sslcert needs sslkey, PGSSLKEY or ~/.postgresql/postgresql.key")?;
        let bytes = read_bytes("sslkey", file)?;
        let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
        let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
            format!("sslkey {} holds no unencrypted key of RSA, P-256, P-384 or Ed25519", file.display())
        })?;
        Ok(CertifiedKey::new(chain, key).into())
    }
}

/// All that a PEM file holds, or the one thing in a DER file.
fn read<T: PemObject + From<Vec<u8>>>(parameter: &str, file: &Path) -> Result<Vec<T>, String> {
    let bytes = read_bytes(parameter, file)?;
    match Vec::from_iter(T::pem_slice_iter(&bytes).flatten()) {
        found if !found.is_empty() => Ok(found),
        _ if yasna::parse_der(&bytes, |reader| reader.read_der()).is_ok() => Ok(vec![bytes.into()]),
        _ => Err(format!("{parameter} {} holds no certificate or list of them", file.display())),
    }
}

fn read_bytes(parameter: &str, file: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(file)
        .map_err(|error| format!("cannot read {parameter} {}: {error}", file.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}
