//! Plugins in OCI registries, in the CNCF's layout for Wasm artifacts.

mod artifact;
mod login;
mod session;
mod signature;

use std::time::Duration;

use oci_client::{
    client::{Config, ImageLayer},
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest},
};
use serde_json::json;

use self::session::Session;
pub use self::{artifact::Artifact, login::Login, signature::PublicKey};
use crate::{Digest, MAX_PLUGIN_BYTES};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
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
        let session = Session::open(artifact, access).await?;
        let (digest, manifest) = session.manifest::<OciImageManifest>(&artifact.version()).await?;
        if let Some(key) = key {
            signature::verify(&session, &digest, key).await?;
        }
        let layers: Vec<_> =
            manifest.layers.iter().filter(|layer| layer.media_type == LAYER_TYPE).collect();
        let [layer] = layers[..] else {
            let count = layers.len();
            return Err(OciError::Layout(format!(
                "it needs one layer of type {LAYER_TYPE}, and has {count}"
            )));
        };
        Ok(Pulled { manifest: digest, bytes: session.blob(layer, MAX_PLUGIN_BYTES).await? })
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
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    // Without a title, `oras pull` writes no file.
    let title = [("org.opencontainers.image.title".into(), "plugin.wasm".into())];
    let layers = [ImageLayer::new(bytes, LAYER_TYPE.into(), Some(title.into()))];
    let mut manifest = OciImageManifest::build(&layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    let manifest = json!(manifest).to_string();

    within_deadline(async {
        let (client, reference, auth) = session::client(artifact, access)?;
        client.auth(&reference, &auth, oci_client::RegistryOperation::Push).await?;
        for blob in [&layers[0].data, &config.data] {
            client.push_blob(&reference, blob.clone(), &Digest::of(blob).to_string()).await?;
        }
        let media_type = reqwest::header::HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        client.push_manifest_raw(&reference, manifest.clone(), media_type).await?;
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
