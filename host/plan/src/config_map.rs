//! What a ConfigMap holds.

use k8s_openapi::api::core::v1::ConfigMap;

/// The most that Kubernetes lets a ConfigMap hold.
pub const MOST_BYTES: usize = 1 << 20;

/// The name of the ConfigMap that has one part, counted from 1, of a plugin too large for `whole`.
pub fn part_name(whole: &str, number: usize) -> String {
    format!("{whole}-part-{number}")
}

/// The name that a part's name was made from. Any other name is returned as it is.
pub fn whole_name(name: &str) -> &str {
    match name.rsplit_once("-part-") {
        // A digest's digits can all be decimal, but they are never this few.
        Some((whole, number)) if number.parse::<u8>().is_ok() && number.len() == 1 => whole,
        _ => name,
    }
}

/// Each key with its bytes. kubectl files what is valid UTF-8 under `data`, even a tiny module.
pub fn entries(config_map: &ConfigMap) -> impl Iterator<Item = (&String, &[u8])> {
    let binary =
        config_map.binary_data.iter().flatten().map(|(key, bytes)| (key, bytes.0.as_slice()));
    config_map.data.iter().flatten().map(|(key, text)| (key, text.as_bytes())).chain(binary)
}
