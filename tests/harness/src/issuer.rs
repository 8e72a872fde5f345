//! An OpenID Connect issuer on loopback. As Dex does, it takes each refresh token only once.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use hyper::body::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{https::Server, pki::ServerIdentity};

/// This client logs in by a header, with [`CLIENT_SECRET`].
pub const CLIENT: &str = "kubernetes";
pub const CLIENT_SECRET: &str = "hunter2+/secret";
/// This client has no secret, and names itself in the form.
pub const PUBLIC_CLIENT: &str = "public";

pub struct Issuer {
    pub url: String,
    state: Arc<State>,
    _server: Server,
}

struct State {
    identity: ServerIdentity,
    refreshes: Mutex<usize>,
}

impl Issuer {
    pub async fn start() -> Result<Self> {
        let state = Arc::new(State { identity: ServerIdentity::generate()?, refreshes: 0.into() });
        let serving = state.clone();
        let server =
            Server::start(&state.identity, move |request| serving.answer(&request)).await?;
        Ok(Self { url: format!("https://{}", server.address), state, _server: server })
    }

    pub fn ca_pem(&self) -> &str {
        &self.state.identity.ca_pem
    }

    pub fn refreshes(&self) -> usize {
        *self.state.refreshes.lock()
    }

    /// The only refresh token that it takes now.
    pub fn refresh_token(&self) -> String {
        refresh_token(self.refreshes())
    }

    /// An administrator's ID token.
    pub fn id_token(&self, lifetime: Duration) -> Result<String> {
        self.state.id_token(&self.url, lifetime)
    }
}

fn refresh_token(refreshes: usize) -> String {
    format!("hunter2-{refreshes}")
}

impl State {
    fn answer(&self, request: &Request<Bytes>) -> Result<Value> {
        let url = format!("https://{}", request.headers()["host"].to_str()?);
        match request.uri().path() {
            "/.well-known/openid-configuration" => Ok(
                json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "token_endpoint": format!("{url}/token")}),
            ),
            "/keys" => {
                // The point follows one byte that says that it is not compressed.
                let (x, y) = self.identity.key.public_key_raw()[1..].split_at(32);
                let [x, y] = [x, y].map(|number| BASE64_URL_SAFE_NO_PAD.encode(number));
                Ok(json!({"keys": [{"kty": "EC", "crv": "P-256", "x": x, "y": y}]}))
            }
            "/token" => self.refresh(request, &url),
            _ => Ok(json!(404)),
        }
    }

    fn refresh(&self, request: &Request<Bytes>, url: &str) -> Result<Value> {
        let fields: Vec<_> = str::from_utf8(request.body())?.split('&').collect();
        let has = |name: &str, value: &str| fields.contains(&&*format!("{name}={value}"));
        let secret = CLIENT_SECRET.replace('+', "%2B").replace('/', "%2F");
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT}:{secret}")));
        let has_login = request.headers().get("authorization").is_some_and(|sent| *sent == login);
        if !has_login && !has("client_id", PUBLIC_CLIENT) {
            return Ok(json!(401));
        }
        let mut refreshes = self.refreshes.lock();
        if !has("grant_type", "refresh_token") || !has("refresh_token", &refresh_token(*refreshes))
        {
            return Ok(json!(400));
        }
        *refreshes += 1;
        let id_token = self.id_token(url, Duration::from_secs(3600))?;
        Ok(
            json!({"access_token": "unused", "id_token": id_token, "refresh_token": refresh_token(*refreshes)}),
        )
    }

    fn id_token(&self, url: &str, lifetime: Duration) -> Result<String> {
        let expiry = (SystemTime::UNIX_EPOCH.elapsed()? + lifetime).as_secs();
        let claims = json!({"iss": url, "aud": CLIENT, "sub": "admin", "groups": ["system:masters"], "exp": expiry});
        self.identity.sign(&claims)
    }
}
