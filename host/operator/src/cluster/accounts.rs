//! ServiceAccounts, as pods and role bindings name them.

use kube::api::DynamicObject;
use serde_json::Value;
use trimtab_api::rollup::RelatedObject;

use crate::json::{items, word};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    pub fn listed_as(object: &RelatedObject) -> Self {
        Self { namespace: object.namespace.clone(), name: object.name.clone() }
    }

    pub fn of_pods(namespace: &str, pod_spec: &Value) -> Self {
        let name = pod_spec["serviceAccountName"].as_str().unwrap_or("default");
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// None for a user or a group. In a RoleBinding, the namespace may be left out.
    pub fn of_subject(binding: &DynamicObject, subject: &Value) -> Option<Self> {
        let namespace = subject["namespace"].as_str().or(binding.metadata.namespace.as_deref())?;
        (subject["kind"] == "ServiceAccount")
            .then(|| Self { namespace: namespace.into(), name: word(&subject["name"]).into() })
    }
}

pub fn bound_by(binding: &DynamicObject) -> impl Iterator<Item = Account> {
    items(&binding.data["subjects"]).filter_map(|subject| Account::of_subject(binding, subject))
}

pub fn is_account(object: &RelatedObject) -> bool {
    object.group.is_empty() && object.resource == "serviceaccounts"
}

pub fn is_rbac(object: &RelatedObject) -> bool {
    ["rbac.authorization.k8s.io", "authorization.openshift.io"].contains(&object.group.as_str())
}

pub fn is_binding(object: &RelatedObject) -> bool {
    is_rbac(object) && object.resource.ends_with("rolebindings")
}

/// Whether pods may need it to reach the API server. An account's tokens end with it.
pub fn is_permission(object: &RelatedObject) -> bool {
    is_rbac(object) || is_account(object)
}
