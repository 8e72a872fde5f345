//! Credentials that change while we run: those of a token file, an exec plugin or an OIDC issuer.

use std::{fs, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::{ConnectError, exec, kubeconfig::provider::Origin, oidc};

/// The kubelet replaces a pod's token long before it expires. client-go looks as often.
const TOKEN_FILE_AGE: SignedDuration = SignedDuration::from_secs(60);
/// The least time between two renewals, so that a plugin that fails is not run for every request.
const RENEWAL_GAP: SignedDuration = SignedDuration::from_secs(2);

/// What the API server is shown. It is not `Debug`, so that it cannot be logged.
#[derive(Default, PartialEq, Eq)]
pub struct Credentials {
    pub token: Option<String>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<(String, String)>,
}

impl Credentials {
    pub fn put_into(&self, user: &mut AuthInfo) {
        user.token = self.token.as_deref().map(Into::into);
        if let Some((certificate, key)) = &self.identity {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}

/// Takes off the line break that a file or `token: |` leaves, and refuses a token that no header can hold.
pub fn clean_token(text: &str, origin: &str) -> Result<String, ConnectError> {
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() {
        return Err(ConnectError(format!("{origin} is empty")));
    }
    if HeaderValue::from_bytes(token.as_bytes()).is_err() {
        return Err(ConnectError(format!(
            "{origin} has a line break or another character that a token cannot have"
        )));
    }
    Ok(token.into())
}

enum Source {
    TokenFile(String),
    Plugin(Box<ExecConfig>),
    Oidc(Origin),
}

impl Source {
    fn take_from(user: &mut AuthInfo) -> Result<Option<Self>, ConnectError> {
        if let Some(provider) = user.auth_provider.take_if(|provider| provider.name == "oidc") {
            user.exec = None;
            if let Some(origin) = Origin::of(&provider.config) {
                return Ok(Some(Self::Oidc(origin)));
            }
            // It came from a pipe, where no new token could be saved.
            let token = provider.config.get("id-token").map_or("", String::as_str);
            user.token = Some(clean_token(token, "the auth-provider's id-token")?.into());
        }
        if let Some(provider) = &mut user.auth_provider {
            for (name, token) in &mut provider.config {
                *token = token.trim().into();
                // kube sends these itself, and panics on any other character.
                if name.ends_with("-token") && HeaderValue::from_str(token).is_err() {
                    return Err(ConnectError(format!("the auth-provider's {name} is malformed")));
                }
            }
        }
        // As in kubectl, any other credentials win over a plugin, and a readable file over a token.
        let has_others = user.token.is_some()
            || user.username.is_some()
            || user.client_certificate.is_some()
            || user.client_certificate_data.is_some();
        Ok(match (user.token_file.take(), user.exec.take()) {
            (Some(path), _) => Some(Self::TokenFile(path)),
            (None, Some(plugin)) if !has_others => Some(Self::Plugin(Box::new(plugin))),
            (None, _) => None,
        })
    }

    /// The credentials, and when to get them again. It blocks.
    fn fetch(&self) -> Result<(Credentials, Timestamp), ConnectError> {
        let path = match self {
            Self::Plugin(plugin) => return exec::run(plugin),
            Self::Oidc(origin) => return oidc::fetch(origin),
            Self::TokenFile(path) => path,
        };
        // A path that leads nowhere may be the token itself, so it is not quoted.
        let text = fs::read_to_string(path)
            .map_err(|error| ConnectError(format!("cannot read the tokenFile: {error}")))?;
        let token = clean_token(&text, &format!("the tokenFile {path}"))?;
        Ok((Credentials { token: Some(token), identity: None }, Timestamp::now() + TOKEN_FILE_AGE))
    }
}

struct State {
    credentials: Arc<Credentials>,
    fetched_at: Timestamp,
    expires_at: Timestamp,
    /// Why the latest renewal failed.
    failure: Option<ConnectError>,
}

impl State {
    fn is_due(&self) -> bool {
        let now = Timestamp::now();
        now >= self.expires_at && now.duration_since(self.fetched_at).abs() >= RENEWAL_GAP
    }
}

/// The credentials of one user, which all clients of a cluster share.
pub struct Login {
    source: Source,
    state: Mutex<State>,
    /// Held during a renewal, so that many requests cause one.
    renewing: Arc<tokio::sync::Mutex<()>>,
}

impl Login {
    /// Takes the source of changing credentials out of `user`, and gets the first ones. Returns None if
    /// `user` has credentials that never change.
    pub fn take_from(user: &mut AuthInfo) -> Result<Option<Self>, ConnectError> {
        if let Some(token) = &mut user.token {
            *token = clean_token(token.expose_secret(), "the token")?.into();
        }
        let Some(source) = Source::take_from(user)? else { return Ok(None) };
        let (credentials, expires_at) = match source.fetch() {
            Ok(fetched) => fetched,
            Err(_) if user.token.is_some() => return Ok(None),
            Err(error) => return Err(error),
        };
        let credentials = Arc::new(credentials);
        let state = State { credentials, fetched_at: Timestamp::now(), expires_at, failure: None };
        Ok(Some(Self { source, state: Mutex::new(state), renewing: Arc::default() }))
    }

    /// The credentials that were fetched last, which may have expired.
    pub fn latest(&self) -> Arc<Credentials> {
        self.state.lock().credentials.clone()
    }

    /// The credentials to send now. They are renewed first if they have expired.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<Credentials>, ConnectError> {
        if self.state.lock().is_due() {
            let (turn, login) = (self.renewing.clone().lock_owned().await, self.clone());
            // The turn goes with the work, which carries on if this request is given up.
            let renewal = tokio::task::spawn_blocking(move || {
                login.renew_if_due();
                drop(turn);
            });
            renewal.await.map_err(|error| ConnectError(format!("cannot log in again: {error}")))?;
        }
        let state = self.state.lock();
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(state.credentials.clone()),
        }
    }

    /// After a 401 the credentials may have been revoked, so the next request gets new ones.
    pub fn was_refused(&self) {
        self.state.lock().expires_at = Timestamp::MIN;
    }

    fn renew_if_due(&self) {
        if !self.state.lock().is_due() {
            return;
        }
        let fetched = self.source.fetch();
        let mut state = self.state.lock();
        (state.fetched_at, state.failure) = (Timestamp::now(), None);
        match (fetched, &self.source) {
            (Ok((credentials, expires_at)), _) => {
                (state.credentials, state.expires_at) = (Arc::new(credentials), expires_at);
            }
            // Some programs remove the file once it has been read. client-go keeps the token too.
            (Err(_), Source::TokenFile(_)) => {}
            (Err(failure), _) => state.failure = Some(failure),
        }
    }
}
