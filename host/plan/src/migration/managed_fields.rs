//! Mends `managedFields` entries that name another version than the storage version.
//!
//! An empty patch leaves them as they are, and once the version they name is dropped from the CRD,
//! every server-side apply to the object returns 500. Relabelling, unlike removing, keeps each
//! manager's ownership. If a webhook renames fields, [`super::renames`] comes first.

use serde_json::Value;

use crate::field_set::unite;

/// The entries with each one naming `api_version`, or None if they all do already.
pub fn relabel(entries: &[Value], api_version: &str) -> Option<Vec<Value>> {
    if entries.iter().all(|entry| entry["apiVersion"] == api_version) {
        return None;
    }
    let mut mended: Vec<Value> = Vec::new();
    for entry in entries.iter().filter(|entry| entry.is_object()) {
        // The server keeps just one of two entries that differ only in their fields.
        let is_twin = |other: &&mut Value| {
            ["manager", "operation", "subresource"].iter().all(|key| other[key] == entry[key])
        };
        match mended.iter_mut().find(is_twin) {
            Some(twin) => {
                unite(&mut twin["fieldsV1"], &entry["fieldsV1"]);
                if entry["time"].as_str() > twin["time"].as_str() {
                    twin["time"] = entry["time"].clone();
                }
            }
            None => {
                let mut entry = entry.clone();
                entry["apiVersion"] = api_version.into();
                mended.push(entry);
            }
        }
    }
    Some(mended)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, version: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": version, "fieldsV1": fields})
    }

    #[test]
    fn current_entries_need_no_write() {
        assert_eq!(relabel(&[], "a/v2"), None);
        assert_eq!(relabel(&[entry("m", "a/v2", json!({}))], "a/v2"), None);
    }

    #[test]
    fn one_manager_s_entries_for_two_versions_are_united() {
        let entries = [
            entry("m", "a/v1", json!({"f:spec": {"f:a": {}, "f:both": {}, "f:map": {}}})),
            entry("other", "a/v1", json!({"f:status": {}})),
            entry("m", "a/v2", json!({"f:spec": {"f:b": {}, "f:both": {}, "f:map": {"f:k": {}}}})),
        ];
        let united =
            json!({"f:spec": {"f:a": {}, "f:b": {}, "f:both": {}, "f:map": {".": {}, "f:k": {}}}});
        let expected =
            [entry("m", "a/v2", united), entry("other", "a/v2", json!({"f:status": {}}))];
        assert_eq!(relabel(&entries, "a/v2").unwrap(), expected);
    }
}
