use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

const NAMES: [&str; 3] = ["127.0.0.1", crate::node::API_SERVICE, crate::proxy::FAR_HOST];

/// A certificate for a server on loopback, and the authority that signed it.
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
        let certificate =
            CertificateParams::new(NAMES.map(String::from))?.signed_by(&key, &issuer)?;
        Ok(Self { ca_pem, certificate, key })
    }

    /// As `openssl req -x509` makes it: the server's certificate is its own authority.
    pub fn self_signed() -> Result<Self> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::new(NAMES.map(String::from))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key)?;
        Ok(Self { ca_pem: certificate.pem(), certificate, key })
    }

    /// A JSON Web Token with these claims.
    pub fn sign(&self, claims: &Value) -> Result<String> {
        let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
        let chain = [BASE64_STANDARD.encode(self.certificate.der())];
        let header = json!({"typ": "JWT", "alg": "ES256", "x5c": chain});
        let signed = format!("{}.{}", encode(&header), encode(claims));

        let (key, random) = (self.key.serialize_der(), SystemRandom::new());
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random)
            .map_err(|error| anyhow!("the key: {error}"))?;
        let signature = key.sign(&random, signed.as_bytes()).map_err(|_| anyhow!("cannot sign"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

pub fn random() -> Result<u128> {
    let bytes = ring::rand::generate(&SystemRandom::new());
    Ok(u128::from_le_bytes(bytes.map_err(|_| anyhow!("no source of randomness"))?.expose()))
}
