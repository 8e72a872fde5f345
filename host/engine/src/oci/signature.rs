//! cosign's signatures by a key. No transparency log is consulted.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde_json::Value;

use super::{
    OciError,
    session::{MANIFEST_BYTES, Session},
};
use crate::Digest;

/// How many referrers, layers or signatures are examined. Anyone who can push can add them without
/// end.
const MOST_LOOKED_AT: usize = 100;
/// The DER that precedes a P-256 point in a SubjectPublicKeyInfo.
const P256_HEADER: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// A key as `cosign generate-key-pair` writes it.
#[derive(Clone, Debug)]
pub struct PublicKey(Vec<u8>);

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(pem: &str) -> Result<Self, &'static str> {
        let pem = pem.trim_start_matches('\u{feff}').trim();
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| "it is not a PEM block of type PUBLIC KEY")?;
        der.strip_prefix(P256_HEADER)
            .map(|point| Self(point.into()))
            .ok_or("it is not an ECDSA P-256 key, which is cosign's default")
    }
}

impl PublicKey {
    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.0);
        BASE64_STANDARD
            .decode(signature)
            .is_ok_and(|signature| key.verify(message, &signature).is_ok())
    }
}

pub async fn verify(session: &Session, subject: &Digest, key: &PublicKey) -> Result<(), OciError> {
    let (mut verdict, mut trouble) = (OciError::Unsigned, None);
    // A damaged signature must not hide a good one, and an outage must not be reported as a
    // missing signature.
    let mut pass_over = |error| {
        if matches!(error, OciError::Unavailable(_) | OciError::Unauthorized) {
            trouble = Some(error);
        }
    };
    let referrers = session.referrers(subject).await.map_err(&mut pass_over).unwrap_or_default();
    let mut places = vec![format!("sha256-{}.sig", subject.hex())];
    places.extend(referrers.iter().take(MOST_LOOKED_AT).map(Digest::to_string));
    for place in places {
        let manifest = session.manifest(&place).await.map_err(&mut pass_over);
        for layer in manifest
            .map(|(_, manifest)| manifest.layers.unwrap_or_default())
            .unwrap_or_default()
            .into_iter()
            .take(MOST_LOOKED_AT)
        {
            let beside = layer
                .annotations
                .as_ref()
                .and_then(|all| all.get("dev.cosignproject.cosign/signature"));
            if beside.is_none()
                && !layer.media_type.starts_with("application/vnd.dev.sigstore.bundle")
            {
                continue;
            }
            verdict = OciError::WronglySigned;
            let blob = session
                .blob(&layer, MANIFEST_BYTES)
                .await
                .map_err(&mut pass_over)
                .unwrap_or_default();
            let holds = match beside {
                Some(signature) => key.signed(&blob, signature) && payload_names(&blob, subject),
                None => bundle_signs(&blob, subject, key) == Some(true),
            };
            if holds {
                return Ok(());
            }
        }
    }
    Err(trouble.unwrap_or(verdict))
}

/// Whether a payload in cosign 2's format names `subject`.
fn payload_names(payload: &[u8], subject: &Digest) -> bool {
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    payload["critical"]["image"]["docker-manifest-digest"] == subject.to_string()
}

/// cosign 3's bundle: an in-toto statement in a DSSE envelope.
fn bundle_signs(bundle: &[u8], subject: &Digest, key: &PublicKey) -> Option<bool> {
    const TYPE: &str = "application/vnd.in-toto+json";
    let bundle: Value = serde_json::from_slice(bundle).ok()?;
    let envelope = &bundle["dsseEnvelope"];
    let payload = BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?;
    let message =
        [format!("DSSEv1 {} {TYPE} {} ", TYPE.len(), payload.len()).as_bytes(), &payload].concat();
    let mut signatures = envelope["signatures"]
        .as_array()?
        .iter()
        .take(MOST_LOOKED_AT)
        .filter_map(|entry| entry["sig"].as_str());
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    Some(
        signatures.any(|signature| key.signed(&message, signature))
            // An attestation by the same key, such as a failed scan, is no approval.
            && statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
            && statement["subject"].as_array()?.iter().any(|named| named["digest"]["sha256"] == subject.hex()),
    )
}
