use anyhow::Result;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};

/// A certificate for a server on loopback. rustls refuses a CA's own, so there are two.
pub struct ServerIdentity {
    pub ca_pem: String,
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl ServerIdentity {
    pub fn generate() -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "trimtab test CA");
        let authority_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let ca_pem = authority.self_signed(&authority_key)?.pem();

        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let issuer = Issuer::new(authority, authority_key);
        let certificate = CertificateParams::new(
            ["127.0.0.1", crate::node::API_SERVICE, crate::proxy::FAR_HOST].map(String::from),
        )?
        .signed_by(&key, &issuer)?;
        Ok(Self { ca_pem, certificate, key })
    }
}

pub fn random() -> Result<u128> {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    Ok(u128::from_le_bytes(bytes.map_err(|_| anyhow::anyhow!("no source of randomness"))?.expose()))
}
