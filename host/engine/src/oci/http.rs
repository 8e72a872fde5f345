//! The HTTP client for a registry, its token service and its storage.

use std::{error::Error, time::Duration};

use reqwest::{Client, Response, Url};
use trimtab_net::{http_client, proxy, trust::Trust};

use super::OciError;

const SILENCE: Duration = Duration::from_secs(20);

pub fn client(registry: &Url) -> Result<Client, OciError> {
    Ok(http_client(registry, Trust::system())
        .map_err(OciError::Unavailable)?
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
        let proxy = error.url().and_then(|url| proxy::for_service(url).ok().flatten());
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
            Some(proxy) => format!("through the proxy {}: {why}", proxy::address(&proxy)),
            None => why,
        })
    }
}
