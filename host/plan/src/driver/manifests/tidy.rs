//! Checks one manifest, and makes it fit to apply.

use serde_json::Value;

use crate::{
    hash,
    json::{self, str_or_empty},
};

/// What `kubectl get -o yaml` leaves in an object, and an apply must not carry.
const EXPORTED_FIELDS: [&str; 6] = [
    "/status",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
];
const LONGEST_NAME: usize = 253;

/// What is wrong with one document.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it is not a Kubernetes object")]
    NotAnObject,
    #[error("it has no {0}")]
    Missing(&'static str),
    #[error("{value} is not a legal {field}")]
    Illegal { field: &'static str, value: Value },
    #[error("metadata.annotations is not a map")]
    AnnotationsNotAMap,
}

/// Afterwards the object has a kind, a name and a namespace, and nothing that only a server sets.
pub fn tidy(object: &mut Value, default_namespace: &str) -> Result<(), ManifestError> {
    // A generated name would be another in each pass.
    if object["kind"] == "Job"
        && object["metadata"]["name"].is_null()
        && let Some(prefix) = object["metadata"]["generateName"].as_str()
    {
        object["metadata"]["name"] =
            format!("{prefix}{}", hash::short(&object.to_string(), 5)).into();
    }
    check_required_fields(object)?;
    default_namespace_of(&mut object["metadata"], default_namespace);
    check_metadata(object)?;

    // Kustomize fills these in, so manifests that are written for it leave them out.
    if str_or_empty(&object["kind"]).ends_with("RoleBinding")
        && let Some(Value::Array(subjects)) = object.get_mut("subjects")
    {
        for subject in subjects.iter_mut().filter(|subject| subject["kind"] == "ServiceAccount") {
            default_namespace_of(subject, default_namespace);
        }
    }
    for pointer in EXPORTED_FIELDS {
        json::remove(object, pointer);
    }
    // A controller writes the rules of an aggregated role, and would fight the host for them.
    if !object["aggregationRule"].is_null() {
        json::remove(object, "/rules");
    }
    Ok(())
}

fn default_namespace_of(reference: &mut Value, namespace: &str) {
    if reference["namespace"].is_null() || reference["namespace"] == "" {
        reference["namespace"] = namespace.into();
    }
}

fn check_required_fields(object: &Value) -> Result<(), ManifestError> {
    if !object.is_object() {
        return Err(ManifestError::NotAnObject);
    }
    for (field, value) in [
        ("apiVersion", &object["apiVersion"]),
        ("kind", &object["kind"]),
        ("metadata.name", &object["metadata"]["name"]),
    ] {
        if str_or_empty(value).is_empty() {
            return Err(ManifestError::Missing(field));
        }
    }
    Ok(())
}

/// The version, the namespace and the name all become part of a URL.
fn check_metadata(object: &Value) -> Result<(), ManifestError> {
    let illegal =
        |field, value: &Value| Err(ManifestError::Illegal { field, value: value.clone() });
    let (api_version, metadata) = (&object["apiVersion"], &object["metadata"]);
    let parts: Vec<_> = str_or_empty(api_version).split('/').collect();
    if parts.len() > 2 || !parts.iter().all(|part| is_dns_name(part)) {
        return illegal("apiVersion", api_version);
    }
    let namespace = str_or_empty(&metadata["namespace"]);
    if !is_dns_name(namespace) || namespace.contains('.') {
        return illegal("metadata.namespace", &metadata["namespace"]);
    }
    let name = str_or_empty(&metadata["name"]);
    if name.contains(['/', '%']) || name.len() > LONGEST_NAME {
        return illegal("metadata.name", &metadata["name"]);
    }
    if !(metadata["annotations"].is_null() || metadata["annotations"].is_object()) {
        return Err(ManifestError::AnnotationsNotAMap);
    }
    Ok(())
}

fn is_dns_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.')
}
