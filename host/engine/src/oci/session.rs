//! The requests to one repository. Every reply is read within a limit.

use parking_lot::Mutex;
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode, Url,
    header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION},
};

use super::{
    Access, Artifact, Login, OciError, http,
    manifest::{ACCEPTED_TYPES, Descriptor, MANIFEST_TYPE, Manifest},
    token,
};
use crate::Digest;

/// What the distribution specification asks registries to accept.
pub const MANIFEST_BYTES: u64 = 4 << 20;

pub struct Session {
    client: Client,
    /// It ends in the repository's name and a slash.
    base: Url,
    scope: String,
    login: Option<Login>,
    /// The answer to the registry's latest challenge.
    authorization: Mutex<Option<String>>,
}

impl Session {
    /// `actions` is what a token is asked for: `pull`, or `pull,push`.
    pub fn new(artifact: &Artifact, access: &Access, actions: &str) -> Result<Self, OciError> {
        let scheme = if artifact.is_plain_http(&access.insecure) { "http" } else { "https" };
        let (registry, repository) = (artifact.registry(), &artifact.repository);
        let host = if registry == "docker.io" { "index.docker.io" } else { registry };
        let base = Url::parse(&format!("{scheme}://{host}/v2/{repository}/"))
            .map_err(|error| OciError::Unavailable(format!("its name is malformed: {error}")))?;
        Ok(Self {
            client: http::client(&base)?,
            base,
            scope: format!("repository:{repository}:{actions}"),
            login: access.login.clone(),
            authorization: Mutex::new(None),
        })
    }

    /// Sends what `finish` makes of the request, and once more if the registry asks for a login.
    async fn send(
        &self,
        method: Method,
        url: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, OciError> {
        // An upload or a redirect may lead to another server, which must not be sent the login.
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        let request = || {
            let request = finish(self.client.request(method.clone(), url));
            match &*self.authorization.lock() {
                Some(value) if Url::parse(url).is_ok_and(|url| is_registry(&url)) => {
                    request.header(AUTHORIZATION, value)
                }
                _ => request,
            }
        };
        let mut response = request().send().await?;
        if response.status() == StatusCode::UNAUTHORIZED && is_registry(response.url()) {
            let (headers, login) = (response.headers(), self.login.as_ref());
            let value = token::authorization(&self.client, headers, login, &self.scope).await?;
            *self.authorization.lock() = Some(value);
            response = request().send().await?;
        }
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => Err(OciError::NotFound),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(OciError::Unauthorized),
            other => Err(OciError::Unavailable(format!("it answered {other}"))),
        }
    }

    async fn get(&self, path: &str, limit: u64) -> Result<Vec<u8>, OciError> {
        let accept = |request: RequestBuilder| request.header(ACCEPT, ACCEPTED_TYPES.join(", "));
        let response = self.send(Method::GET, &format!("{}{path}", self.base), accept).await?;
        http::body(response, limit).await
    }

    /// `version` is a tag or a digest. The digest returned is of the bytes that were read.
    pub async fn manifest(&self, version: &str) -> Result<(Digest, Manifest), OciError> {
        let body = self.get(&format!("manifests/{version}"), MANIFEST_BYTES).await?;
        let digest = Digest::of(&body);
        match version.parse::<Digest>() {
            Ok(wanted) if wanted != digest => Err(OciError::Altered(wanted)),
            _ => Ok((digest, parse(&body)?)),
        }
    }

    pub async fn blob(&self, descriptor: &Descriptor, limit: u64) -> Result<Vec<u8>, OciError> {
        let digest: Digest = descriptor.digest.parse().map_err(OciError::Layout)?;
        if descriptor.size.unsigned_abs() > limit {
            return Err(OciError::TooLarge(limit));
        }
        let body = self.get(&format!("blobs/{digest}"), limit).await?;
        if Digest::of(&body) == digest { Ok(body) } else { Err(OciError::Altered(digest)) }
    }

    /// The manifests that name `subject`. Registries without the referrers API list them under a tag.
    pub async fn referrers(&self, subject: &Digest) -> Result<Vec<Digest>, OciError> {
        let index = match self.get(&format!("referrers/{subject}"), MANIFEST_BYTES).await {
            Ok(body) => parse(&body)?,
            // They say so with 404, 400 or 406. One that is down fails this request too.
            Err(_) => self.manifest(&format!("sha256-{}", subject.hex())).await?.1,
        };
        Ok(index.manifests.iter().flatten().filter_map(|entry| entry.digest.parse().ok()).collect())
    }

    pub async fn put_blob(&self, bytes: &[u8]) -> Result<(), OciError> {
        let uploads = format!("{}blobs/uploads/", self.base);
        let opened =
            self.send(Method::POST, &uploads, |request| request.header(CONTENT_LENGTH, 0)).await?;
        let location = opened.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let Some(mut url) = location.and_then(|location| opened.url().join(location).ok()) else {
            return Err(OciError::Unavailable("it did not say where to upload to".into()));
        };
        url.query_pairs_mut().append_pair("digest", &Digest::of(bytes).to_string());
        self.put(url.as_str(), "application/octet-stream", bytes).await
    }

    pub async fn put_manifest(&self, version: &str, manifest: &[u8]) -> Result<(), OciError> {
        self.put(&format!("{}manifests/{version}", self.base), MANIFEST_TYPE, manifest).await
    }

    async fn put(&self, url: &str, media_type: &str, bytes: &[u8]) -> Result<(), OciError> {
        let with_body =
            |request: RequestBuilder| request.header(CONTENT_TYPE, media_type).body(bytes.to_vec());
        self.send(Method::PUT, url, with_body).await.map(drop)
    }
}

fn parse(body: &[u8]) -> Result<Manifest, OciError> {
    serde_json::from_slice(body).map_err(|error| OciError::Layout(format!("its manifest: {error}")))
}
