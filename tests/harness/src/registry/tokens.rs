//! The token service of a hosted registry. Anyone may pull one repository, and the user may push it.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

use super::{HOSTED_REPOSITORY, PASSWORD, USER};
use crate::{https::Server, pki::ServerIdentity};

pub const NAME: &str = "test";

pub async fn serve(identity: &ServerIdentity) -> Result<Server> {
    let (reader, writer) = (token(identity, &["pull"])?, token(identity, &["pull", "push"])?);
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    Server::start(identity, move |request| {
        let is_user = request.headers().get("authorization").is_some_and(|sent| *sent == login);
        Ok(json!({"token": if is_user { &writer } else { &reader }}))
    })
    .await
}

fn token(identity: &ServerIdentity, actions: &[&str]) -> Result<String> {
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let chain = [BASE64_STANDARD.encode(identity.certificate.der())];
    let access = json!([{"type": "repository", "name": HOSTED_REPOSITORY, "actions": actions}]);
    let claims = json!({"iss": NAME, "aud": NAME, "exp": u32::MAX, "access": access});
    let header = json!({"typ": "JWT", "alg": "ES256", "x5c": chain});
    let signed = format!("{}.{}", encode(header), encode(claims));

    let (key, random) = (identity.key.serialize_der(), SystemRandom::new());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random)
        .map_err(|error| anyhow!("the key: {error}"))?;
    let signature = key.sign(&random, signed.as_bytes()).map_err(|_| anyhow!("cannot sign"))?;
    Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
