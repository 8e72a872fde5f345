//! What connections to clusters, registries and metric sources have in common.

pub mod proxy;
pub mod trust;

use std::sync::Arc;

use reqwest::{Client, ClientBuilder, Proxy};
use rustls::ClientConfig;
pub use url::Url;

use crate::trust::Trust;

/// Starts an HTTP client that follows the proxy variables. It fails if the one for `server` is malformed.
pub fn http_client(server: &Url, trust: Trust) -> Result<ClientBuilder, String> {
    // The choice for each request, below, has no way to report an error.
    proxy::for_service(server)?;
    let tls = ClientConfig::builder_with_provider(Arc::new(trust::provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_no_client_auth();
    Ok(Client::builder()
        .user_agent(concat!("trimtab/", env!("CARGO_PKG_VERSION")))
        .proxy(Proxy::custom(|url| proxy::for_service(url).ok().flatten()))
        .tls_backend_preconfigured(tls))
}
