//! Reaches an API server as kubectl does.
//!
//! kube runs an exec plugin three times for each client that it builds, never renews a certificate from
//! one, and sends a `tokenFile` with its line break. So a [`Connector`] gets the credentials itself, once
//! for all of its clients, and gives kube only the result.

mod exec;
mod identity;
pub mod kubeconfig;
mod login;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;

use self::login::{Credentials, Login};
use crate::error::root_cause;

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
        let credentials = self.login.as_ref().map(|login| login.latest());
        let client = self.build(credentials.as_deref(), &build)?;
        if self.login.is_none() && self.config.proxy_url.is_none() {
            return Ok(client);
        }
        let forwarder = Arc::new(Forwarder {
            connector: self.clone(),
            build: Box::new(build),
            current: Mutex::new((credentials, client)),
        });
        let service = tower::service_fn(move |request| forwarder.clone().send(request));
        Ok(Client::new(service, &self.config.default_namespace))
    }

    fn build(&self, credentials: Option<&Credentials>, build: &Build) -> kube::Result<Client> {
        let mut config = self.config.clone();
        if let Some(credentials) = credentials {
            credentials.put_into(&mut config.auth_info);
        }
        build(config).map_err(identity::name_the_cause)
    }
}

type Build = dyn Fn(Config) -> kube::Result<Client> + Send + Sync;

/// Passes each request to a client that has the current credentials.
struct Forwarder {
    connector: Connector,
    build: Box<Build>,
    /// The client, and the credentials that it was built with.
    current: Mutex<(Option<Arc<Credentials>>, Client)>,
}

impl Forwarder {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let sent = self.client().await?.send(request).await;
        let response = sent.map_err(|error| self.name_the_proxy(error))?;
        if let Some(login) = &self.connector.login
            && response.status() == StatusCode::UNAUTHORIZED
        {
            login.was_refused();
        }
        Ok(response)
    }

    async fn client(&self) -> kube::Result<Client> {
        let credentials = match &self.connector.login {
            Some(login) => Some(login.current().await?),
            None => None,
        };
        let mut current = self.current.lock();
        if current.0 != credentials {
            let client = self.connector.build(credentials.as_deref(), &self.build)?;
            *current = (credentials, client);
        }
        Ok(current.1.clone())
    }

    /// "Connection refused" would otherwise point at the API server.
    fn name_the_proxy(&self, error: kube::Error) -> kube::Error {
        if let Some(proxy) = &self.connector.config.proxy_url
            && let kube::Error::Service(source) = &error
            && source.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
        {
            let proxy = proxy.to_string().parse().map(|url| trimtab_proxy::address(&url));
            let (proxy, why) = (proxy.unwrap_or_default(), root_cause(&error));
            return ConnectError(format!(
                "cannot reach the API server through the proxy {proxy}: {why}"
            ))
            .into();
        }
        error
    }
}
