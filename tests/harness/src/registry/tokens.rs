//! The token service of a hosted registry. Anyone may pull one repository, and the user may push it.
//! It is too busy for a repository with `throttled` in its name.

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use serde_json::{Value, json};

use super::{HOSTED_REPOSITORY, IDENTITY_TOKEN, PASSWORD, USER};
use crate::{https::Server, pki::ServerIdentity};

pub const NAME: &str = "test";

pub async fn serve(identity: &ServerIdentity) -> Result<Server> {
    let (reader, writer) = (token(identity, &["pull"])?, token(identity, &["pull", "push"])?);
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    Server::start(identity, move |request| {
        if request.uri().query().is_some_and(|query| query.contains("throttled")) {
            return Ok(json!(429));
        }
        if request.method() == "POST" {
            let fields: Vec<_> = str::from_utf8(request.body())?.split('&').collect();
            let is_valid = fields.contains(&"grant_type=refresh_token")
                && fields.contains(&&*format!("refresh_token={IDENTITY_TOKEN}"));
            return Ok(if is_valid { json!({"access_token": &writer}) } else { json!(400) });
        }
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
