//! The parts of a certificate that libpq goes by and rustls does not show.

use rustls::pki_types::SubjectPublicKeyInfoDer;
use yasna::{ASN1Result, Tag};

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

pub(super) struct Certificate {
    /// What `openssl x509 -req` made by default before OpenSSL 3.2.
    pub(super) is_version_1: bool,
    pub(super) key: SubjectPublicKeyInfoDer<'static>,
    subject: Vec<u8>,
}

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> Option<Self> {
        let fields = items(items(der).ok()?.first()?).ok()?;
        let tag = yasna::parse_der(fields.first()?, |reader| reader.read_tagged_der()).ok()?.tag();
        let is_version_1 = tag != Tag::context(0);
        let [_serial, _algorithm, _issuer, _validity, subject, key] =
            fields[usize::from(!is_version_1)..].first_chunk()?;
        Some(Self { is_version_1, key: key.clone().into(), subject: subject.clone() })
    }

    /// Whether its common name is this host's. A leading `*` stands for one label.
    pub(super) fn is_named(&self, host: &str) -> bool {
        self.common_name().is_some_and(|name| match (name.strip_prefix(b"*."), host.split_once('.')) {
            (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
            _ => name.eq_ignore_ascii_case(host.as_bytes()),
        })
    }

    fn common_name(&self) -> Option<Vec<u8>> {
        let attributes = |set: Vec<u8>| {
            yasna::parse_der(&set, |reader| {
                reader.collect_set_of(|reader| {
                    reader.read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))
                })
            })
        };
        let mut all = items(&self.subject).ok()?.into_iter().flat_map(attributes).flatten();
        all.find(|(kind, _)| kind.components()[..] == COMMON_NAME).map(|(_, value)| value.value().into())
    }
}

fn items(sequence: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|item| item.read_der()))
}
