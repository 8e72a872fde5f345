//! Facts about Kubernetes objects of any kind: which one is meant, and whether it holds data.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::ObjectMeta;
use serde_json::{Value, json};
pub use trimtab_decision::placement::is_built_in;

use crate::metadata;

/// The kind of a claim on a volume.
pub const PVC_KIND: &str = "PersistentVolumeClaim";
/// Where a StatefulSet has its retention policy.
pub const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy";

/// One particular object. A later one of the same name is another.
#[derive(Clone, Debug, Default)]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    /// None for a cluster-scoped object.
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
}

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, metadata: &ObjectMeta) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
        }
    }

    /// The owner that an object in `namespace` refers to.
    pub fn of_owner(owner: &OwnerReference, namespace: Option<&str>) -> Self {
        Self {
            api_version: owner.api_version.clone(),
            kind: owner.kind.clone(),
            namespace: namespace.map(Into::into),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        }
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.api_version == api_version && self.kind == kind
    }

    /// Kubernetes hardly validates an owner reference, so it may hold what no URL can.
    pub fn can_exist(&self) -> bool {
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-')
        };
        self.api_version.split('/').all(is_word)
            && !self.name.contains(['/', '%'])
            && !["", ".", ".."].contains(&self.name.as_str())
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, namespace) = (Some(self.name.clone()), self.namespace.clone());
        let path = metadata::path(&ObjectMeta { name, namespace, ..ObjectMeta::default() });
        write!(f, "{} {path}", self.kind)
    }
}

/// The group in an `apiVersion`. It is empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Gives an item of a `list` such as a ConfigMapList the `apiVersion` and kind that the API server leaves out.
pub fn fill_in_type(item: &mut Value, list: &Value) {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default();
    if let Some(fields) = item.as_object_mut()
        && !kind.is_empty()
    {
        fields.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
        fields.entry("kind").or_insert_with(|| kind.into());
    }
}

/// Whether deleting such an object takes data with it. The host never does.
pub fn holds_data(group: &str, plural: &str) -> bool {
    matches!(
        (group, plural),
        ("", "namespaces" | "persistentvolumes" | "persistentvolumeclaims")
            | ("apiextensions.k8s.io", "customresourcedefinitions")
            // OpenShift's name for a namespace.
            | ("project.openshift.io", "projects")
    )
}

/// The retention policy that deletes nothing.
pub fn retain() -> Value {
    json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
}
