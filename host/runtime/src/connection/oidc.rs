//! Refreshes the token of `auth-provider: oidc`. No error quotes a token or what the issuer answered.
//!
//! kube's `oidc` feature is not used. It would not save a rotated refresh token, and it knows neither the
//! issuer's own authority nor a proxy.

use std::{fs, thread, time::Duration};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use trimtab_net::{Url, http_client, trust::Trust};

use super::{
    ConnectError,
    kubeconfig::provider::{Origin, Settings},
    login::{Credentials, clean_token},
};
use crate::error::root_cause;

/// kubectl refreshes a token this long before it expires.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
/// What OAuth 2.0 escapes in a client's name and secret.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The ID token, and when to get it again. It blocks.
pub fn fetch(origin: &Origin) -> Result<(Credentials, Timestamp), ConnectError> {
    let token = current_token(origin)
        .map_err(|why| ConnectError(format!("cannot refresh the OIDC token: {why}")))?;
    let token = clean_token(&token, "the auth-provider's id-token")?;
    let due = due_at(&token);
    Ok((Credentials { token: Some(token), identity: None }, due))
}

fn current_token(origin: &Origin) -> Result<String, String> {
    let in_file = |why| format!("the kubeconfig {} {why}", origin.path.display());
    if let Some(token) = token_to_keep(&origin.read().map_err(in_file)?) {
        return Ok(token);
    }
    let _lock = origin.lock().map_err(in_file)?;
    let settings = origin.read().map_err(in_file)?;
    if let Some(token) = token_to_keep(&settings) {
        return Ok(token);
    }
    // The refresh token is spent only if its successor can be saved.
    origin.edited(&[("id-token", "trial"), ("refresh-token", "trial")]).map_err(in_file)?;

    let reply = on_own_thread(refresh(&settings))?;
    let field = |name: &str| reply[name].as_str().filter(|text| !text.is_empty());
    let mut changes = Vec::new();
    changes.extend(field("id_token").map(|token| ("id-token", token)));
    changes.extend(field("refresh_token").map(|token| ("refresh-token", token)));
    origin.save(&changes).map_err(in_file)?;
    Ok(field("id_token").ok_or("the issuer sent no id_token")?.into())
}

/// The ID token, unless it has expired and can be refreshed.
fn token_to_keep(settings: &Settings) -> Option<String> {
    let token = settings.get("id-token")?;
    let needs_refresh = due_at(token) <= Timestamp::now() && settings.contains_key("refresh-token");
    if needs_refresh { None } else { Some(token.clone()) }
}

/// A token that states no expiry is left for the API server to judge.
fn due_at(token: &str) -> Timestamp {
    let expiry = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
        Timestamp::from_second(seconds as i64).ok()?.checked_sub(MARGIN).ok()
    };
    expiry().unwrap_or(Timestamp::MAX)
}

/// The caller cannot await, and may be on a thread of the runtime, where tokio starts no other.
fn on_own_thread(
    work: impl Future<Output = Result<Value, String>> + Send,
) -> Result<Value, String> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| error.to_string())?.block_on(work)
    };
    thread::scope(|scope| scope.spawn(run).join()).map_err(|_| "a bug in trimtab")?
}

/// The issuer's reply to the refresh token.
async fn refresh(settings: &Settings) -> Result<Value, String> {
    let setting = |key: &str| settings.get(key).ok_or(format!("the auth-provider has no {key}"));
    let (refresh_token, client_id) = (setting("refresh-token")?, setting("client-id")?);
    let issuer = setting("idp-issuer-url")?.trim_end_matches('/');
    let discovery = Url::parse(&format!("{issuer}/.well-known/openid-configuration"))
        .map_err(|error| format!("idp-issuer-url is not a URL: {error}"))?;
    let client = http_client(&discovery, trust(settings)?)?
        .https_only(discovery.scheme() == "https")
        .timeout(DEADLINE)
        .build()
        .map_err(unreachable)?;
    let described = read(send(client.get(discovery)).await?).await?;
    let endpoint =
        described["token_endpoint"].as_str().ok_or("the issuer names no token_endpoint")?;

    // Issuers differ in where they want the client's login, so kubectl tries the header and then the form.
    let secret = settings.get("client-secret").map_or("", String::as_str);
    let escape = |text| utf8_percent_encode(text, RESERVED);
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    let in_header = client.post(endpoint).basic_auth(escape(client_id), Some(escape(secret)));
    let response = send(in_header.form(&form)).await?;
    if !response.status().is_client_error() {
        return read(response).await;
    }
    form.push(("client_id", client_id));
    if !secret.is_empty() {
        form.push(("client_secret", secret));
    }
    read(send(client.post(endpoint).form(&form)).await?).await
}

async fn send(request: RequestBuilder) -> Result<Response, String> {
    request.send().await.map_err(unreachable)
}

async fn read(response: Response) -> Result<Value, String> {
    let status = response.status();
    if matches!(status.as_u16(), 400 | 401) {
        return Err(format!("the issuer answered {status}; log in again"));
    }
    if !status.is_success() {
        return Err(format!("the issuer answered {status}"));
    }
    let body = response.bytes().await.map_err(unreachable)?;
    serde_json::from_slice(&body).map_err(|_| "the issuer's reply is not JSON".into())
}

fn unreachable(error: reqwest::Error) -> String {
    format!("cannot reach the issuer: {}", root_cause(&error.without_url()))
}

fn trust(settings: &Settings) -> Result<Trust, String> {
    let pem = if let Some(data) = settings.get("idp-certificate-authority-data") {
        let data: String = data.split_whitespace().collect();
        BASE64_STANDARD.decode(data).map_err(|_| "idp-certificate-authority-data is not base64")?
    } else if let Some(path) = settings.get("idp-certificate-authority") {
        fs::read(path).map_err(|error| format!("cannot read idp-certificate-authority: {error}"))?
    } else {
        return Ok(Trust::system());
    };
    Ok(Trust::from_pem(&pem).ok_or("idp-certificate-authority has no certificate in PEM")?)
}
