//! Reaches an API server as kubectl does.
//!
//! kube runs an exec plugin three times for each client that it builds, never renews a certificate from
//! one, and sends a `tokenFile` with its line break. So a [`Connector`] gets the credentials itself, once
//! for all of its clients, and gives kube only the result.

mod dialer;
mod exec;
mod identity;
pub mod kubeconfig;
mod login;
mod oidc;
#[cfg(test)]
mod tests;
pub mod transport;

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;

use self::login::{Credentials, Login};

/// Why the API server cannot be reached, in words that are ready to show and hold no credential.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

impl From<ConnectError> for kube::Error {
    fn from(error: ConnectError) -> Self {
        Self::Service(Box::new(error))
    }
}

/// Makes the clients of one cluster, which share its credentials.
#[derive(Clone)]
pub struct Connector {
    config: Config,
    login: Option<Arc<Login>>,
}

impl Connector {
    /// Runs the exec plugin, if there is one. That blocks, and may ask the user something.
    pub fn new(mut config: Config) -> kube::Result<Self> {
        let login = Login::take_from(&mut config.auth_info)?;
        Ok(Self { config, login: login.map(Arc::new) })
    }

    /// A client made by `build`, which is called again whenever the credentials change.
    pub fn client(
        &self,
        build: impl Fn(Config) -> kube::Result<Client> + Send + Sync + 'static,
    ) -> kube::Result<Client> {
        let Some(login) = self.login.clone() else {
            return build(self.config.clone()).map_err(identity::name_the_cause);
        };
        let credentials = login.latest();
        let client = build_with(&self.config, &credentials, &build)?;
        let forwarder = Arc::new(Forwarder {
            config: self.config.clone(),
            login,
            build: Box::new(build),
            current: Mutex::new((credentials, client)),
        });
        let service = tower::service_fn(move |request| forwarder.clone().send(request));
        Ok(Client::new(service, &self.config.default_namespace))
    }
}

type Build = dyn Fn(Config) -> kube::Result<Client> + Send + Sync;

fn build_with(config: &Config, credentials: &Credentials, build: &Build) -> kube::Result<Client> {
    let mut config = config.clone();
    credentials.put_into(&mut config.auth_info);
    build(config).map_err(identity::name_the_cause)
}

/// Passes each request to a client that has the current credentials.
struct Forwarder {
    config: Config,
    login: Arc<Login>,
    build: Box<Build>,
    /// The client, and the credentials that it was built with.
    current: Mutex<(Arc<Credentials>, Client)>,
}

impl Forwarder {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let response = self.client().await?.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.login.was_refused();
        }
        Ok(response)
    }

    async fn client(&self) -> kube::Result<Client> {
        let credentials = self.login.current().await?;
        let mut current = self.current.lock();
        if current.0 != credentials {
            let client = build_with(&self.config, &credentials, &self.build)?;
            *current = (credentials, client);
        }
        Ok(current.1.clone())
    }
}
