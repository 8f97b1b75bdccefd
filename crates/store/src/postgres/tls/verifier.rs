//! Judges the database's certificate as libpq would, which takes more than a browser does.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::certificate::Certificate;

#[derive(Debug)]
pub(super) struct Trust {
    pub(super) roots: Vec<CertificateDer<'static>>,
    pub(super) revocations: Vec<CertificateRevocationListDer<'static>>,
    pub(super) checks_name: bool,
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none it encrypts, without knowing to whom.
    trust: Option<(Trust, Arc<WebPkiServerVerifier>)>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(trust: Option<Trust>, provider: Arc<CryptoProvider>) -> Result<Self, String> {
        let algorithms = provider.signature_verification_algorithms;
        let Some(trust) = trust else { return Ok(Self { trust: None, algorithms }) };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trust.roots.iter().cloned());
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let chains =
            builder.with_crls(trust.revocations.iter().cloned()).enforce_revocation_expiration().build();
        let chains = chains.map_err(|error| format!("sslrootcert or sslcrl cannot be used: {error}"))?;
        Ok(Self { trust: Some((trust, chains)), algorithms })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((trust, chains)) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let certificate = parse(shown)?;
        if certificate.is_version_1 {
            let why = "a certificate of X.509 version 1 cannot be checked; issue one with a subjectAltName";
            return Err(Error::General(why.into()));
        }
        match chains.verify_server_cert(shown, intermediates, host, ocsp, now) {
            // The name is looked at only once the chain is good.
            Ok(_) | Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })) => {}
            // A self-signed one is usually marked as an authority, which is refused only once its dates are good.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if trust.roots.contains(shown) => {}
            Err(error) => return Err(error),
        }
        match verify_server_name(&ParsedCertificate::try_from(shown)?, host) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented, ..
            })) if presented.is_empty() && certificate.is_named(&host.to_str()) => {}
            Err(error) if trust.checks_name => return Err(error),
            _ => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, shown, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature_with_raw_key(message, &parse(shown)?.key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(shown: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::parse(shown).ok_or(CertificateError::BadEncoding.into())
}
