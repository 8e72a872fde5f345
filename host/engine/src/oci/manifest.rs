//! What we read of OCI manifests and indexes. Docker's two forms have the same fields.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::OciError;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const LAYER_TYPE: &str = "application/wasm";
/// A registry converts or withholds a manifest whose type the client does not name.
pub const ACCEPTED_TYPES: [&str; 5] = [
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "*/*",
];

/// A manifest has `layers`, and an index has `manifests`. Go writes an empty list as null.
#[derive(Deserialize)]
pub struct Manifest {
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: String,
    pub size: i64,
    pub annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    architecture: String,
    os: String,
}

impl Manifest {
    /// The layer that is the plugin.
    pub fn plugin(&self) -> Result<&Descriptor, OciError> {
        if self.manifests.is_some() {
            return Err(OciError::Layout("it is an image index within an image index".into()));
        }
        let layers = self.layers.iter().flatten();
        let layers: Vec<_> = layers.filter(|layer| layer.media_type == LAYER_TYPE).collect();
        let [layer] = layers[..] else {
            let count = layers.len();
            return Err(OciError::Layout(format!(
                "it needs one layer of type {LAYER_TYPE}, and has {count}"
            )));
        };
        Ok(layer)
    }
}

/// The entry of an index that is for Wasm, or else the only one that is for no platform.
pub fn entry_for_wasm(index: &[Descriptor]) -> Result<&Descriptor, OciError> {
    let is_wasm = |platform: &Platform| {
        platform.architecture.starts_with("wasm") || platform.os.starts_with("wasi")
    };
    let mut entries: Vec<_> =
        index.iter().filter(|entry| entry.platform.as_ref().is_some_and(is_wasm)).collect();
    if entries.is_empty() {
        entries = index.iter().filter(|entry| entry.platform.is_none()).collect();
    }
    match entries[..] {
        [only] => Ok(only),
        [] => Err(OciError::Layout(
            "it is an image index with no manifest for Wasm, as a container image is".into(),
        )),
        _ => Err(OciError::Layout(format!(
            "it is an image index with {} manifests that could be the plugin; name one by its digest",
            entries.len()
        ))),
    }
}
