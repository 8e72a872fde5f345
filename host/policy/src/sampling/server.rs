//! Sends a query to a source's server, and reads the reply within the limits on time and bytes.

use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use reqwest::{
    Client, Response, Url,
    header::{CONTENT_TYPE, LOCATION},
    redirect,
};
use trimtab_decision::Series;
use trimtab_net::{http_client, proxy, trust::Trust};
use trimtab_runtime::error::root_cause;

use super::{credentials::RESERVED, endpoint::Endpoint, reply, resolver::Resolver};

/// This is room for the most series, with a kilobyte of labels each.
pub const MOST_BYTES: usize = 1 << 20;
const MOST_REDIRECTS: usize = 3;
/// Proxies commonly close a connection after a minute, and a query that meets the close fails.
const IDLE_CONNECTION: Duration = Duration::from_secs(30);

/// A client for one version of a source's Secret.
pub struct Server {
    endpoint: Endpoint,
    client: Client,
    proxy_address: Option<String>,
}

impl Server {
    /// It blocks. An error completes the sentence "its Secret …".
    pub fn new(mut endpoint: Endpoint) -> Result<Self, String> {
        let unreachable = |why| format!("names a server that cannot be reached: {why}");
        let proxy = proxy::for_service(&endpoint.url).map_err(unreachable)?;
        let trust = endpoint.trust.take().unwrap_or_else(Trust::system);
        let client = http_client(&endpoint.url, trust)
            .map_err(unreachable)?
            .default_headers(endpoint.headers.clone())
            // reqwest would take custom headers along to another host, and drop the query on a 302.
            .redirect(redirect::Policy::none())
            .dns_resolver(Resolver::default())
            .pool_idle_timeout(IDLE_CONNECTION)
            .build()
            .map_err(|error| unreachable(root_cause(&error).to_string()))?;
        Ok(Self { endpoint, client, proxy_address: proxy.as_ref().map(proxy::address) })
    }

    /// The series of an instant query. The `deadline` is for all of it, from the lookup to the last byte.
    pub async fn query(&self, query: &str, deadline: Duration) -> Result<Vec<Series>, String> {
        let seconds = deadline.as_secs();
        // The server's limit frees it of abandoned work. It is the later one, so that the error is always ours.
        let form =
            format!("query={}&timeout={}s", utf8_percent_encode(query, RESERVED), seconds + 1);
        let exchange = async {
            let response = self.post(form).await?;
            let status = response.status();
            reply::read(status, &self.body_of(response).await?, query, &self.endpoint.credentials)
        };
        match tokio::time::timeout(deadline, exchange).await {
            Ok(series) => series,
            Err(_) => Err(format!("it did not answer within {seconds}s")),
        }
    }

    /// Posts `form`, and follows a redirect only if it keeps the scheme, the host and the port.
    async fn post(&self, form: String) -> Result<Response, String> {
        let mut url = self.endpoint.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let request = (self.client.post(url.clone()))
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.clone());
            let sent = request.send().await;
            let response = sent.map_err(|error| match &self.proxy_address {
                Some(proxy) => {
                    self.failure(&format!("cannot reach it through the proxy {proxy}"), error)
                }
                None => self.failure("cannot reach it", error),
            })?;
            let Some(target) = redirect_target(&response) else { return Ok(response) };
            if target.origin() != url.origin() {
                let origin =
                    self.endpoint.credentials.quote(&target.origin().ascii_serialization());
                return Err(format!(
                    "it redirects to {origin}, and the host follows no redirect to another server"
                ));
            }
            url = target;
        }
        Err(format!("it redirects more than {MOST_REDIRECTS} times"))
    }

    async fn body_of(&self, mut response: Response) -> Result<Vec<u8>, String> {
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.failure("its reply broke off", error))?
        {
            if body.len() + chunk.len() > MOST_BYTES {
                let limit = MOST_BYTES >> 20;
                return Err(format!("its reply is larger than {limit} MiB; aggregate the series"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn failure(&self, what: &str, error: reqwest::Error) -> String {
        format!(
            "{what}: {}",
            self.endpoint.credentials.quote(&root_cause(&error.without_url()).to_string())
        )
    }
}

fn redirect_target(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}
