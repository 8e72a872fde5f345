//! The token service of a hosted registry. Anyone may pull one repository, and the user may push it.
//! It is too busy for a repository with `throttled` in its name.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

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
    let access = json!([{"type": "repository", "name": HOSTED_REPOSITORY, "actions": actions}]);
    identity.sign(&json!({"iss": NAME, "aud": NAME, "exp": u32::MAX, "access": access}))
}
