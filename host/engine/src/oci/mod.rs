//! Plugins in OCI registries, in the CNCF's layout for Wasm artifacts.

mod artifact;
#[cfg(feature = "oci-client")]
mod conversion;
mod http;
mod keyring;
mod login;
mod manifest;
mod session;
mod signature;
mod token;

use std::time::Duration;

use serde_json::json;

pub use self::{artifact::Artifact, login::Login, signature::PublicKey};
use self::{
    manifest::{LAYER_TYPE, MANIFEST_TYPE},
    session::Session,
};
use crate::{Digest, MAX_PLUGIN_BYTES};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum OciError {
    #[error("the registry cannot be used: {0}")]
    Unavailable(String),
    #[error("the registry wants a login, or refuses this one")]
    Unauthorized,
    #[error("the registry does not have it")]
    NotFound,
    #[error("it, or its manifest, is larger than {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("it was altered: the registry's content for {0} has another digest")]
    Altered(Digest),
    #[error("it is not a Wasm artifact: {0}")]
    Layout(String),
    #[error("it has no cosign signature")]
    Unsigned,
    #[error("none of its signatures was made for it with this key")]
    WronglySigned,
}

impl OciError {
    /// The reason of a condition that reports this error.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unavailable(_) | Self::Unauthorized | Self::NotFound => "PluginUnavailable",
            Self::TooLarge(_) => "PluginTooLarge",
            Self::Altered(_) => "DigestMismatch",
            Self::Layout(_) => "InvalidPlugin",
            Self::Unsigned | Self::WronglySigned => "SignatureInvalid",
        }
    }
}

/// How to reach a registry.
#[derive(Clone, Default)]
pub struct Access {
    pub login: Option<Login>,
    /// Registries besides loopback that speak plain HTTP.
    pub insecure: Vec<String>,
}

pub struct Pulled {
    /// What the tag named, which may be an image index.
    pub manifest: Digest,
    pub bytes: Vec<u8>,
}

/// With a `key`, the plugin is downloaded only once its manifest is known to be signed.
pub async fn pull(
    artifact: &Artifact,
    access: &Access,
    key: Option<&PublicKey>,
) -> Result<Pulled, OciError> {
    within_deadline(async {
        let session = Session::new(artifact, access, "pull")?;
        let (digest, mut manifest) = session.manifest(&artifact.version()).await?;
        if let Some(key) = key {
            signature::verify(&session, &digest, key).await?;
        }
        if let Some(index) = &manifest.manifests {
            // By digest alone, so that the index's signature covers what it leads to.
            let entry = manifest::entry_for_wasm(index)?;
            let inner: Digest = entry.digest.parse().map_err(OciError::Layout)?;
            (_, manifest) = session.manifest(&inner.to_string()).await?;
        }
        let bytes = session.blob(manifest.plugin()?, MAX_PLUGIN_BYTES).await?;
        Ok(Pulled { manifest: digest, bytes })
    })
    .await
}

/// Returns the digest of the manifest, which is the same each time the same bytes are pushed.
pub async fn push(
    artifact: &Artifact,
    access: &Access,
    bytes: Vec<u8>,
    interfaces: &crate::Interfaces,
) -> Result<Digest, OciError> {
    let is_component = !bytes.starts_with(b"\0asm\x01");
    let mut config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": if is_component { "wasip2" } else { "wasip1" },
        "layerDigests": [Digest::of(&bytes).to_string()],
    });
    if is_component {
        config["component"] = json!(interfaces);
    }
    let config = config.to_string();
    let descriptor = |media_type: &str, blob: &[u8]| json!({"mediaType": media_type, "digest": Digest::of(blob).to_string(), "size": blob.len()});
    let mut layer = descriptor(LAYER_TYPE, &bytes);
    // Without a title, `oras pull` writes no file.
    layer["annotations"] = json!({"org.opencontainers.image.title": "plugin.wasm"});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": descriptor(CONFIG_TYPE, config.as_bytes()),
        "layers": [layer],
    })
    .to_string();

    within_deadline(async {
        let session = Session::new(artifact, access, "pull,push")?;
        // The small one goes first, so that a refused login costs no upload.
        session.put_blob(config.as_bytes()).await?;
        session.put_blob(&bytes).await?;
        session.put_manifest(&artifact.version(), manifest.as_bytes()).await?;
        Ok(Digest::of(manifest.as_bytes()))
    })
    .await
}

async fn within_deadline<T>(
    work: impl Future<Output = Result<T, OciError>>,
) -> Result<T, OciError> {
    let late = |_| OciError::Unavailable(format!("it took more than {DEADLINE:?}"));
    tokio::time::timeout(DEADLINE, work).await.map_err(late)?
}
