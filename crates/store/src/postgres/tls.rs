//! `sslmode` and `sslrootcert`, with the meanings that libpq gives them.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

/// Returns the URL without what the driver does not know, and the TLS that it asked for.
pub(super) fn take_settings(url: &str) -> Result<(String, MakeRustlsConnect), String> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let mut kept = Vec::new();
    let mut roots = None;
    for pair in query.split('&') {
        match form_urlencoded::parse(pair.as_bytes()).next().as_ref().map(|(name, value)| (&**name, &**value))
        {
            Some(("sslmode", "verify-ca")) => return Err("has sslmode=verify-ca; use verify-full".into()),
            Some(("sslmode", "verify-full")) => {
                roots.get_or_insert_with(|| "system".to_owned());
                kept.push("sslmode=require");
            }
            Some(("sslrootcert", file)) => roots = Some(file.to_owned()),
            Some(_) => kept.push(pair),
            None => {}
        }
    }
    // To check a certificate and then go on without TLS would protect nothing. A later `sslmode` wins.
    kept.splice(..0, roots.as_ref().map(|_| "sslmode=require"));

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange")]
    let provider = Arc::new(crypto::ring::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has the default versions");
    let builder = match roots {
        Some(file) => builder.with_root_certificates(read_roots(&file)?),
        None => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    Ok((format!("{base}?{}", kept.join("&")), MakeRustlsConnect::new(builder.with_no_client_auth())))
}

fn read_roots(file: &str) -> Result<RootCertStore, String> {
    let certificates = match file {
        "system" => rustls_native_certs::load_native_certs().certs,
        _ => {
            let pem = std::fs::read(file).map_err(|error| format!("names {file}: {error}"))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            CertificateDer::pem_slice_iter(pem).flatten().collect()
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        Err(format!("has sslrootcert={file}, which holds no certificate"))
    } else {
        Ok(roots)
    }
}

/// Encrypts, without knowing to whom.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
