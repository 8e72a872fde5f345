//! ConfigMaps as carriers of bytes.

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::api::ObjectMeta;
use trimtab_engine::Digest;
pub use trimtab_plan::config_map::{MOST_BYTES, entries};

/// Where trimtab itself puts a plugin.
pub const PLUGIN_KEY: &str = "plugin.wasm";

/// The bytes under `key`. An error completes the sentence "the ConfigMap …".
pub fn bytes_in(config_map: &ConfigMap, key: &str) -> Result<Vec<u8>, String> {
    let entries: Vec<_> = entries(config_map).collect();
    match entries.iter().find(|(other, _)| *other == key) {
        Some((_, bytes)) => Ok(bytes.to_vec()),
        None => {
            let keys: Vec<_> = entries.iter().map(|(key, _)| key).collect();
            Err(format!("has no key {key:?}; it has {keys:?}"))
        }
    }
}

/// An immutable ConfigMap that has the plugin, with `label` set to "true".
pub fn carrying(name: &str, label: &str, plugin: Vec<u8>) -> ConfigMap {
    let labels = Some([(label.into(), "true".into())].into());
    ConfigMap {
        metadata: ObjectMeta { name: Some(name.into()), labels, ..ObjectMeta::default() },
        immutable: Some(true),
        binary_data: Some([(PLUGIN_KEY.into(), ByteString(plugin))].into()),
        data: None,
    }
}

/// What [`carrying`] put there, if it is undamaged.
pub fn plugin_in(config_map: &ConfigMap, digest: &Digest) -> Option<Vec<u8>> {
    bytes_in(config_map, PLUGIN_KEY).ok().filter(|bytes| Digest::of(bytes) == *digest)
}
