//! Reads from one repository. oci-client logs in; reading is done here, as its replies are unbounded.

use std::{error::Error, time::Duration};

use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    manifest::{
        IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
        OciImageIndex,
    },
    secrets::RegistryAuth,
};
use reqwest::{StatusCode, header::ACCEPT};
use serde::de::DeserializeOwned;

use super::{Access, Artifact, Login, OciError};
use crate::Digest;

/// What the distribution specification asks registries to accept.
pub const MANIFEST_BYTES: u64 = 4 << 20;
const SILENCE: Duration = Duration::from_secs(20);

pub struct Session {
    http: reqwest::Client,
    base: String,
    token: Option<String>,
    login: Option<Login>,
}

pub fn client(
    artifact: &Artifact,
    access: &Access,
) -> Result<(Client, Reference, RegistryAuth), OciError> {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "kube uses ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let is_plain = artifact.is_plain_http(&access.insecure);
    let config = ClientConfig {
        protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(SILENCE),
        read_timeout: Some(SILENCE),
        use_monolithic_push: true,
        ..ClientConfig::default()
    };
    let auth = access
        .login
        .clone()
        .map_or(RegistryAuth::Anonymous, |login| RegistryAuth::Basic(login.user, login.password));
    let reference = Reference::with_tag(
        artifact.registry.clone(),
        artifact.repository.clone(),
        artifact.version(),
    );
    Ok((Client::try_from(config)?, reference, auth))
}

impl Session {
    pub async fn open(artifact: &Artifact, access: &Access) -> Result<Self, OciError> {
        let (client, reference, auth) = client(artifact, access)?;
        let is_plain = artifact.is_plain_http(&access.insecure);
        let scheme = if is_plain { "http" } else { "https" };
        Ok(Self {
            token: client.auth(&reference, &auth, RegistryOperation::Pull).await?,
            // A redirect may not lead to plain HTTP either.
            http: reqwest::Client::builder()
                .https_only(!is_plain)
                .connect_timeout(SILENCE)
                .read_timeout(SILENCE)
                .build()?,
            base: format!("{scheme}://{}/v2/{}", reference.resolve_registry(), artifact.repository),
            login: access.login.clone(),
        })
    }

    async fn get(&self, path: &str, limit: u64) -> Result<Vec<u8>, OciError> {
        let types =
            [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, "*/*"];
        let request =
            self.http.get(format!("{}/{path}", self.base)).header(ACCEPT, types.join(", "));
        let request = match (&self.token, &self.login) {
            (Some(token), _) => request.bearer_auth(token),
            (None, Some(login)) => request.basic_auth(&login.user, Some(&login.password)),
            (None, None) => request,
        };
        let mut response = request.send().await?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(OciError::NotFound),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return Err(OciError::Unauthorized),
            other => return Err(OciError::Unavailable(format!("it answered {other}"))),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() as u64 > limit {
                return Err(OciError::TooLarge(limit));
            }
        }
        Ok(body)
    }

    /// `version` is a tag or a digest. The digest returned is of the bytes that were read.
    pub async fn manifest<T: DeserializeOwned>(
        &self,
        version: &str,
    ) -> Result<(Digest, T), OciError> {
        let body = self.get(&format!("manifests/{version}"), MANIFEST_BYTES).await?;
        let digest = Digest::of(&body);
        match version.parse::<Digest>() {
            Ok(wanted) if wanted != digest => Err(OciError::Altered(wanted)),
            _ => Ok((digest, parse(&body)?)),
        }
    }

    pub async fn blob(&self, descriptor: &OciDescriptor, limit: u64) -> Result<Vec<u8>, OciError> {
        let digest: Digest = descriptor.digest.parse().map_err(OciError::Layout)?;
        if descriptor.size.unsigned_abs() > limit {
            return Err(OciError::TooLarge(limit));
        }
        let body = self.get(&format!("blobs/{digest}"), limit).await?;
        if Digest::of(&body) == digest { Ok(body) } else { Err(OciError::Altered(digest)) }
    }

    /// The manifests that name `subject`. Registries without the referrers API list them under a tag.
    pub async fn referrers(&self, subject: &Digest) -> Result<Vec<Digest>, OciError> {
        let index: OciImageIndex =
            match self.get(&format!("referrers/{subject}"), MANIFEST_BYTES).await {
                Ok(body) => parse(&body)?,
                // They say so with 404, 400 or 406. One that is down fails this request too.
                Err(_) => self.manifest(&format!("sha256-{}", subject.hex())).await?.1,
            };
        Ok(index.manifests.iter().filter_map(|entry| entry.digest.parse().ok()).collect())
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, OciError> {
    serde_json::from_slice(body).map_err(|error| OciError::Layout(format!("its manifest: {error}")))
}

fn unavailable(mut error: &dyn Error) -> OciError {
    while let Some(source) = error.source() {
        error = source;
    }
    let not_tls = rustls::Error::from(rustls::InvalidMessage::InvalidContentType).to_string();
    OciError::Unavailable(match error.to_string() {
        text if text == not_tls => {
            "it does not speak HTTPS; --insecure-registry allows that".into()
        }
        text => text,
    })
}

impl From<reqwest::Error> for OciError {
    fn from(error: reqwest::Error) -> Self {
        unavailable(&error)
    }
}

impl From<OciDistributionError> for OciError {
    fn from(error: OciDistributionError) -> Self {
        match error {
            OciDistributionError::AuthenticationFailure(_)
            | OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::ServerError { code: 401 | 403, .. } => Self::Unauthorized,
            other => unavailable(&other),
        }
    }
}
