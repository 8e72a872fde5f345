//! What one key of a ConfigMap holds. `--from-file=FOLDER` picks up much besides manifests.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_decision::document::{Document, DocumentError};

use super::invalid;
use crate::{
    Cause, config_map,
    json::{items, str_or_empty},
    object::fill_in_type,
};

const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
/// These may quote a whole manifest.
const OTHER_ENDINGS: [&str; 10] =
    [".md", ".rst", ".sh", ".bash", ".ps1", ".py", ".go", ".mk", ".patch", ".diff"];

/// Each object with its origin, or None for a key that plainly holds no manifests. The items of a
/// `List` count as objects.
pub fn objects_in(
    key: &str,
    place: &str,
    bytes: &[u8],
) -> Result<Option<Vec<(String, Value)>>, Cause> {
    let key = key.to_lowercase();
    let is_named_as_manifest = MANIFEST_ENDINGS.iter().any(|ending| key.ends_with(ending));
    let is_text = ["license", "notice", "readme", "makefile"].contains(&stem(&key));
    if stem(&key) == "kustomization"
        || OTHER_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || (!is_named_as_manifest && (is_text || bytes.starts_with(b"#!")))
    {
        return Ok(None);
    }
    let file = match Document::decode(bytes) {
        Ok(file) => file,
        Err(DocumentError::Empty) => return Ok(Some(Vec::new())),
        Err(_)
            if !is_named_as_manifest && !String::from_utf8_lossy(bytes).contains("apiVersion") =>
        {
            return Ok(None);
        }
        Err(error) => return Err(invalid(place, error)),
    };
    if !is_named_as_manifest && !file.text().contains("apiVersion") {
        return Ok(None);
    }

    let mut documents = Vec::new();
    for (number, document) in (1..).zip(file.split_as_kubectl()) {
        let origin = format!("{place}, document {number}");
        let value = document.parse_as_rendered().map_err(|error| invalid(&origin, error))?;
        if !value.is_null() {
            documents.push((origin, value));
        }
    }
    if !documents.is_empty() && documents.iter().all(|(_, value)| is_other_data(&key, value)) {
        return Ok(None);
    }
    Ok(Some(unwrap_lists(documents)))
}

/// Whether the document is no attempt at a manifest. One that is, however broken, has to be refused.
fn is_other_data(key: &str, value: &Value) -> bool {
    let [version, kind, name] =
        [&value["apiVersion"], &value["kind"], &value["metadata"]["name"]].map(|it| !it.is_null());
    match value {
        Value::Array(list) => list.iter().all(|item| item["apiVersion"].is_null()),
        Value::Object(_) if stem(key) == "chart" || key.contains("values") || may_be_patch(key) => {
            !(version && kind)
        }
        Value::Object(_) => !version && !kind && !name,
        _ => false,
    }
}

fn unwrap_lists(mut pending: Vec<(String, Value)>) -> Vec<(String, Value)> {
    let mut objects = Vec::new();
    pending.reverse();
    while let Some((origin, mut object)) = pending.pop() {
        if str_or_empty(&object["kind"]).ends_with("List") && object["metadata"]["name"].is_null() {
            if let Value::Array(items) = object["items"].take() {
                for mut item in items.into_iter().rev() {
                    fill_in_type(&mut item, &object);
                    pending.push((origin.clone(), item));
                }
            }
        } else if !object.is_null()
            && !str_or_empty(&object["apiVersion"]).starts_with("kustomize.config.k8s.io/")
        {
            objects.push((origin, object));
        }
    }
    objects
}

/// A strategic merge patch looks like a manifest, and mostly has this word in its name.
pub fn may_be_patch(key: &str) -> bool {
    key.to_lowercase().split(['-', '_', '.']).any(|word| word == "patch")
}

/// The keys that a kustomization in the ConfigMap names as patches.
pub fn kustomize_patches(config_map: &ConfigMap) -> Vec<String> {
    let mut patches = Vec::new();
    for (_, bytes) in
        config_map::entries(config_map).filter(|(key, _)| stem(key) == "kustomization")
    {
        let parsed = Document::decode(bytes).and_then(|file| file.parse_as_kubectl::<Value>());
        let kustomization = parsed.unwrap_or_default();
        for list in ["patches", "patchesStrategicMerge", "patchesJson6902"] {
            for patch in items(&kustomization[list]) {
                let path = str_or_empty(patch.get("path").unwrap_or(patch));
                patches.push(path.trim_start_matches("./").to_owned());
            }
        }
    }
    patches
}

fn stem(key: &str) -> &str {
    key.split('.').next().unwrap_or_default()
}
