//! Answers a registry's challenge, with a login or with a token from its token service.

use base64::{Engine, prelude::BASE64_STANDARD};
use http_auth::ChallengeRef;
use reqwest::{
    Client, StatusCode,
    header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE},
};
use serde_json::Value;

use super::{Login, OciError, http, login::Secret};

/// The most that a token service may answer with.
const REPLY_BYTES: u64 = 1 << 20;

/// The `Authorization` header that answers the challenge in the headers of a 401.
pub async fn authorization(
    client: &Client,
    headers: &HeaderMap,
    login: Option<&Login>,
    scope: &str,
) -> Result<String, OciError> {
    let secret = login.map(|login| &login.0);
    let bearer = headers
        .get_all(WWW_AUTHENTICATE)
        .iter()
        .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
        .flatten()
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    let Some(challenge) = bearer else {
        return basic(secret).ok_or(OciError::Unauthorized);
    };
    let token = match fetch(client, &challenge, secret, scope).await {
        // A login that has expired must not keep anyone from what is public.
        Err(OciError::Unauthorized) if secret.is_some() => {
            fetch(client, &challenge, None, scope).await
        }
        fetched => fetched,
    };
    Ok(format!("Bearer {}", token?))
}

fn basic(secret: Option<&Secret>) -> Option<String> {
    let Some(Secret::Password { user, password }) = secret else { return None };
    Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

async fn fetch(
    client: &Client,
    challenge: &ChallengeRef<'_>,
    secret: Option<&Secret>,
    scope: &str,
) -> Result<String, OciError> {
    let parameter = |name: &str| {
        let found = challenge.params.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let realm = parameter("realm")
        .ok_or_else(|| OciError::Unavailable("it names no token service".into()))?;
    let mut fields = Vec::from_iter(parameter("service").map(|service| ("service", service)));
    // A registry behind a prefix may know the repository by another name.
    let mut scopes = vec![scope.to_owned()];
    scopes.extend(parameter("scope").filter(|wanted| wanted != scope));

    let mut request = match secret {
        Some(Secret::RegistryToken(token)) => return Ok(token.clone()),
        Some(Secret::IdentityToken(token)) => {
            fields.push(("scope", scopes.join(" ")));
            fields.push(("grant_type", "refresh_token".into()));
            fields.push(("client_id", "trimtab".into()));
            fields.push(("refresh_token", token.clone()));
            client.post(realm).form(&fields)
        }
        _ => {
            fields.extend(scopes.into_iter().map(|scope| ("scope", scope)));
            client.get(realm).query(&fields)
        }
    };
    if let Some(login) = basic(secret) {
        request = request.header(AUTHORIZATION, login);
    }

    let response = request.send().await?;
    let status = response.status();
    if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
        return Err(OciError::Unavailable(format!("its token service answered {status}")));
    }
    // OAuth refuses a token with 400, and a service that knows no OAuth with 404 or 405.
    if !status.is_success() {
        return Err(OciError::Unauthorized);
    }
    let reply: Value =
        serde_json::from_slice(&http::body(response, REPLY_BYTES).await?).unwrap_or_default();
    let mut tokens = ["token", "access_token"].into_iter().filter_map(|name| reply[name].as_str());
    let token = tokens.find(|token| !token.is_empty());
    token.map(Into::into).ok_or(OciError::Unavailable("its token service sent no token".into()))
}
