//! The HTTP client for a registry, its token service and its storage.

use std::{error::Error, time::Duration};

use reqwest::{Client, Proxy, Response, Url};

use super::OciError;

const SILENCE: Duration = Duration::from_secs(20);

pub fn client(registry: &Url) -> Result<Client, OciError> {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "kube uses ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // The choice for each request, below, has no way to report a malformed variable.
    trimtab_proxy::for_service(registry).map_err(OciError::Unavailable)?;
    Ok(Client::builder()
        .user_agent(concat!("trimtab/", env!("CARGO_PKG_VERSION")))
        .proxy(Proxy::custom(|url| trimtab_proxy::for_service(url).ok().flatten()))
        // A redirect or a token service may not lead to plain HTTP either.
        .https_only(registry.scheme() == "https")
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE)
        .build()?)
}

pub async fn body(mut response: Response, limit: u64) -> Result<Vec<u8>, OciError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() as u64 > limit {
            return Err(OciError::TooLarge(limit));
        }
    }
    Ok(body)
}

impl From<reqwest::Error> for OciError {
    fn from(error: reqwest::Error) -> Self {
        let proxy = error.url().and_then(|url| trimtab_proxy::for_service(url).ok().flatten());
        // The URL of a blob's storage is signed, and so a credential.
        let error = error.without_url();
        let mut root: &dyn Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let why = root.to_string();
        if why == rustls::Error::from(rustls::InvalidMessage::InvalidContentType).to_string() {
            return Self::Unavailable(
                "it does not speak HTTPS; --insecure-registry allows that".into(),
            );
        }
        Self::Unavailable(match proxy {
            Some(proxy) => format!("through the proxy {}: {why}", trimtab_proxy::address(&proxy)),
            None => why,
        })
    }
}
