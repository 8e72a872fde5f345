//! An object's metadata, as a plugin or a log shows it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use trimtab_decision::Meta;

use crate::time::timestamp;

/// kubectl's copy of the whole object, secrets and all.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn meta(object: &ObjectMeta) -> Meta {
    let annotations = object.annotations.iter().flatten().filter(|(key, _)| *key != LAST_APPLIED);
    Meta {
        name: object.name.clone().unwrap_or_default(),
        namespace: object.namespace.clone().unwrap_or_default(),
        labels: object.labels.clone().into_iter().flatten().collect(),
        annotations: annotations.map(|(key, value)| (key, value.clone())).collect(),
        created: object.creation_timestamp.as_ref().map(timestamp).unwrap_or_default(),
    }
}

/// `namespace/name`, or the name alone.
pub fn path(object: &ObjectMeta) -> String {
    object.namespace.iter().chain(&object.name).cloned().collect::<Vec<_>>().join("/")
}
