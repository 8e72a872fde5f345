//! What a ConfigMap holds.

use k8s_openapi::api::core::v1::ConfigMap;

/// The most that Kubernetes lets a ConfigMap hold.
pub const MOST_BYTES: usize = 1 << 20;

/// Each key with its bytes. kubectl files what is valid UTF-8 under `data`, even a tiny module.
pub fn entries(config_map: &ConfigMap) -> impl Iterator<Item = (&String, &[u8])> {
    let binary =
        config_map.binary_data.iter().flatten().map(|(key, bytes)| (key, bytes.0.as_slice()));
    config_map.data.iter().flatten().map(|(key, text)| (key, text.as_bytes())).chain(binary)
}
