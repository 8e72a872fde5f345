//! What tells one spec or revision from another. The hashes are stored in statuses, so they never change.

use serde_json::json;
use trimtab_api::policy::{LoadedRevision, PolicySpec, RevisionSpec};

/// A short hash of the JSON form of `value`.
pub fn hash(value: &impl serde::Serialize) -> String {
    crate::hash::short(&json!(value).to_string(), 16)
}

/// Identifies a spec as far as the active revision is concerned, which is all of it but the candidate.
pub fn spec_hash(spec: &PolicySpec) -> String {
    hash(&PolicySpec { candidate: None, ..spec.clone() })
}

/// Whether `record` is of the revision that `spec` and the bytes with this digest make.
pub fn is_record_of(record: &LoadedRevision, spec: &RevisionSpec, digest: &str) -> bool {
    record.spec == *spec && record.digest == digest
}

/// Whether the plugin ships inside the host.
pub fn is_builtin(spec: &RevisionSpec) -> bool {
    spec.plugin.strip_prefix("builtin:").is_some_and(|name| !name.is_empty())
}
