//! Checks a server's certificate as Go's programs do, kubectl and oras among them.
//!
//! Go trusts a server whose own certificate is in the list of authorities. rustls refuses such a
//! certificate if it is marked as a CA's, and `openssl req -x509` marks every certificate so.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

#[allow(deprecated, reason = "kube uses ring, and one provider is enough")]
pub(crate) fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// The certificates that a client trusts.
#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    /// Trusts what the system does, or what `SSL_CERT_FILE` and `SSL_CERT_DIR` name. It reads files.
    pub fn system() -> Self {
        Self::only(rustls_native_certs::load_native_certs().certs)
    }

    /// As Go does, it skips a certificate that it cannot read.
    pub fn only(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().filter(|it| may_sign(it)).cloned());
        Self { certificates, roots, algorithms: provider().signature_verification_algorithms }
    }

    /// Trusts the certificates in `pem`. Returns None if it has none that can be read.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        let mut certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
        certificates.retain(|certificate| webpki::anchor_from_trusted_cert(certificate).is_ok());
        if certificates.is_empty() { None } else { Some(Self::only(certificates)) }
    }
}

/// A server's key must not vouch for other servers, and rustls would let any listed one do so.
fn may_sign(certificate: &CertificateDer<'_>) -> bool {
    // Old roots are of version 1, which has no marks.
    let Ok(parsed) = ParsedCertificate::try_from(certificate) else { return true };
    // webpki has no getter for the mark, but it reports a CA's certificate before it looks for an issuer.
    let (nobody, now) = (RootCertStore::empty(), UnixTime::now());
    let verdict = verify_server_cert_signed_by_trust_anchor(&parsed, &nobody, &[], now, &[]);
    verdict != Err(CertificateError::UnknownIssuer.into())
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        if let Err(error) = chain {
            // webpki reports a certificate's dates before either of these.
            let lacks_only_a_chain =
                is_marked_as_ca(&error) || error == CertificateError::UnknownIssuer.into();
            if !lacks_only_a_chain {
                return Err(error);
            }
            if !self.certificates.contains(certificate) {
                return Err(if is_marked_as_ca(&error) { unlisted_ca() } else { error });
            }
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn is_marked_as_ca(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else { return false };
    other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
}

fn unlisted_ca() -> Error {
    let why =
        "the server's certificate is marked as a CA's, so it must itself be among the trusted ones";
    Error::General(why.into())
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

    use super::*;

    fn params(name: &str, is_ca: bool) -> CertificateParams {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        if is_ca {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        params
    }

    fn self_signed(params: &CertificateParams) -> CertificateDer<'static> {
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    fn verdict(listed: &CertificateDer<'static>, shown: &CertificateDer<'_>) -> String {
        let (trust, name) = (Trust::only(vec![listed.clone()]), "api.test".try_into().unwrap());
        match trust.verify_server_cert(shown, &[], &name, &[], UnixTime::now()) {
            Ok(_) => "trusted".into(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_listed_certificate_is_trusted_only_for_its_own_name_and_dates() {
        for is_ca in [true, false] {
            let (mut expired, mut early) = (params("api.test", is_ca), params("api.test", is_ca));
            expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
            early.not_before = rcgen::date_time_ymd(3001, 1, 1);
            for (params, words) in [
                (params("api.test", is_ca), "trusted"),
                (
                    params("other.test", is_ca),
                    "invalid peer certificate: certificate not valid for",
                ),
                (expired, "invalid peer certificate: certificate expired"),
                (early, "invalid peer certificate: certificate not valid yet"),
            ] {
                let certificate = self_signed(&params);
                let verdict = verdict(&certificate, &certificate);
                assert!(verdict.starts_with(words), "{verdict}");
            }
        }
    }

    #[test]
    fn a_look_alike_with_another_key_is_refused() {
        for (is_ca, words) in [(true, "marked as a CA's"), (false, "UnknownIssuer")] {
            let params = params("api.test", is_ca);
            let verdict = verdict(&self_signed(&params), &self_signed(&params));
            assert!(verdict.contains(words), "{verdict}");
        }
    }

    #[test]
    fn a_listed_server_cannot_vouch_for_another() {
        let (server, key) = (params("other.test", false), KeyPair::generate().unwrap());
        let listed = server.self_signed(&key).unwrap().into();
        let (issuer, key) = (Issuer::new(server, key), KeyPair::generate().unwrap());
        let forged = params("api.test", false).signed_by(&key, &issuer).unwrap().into();
        assert!(verdict(&listed, &forged).ends_with("UnknownIssuer"));
    }

    #[test]
    fn a_signed_certificate_is_trusted_through_its_authority_or_itself() {
        let (authority, key) = (params("ca.test", true), KeyPair::generate().unwrap());
        let root = authority.self_signed(&key).unwrap().into();
        let (issuer, key) = (Issuer::new(authority, key), KeyPair::generate().unwrap());
        let server = params("api.test", false).signed_by(&key, &issuer).unwrap().into();
        assert_eq!(verdict(&root, &server), "trusted");
        assert_eq!(verdict(&server, &server), "trusted");
        let stranger = self_signed(&params("stranger.test", true));
        assert!(verdict(&stranger, &server).ends_with("UnknownIssuer"));
    }
}
