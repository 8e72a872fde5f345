//! A plugin in ConfigMaps: in one if it fits, and otherwise in parts, which one more lists.
//!
//! ```text
//! NAME           plugin.wasm: {"parts": 2, "digest": "sha256:…"}
//! NAME-part-1    plugin.wasm: the first MiB
//! NAME-part-2    plugin.wasm: the rest
//! ```

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use trimtab_engine::Digest;
use trimtab_plan::config_map::part_name;

use crate::config_map::{MOST_BYTES, PLUGIN_KEY, bytes_in, carrying, entries};

const MOST_PARTS: usize = 8;
/// The largest plugin that goes into the cluster. More would be a burden on etcd.
pub const MOST_PLUGIN_BYTES: usize = MOST_PARTS * MOST_BYTES;

/// What stands in the place of a plugin that is in parts.
#[derive(Serialize, Deserialize)]
struct Index {
    parts: usize,
    digest: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The text completes the sentence "the ConfigMap …".
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Request(#[from] kube::Error),
}

/// The immutable ConfigMaps that carry `plugin`, in the order in which to create them. The last is
/// `name`, so whoever finds that one finds the others.
pub fn split(name: &str, label: &str, plugin: &[u8]) -> Vec<ConfigMap> {
    if plugin.len() <= MOST_BYTES {
        return vec![carrying(name, label, plugin.to_vec())];
    }
    let mut all = Vec::new();
    for (number, part) in (1..).zip(plugin.chunks(MOST_BYTES)) {
        all.push(carrying(&part_name(name, number), label, part.to_vec()));
    }
    let index = Index { parts: all.len(), digest: Digest::of(plugin).to_string() };
    let data = [(PLUGIN_KEY.into(), serde_json::json!(index).to_string())];
    all.push(ConfigMap {
        data: Some(data.into()),
        binary_data: None,
        ..carrying(name, label, Vec::new())
    });
    all
}

/// The plugin under `key` in `config_map`, with its parts read through `api` if it has any.
pub async fn read(
    api: &Api<ConfigMap>,
    config_map: &ConfigMap,
    key: &str,
) -> Result<Vec<u8>, ReadError> {
    let mut parts = Vec::new();
    for name in names(config_map, key) {
        parts.extend(api.get_opt(&name).await?);
    }
    join(config_map, key, &parts).map_err(ReadError::Damaged)
}

/// The names of the parts that `config_map` lists under `key`. There are none if it has the plugin itself.
pub fn names(config_map: &ConfigMap, key: &str) -> Vec<String> {
    let count = index_in(config_map, key).map_or(0, |index| index.parts.min(MOST_PARTS));
    (1..=count).map(|number| part_name(&config_map.name_any(), number)).collect()
}

/// The plugin under `key`, given those of its parts that exist. An error completes the sentence "the
/// ConfigMap …".
pub fn join(config_map: &ConfigMap, key: &str, parts: &[ConfigMap]) -> Result<Vec<u8>, String> {
    let Some(index) = index_in(config_map, key) else { return bytes_in(config_map, key) };
    if index.parts > MOST_PARTS {
        return Err(format!("lists {} parts, and may have {MOST_PARTS}", index.parts));
    }
    let mut plugin = Vec::new();
    for name in names(config_map, key) {
        let damaged = |why: &str| format!("has a part {name}, which {why}");
        let part = parts.iter().find(|part| part.name_any() == name);
        let part = part.ok_or_else(|| damaged("is missing"))?;
        plugin.extend(bytes_in(part, key).map_err(|why| damaged(&why))?);
    }
    if Digest::of(&plugin).to_string() != index.digest {
        return Err(format!("has parts that do not add up to {}", index.digest));
    }
    Ok(plugin)
}

fn index_in(config_map: &ConfigMap, key: &str) -> Option<Index> {
    let (_, bytes) = entries(config_map).find(|(other, _)| *other == key)?;
    serde_json::from_slice(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No two of its parts are alike.
    fn plugin(length: usize) -> Vec<u8> {
        (0..length).map(|index| (index % 251) as u8).collect()
    }

    #[test]
    fn a_plugin_of_any_size_comes_back_whole_from_config_maps_that_fit() {
        for (length, count) in
            [(8, 1), (MOST_BYTES, 1), (MOST_BYTES + 1, 3), (MOST_PLUGIN_BYTES, 9)]
        {
            let mut all = split("p", "label", &plugin(length));
            assert_eq!(all.len(), count);
            assert!(all.iter().flat_map(entries).all(|(_, bytes)| bytes.len() <= MOST_BYTES));
            let whole = all.pop().unwrap();
            assert!(join(&whole, PLUGIN_KEY, &all) == Ok(plugin(length)));
        }
    }

    #[test]
    fn missing_swapped_and_countless_parts_are_named() {
        let mut parts = split("p", "label", &plugin(2 * MOST_BYTES));
        let mut whole = parts.pop().unwrap();
        let error = |whole: &ConfigMap, parts: &[ConfigMap]| join(whole, PLUGIN_KEY, parts).err();
        assert_eq!(error(&whole, &parts[..1]).unwrap(), "has a part p-part-2, which is missing");
        parts[0].binary_data = parts[1].binary_data.clone();
        assert!(error(&whole, &parts).unwrap().starts_with("has parts that do not add up"));

        let index = r#"{"parts": 99999999999, "digest": ""}"#;
        whole.data = Some([(PLUGIN_KEY.into(), index.into())].into());
        assert_eq!(names(&whole, PLUGIN_KEY).len(), MOST_PARTS);
        assert_eq!(error(&whole, &parts).unwrap(), "lists 99999999999 parts, and may have 8");
    }
}
